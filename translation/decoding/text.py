"""Between text as people write it and the lower-case tokens that the models read."""

import re
import unicodedata
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from translation.sentences import split_tokens

TextForm = Literal["auto", "raw", "tokenized"]

_QUOTES = str.maketrans("„“”«»’‚‘", '"""""\'\'\'', "\u00ad\u200b\ufeff")
_ATTACHED_MARK = re.compile(r"\S[,;:!?](?:\s|$)|[^\s.]\.\s*$")
_FREE_MARK = re.compile(r"\s[.,;:!?](?:\s|$)")
# Addresses, times and references, which the Moses rules would cut into pieces.
_UNBREAKABLE = re.compile(
    r"((?:https?://|www\.)\S*[\w/]|(?<![\w.+-])[\w.+-]+@[\w-]+(?:\.[\w-]+)+"
    r"|(?<![\w.,-])[\w-]*\d(?:[:/]\d+)+[\w-]*)"
)
_CLITIC = re.compile(r"(?<=\w) ?' (?=(?:s|t|d|m|ll|re|ve)\b)")
_SENTENCE_START = re.compile(r"((?:^|[.!?][\"')]* )[\"'(¿¡]*)(?![\w.+-]*[@:/]\S|www\.)(\w)")
_ENGLISH_CAPITALS = frozenset({"i", "mr", "mrs", "dr"})
_NOT_DIGITS = re.compile(r"\D+")


def is_raw(line: str, form: TextForm = "auto") -> bool:
    """Whether a line has yet to be tokenised: it has a capital, or only attached punctuation."""
    if form != "auto":
        return form == "raw"
    if line != line.lower():
        return True
    return not _FREE_MARK.search(line) and _ATTACHED_MARK.search(line) is not None


def digits_of(word: str) -> str:
    return "" if word.isalpha() else _NOT_DIGITS.sub("", word)


@dataclass(frozen=True)
class Language:
    """The Moses rules for a language, named by a code such as "de"."""

    code: str

    def tokenize(self, line: str, raw: bool) -> list[str]:
        """The line's tokens, in their own letter case."""
        line = unicodedata.normalize("NFC", line.rstrip("\r\n"))
        if not raw:
            return split_tokens(line)
        tokens: list[str] = []
        for place, piece in enumerate(_UNBREAKABLE.split(line.translate(_QUOTES))):
            tokens += [piece] if place % 2 else self._tokenizer.tokenize(piece, escape=False)
        return tokens

    def detokenize(self, tokens: list[str]) -> str:
        """The tokens with ordinary spacing, and a capital to each sentence."""
        if self.code == "en":
            tokens = [token.title() if token in _ENGLISH_CAPITALS else token for token in tokens]
            tokens = _CLITIC.sub(" '", " ".join(tokens)).split(" ")
        line = self._detokenizer.detokenize(tokens, unescape=False)
        return _SENTENCE_START.sub(lambda start: start[1] + start[2].upper(), line)

    @cached_property
    def _tokenizer(self) -> Any:
        from sacremoses import MosesTokenizer

        return MosesTokenizer(self.code)

    @cached_property
    def _detokenizer(self) -> Any:
        from sacremoses import MosesDetokenizer

        return MosesDetokenizer(self.code)
