"""ARPA files: one line an n-gram, with base-10 logarithms of its probability and back-off."""

import gzip
import math
import re
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from itertools import pairwise
from typing import NamedTuple, NoReturn

import numpy as np
import torch
from torch import Tensor

from latentfit.cpu import run_threads, thread_count
from latentfit.errors import InputError, check_limit
from latentfit.output import atomic_write
from latentfit.settings import FilePath
from latentfit.text import read_text, source_name
from translation.lm import arpa_lines
from translation.lm.symbols import END, RESERVED, START, UNK
from translation.ngrams import ROOT, Ngrams
from translation.tokens import WordTable, number_tokens
from translation.vocabulary import Vocabulary

MAX_ORDER = 10
LOG_ZERO = -99
"""What the format writes for the logarithm of 0."""

_BLOCK, _LEAST_SHARE = 200_000, 10_000  # lines written at one time, and worth a thread
_OTHER_UNK = "<UNK>"
_UNWRITABLE = re.compile(r"^$|[ \t\r\n\0\ud800-\udfff]")
_DECLARATION = re.compile(r"ngram\s+(\d{1,9})\s*=\s*(\d{1,18})")


def write(
    path: FilePath, vocabulary: Vocabulary, ngrams: Ngrams, log_probs: Tensor, backoffs: Tensor
) -> None:
    """Write the model that `read` returns."""
    for word in filter(_UNWRITABLE.search, vocabulary.words):
        raise InputError(f"an ARPA file cannot hold the word {word!r}: it is not one token of text")
    with ExitStack() as stack:
        file = stack.enter_context(atomic_write(path))
        if str(path).endswith(".gz"):
            file = stack.enter_context(gzip.GzipFile("", "wb", 1, file, mtime=0))  # type: ignore[arg-type]
        for text in _format(vocabulary, ngrams, log_probs, backoffs):
            file.write(text)


def _format(
    vocabulary: Vocabulary, ngrams: Ngrams, log_probs: Tensor, backoffs: Tensor
) -> Iterator[bytes | memoryview]:
    yield b"\\data\\\n"
    for order, level in enumerate(ngrams.levels, 1):
        yield f"ngram {order}={level.stop - level.start}\n".encode()
    table = WordTable.of(vocabulary.words)
    sizes = np.diff(table.starts)

    def lines(order: int, nodes: slice) -> memoryview:
        numbers = torch.arange(nodes.start, nodes.stop, device=log_probs.device)
        words = ngrams.spell(numbers, order).cpu().numpy()
        logs = torch.stack([log_probs[nodes], backoffs[nodes]], 1).double().cpu().numpy()
        logs = (logs / math.log(10)).clip(min=LOG_ZERO)
        room = int(sizes[words].sum()) + 2 * arpa_lines.LONGEST_NUMBER * len(words)
        text, weighted = np.empty(room, np.uint8), order < len(ngrams.levels)
        return text.data[: arpa_lines.spell(logs, words, weighted, *table[:2], text)]

    for order, level in enumerate(ngrams.levels, 1):
        yield f"\n\\{order}-grams:\n".encode()
        for start in range(level.start, level.stop, _BLOCK):
            yield from run_threads(
                partial(lines, order), _shares(start, min(start + _BLOCK, level.stop))
            )
    yield b"\n\\end\\\n"


def _shares(start: int, stop: int) -> list[slice]:
    """A range of lines, cut into a piece for each thread that it is worth."""
    count = min(thread_count(), 1 + (stop - start) // _LEAST_SHARE)
    return [
        slice(*edges) for edges in pairwise(np.linspace(start, stop, count + 1, dtype=int).tolist())
    ]


def read(path: FilePath) -> tuple[Vocabulary, Tensor, Tensor, Tensor]:
    """The vocabulary, and each n-gram's key, log-probability and log back-off weight."""
    file = _File(read_text(path), source_name(path))
    listed = file.words()
    for symbol in (RESERVED[START], RESERVED[END]):
        if symbol not in listed:
            raise InputError(f"{file.name} does not list {symbol} among its 1-grams")
    unknown = RESERVED[UNK] if RESERVED[UNK] in listed else _OTHER_UNK
    vocabulary = Vocabulary([*RESERVED, *(word for word in listed if word != unknown)])
    table = WordTable.of([unknown, *vocabulary.words[1:]])
    sections = [file.entries(order, table) for order in range(1, len(file.declared) + 1)]

    size = 1 + len(RESERVED) + sum(file.declared.values())
    log_probs = torch.full((size,), -math.inf, dtype=torch.float64, device="cpu")
    backoffs = torch.zeros_like(log_probs)
    ngrams = Ngrams.of_words(len(vocabulary), log_probs.device)
    for order, entries in enumerate(sections, 1):
        words, lines = torch.from_numpy(entries.words).long(), entries.lines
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
        self.name = name
        ended = text if text.endswith("\n") else text + "\n"
        self._content = content = np.frombuffer(ended.encode(), np.uint8)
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

    def words(self) -> list[str]:
        """The second field of each line of the 1-grams."""
        fields = number_tokens(self._bytes(self._section(1)).tobytes(), b"\n")
        seconds = fields.offsets[:-1][np.diff(fields.offsets) > 1] + 1
        return [fields.words[word] for word in fields.ids[seconds].tolist()]

    def entries(self, order: int, table: WordTable) -> _Entries:
        """One order's section, with its words numbered as in the table."""
        section = self._section(order)
        size = section.stop - section.start
        widths, words = np.empty(size, np.int64), np.empty((size, order), np.int32)
        logs = np.zeros((size, 2))

        def parse(rows: slice) -> None:
            text = self._bytes(slice(section.start + rows.start, section.start + rows.stop))
            arpa_lines.parse(text, *table, widths[rows], words[rows], logs[rows])

        run_threads(parse, _shares(0, size))
        filled = np.flatnonzero(widths)
        lines = section.start + filled
        widths, words, logs = (array.take(filled, 0) for array in (widths, words, logs))
        fits = (widths > order) & (widths <= order + 2)
        self.require(lines, fits, f"should be a number, {order} words and perhaps a back-off")
        self.require(lines, words >= 0, "has a word that is not a 1-gram")
        self.require(lines, logs < -LOG_ZERO, "has something else where a logarithm should be")
        if len(lines) != (declared := self.declared[order]):
            self._fail(section.start - 1, f"heads {len(lines)} lines, but {declared} are declared")
        logs[logs <= LOG_ZERO] = -math.inf
        logs *= math.log(10)
        return _Entries(lines, words, logs[:, 0], logs[:, 1])

    def _section(self, order: int) -> slice:
        title, stop = self._titles[order : order + 2]
        if self._title(title) != f"\\{order}-grams:":
            self._fail(title, f"should be \\{order}-grams:")
        return slice(title + 1, stop)

    def _bytes(self, lines: slice) -> np.ndarray:
        return self._content[self._starts[lines.start] : self._starts[lines.stop]]

    def require(self, lines: np.ndarray, holds: np.ndarray, complaint: str) -> None:
        """Complain of the first of these line indices for which `holds` [n, ...] is false."""
        if not holds.all():
            self._fail(lines[np.argwhere(~holds)[0, 0]], complaint)

    def _line(self, line: int) -> str:
        return self._bytes(slice(line, line + 1))[:-1].tobytes().decode()

    def _title(self, line: int) -> str:
        return self._line(line).strip().lower()

    def _fail(self, line: int, complaint: str) -> NoReturn:
        raise InputError(f"{self.name}, line {line + 1}: '{self._line(line):.80}' {complaint}")
