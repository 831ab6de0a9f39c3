"""The table of agreement training: one count a pair, made sparse and backed off to stems.

    T(t | s) = (c'(s, t) + WORD_PRIOR · B(t | s)) / (c'(s, ·) + WORD_PRIOR)
    B(t | s) = (C'(S, T) · P(t | T) + STEM_PRIOR · P(t)) / (C'(S, ·) + STEM_PRIOR)

S and T are the stems of s and t, and C sums the counts c over stems. A pair that met n times
keeps c' = c · (1 - HELD_OUT / n), its count less most of one average meeting, and so does a pair
of stems. A sentence then hardly votes for its own links, whereas under plain EM a rare word
collects links that way. C' has SAME_SPELLING more where S and T are spelled alike.
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn.functional import pad

from latentfit.settings import Backend
from translation import ops
from translation.corpus import Gaps, NumberedBitext
from translation.stems import Stemmer, spelling
from translation.tables.base import Probabilities, Table
from translation.tables.coverage import Coverage
from translation.vocabulary import Vocabulary

HELD_OUT = 0.8
WORD_PRIOR = 20.0
STEM_PRIOR = 2.0
FEW_TOKENS = 200  # around and below this STEM_PRIOR fades, or it would drown all the counts
SAME_SPELLING = 2.0
NULL_PRIOR = 0.3


class _Stems:
    """The stems of both sides' words, the index of their pairs, and what each pair keeps."""

    def __init__(self, table: "BackoffTable") -> None:
        coverage, self.device = table.coverage, table.roots.device
        self.stemmers = [Stemmer(side.words) for side in coverage.vocabularies]
        stems = [stemmer.stems for stemmer in self.stemmers]
        self.vocabularies = [Vocabulary(side) for side in stems]
        numbers = map(Vocabulary.encode, self.vocabularies, stems)
        self.of_words = [torch.from_numpy(side).to(self.device) for side in numbers]
        self.pairs, groups = ops.distinct_pairs(
            self.of_words[0],
            coverage.pairs.starts.diff(),
            self.of_words[1].index_select(0, coverage.pairs.targets),
            (len(self.vocabularies[0]), len(self.vocabularies[1])),
            table.backend,
        )

        together = coverage.together.to(table.roots.dtype)
        self.kept = _kept(together.new_zeros(self.pairs.size).index_add_(0, groups, together))
        self.sharing = ops.Sharing(_kept(together), groups, self.pairs.size)
        spellings = self.spellings([side.words for side in self.vocabularies])
        sources, targets = (spellings[s].index_select(0, self.pairs.words(s)) for s in (0, 1))
        self.spelled_alike = (sources == targets).nonzero().squeeze(1)

    def spellings(self, stems: list[list[str]]) -> list[Tensor]:
        """For each side's stems, numbers that are equal where they are spelled alike."""
        spelled = [list(map(spelling, side)) for side in stems]
        numbers = Vocabulary(spelled[0])
        return [torch.from_numpy(numbers.encode(side)).to(self.device) for side in spelled]


def _kept(together: Tensor) -> Tensor:
    return together.reciprocal_().mul_(-HELD_OUT).add_(1)


class _Sums(NamedTuple):
    """What follows from the counts. A side's sums end with a 0, for an unknown word or stem."""

    stem_pairs: Tensor  # C'(S, T)
    words: list[Tensor]  # c'(s, ·)
    stems: list[Tensor]  # C'(S, ·)
    stem_frequencies: list[Tensor]


