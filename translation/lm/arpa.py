"""ARPA files: one line an n-gram, with base-10 logarithms of its probability and back-off."""

import gzip
import math
import re
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import repeat
from typing import NamedTuple, NoReturn

import numpy as np
import torch
from torch import Tensor

from latentfit.errors import InputError, check_limit
from latentfit.output import atomic_write
from latentfit.settings import FilePath
from latentfit.text import read_lines, source_name
from translation.lm.symbols import END, RESERVED, START, UNK
from translation.ngrams import ROOT, Ngrams
from translation.sentences import split_tokens
from translation.vocabulary import Vocabulary

MAX_ORDER = 10
LOG_ZERO = -99
"""What the format writes for the logarithm of 0."""

_BLOCK = 100_000  # lines formatted or parsed at one time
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
            file.write(text.encode())


def _format(
    vocabulary: Vocabulary, ngrams: Ngrams, log_probs: Tensor, backoffs: Tensor
) -> Iterator[str]:
    yield "\\data\\\n"
    for order, level in enumerate(ngrams.levels, 1):
        yield f"ngram {order}={level.stop - level.start}\n"
    words = np.array(vocabulary.words, dtype=object)
    spaced = words + " "
    for order, level in enumerate(ngrams.levels, 1):
        yield f"\n\\{order}-grams:\n"
        for nodes in torch.arange(level.start, level.stop, device=log_probs.device).split(_BLOCK):
            spelled = ngrams.spell(nodes, order).cpu().numpy()
            cells = np.empty((len(nodes), order + 2), dtype=object)
            cells[:, 0] = _format_logs(log_probs[nodes], "%.7g\t")
            cells[:, 1:-2], cells[:, -2] = spaced[spelled[:, :-1]], words[spelled[:, -1]]
            is_top = order == len(ngrams.levels)
            cells[:, -1] = "\n" if is_top else _format_logs(backoffs[nodes], "\t%.7g\n")
            yield "".join(cells.ravel().tolist())
    yield "\n\\end\\\n"


def _format_logs(logs: Tensor, template: str) -> np.ndarray:
    """Each natural logarithm in base 10. Many repeat, and are formatted once."""
    distinct, places = np.unique(logs.cpu().numpy(), return_inverse=True)
    values = (distinct / math.log(10)).clip(min=LOG_ZERO).tolist()
    return np.array([template % value for value in values], dtype=object)[places]


def read(path: FilePath) -> tuple[Vocabulary, Tensor, Tensor, Tensor]:
    """The vocabulary, and each n-gram's key, log-probability and log back-off weight."""
    file = _File(read_lines(path), source_name(path))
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

    def __init__(self, lines: list[str], name: str) -> None:
        self.lines, self.name = lines, name
        slashed = [line for line, text in enumerate(lines) if "\\" in text]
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
            self._parse(range(start, min(start + _BLOCK, stop)), order, numbers)
            for start in range(title + 1, stop + 1, _BLOCK)
        ]
        entries = _Entries(*map(np.concatenate, zip(*blocks, strict=True)))
        if len(entries.lines) != (declared := self.declared[order]):
            self._fail(title, f"heads {len(entries.lines)} lines, but {declared} are declared")
        return entries

    def _parse(self, block: range, order: int, numbers: dict[str, int]) -> _Entries:
        joined = " \n ".join([*self.lines[block.start : block.stop], ""])
        fields = np.array(split_tokens(joined), dtype=object)
        ends = np.flatnonzero(fields == "\n")
        widths = np.diff(ends, prepend=-1) - 1
        filled = np.flatnonzero(widths)
        lines, starts, widths = block.start + filled, (ends - widths)[filled], widths[filled]
        fits = np.isin(widths - order, (1, 2))
        self.require(lines, fits, f"should be a number, {order} words and perhaps a back-off")

        spelled = fields[starts[:, None] + np.arange(1, order + 1)].ravel().tolist()
        if order == 1:
            for word in spelled:
                size = len(numbers) - (_OTHER_UNK in numbers)
                numbers.setdefault(word, UNK if word == _OTHER_UNK else size)
        words = np.fromiter(map(numbers.get, spelled, repeat(-1)), np.int64).reshape(-1, order)
        self.require(lines, (words >= 0).all(1), "has a word that is not a 1-gram")
        weighted = widths > order + 1
        backoffs = np.zeros(len(lines))
        backoffs[weighted] = self._logs(fields[starts[weighted] + order + 1], lines[weighted])
        return _Entries(lines, words, self._logs(fields[starts], lines), backoffs)

    def _logs(self, fields: np.ndarray, lines: np.ndarray) -> np.ndarray:
        values = np.fromiter(map(_number, fields), np.float64)
        self.require(lines, values < -LOG_ZERO, "has something else where a logarithm should be")
        return np.where(values > LOG_ZERO, values, -math.inf) * math.log(10)

    def require(self, lines: np.ndarray, holds: np.ndarray, complaint: str) -> None:
        """Complain of the first of these line indices for which `holds` is false."""
        if not holds.all():
            self._fail(lines[holds.argmin()], complaint)

    def _title(self, line: int) -> str:
        return self.lines[line].strip().lower()

    def _fail(self, line: int, complaint: str) -> NoReturn:
        raise InputError(f"{self.name}, line {line + 1}: '{self.lines[line]:.80}' {complaint}")


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
