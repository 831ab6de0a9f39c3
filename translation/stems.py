"""Grouping words that probably share a meaning, in any script and without a dictionary."""

import unicodedata

from anyascii import anyascii

_WORD_PIECE_MARKS = "▁Ġ"
_SOUND_ALIKE = str.maketrans("cqxzyjw", "kkksiiv")


def stem(word: str, letters: int) -> str:
    """The first `letters` of the word, without case. A word with a digit is kept whole.

    Han, kana and Hangul characters carry more than a letter does, so two of them are kept.
    """
    word = word.lstrip(_WORD_PIECE_MARKS).casefold() or word
    if _has_digit(word):
        return word
    if word.isascii():
        return word[:letters]
    word = unicodedata.normalize("NFKC", word)
    return word[: 2 if _is_wide(word) else letters]


def spelling(stem: str, letters: int) -> str:
    """A stem in plain Latin letters, with those that languages swap made one, so that names,
    numbers and loan words match across languages and scripts."""
    if not stem.isascii() and not (stem.isalpha() and _is_wide(stem)):
        stem = anyascii(stem).lower() or stem
    return stem if _has_digit(stem) else stem[:letters].translate(_SOUND_ALIKE)


def _has_digit(word: str) -> bool:
    return not word.isalpha() and any(map(str.isdigit, word))


def _is_wide(word: str) -> bool:
    return unicodedata.east_asian_width(word[0]) == "W"
