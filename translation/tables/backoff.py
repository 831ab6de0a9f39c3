"""The table of agreement training: one count a pair, made sparse and backed off to stems.

    T(t | s) = (sparse(c(s, t)) + WORD_PRIOR · B(t | s)) / (c(s, ·) + WORD_PRIOR)
    B(t | s) = (C(S, T) · P(t | T) + STEM_PRIOR · P(t)) / (C(S, ·) + SAME_SPELLING + STEM_PRIOR)

S and T are the stems of s and t, and C sums the counts c over stems, with SAME_SPELLING more
where S and T are spelled alike. sparse(c) = c² / (c + DISCOUNT) takes about DISCOUNT from a large
count and nearly all of a small one. That is what a sparse Dirichlet prior does under variational
Bayes, through exp(digamma(c)), and it stops rare words from collecting links.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from latentfit.settings import Backend
from translation import ops
from translation.corpus import NumberedBitext
from translation.stems import spelling, stem
from translation.tables.base import Probabilities, Table
from translation.tables.coverage import Coverage, blocks
from translation.vocabulary import Vocabulary

DISCOUNT = 1.0
WORD_PRIOR = 20.0
STEM_PRIOR = 1.0
SAME_SPELLING = 1.0
NULL_PRIOR = 0.01


def letters_for(coverage: Coverage) -> int:
    """How long stems are. A small corpus needs more sharing, and a large one more precision."""
    return 4 if min(int(side.sum()) for side in coverage.frequencies) < 300_000 else 5


class _Stems:
    """The stems of both sides' words, and the index of their pairs."""

    def __init__(self, coverage: Coverage, letters: int, backend: Backend) -> None:
        self.letters, self.device = letters, coverage.pairs.starts.device
        stems = [[stem(word, letters) for word in side.words] for side in coverage.vocabularies]
        self.vocabularies = [Vocabulary(side) for side in stems]
        self.of_words = [self.numbers(side, stems[side]) for side in (0, 1)]
        shape = len(self.vocabularies[0]), len(self.vocabularies[1])
        sources, targets = (
            self.of_words[s].index_select(0, coverage.pairs.words(s)) for s in (0, 1)
        )
        self.pairs, self.of_pairs = ops.distinct_pairs(sources, targets, shape, backend)
        sources, targets = self.spellings([side.words for side in self.vocabularies])
        alike = sources.index_select(0, self.pairs.sources) == targets[self.pairs.targets]
        self.spelled_alike = alike.nonzero().squeeze(1)

    def numbers(self, side: int, stems: list[str]) -> Tensor:
        return torch.from_numpy(self.vocabularies[side].encode(stems)).to(self.device)

    def spellings(self, stems: list[list[str]]) -> list[Tensor]:
        """For each side's stems, numbers that are equal where they are spelled alike."""
        spelled = [list(map(spelling, side)) for side in stems]
        numbers = Vocabulary(spelled[0])
        return [torch.from_numpy(numbers.encode(side)).to(self.device) for side in spelled]

    def add_up(self, side: int, values: Tensor) -> Tensor:
        """Sums of values [V] over each stem's words, followed by a 0 for an unknown stem."""
        totals = values.new_zeros(len(self.vocabularies[side]) + 1)
        return totals.index_add_(0, self.of_words[side], values)


class _Sums(NamedTuple):
    stem_pairs: Tensor  # C(S, T), followed by a 0 for an unlisted pair
    words: list[Tensor]  # for each side, c(s, ·)


class _Terms(NamedTuple):
    """The factors of T that depend on one word: two as the given, and two as the generated."""

    own_weight: Tensor
    backoff_weight: Tensor
    share_of_stem: Tensor
    unigram: Tensor

    def at(self, words: Tensor) -> "_Terms":
        return _Terms(*(values.index_select(0, words) for values in self))


def _smooth(own: Tensor | float, shared: Tensor, given: _Terms, generated: _Terms) -> Tensor:
    backoff = torch.addcmul(generated.unigram, shared, generated.share_of_stem)
    return (own * given.own_weight).addcmul_(backoff, given.backoff_weight)


