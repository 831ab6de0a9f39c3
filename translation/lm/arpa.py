"""ARPA files: one line an n-gram, with base-10 logarithms of its probability and back-off."""

import gzip
import math
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from itertools import compress
from typing import NamedTuple, NoReturn

import numpy as np
import torch
from torch import Tensor

from latentfit.cpu import kernel
from latentfit.errors import InputError, check_limit
from latentfit.output import atomic_write
from latentfit.settings import FilePath
from latentfit.text import read_text, source_name
from translation.lm.symbols import END, RESERVED, START, UNK
from translation.ngrams import ROOT, Ngrams
from translation.tokens import Tokens, number_tokens
from translation.vocabulary import Vocabulary

MAX_ORDER = 10
LOG_ZERO = -99
"""What the format writes for the logarithm of 0."""

_BLOCK = 100_000  # lines formatted or parsed at one time
_DECIMALS, _LONGEST_NUMBER = 7, 12
_SPACE, _TAB, _LINE_FEED, _MINUS, _POINT, _ZERO = b" \t\n-.0"
_OTHER_UNK = "<UNK>"
_UNWRITABLE = re.compile(r"[ \t\r\n\0]")
_DECLARATION = re.compile(r"ngram\s+(\d{1,9})\s*=\s*(\d{1,18})")


def write(
    path: FilePath, vocabulary: Vocabulary, ngrams: Ngrams, log_probs: Tensor, backoffs: Tensor
) -> None:
    """Write the model that `read` returns."""
    if word := next(filter(_UNWRITABLE.search, vocabulary.words), None):
        raise InputError(f"an ARPA file cannot hold the word {word!r}, which has white space in it")
    with ExitStack() as stack:
        file = stack.enter_context(atomic_write(path))
        if str(path).endswith(".gz"):
            file = stack.enter_context(gzip.GzipFile("", "wb", 1, file, mtime=0))  # type: ignore[arg-type]
        for text in _format(vocabulary, ngrams, log_probs, backoffs):
            file.write(text)


def _format(
    vocabulary: Vocabulary, ngrams: Ngrams, log_probs: Tensor, backoffs: Tensor
) -> Iterator[bytes]:
    yield b"\\data\\\n"
    for order, level in enumerate(ngrams.levels, 1):
        yield f"ngram {order}={level.stop - level.start}\n".encode()
    spelled = np.frombuffer(" ".join([*vocabulary.words, ""]).encode(), np.uint8)
    word_starts = np.append(0, np.flatnonzero(spelled == _SPACE) + 1)
    word_sizes = np.diff(word_starts)
    logs = (torch.stack([log_probs, backoffs], 1) / math.log(10)).clamp(min=LOG_ZERO).cpu().numpy()
    for order, level in enumerate(ngrams.levels, 1):
        yield f"\n\\{order}-grams:\n".encode()
        for start in range(level.start, level.stop, _BLOCK):
            stop = min(start + _BLOCK, level.stop)
            words = ngrams.spell(torch.arange(start, stop, device=log_probs.device), order)
            rows = words.cpu().numpy()
            text = np.empty(word_sizes[rows].sum() + 2 * _LONGEST_NUMBER * len(rows), np.uint8)
            weighted = order < len(ngrams.levels)
            size = _spell_lines(logs[start:stop], rows, weighted, spelled, word_starts, text)
            yield text[:size].tobytes()
    yield b"\n\\end\\\n"


@kernel
def _spell_lines(
    logs: np.ndarray,
    words: np.ndarray,
    weighted: bool,
    spelled: np.ndarray,
    word_starts: np.ndarray,
    text: np.ndarray,
) -> int:
    """Write a line for each row of `logs` [n, 2] and `words` [n, order]; return their size."""
    size = np.int64(0)
    for row in range(len(words)):
        size = _spell_number(logs[row, 0], text, size)
        for word in words[row]:
            for place in range(word_starts[word], word_starts[word + 1]):
                text[np.uint64(size)] = spelled[np.uint64(place)]
                size += 1
        if weighted:
            text[size - 1] = _TAB
            size = _spell_number(logs[row, 1], text, size)
        text[size - 1] = _LINE_FEED
    return size


