"""Between text as people write it and the lower-case tokens that the models read."""

import re
import unicodedata
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import pairwise
from typing import Any, Literal

from translation.decoding import english
from translation.sentences import split_tokens

TextForm = Literal["auto", "raw", "tokenized"]

PAIRED_MARKS = frozenset('"()[]')
STOPS = frozenset(".!?")

_QUOTES = str.maketrans("„“”«»’‚‘", '"""""\'\'\'', "\u00ad\u200b\ufeff")
_ATTACHED_MARK = re.compile(r"\S[,;:!?](?:\s|$)|\S\.\s*$")
_FREE_MARK = re.compile(r"\s[.,;:!?](?:\s|$)")
# Addresses, times, references and emoji, which the Moses rules would cut into pieces.
_UNBREAKABLE = re.compile(
    r"((?:https?://|www\.)\S*[\w/]|(?<![\w.+-])[\w.+-]+@[\w-]+(?:\.[\w-]+)+"
    r"|(?<![\w.,-])[\w-]*\d(?:[:/]\d+)+[\w-]*|[\U0001f000-\U0001faff\u2600-\u27bf\u200d\ufe0f]+)"
)
_LONGEST_TOKEN = 200  # Past this it is no word, and the rules take quadratic time.
_CURRENCY_AFTER_AMOUNT = re.compile(r"(?<=\d [€$£])(?=\w)")
_NOT_DIGITS = re.compile(r"\D+")


def digits_of(word: str) -> str:
    return "" if word.isalpha() else _NOT_DIGITS.sub("", word)


@dataclass(frozen=True)
class Language:
    """The Moses rules for a language, named by a code such as "de"."""

    code: str

    def is_raw(self, line: str, form: TextForm = "auto") -> bool:
        """Whether a line has yet to be tokenised: it has a capital, or only attached punctuation
        that is not an abbreviation's."""
        if form != "auto":
            return form == "raw"
        if line != line.lower():
            return True
        if _FREE_MARK.search(line) or not _ATTACHED_MARK.search(line):
            return False
        return self.tokenize(line, raw=True) != self.tokenize(line, raw=False)

    def tokenize(self, line: str, raw: bool) -> list[str]:
        """The line's tokens, in their own letter case."""
        line = unicodedata.normalize("NFC", line.rstrip("\r\n"))
        if not raw:
            return split_tokens(line)
        tokens: list[str] = []
        for chunk, following in pairwise([*line.translate(_QUOTES).split(), "A"]):
            if chunk.isalpha() or len(chunk) > _LONGEST_TOKEN:
                tokens.append(chunk)
            else:
                kind = "a" if following[0].islower() else "1" if following[0].isdigit() else "A"
                tokens += _split_chunk(self.code, chunk, kind)
        return tokens

    def detokenize(self, tokens: list[str]) -> str:
        """The tokens with ordinary spacing."""
        if self.code == "en":
            tokens = english.join_clitics(tokens)
        line = _moses("MosesDetokenizer", self.code).detokenize(tokens, unescape=False)
        return _CURRENCY_AFTER_AMOUNT.sub(" ", line)


def split_sentences(tokens: list[str]) -> list[list[str]]:
    """Cut raw text's tokens after each stop, and its closing marks, that a capital follows."""
    cuts, quoting, stopped = [0], False, False
    for place, token in enumerate(tokens):
        closes = token in (")", "]") or (token == '"' and quoting)
        first_word = "".join(tokens[place : place + 2]) if token in PAIRED_MARKS else token
        if stopped and not closes and first_word.lstrip('"([')[:1].isupper():
            cuts.append(place)
        quoting ^= token == '"'
        stopped = token in STOPS or (stopped and closes)
    return [tokens[start:stop] for start, stop in pairwise([*cuts, len(tokens)]) if start < stop]


@lru_cache(maxsize=100_000)
def _split_chunk(code: str, chunk: str, following: str) -> list[str]:
    """The tokens of what stands between two spaces. Of its surroundings, the rules look only at
    the kind of character that comes next, and they are far too slow to run on every word."""
    tokenizer = _moses("MosesTokenizer", code)
    tokens: list[str] = []
    for place, piece in enumerate(_UNBREAKABLE.split(f"a {chunk} {following}")):
        tokens += [piece] if place % 2 else tokenizer.tokenize(piece, escape=False)
    return tokens[1:-1]


@cache
def _moses(tool: str, code: str) -> Any:
    import sacremoses

    return getattr(sacremoses, tool)(code)
