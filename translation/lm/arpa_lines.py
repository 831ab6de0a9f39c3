"""Numba kernels that spell and parse the n-gram lines of an ARPA file."""

import math

import numpy as np

from latentfit.cpu import kernel
from translation.tokens import LINE_FEED, TAB, ends_token, find_word

LONGEST_NUMBER = 12
"""The most bytes that `spell` writes for a number and what follows it."""

_DECIMALS = 7
_MINUS, _PLUS, _POINT, _ZERO, _NINE, _E, _I = b"-+.09ei"
_LOWER_CASE = 0x20
_POWERS = 10.0 ** np.arange(300)
_ONE = np.uint64(1)


@kernel(allocates=False)
def spell(
    logs: np.ndarray,
    words: np.ndarray,
    weighted: bool,
    spelled: np.ndarray,
    starts: np.ndarray,
    text: np.ndarray,
) -> int:
    """Write a line for each row of `logs` [n, 2] and `words` [n, order]; return their size."""
    size = np.int64(0)
    for row in range(len(words)):
        size = _spell_number(logs[row, 0], text, size)
        for column in range(words.shape[1]):
            word = words[row, column]
            for place in range(starts[word], starts[word + 1]):
                text[np.uint64(size)] = spelled[place]
                size += 1
        if weighted:
            text[size - 1] = TAB
            size = _spell_number(logs[row, 1], text, size)
        text[size - 1] = LINE_FEED
    return int(size)


@kernel(allocates=False)
def _spell_number(value: float, text: np.ndarray, size: int) -> int:
    """Write a number between -100 and 100 and a tab after the first `size` bytes."""
    digits = np.uint32(abs(value) * 10**_DECIMALS + 0.5)
    text[size] = _MINUS
    size += int(value < 0 and digits > 0)
    point = size + 1 + (digits >= 10 ** (_DECIMALS + 1))
    for place in range(point + _DECIMALS, size - 1, -1):
        if place != point:
            text[np.uint64(place)] = _ZERO + digits % np.uint32(10)
            digits //= np.uint32(10)
    text[point], text[point + _DECIMALS + 1] = _POINT, TAB
    return point + _DECIMALS + 2


@kernel(allocates=False)
def parse(
    text: np.ndarray,
    spelled: np.ndarray,
    starts: np.ndarray,
    slots: np.ndarray,
    widths: np.ndarray,
    words: np.ndarray,
    logs: np.ndarray,
) -> None:
    """Read n whole lines: their numbers of fields into `widths` [n], their numbers in a
    `WordTable` (or -1) into `words` [n, order], and their two numbers (or NaN) into `logs`."""
    start = np.uint64(0)
    for line in range(len(widths)):
        width = 0
        while text[start] != LINE_FEED:
            if ends_token(text[start], LINE_FEED):
                start += _ONE
                continue
            if 1 <= width <= words.shape[1]:
                start, slot = find_word(text, start, LINE_FEED, spelled, starts, slots)
                words[line, width - 1] = slots[slot] - 1
            else:
                start, logs[line, min(width, 1)] = _parse_number(text, start)
            width += 1
        widths[line], start = width, start + _ONE


@kernel(allocates=False)
def _parse_number(text: np.ndarray, start: np.uint64) -> tuple[np.uint64, float]:
    """Where the field at `start` stops, and its value: NaN unless it is a decimal or -inf."""
    sign = -1.0 if text[start] == _MINUS else 1.0
    start += np.uint64(text[start] == _MINUS or text[start] == _PLUS)
    place, value = _parse_digits(text, start, 0.0)
    n_digits, exponent = place - start, 0.0
    if text[place] == _POINT:
        start = place + _ONE
        place, value = _parse_digits(text, start, value)
        n_digits, exponent = n_digits + (place - start), -float(place - start)
    if text[place] | _LOWER_CASE == _E:
        mark = text[place + _ONE]
        start = place + _ONE + np.uint64(mark == _MINUS or mark == _PLUS)  # noqa: SIM109
        place, power = _parse_digits(text, start, 0.0)
        n_digits, exponent = (
            min(n_digits, place - start),
            exponent + (-power if mark == _MINUS else power),
        )
    scale = _POWERS[int(min(abs(exponent), len(_POWERS) - 1))]
    value = sign * (value / scale if exponent < 0 else value * scale)
    if not n_digits or not ends_token(text[place], LINE_FEED):
        is_infinite = not n_digits and text[place] | _LOWER_CASE == _I
        value = sign * math.inf if is_infinite else math.nan
    while not ends_token(text[place], LINE_FEED):
        place += _ONE
    return place, value


@kernel(allocates=False)
def _parse_digits(text: np.ndarray, place: np.uint64, value: float) -> tuple[np.uint64, float]:
    """Where a run of digits stops, and `value` with them appended."""
    while _ZERO <= text[place] <= _NINE:
        place, value = place + _ONE, 10 * value + (text[place] - _ZERO)
    return place, value
