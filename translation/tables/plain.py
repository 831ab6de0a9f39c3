"""The maximum-likelihood table: each direction's counts, normalised."""

import torch
from torch import Tensor, nn

from latentfit.model import Statistics
from translation import ops
from translation.corpus import NumberedBitext
from translation.tables.base import Probabilities, Table
from translation.tables.coverage import Coverage

_LOG_NONE = -80.0  # small even beside TINY, and still within float32


class PlainTable(Table):
    """T(t | s) = count(s, t) / Σ count(s, ·). It starts uniform over the whole vocabulary.

    `log_unlisted` [V] is each given word's count over all the words that it never meets: only
    the uniform start has any.
    """

    columns = 2

    def __init__(self, coverage: Coverage, dtype: torch.dtype) -> None:
        super().__init__(coverage, dtype)
        pairs = coverage.pairs
        listed = [pairs.starts.diff(), pairs.targets.bincount(minlength=pairs.n_targets)]
        self.log_unlisted = nn.ParameterList(
            (pairs.shape[1 - side] - listed[side]).to(dtype).log().clamp(min=_LOG_NONE)
            for side in (0, 1)
        )

    def _probabilities(self) -> Probabilities:
        table = self.log_counts.new_zeros((self.coverage.pairs.size + 1, 2))
        for direction, log_unlisted in enumerate(self.log_unlisted):
            given, counts = self.coverage.pairs.words(direction), self.counts(direction)
            totals = log_unlisted.exp().index_add(0, given, counts)
            table[:-1, direction] = counts / totals.index_select(0, given)
        return Probabilities(table.clamp_(min=ops.FLOOR), self._null_probabilities(0.0))

    def unlisted(self, text: NumberedBitext, sources: Tensor, targets: Tensor) -> Tensor:
        """An unknown word generates words by their frequency. All else is at the floor."""
        known, unigrams = [], []
        for side, words in enumerate((sources, targets)):
            numbers = torch.from_numpy(text.numbers[side]).to(words.device)[words]
            frequencies = self.coverage.frequencies[side]
            known.append(numbers >= 0)
            unigrams.append(frequencies[numbers].where(known[side], 1) / frequencies.sum())
        found = torch.stack([unigrams[1 - side] * ~known[side] for side in (0, 1)], dim=1)
        return found.to(self.log_counts.dtype).clamp(min=ops.FLOOR)

    def log_prior(self) -> Tensor | float:
        """The log-likelihood of the earlier counts."""
        if not self.earlier:
            return 0.0
        pairs, null = self.probabilities()
        terms = zip(self.earlier, [pairs[:-1].T, *(side[:-1] for side in null)], strict=True)
        return sum((counts * values.log()).sum(dtype=torch.float64) for counts, values in terms)

    def update(self, totals: Statistics) -> None:
        super().update(totals)
        self._drop_unlisted()

    @torch.no_grad()
    def take_over(self, other: Table, keep_counts: bool) -> None:
        self.log_counts.fill_(-4.0)  # a new pair starts well below one occurrence
        super().take_over(other, keep_counts)
        self._drop_unlisted()

    def _drop_unlisted(self) -> None:
        for log_unlisted in self.log_unlisted:
            log_unlisted.fill_(_LOG_NONE)
