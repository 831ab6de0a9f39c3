"""Lines of training text: their language, tokens, letter case and rare compounds."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from latentfit.progress import bar
from translation.decoding.german import Compounds
from translation.decoding.text import Language, TextForm, digits_of
from translation.sentences import Sentences, offsets_of, positions_in
from translation.vocabulary import Vocabulary

_MARKERS = {
    "de": "der die das den ein eine und ist nicht ich wir",
    "en": "the of and to is that we you it this",
    "fr": "le les des du une et est nous je pas",
    "it": "il di che della gli per non è sono",
}
_MARKER_SHARE = 0.05  # of a text's words
_RARE = 5  # occurrences, below which a compound is better learned from its parts


def guess_language(lines: Sequence[str]) -> Language:
    """The language, if it is one with rules of its own; else "other"."""
    words = Counter(" ".join(lines[:: len(lines) // 1000 + 1]).lower().split())
    marks = {code: sum(words[word] for word in marks.split()) for code, marks in _MARKERS.items()}
    code = max(marks, key=marks.__getitem__)
    return Language(code if marks[code] > _MARKER_SHARE * words.total() else "other")


def tokenize_corpus(
    lines: Sequence[str], language: Language, form: TextForm, progress: bool = True
) -> list[str]:
    """Each line as tokens between spaces, in their own letter case."""
    shown = bar(lines, "tokenising", unit="line", show=progress)
    return [" ".join(language.tokenize(line, language.is_raw(line, form))) for line in shown]


def usual_capitals(lines: Iterable[str]) -> dict[str, str]:
    """The words that tokenised lines mostly write with a capital, even after their first word."""
    counts = Counter(word for line in lines if line != line.lower() for word in line.split(" ")[1:])
    usual = {word.lower(): word for word, _ in reversed(counts.most_common())}
    return {word: form for word, form in usual.items() if word != form}


def split_rare_compounds(german: Sentences, target_words: Vocabulary) -> Sentences:
    """The text with each rare compound in its parts, so that none goes without a link.

    A word that the target text has too is a name, and stays whole.
    """
    counts = dict(zip(german.vocabulary.words, np.bincount(german.ids).tolist(), strict=True))
    compounds = Compounds({word: count for word, count in counts.items() if count >= _RARE})

    def spaced(word: str) -> str:
        if counts[word] >= _RARE or word in target_words or digits_of(word):
            return word
        parts = [part for part in word.split("-") if part]
        return (
            " ".join(piece for part in parts for piece in compounds.split(part) or [part]) or word
        )

    pieces = Sentences.from_text(map(spaced, counts))
    offsets = offsets_of(pieces.lengths[german.ids])[german.offsets]
    return Sentences.from_ids(
        pieces.vocabulary.words, pieces.ids[positions_in(pieces.offsets, german.ids)], offsets
    )