class BackoffTable(Table):
    """With no counts yet, T is the unigram distribution and a pull between like spellings."""

    columns = 1

    def __init__(
        self, coverage: Coverage, dtype: torch.dtype, letters: int, backend: Backend = "auto"
    ) -> None:
        super().__init__(coverage, dtype)
        self.letters, self._backend = letters, backend
        with torch.no_grad():
            for side, frequencies in enumerate(coverage.frequencies):
                self.null_roots[side].copy_((0.1 * frequencies.to(dtype)).sqrt())

    def config(self) -> dict[str, Any]:
        return {"letters": self.letters}

    @cached_property
    def _stems(self) -> _Stems:
        return _Stems(self.coverage, self.letters, self._backend)

    def _sums(self) -> _Sums:
        pairs, stems = self.coverage.pairs, self._stems
        stem_pairs = self.roots.new_zeros(stems.pairs.size + 1)
        stem_pairs[stems.spelled_alike] = SAME_SPELLING
        words = [self.roots.new_zeros(size) for size in pairs.shape]
        for block in blocks(pairs.size, stems.device):
            counts = self.roots[0, block].square()
            stem_pairs.index_add_(0, stems.of_pairs[block], counts)
            for side in (0, 1):
                words[side].index_add_(0, pairs.words(side)[block], counts)
        return _Sums(stem_pairs, words)

    def _terms(self, sums: _Sums, side: int, words: Tensor, stems: Tensor) -> _Terms:
        """The terms of words and their stems, either of which may be unknown (-1)."""
        known, totals = words >= 0, sums.words[side]
        frequencies = self.coverage.frequencies[side].to(totals.dtype)
        frequency = frequencies[words].where(known, 1)
        own_weight = 1 / (totals[words] * known + WORD_PRIOR)
        stem_total = self._stems.add_up(side, totals)[stems] + SAME_SPELLING + STEM_PRIOR
        return _Terms(
            own_weight,
            WORD_PRIOR * own_weight / stem_total,
            frequency / (self._stems.add_up(side, frequencies)[stems] + ~known),
            STEM_PRIOR * frequency / frequencies.sum(),
        )

    def _probabilities(self) -> Probabilities:
        pairs, stems = self.coverage.pairs, self._stems
        sums = self._once("sums", self._sums)
        terms = [
            self._terms(sums, side, torch.arange(size, device=stems.device), stems.of_words[side])
            for side, size in enumerate(pairs.shape)
        ]
        table = self.roots.new_zeros((pairs.size + 1, 2))
        for block in blocks(pairs.size, stems.device):
            counts = self.roots[0, block].square()
            own = counts * (counts / (counts + DISCOUNT))
            shared = sums.stem_pairs.index_select(0, stems.of_pairs[block])
            source, target = (terms[side].at(pairs.words(side)[block]) for side in (0, 1))
            table[block, 0] = _smooth(own, shared, source, target)
            table[block, 1] = _smooth(own, shared, target, source)
        return Probabilities(table.clamp_(min=ops.FLOOR), self._null_probabilities(NULL_PRIOR))

    def unlisted(self, text: NumberedBitext, sources: Tensor, targets: Tensor) -> Tensor:
        sums, words = self._once("sums", self._sums), (sources, targets)
        stems = [[stem(w, self.letters) for w in s.vocabulary.words] for s in text.bitext.sides]
        numbers = [self._stems.numbers(side, stems[side]) for side in (0, 1)]
        spellings = self._stems.spellings(stems)
        known = [torch.from_numpy(side).to(sources.device) for side in text.numbers]
        source, target = (self._terms(sums, s, known[s], numbers[s]).at(words[s]) for s in (0, 1))

        shared = sums.stem_pairs[self._stems.pairs.find(numbers[0][sources], numbers[1][targets])]
        shared = shared.maximum(SAME_SPELLING * (spellings[0][sources] == spellings[1][targets]))
        found = [_smooth(0.0, shared, source, target), _smooth(0.0, shared, target, source)]
        return torch.stack(found, dim=1).clamp(min=ops.FLOOR)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        self.__dict__.pop("_stems", None)
        return super()._apply(fn, recurse)
