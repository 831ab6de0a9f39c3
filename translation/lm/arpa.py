"""ARPA files: one line an n-gram, with base-10 logarithms of its probability and back-off."""

import gzip
import math
import re
from collections.abc import Iterator
from contextlib import ExitStack
from typing import NoReturn

import numpy as np
import torch
from torch import Tensor

from latentfit.errors import InputError, check_limit
from latentfit.output import atomic_write
from latentfit.settings import FilePath
from latentfit.text import read_lines, source_name
from translation.lm.symbols import END, RESERVED, START
from translation.ngrams import ROOT, Ngrams
from translation.sentences import Sentences
from translation.vocabulary import Vocabulary

MAX_ORDER = 10
LOG_ZERO = -99
"""What the format writes for the logarithm of 0."""

_BLOCK = 100_000  # lines formatted at one time
_UNWRITABLE = re.compile(r"[ \t\r\n\0]")
_DECLARATION = re.compile(r"ngram\s+(\d{1,9})\s*=\s*(\d{1,18})", re.IGNORECASE)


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
    sections = file.sections()
    spellings = file.fields.vocabulary.words
    listed = file.column(sections[0], 1)
    names = [spellings[field] for field in listed.tolist()]
    if "<unk>" not in names:
        names = ["<unk>" if name == "<UNK>" else name for name in names]
    for symbol in (RESERVED[START], RESERVED[END]):
        if symbol not in names:
            raise InputError(f"{file.name} does not list {symbol} among its 1-grams")
    vocabulary = Vocabulary([*RESERVED, *names])
    word_of_field = np.full(len(spellings), -1)
    word_of_field[listed] = vocabulary.encode(names)

    size = 1 + len(RESERVED) + sum(map(len, sections))
    log_probs = torch.full((size,), -math.inf, dtype=torch.float64)
    backoffs = torch.zeros_like(log_probs)
    ngrams = Ngrams.of_words(len(vocabulary))
    for order, lines in enumerate(sections, 1):
        columns = [word_of_field[file.column(lines, 1 + place)] for place in range(order)]
        file.require(lines, np.min(columns, axis=0) >= 0, "has a word that is not a 1-gram")
        words = torch.from_numpy(np.stack(columns))
        nodes = words[0] + 1
        if order > 1:
            for word in words[1:-1]:
                nodes = ngrams.child(nodes, word)
            file.require(lines, (nodes != ROOT).numpy(), f"extends no listed {order - 1}-gram")
            ngrams, nodes = ngrams.extended(nodes, words[-1])
        file.require(lines, (nodes.bincount()[nodes] == 1).numpy(), "has an n-gram listed twice")
        log_probs[nodes] = file.logs(lines, 0)
        file.require(lines, (log_probs[nodes] <= 1e-4).numpy(), "has a probability above 1")
        weighted = file.widths[lines] > order + 1
        backoffs[nodes[weighted]] = file.logs(lines[weighted], order + 1)
    log_probs[START + 1] = 0
    return vocabulary, ngrams.keys, log_probs[: len(ngrams)], backoffs[: len(ngrams)]


class _File:
    """The lines of an ARPA file, split into fields. Methods take arrays of line indices."""

    def __init__(self, lines: list[str], name: str) -> None:
        self.lines, self.name = lines, name
        self.fields = Sentences.from_text(lines)
        self.widths = self.fields.lengths

    def sections(self) -> list[np.ndarray]:
        """The lines of the 1-grams, the 2-grams and so on, checked against the header."""
        filled = np.flatnonzero(self.widths)
        alone = filled[self.widths[filled] == 1]
        titles = [line for line in alone.tolist() if self._title(line).startswith("\\")]
        names = [self._title(line) for line in titles]
        if "\\data\\" not in names:
            raise InputError(f"{self.name} is not an ARPA file: it has no \\data\\ line")
        first = names.index("\\data\\")
        if "\\end\\" not in names[first:]:
            raise InputError(f"{self.name} is cut short: it has no \\end\\ line")
        titles = titles[first : names.index("\\end\\", first) + 1]
        check_limit(f"orders in {self.name}", len(titles) - 2, MAX_ORDER)
        blocks = np.split(filled, np.searchsorted(filled, titles))[1:-1]
        declared, sections = self._declared(blocks[0][1:]), blocks[1:]
        if not sections or list(declared) != list(range(1, len(sections) + 1)):
            self._fail(titles[0], f"must declare each of the {len(sections)} orders that follow")
        for order, block in enumerate(sections, 1):
            title, lines = block[0], block[1:]
            if self._title(title) != f"\\{order}-grams:":
                self._fail(title, f"should be \\{order}-grams:")
            if len(lines) != declared[order]:
                self._fail(title, f"heads {len(lines)} lines, but {declared[order]} are declared")
            fits = np.isin(self.widths[lines] - order, (1, 2))
            self.require(lines, fits, f"should be a number, {order} words and perhaps a back-off")
        return [block[1:] for block in sections]

    def column(self, lines: np.ndarray, place: int) -> np.ndarray:
        return self.fields.ids[self.fields.offsets[lines] + place]

    def logs(self, lines: np.ndarray, place: int) -> Tensor:
        """A column of base-10 logarithms, as natural ones."""
        distinct, places = np.unique(self.column(lines, place), return_inverse=True)
        spellings = self.fields.vocabulary.words
        values = np.array([_number(spellings[field]) for field in distinct.tolist()])[places]
        self.require(lines, values < -LOG_ZERO, f"has no logarithm in field {place + 1}")
        values[values <= LOG_ZERO] = -math.inf
        return torch.from_numpy(values * math.log(10))

    def require(self, lines: np.ndarray, holds: np.ndarray, complaint: str) -> None:
        if not holds.all():
            self._fail(lines[holds.argmin()], complaint)

    def _declared(self, lines: np.ndarray) -> dict[int, int]:
        counts = {}
        for line in lines:
            if not (match := _DECLARATION.fullmatch(self.lines[line].strip())):
                self._fail(line, "should read like 'ngram 1=1336'")
            counts[int(match[1])] = int(match[2])
        return counts

    def _title(self, line: int) -> str:
        return self.lines[line].strip().lower()

    def _fail(self, line: int, complaint: str) -> NoReturn:
        raise InputError(f"{self.name}, line {line + 1}: '{self.lines[line]:.80}' {complaint}")


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
