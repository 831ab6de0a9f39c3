"""One direction of a translation table, as a list of whole words, and its two file formats."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from latentfit.errors import InputError
from latentfit.output import atomic_text, write_csv
from latentfit.settings import FilePath
from translation.vocabulary import Vocabulary


class Entry(NamedTuple):
    word: str
    translation: str
    probability: float
    expected_count: float


@dataclass(frozen=True, eq=False)
class Lexicon:
    """Entry p says T(`generated[p]` | `given[p]`) = `probability[p]`, from `count[p]` links.

    `null` is T(word | NULL) for each generated word, and all 0 in a model without NULL.
    """

    given_vocabulary: Vocabulary
    generated_vocabulary: Vocabulary
    given: NDArray[np.int32]
    generated: NDArray[np.int32]
    probability: NDArray[np.floating]
    count: NDArray[np.floating]
    null: NDArray[np.floating]

    def translations(self, word: str, top: int = 5) -> list[tuple[str, float]]:
        """The likeliest translations of one word, with their probabilities."""
        if word not in self.given_vocabulary:
            raise InputError(f"the word {word!r} is not in the lexicon")
        rows = np.flatnonzero(self.given == self.given_vocabulary.ids[word])
        return [(entry.translation, entry.probability) for entry in self._entries(rows, top)]

    def entries(self, top: int | None = None) -> Iterator[Entry]:
        """The `top` translations of each word, or all; frequent words and likely ones first."""
        return self._entries(np.arange(len(self.given)), top)

    def _entries(self, rows: NDArray[np.intp], top: int | None) -> Iterator[Entry]:
        rows = rows[np.lexsort((-self.probability[rows], self.given[rows]))]
        if top is not None:
            given = self.given[rows]
            rows = rows[np.arange(len(rows)) - np.searchsorted(given, given) < top]
        for block in np.array_split(rows, len(rows) // 100_000 + 1):
            yield from map(
                Entry,
                map(self.given_vocabulary.words.__getitem__, self.given[block].tolist()),
                map(self.generated_vocabulary.words.__getitem__, self.generated[block].tolist()),
                self.probability[block].tolist(),
                self.count[block].tolist(),
            )


def write_table(lexicon: Lexicon, path: FilePath, top: int | None = None) -> None:
    """Write tab-separated columns with a header, safe to open in a spreadsheet."""
    rows = (
        (word, translation, float(f"{probability:.6g}"), float(f"{count:.6g}"))
        for word, translation, probability, count in lexicon.entries(top)
    )
    write_csv(path, Entry._fields, rows, delimiter="\t")


def write_fast_align(lexicon: Lexicon, path: FilePath, top: int | None = None) -> None:
    """Write `word, translation, natural log of the probability` lines, as `fast_align -p` does.

    NULL is written `<eps>`, so a real word of that spelling gets a backslash before it.
    """
    words = lexicon.generated_vocabulary.words
    from_null = np.argsort(-lexicon.null, kind="stable")[: np.count_nonzero(lexicon.null)][:top]
    with atomic_text(path) as file:
        file.writelines(f"<eps>\t{words[k]}\t{math.log(lexicon.null[k]):.6g}\n" for k in from_null)
        for word, translation, probability, _ in lexicon.entries(top):
            escape = "\\" if word.lstrip("\\") == "<eps>" else ""
            file.write(f"{escape}{word}\t{translation}\t{math.log(probability):.6g}\n")