@kernel(inline=True)
def _spell_number(value: float, text: np.ndarray, size: int) -> int:
    """Write a number between -100 and 100 and a tab after the first `size` bytes."""
    digits = np.uint32(abs(value) * 10**_DECIMALS + 0.5)
    text[size] = _MINUS
    size += value < 0 and digits > 0
    point = size + 1 + (digits >= 10 ** (_DECIMALS + 1))
    for place in range(point + _DECIMALS, size - 1, -1):
        if place != point:
            text[np.uint64(place)] = _ZERO + digits % np.uint32(10)
            digits //= np.uint32(10)
    text[point], text[point + _DECIMALS + 1] = _POINT, _TAB
    return point + _DECIMALS + 2


def read(path: FilePath) -> tuple[Vocabulary, Tensor, Tensor, Tensor]:
    """The vocabulary, and each n-gram's key, log-probability and log back-off weight."""
    file = _File(read_text(path), source_name(path))
    numbers = {symbol: number for number, symbol in enumerate(RESERVED)}
    sections = [file.entries(order, numbers) for order in range(1, len(file.declared) + 1)]
    listed = set(sections[0].words[:, 0].tolist())
    for symbol in (START, END):
        if symbol not in listed:
            raise InputError(f"{file.name} does not list {RESERVED[symbol]} among its 1-grams")
    vocabulary = Vocabulary(word for word in numbers if word != _OTHER_UNK)

    size = 1 + len(RESERVED) + sum(file.declared.values())
    log_probs = torch.full((size,), -math.inf, dtype=torch.float64, device="cpu")
    backoffs = torch.zeros_like(log_probs)
    ngrams = Ngrams.of_words(len(vocabulary), log_probs.device)
    for order, entries in enumerate(sections, 1):
        words, lines = torch.from_numpy(entries.words), entries.lines
        nodes = words[:, 0] + 1
        if order > 1:
            for place in range(1, order - 1):
                nodes = ngrams.child(nodes, words[:, place])
            file.require(lines, (nodes != ROOT).numpy(), f"extends no listed {order - 1}-gram")
            ngrams, nodes = ngrams.extended(nodes, words[:, -1])
        file.require(lines, (nodes.bincount()[nodes] == 1).numpy(), "has an n-gram listed twice")
        file.require(lines, entries.log_probs <= 1e-4, "has a probability above 1")
        log_probs[nodes] = torch.from_numpy(entries.log_probs)
        backoffs[nodes] = torch.from_numpy(entries.backoffs)
    log_probs[START + 1] = 0
    return vocabulary, ngrams.keys, log_probs[: len(ngrams)], backoffs[: len(ngrams)]


class _Entries(NamedTuple):
    """N-grams of one order: their line indices [n], `words` [n, order] and natural logarithms."""

    lines: np.ndarray
    words: np.ndarray
    log_probs: np.ndarray
    backoffs: np.ndarray


