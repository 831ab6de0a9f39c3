"""Splitting text into numbered tokens, without a Python string for each."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from latentfit.cpu import kernel

_SPACE, _TAB = b" \t"


class Tokens(NamedTuple):
    """Line k has the tokens `ids[offsets[k]:offsets[k + 1]]`, which are numbers in `words`."""

    words: list[str]
    ids: NDArray[np.int32]
    offsets: NDArray[np.int64]


def number_tokens(text: bytes, line_end: bytes) -> Tokens:
    """Split UTF-8 at spaces and tabs, and number its words in the order that they first occur.

    Every line, the last included, is closed by the one byte `line_end`.
    """
    most = len(text) // 2 + 1
    ids, word_starts = np.empty(most, np.int32), np.zeros(most + 1, np.int64)
    offsets, spelled = np.zeros(len(text) + 1, np.int64), np.empty(len(text), np.uint8)
    table = np.zeros(1 << most.bit_length(), np.int32)
    n_lines, n_words = _scan(
        np.frombuffer(text, np.uint8), ord(line_end), ids, offsets, spelled, word_starts, table
    )
    words = spelled[: word_starts[n_words]].tobytes().decode(errors="surrogatepass").split(" ")
    return Tokens(words[:-1], ids[: offsets[n_lines]], offsets[: n_lines + 1])


@kernel
def _scan(
    text: np.ndarray,
    line_end: int,
    ids: np.ndarray,
    offsets: np.ndarray,
    spelled: np.ndarray,
    word_starts: np.ndarray,
    table: np.ndarray,
) -> tuple[int, int]:
    """Fill in the arrays, and return the numbers of lines and of words.

    `spelled` gets each new word and a space; `table` is a hash table of word numbers from 1.
    """
    n_lines = n_words = n_tokens = length = code = 0
    free = np.uint64(0)  # where the token that is being read is spelled, in case it is new
    for byte in text:
        if byte != _SPACE and byte != _TAB and byte != line_end:
            spelled[free + np.uint64(length)] = byte
            length, code = length + 1, (code + byte) * 0x5851F42D4C957F2D
            continue
        if length:
            spelled[free + np.uint64(length)] = _SPACE
            place = (code ^ code >> 32) * 0x5851F42D4C957F2D >> 32 & len(table) - 1
            while table[place]:
                known, same = np.uint64(word_starts[table[place] - 1]), np.uint64(0)
                while same <= length and spelled[known + same] == spelled[free + same]:
                    same += np.uint64(1)
                if same > length:
                    break
                place = place + 1 & len(table) - 1
            if not table[place]:
                n_words, free = n_words + 1, free + np.uint64(length + 1)
                table[place], word_starts[n_words] = n_words, free
            ids[n_tokens] = table[place] - 1
            n_tokens, length, code = n_tokens + 1, 0, 0
        if byte == line_end:
            n_lines += 1
            offsets[n_lines] = n_tokens
    return n_lines, n_words