class BackoffTable(Table):
    """With no counts yet, T is the unigram distribution and a pull between like spellings."""

    columns = 1

    def __init__(self, coverage: Coverage, dtype: torch.dtype, backend: Backend = "auto") -> None:
        super().__init__(coverage, dtype, backend)
        with torch.no_grad():
            for side, frequencies in enumerate(coverage.frequencies):
                self.null_roots[side].copy_((0.1 * frequencies.to(dtype)).sqrt())

    @cached_property
    def _stems(self) -> _Stems:
        return _Stems(self)

    def _sums(self) -> _Sums:
        stems, frequencies = self._stems, self.coverage.frequencies
        *of_words, pooled = ops.totals(self.coverage.pairs, self.roots, stems.sharing, self.backend)
        pooled.mul_(stems.kept)[stems.spelled_alike] += SAME_SPELLING
        *of_stems, _ = ops.totals(stems.pairs, pooled.sqrt()[None], backend=self.backend)
        of_frequencies = [
            frequencies[side].new_zeros(size).index_add_(0, stems.of_words[side], frequencies[side])
            for side, size in enumerate(stems.pairs.shape)
        ]
        sums = of_words, of_stems, of_frequencies
        return _Sums(pooled, *([pad(s.to(pooled.dtype), (0, 1)) for s in sides] for sides in sums))

    def _terms(self, sums: _Sums, side: int, words: Tensor, stems: Tensor) -> ops.Terms:
        """The terms of words and their stems, either of which may be unknown (-1)."""
        frequencies, known = self.coverage.frequencies[side], words >= 0
        frequency = frequencies[words].where(known, 1).to(self.roots.dtype)
        tokens = torch.minimum(*map(torch.sum, self.coverage.frequencies)).to(frequency.dtype)
        stem_prior = STEM_PRIOR * tokens / (tokens + FEW_TOKENS)
        own_weight = 1 / (sums.words[side][words] + WORD_PRIOR)
        stem_total = sums.stems[side][stems].where(stems >= 0, SAME_SPELLING) + stem_prior
        return ops.Terms(
            own_weight,
            WORD_PRIOR * own_weight / stem_total,
            frequency / (sums.stem_frequencies[side][stems] + ~known),
            stem_prior * frequency / frequencies.sum(),
        )

    def _probabilities(self) -> Probabilities:
        pairs, stems, sums = self.coverage.pairs, self._stems, self._once("sums", self._sums)
        terms = [
            self._terms(sums, side, torch.arange(size, device=stems.device), stems.of_words[side])
            for side, size in enumerate(pairs.shape)
        ]
        table = ops.probabilities(
            pairs, self.roots, terms, stems.sharing, sums.stem_pairs, self.backend
        )
        return Probabilities(table, self._null_probabilities(NULL_PRIOR))

    def gap_filler(self, text: NumberedBitext) -> Callable[[Gaps], Tensor]:
        sums, device = self._once("sums", self._sums), self.roots.device
        sides = zip(self._stems.stemmers, text.bitext.sides, strict=True)
        stems = [list(map(stemmer.stem, side.vocabulary.words)) for stemmer, side in sides]
        numbers = [self._stems.vocabularies[side].encode(stems[side]) for side in (0, 1)]
        spellings = self._stems.spellings(stems)
        terms = [
            self._terms(sums, side, *(torch.from_numpy(a).to(device) for a in both))
            for side, both in enumerate(zip(text.numbers, numbers, strict=True))
        ]

        def fill(gaps: Gaps) -> Tensor:
            words, tokens = gaps.words(text.bitext), text.mapped(gaps.items, numbers).to(device)
            entries = ops.locate(gaps.layout, tokens, self._stems.pairs, self.backend)[gaps.cells]
            found = []
            for block in ops.blocks(len(entries), device):
                (*source, spelled), (*target, other) = (
                    [
                        values.index_select(0, words[s][block])
                        for values in (*terms[s], spellings[s])
                    ]
                    for s in (0, 1)
                )
                listed = entries[block] < len(sums.stem_pairs)
                pooled = sums.stem_pairs.index_select(0, entries[block] * listed)
                pooled = pooled.where(listed, SAME_SPELLING * (spelled == other))
                both = ops.smooth(0, pooled, source, target), ops.smooth(0, pooled, target, source)
                found.append(torch.stack(both, dim=1).clamp(ops.FLOOR, 1))
            return torch.cat(found)

        return fill

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        self.__dict__.pop("_stems", None)
        return super()._apply(fn, recurse)