class _File:
    """The lines of an ARPA file, and the number of n-grams `declared` for each order."""

    def __init__(self, text: str, name: str) -> None:
        self._text, self.name = f"{text}\n".encode(), name
        content = np.frombuffer(self._text, np.uint8)
        self._starts = np.append(0, np.flatnonzero(content == ord("\n")) + 1)
        slashes = np.flatnonzero(content == ord("\\"))
        slashed = np.unique(self._starts.searchsorted(slashes, "right") - 1).tolist()
        titles = [line for line in slashed if self._title(line).startswith("\\")]
        names = [self._title(line) for line in titles]
        if "\\data\\" not in names:
            raise InputError(f"{name} is not an ARPA file: it has no \\data\\ line")
        first = names.index("\\data\\")
        if "\\end\\" not in names[first:]:
            raise InputError(f"{name} is cut short: it has no \\end\\ line")
        self._titles = titles[first : names.index("\\end\\", first) + 1]
        orders = len(self._titles) - 2
        check_limit(f"orders in {name}", orders, MAX_ORDER)
        self.declared = {}
        for line in range(self._titles[0] + 1, self._titles[1]):
            if match := _DECLARATION.fullmatch(self._title(line)):
                self.declared[int(match[1])] = int(match[2])
            elif self._title(line):
                self._fail(line, "should read like 'ngram 1=1336'")
        if not orders or list(self.declared) != list(range(1, orders + 1)):
            self._fail(self._titles[0], f"must declare each of the {orders} orders that follow")

    def entries(self, order: int, numbers: dict[str, int]) -> _Entries:
        """One order's section. The 1-grams add their words to `numbers`."""
        title, stop = self._titles[order : order + 2]
        if self._title(title) != f"\\{order}-grams:":
            self._fail(title, f"should be \\{order}-grams:")
        blocks = [
            self._parse(start, min(start + _BLOCK, stop), order, numbers)
            for start in range(title + 1, stop + 1, _BLOCK)
        ]
        entries = _Entries(*map(np.concatenate, zip(*blocks, strict=True)))
        if len(entries.lines) != (declared := self.declared[order]):
            self._fail(title, f"heads {len(entries.lines)} lines, but {declared} are declared")
        return entries

    def _parse(self, start: int, stop: int, order: int, numbers: dict[str, int]) -> _Entries:
        fields = number_tokens(self._text[self._starts[start] : self._starts[stop]], b"\n")
        widths = np.diff(fields.offsets)
        filled = np.flatnonzero(widths)
        lines, starts, widths = start + filled, fields.offsets[filled], widths[filled]
        fits = np.isin(widths - order, (1, 2))
        self.require(lines, fits, f"should be a number, {order} words and perhaps a back-off")

        if order == 1:
            for word in map(fields.words.__getitem__, fields.ids[starts + 1].tolist()):
                size = len(numbers) - (_OTHER_UNK in numbers)
                numbers.setdefault(word, UNK if word == _OTHER_UNK else size)
        places = starts[:, None] + np.arange(1, order + 1)
        words = _converted(fields, places, lambda word: numbers.get(word, -1), np.int64)
        self.require(lines, (words >= 0).all(1), "has a word that is not a 1-gram")
        weighted = widths > order + 1
        backoffs = np.zeros(len(lines))
        backoffs[weighted] = self._logs(fields, starts[weighted] + order + 1, lines[weighted])
        return _Entries(lines, words, self._logs(fields, starts, lines), backoffs)

    def _logs(self, fields: Tokens, places: np.ndarray, lines: np.ndarray) -> np.ndarray:
        values = _converted(fields, places, _number, np.float64)
        self.require(lines, values < -LOG_ZERO, "has something else where a logarithm should be")
        return np.where(values > LOG_ZERO, values, -math.inf) * math.log(10)

    def require(self, lines: np.ndarray, holds: np.ndarray, complaint: str) -> None:
        """Complain of the first of these line indices for which `holds` is false."""
        if not holds.all():
            self._fail(lines[holds.argmin()], complaint)

    def _line(self, line: int) -> str:
        return self._text[self._starts[line] : self._starts[line + 1] - 1].decode()

    def _title(self, line: int) -> str:
        return self._line(line).strip().lower()

    def _fail(self, line: int, complaint: str) -> NoReturn:
        raise InputError(f"{self.name}, line {line + 1}: '{self._line(line):.80}' {complaint}")


def _converted(
    fields: Tokens, places: np.ndarray, convert: Callable[[str], float], dtype: type
) -> np.ndarray:
    """`convert` of the fields at some places, called once for each different one."""
    ids = fields.ids[places]
    used = np.zeros(len(fields.words), bool)
    used[ids] = True
    values: np.ndarray = np.empty(len(used), dtype)
    values[used] = np.fromiter(map(convert, compress(fields.words, used.tolist())), dtype)
    return values[ids]


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
