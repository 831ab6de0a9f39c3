"""Grouping words that probably share a meaning, in any script and without a dictionary."""

import unicodedata
from collections import Counter
from collections.abc import Sequence

from anyascii import anyascii

SHORTEST, LONGEST = 4, 8
MOST_WORDS = 20

_WORD_PIECE_MARKS = "▁Ġ"
_SOUND_ALIKE = str.maketrans("cqxzyjw", "kkksiiv")


class Stemmer:
    """A stem is a word's first `SHORTEST` letters, without case.

    A beginning that more than `MOST_WORDS` words of the vocabulary share is likely a prefix or an
    article, so their stems take another letter, up to `LONGEST`. Han, kana and Hangul characters
    carry more than a letter does, and two of them are kept. A word with a digit is kept whole.
    """

    def __init__(self, words: Sequence[str]) -> None:
        folded = list(map(_fold, words))
        self._crowded: set[str] = set()
        crowd = [word for word in folded if len(word) > SHORTEST]
        for letters in range(SHORTEST, LONGEST):
            counts = Counter([word[:letters] for word in crowd])
            self._crowded.update(start for start, count in counts.items() if count > MOST_WORDS)
            crowd = [w for w in crowd if len(w) > letters + 1 and w[:letters] in self._crowded]
        self.stems = list(map(self._cut, folded))

    def stem(self, word: str) -> str:
        return self._cut(_fold(word))

    def _cut(self, word: str) -> str:
        if _has_digit(word):
            return word
        if _is_wide(word):
            return word[:2]
        letters = SHORTEST
        while letters < len(word) and word[:letters] in self._crowded:
            letters += 1
        return word[:letters]


def spelling(stem: str) -> str:
    """A stem's beginning in plain Latin letters, with those that languages swap made one, so that
    names, numbers and loan words match across languages and scripts."""
    if not stem.isascii() and not (stem.isalpha() and _is_wide(stem)):
        stem = anyascii(stem).lower() or stem
    return stem if _has_digit(stem) else stem[:SHORTEST].translate(_SOUND_ALIKE)


def _fold(word: str) -> str:
    return unicodedata.normalize("NFKC", word.lstrip(_WORD_PIECE_MARKS).casefold() or word)


def _has_digit(word: str) -> bool:
    return not word.isalpha() and any(map(str.isdigit, word))


def _is_wide(word: str) -> bool:
    return not word.isascii() and unicodedata.east_asian_width(word[0]) == "W"
