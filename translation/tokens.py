"""Splitting text into numbered tokens, without a Python string for each."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from latentfit.cpu import kernel

SPACE, TAB, LINE_FEED = b" \t\n"

_MULTIPLIER = 0x5851F42D4C957F2D
_ONE = np.uint64(1)  # Positions are unsigned, which spares each index a test for its sign.


class Tokens(NamedTuple):
    """Line k has the tokens `ids[offsets[k]:offsets[k + 1]]`, which are numbers in `words`."""

    words: list[str]
    ids: NDArray[np.int32]
    offsets: NDArray[np.int64]


class WordTable(NamedTuple):
    """Word k and a space are `spelled[starts[k]:starts[k + 1]]`, and hash to a slot with k + 1."""

    spelled: NDArray[np.uint8]
    starts: NDArray[np.uint64]
    slots: NDArray[np.int32]

    @classmethod
    def of(cls, words: Sequence[str]) -> "WordTable":
        """The table of different words, none of which has white space in it."""
        return _number(" ".join([*words, "\n"]).encode(), LINE_FEED, len(words))[0]


def number_tokens(text: bytes, line_end: bytes) -> Tokens:
    """Split UTF-8 at spaces and tabs, and number its words in the order that they first occur.

    Every line, the last included, is closed by the one byte `line_end`.
    """
    table, ids, offsets = _number(text, ord(line_end), len(text) // 2)
    words = table.spelled.tobytes().decode(errors="surrogatepass").split(" ")
    return Tokens(words[:-1], ids, offsets)


def _number(text: bytes, line_end: int, most: int) -> tuple[WordTable, np.ndarray, np.ndarray]:
    """The table, ids and offsets of a text that has at `most` so many tokens."""
    ids, offsets = np.empty(most, np.int32), np.zeros(len(text) + 1, np.int64)
    spelled, starts = np.empty(len(text), np.uint8), np.zeros(most + 1, np.uint64)
    slots = np.zeros(1 << (most + most // 2).bit_length(), np.int32)
    content = np.frombuffer(text, np.uint8)
    n_lines, n_words = _scan(content, line_end, spelled, starts, slots, ids, offsets)
    table = WordTable(spelled[: starts[n_words]], starts[: n_words + 1], slots)
    return table, ids[: offsets[n_lines]], offsets[: n_lines + 1]


@kernel(allocates=False)
def _scan(
    text: np.ndarray,
    line_end: int,
    spelled: np.ndarray,
    starts: np.ndarray,
    slots: np.ndarray,
    ids: np.ndarray,
    offsets: np.ndarray,
) -> tuple[int, int]:
    """Fill in a `WordTable`, `ids` and `offsets`; return the numbers of lines and of words."""
    n_lines = n_words = n_tokens = 0
    start = np.uint64(0)
    while start < len(text):
        stop, slot = find_word(text, start, line_end, spelled, starts, slots)
        if stop > start:
            if not slots[slot]:
                free = starts[n_words]
                for place in range(start, stop):
                    spelled[free], free = text[place], free + _ONE
                n_words += 1
                spelled[free], starts[n_words], slots[slot] = SPACE, free + _ONE, n_words
            ids[n_tokens] = slots[slot] - 1
            n_tokens += 1
        if text[stop] == line_end:
            n_lines += 1
            offsets[n_lines] = n_tokens
        start = stop + _ONE
    return n_lines, n_words


@kernel(inline=True)
def ends_token(byte: int, line_end: int) -> bool:
    return (byte == SPACE) | (byte == TAB) | (byte == line_end)


@kernel(inline=True)
def find_word(
    text: np.ndarray,
    start: np.uint64,
    line_end: int,
    spelled: np.ndarray,
    starts: np.ndarray,
    slots: np.ndarray,
) -> tuple[np.uint64, int]:
    """Where the token at `start` stops, and its slot in a `WordTable`, empty if it is new."""
    stop, code = start, 0
    while not ends_token(text[stop], line_end):
        stop, code = stop + _ONE, (code + text[stop]) * _MULTIPLIER
    slot = (code ^ code >> 32) * _MULTIPLIER >> 32 & len(slots) - 1
    while slots[slot]:
        known, place = starts[slots[slot] - 1], start
        while place < stop and spelled[known] == text[place]:
            known, place = known + _ONE, place + _ONE
        if place == stop and spelled[known] == SPACE:
            break
        slot = slot + 1 & len(slots) - 1
    return stop, slot
