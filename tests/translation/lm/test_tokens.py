from unittest.mock import patch

from hypothesis import given
from hypothesis import strategies as st

from translation import sentences
from translation.sentences import Sentences, split_tokens

lines = st.text("ab \t\n\0ÿ\u00a0\u2028\ud800😀", max_size=12).map(lambda line: line.rstrip("\n"))


@given(st.lists(lines, max_size=8), st.sampled_from([0, 10**6]))
def test_lines_are_split_as_python_splits_them(text, small):
    with patch.multiple(sentences, _SMALL=small, _BLOCK=3):
        assert list(Sentences.from_text(text)) == [split_tokens(line) for line in text]


@given(st.text("ab \t\n\nÿ\u2028", max_size=30), st.sampled_from([0, 10**6]))
def test_bytes_are_split_at_line_feeds(text, small):
    expected = [split_tokens(line) for line in text.removesuffix("\n").split("\n") if text]
    with patch.multiple(sentences, _SMALL=small, _BLOCK_BYTES=5):
        assert list(Sentences.from_bytes(text.encode())) == expected


def test_many_words_in_several_blocks_keep_their_own_numbers():
    text = [f"{k} {k // 7} x" for k in range(45_000)]
    numbered = Sentences.from_text(text)
    assert len(numbered.vocabulary) == 45_001
    assert [" ".join(words) for words in numbered] == text
