from hypothesis import given
from hypothesis import strategies as st

from translation.sentences import Sentences, split_tokens

lines = st.text("ab \t\n\0ÿ\u00a0\u2028\ud800😀", max_size=12).map(lambda line: line.rstrip("\n"))


@given(st.lists(lines, max_size=8))
def test_lines_are_split_as_python_splits_them(text):
    sentences = Sentences.from_text(text)
    assert list(sentences) == [split_tokens(line) for line in text]


def test_many_words_in_several_blocks_keep_their_own_numbers():
    text = [f"{k} {k // 7} x" for k in range(45_000)]
    sentences = Sentences.from_text(text)
    assert len(sentences.vocabulary) == 45_001
    assert [" ".join(words) for words in sentences] == text
