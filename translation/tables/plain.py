"""The maximum-likelihood table: each direction's counts, normalised."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from latentfit.model import Statistics
from latentfit.settings import Backend
from translation import ops
from translation.corpus import Gaps, NumberedBitext
from translation.tables.base import Probabilities, Table
from translation.tables.coverage import Coverage

_NEW_PAIR_COUNT = 0.01


class PlainTable(Table):
    """T(t | s) = count(s, t) / Σ count(s, ·). It starts uniform over the whole vocabulary.

    `unlisted_roots` [V] is for each given word's count over all the words that it never meets:
    only the uniform start has any.
    """

    columns = 2

    def __init__(self, coverage: Coverage, dtype: torch.dtype, backend: Backend = "auto") -> None:
        super().__init__(coverage, dtype, backend)
        pairs = coverage.pairs
        listed = [pairs.starts.diff(), pairs.targets.bincount(minlength=pairs.n_targets)]
        self.unlisted_roots = nn.ParameterList()
        with torch.no_grad():
            for side, frequencies in enumerate(coverage.frequencies):
                # Each word's counts add up to its frequency, as they will after training.
                n_generated = pairs.shape[1 - side]
                counts = frequencies.to(dtype) / n_generated
                self.roots[side] = counts.sqrt().index_select(0, pairs.words(side))
                self.unlisted_roots.append((counts * (n_generated - listed[side])).sqrt())
                self.null_roots[side].fill_(1.0)

    def _probabilities(self) -> Probabilities:
        pairs, terms = self.coverage.pairs, []
        totals = ops.totals(pairs, self.roots, backend=self.backend)
        for listed, unlisted_roots in zip(totals[:2], self.unlisted_roots, strict=True):
            total = listed.to(self.roots.dtype) + unlisted_roots.square()
            terms.append(ops.Terms(1 / total.where(total > 0, 1), *[torch.zeros_like(total)] * 3))
        table = ops.probabilities(pairs, self.roots, terms, backend=self.backend)
        return Probabilities(table, self._null_probabilities(0.0))

    def gap_filler(self, text: NumberedBitext) -> Callable[[Gaps], Tensor]:
        """An unknown word generates words by their frequency. All else is at the floor."""
        unknown, unigrams = [], []
        for numbers, frequencies in zip(text.numbers, self.coverage.frequencies, strict=True):
            words = torch.from_numpy(numbers).to(self.roots.device)
            unknown.append(words < 0)
            unigrams.append(frequencies[words].where(words >= 0, 1) / frequencies.sum())

        def fill(gaps: Gaps) -> Tensor:
            words = gaps.words(text.bitext)
            found = [unknown[s][words[s]] * unigrams[1 - s][words[1 - s]] for s in (0, 1)]
            return torch.stack(found, dim=1).to(self.roots.dtype).clamp(min=ops.FLOOR)

        return fill

    def log_prior(self) -> Tensor | float:
        """The log-likelihood of the earlier counts."""
        if not self.earlier:
            return 0.0
        pairs, null = self.probabilities()
        terms = zip(
            self.earlier,
            [pairs[:-1].T, *null[:-1].split(list(self.coverage.pairs.shape))],
            strict=True,
        )
        return sum((counts * values.log()).sum(dtype=torch.float64) for counts, values in terms)

    def update(self, totals: Statistics) -> None:
        super().update(totals)
        self._drop_unlisted()

    @torch.no_grad()
    def take_over(self, other: Table, keep_counts: bool) -> None:
        self.roots.fill_(_NEW_PAIR_COUNT**0.5)
        super().take_over(other, keep_counts)
        if not isinstance(other, PlainTable):  # its small counts leant on smoothing
            self.roots.clamp_(min=_NEW_PAIR_COUNT**0.5)
        self._drop_unlisted()

    def _drop_unlisted(self) -> None:
        for unlisted_roots in self.unlisted_roots:
            unlisted_roots.zero_()
