"""Grouping words that probably share a meaning, in any script and without a dictionary."""

import unicodedata

_WORD_PIECE_MARKS = "▁Ġ"


def stem(word: str, letters: int) -> str:
    """The first `letters` of the word, without case. A word with a digit is kept whole.

    Han, kana and Hangul characters carry more than a letter does, so two of them are kept.
    """
    word = word.lstrip(_WORD_PIECE_MARKS).casefold() or word
    if not word.isalpha() and any(map(str.isdigit, word)):
        return word
    if word.isascii():
        return word[:letters]
    word = unicodedata.normalize("NFKC", word)
    return word[: 2 if unicodedata.east_asian_width(word[0]) == "W" else letters]


def spelling(text: str) -> str:
    """The text without accents and with its digits in ASCII, to compare across languages."""
    if text.isascii():
        return text
    characters = unicodedata.normalize("NFKD", text)
    return "".join(
        str(unicodedata.decimal(character, character))
        for character in characters
        if not unicodedata.combining(character)
    )
