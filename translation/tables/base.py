"""What all translation tables share: they hold expected counts, and T follows from those."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Self

import torch
from torch import Tensor, nn

from latentfit.model import Statistics
from latentfit.settings import Backend
from translation import ops
from translation.corpus import Gaps, NumberedBitext
from translation.tables.coverage import Coverage

_TINY = 1e-30  # added to counts, so that no word has a total of 0


class Probabilities(NamedTuple):
    """The last entry of each is `ops.FLOOR`, for an unlisted pair or an unknown word."""

    pairs: Tensor  # [P + 1, 2]: T(target | source) and T(source | target)
    null: Tensor  # [source words + target words + 1]: T(word | NULL)


class Table(nn.Module):
    """The parameters are square roots of counts: [columns, P] for pairs, and [V] a side for NULL.

    In those the likelihood curves about equally in every direction. In logarithms it is flat
    around a small probability, and gradient ascent stalls there.

    `earlier` holds counts from earlier data, in the same order, which every M-step adds.
    """

    columns: ClassVar[int]

    def __init__(self, coverage: Coverage, dtype: torch.dtype, backend: Backend = "auto") -> None:
        super().__init__()
        self.coverage, self.backend = coverage, backend
        shapes = [(self.columns, coverage.pairs.size), *((size,) for size in coverage.pairs.shape)]
        device = coverage.pairs.starts.device
        pairs, *null = (ops.large_zeros(shape, dtype, device) for shape in shapes)
        self.roots = nn.Parameter(pairs)
        self.null_roots = nn.ParameterList(null)
        self.earlier: list[Tensor] = []
        self._cache: dict[str, Any] = {}
        self._cached_for: list[tuple[int, int]] = []

    def probabilities(self) -> Probabilities:
        return self._once("probabilities", self._probabilities)

    def gap_filler(self, text: NumberedBitext) -> Callable[[Gaps], Tensor]:
        """A function that gives T [cells, 2] for the cells of `text` that the index lacks."""
        raise NotImplementedError

    def log_prior(self) -> Tensor | float:
        return 0.0

    def counts(self, direction: int) -> Tensor:
        """The expected count of each pair, shaped [P]."""
        return self.roots[direction % self.columns].square()

    def pair_accumulator(self, totals: Statistics) -> Tensor:
        """Where an E-step adds its counts, shaped [P + 1, columns]."""
        shape = self.coverage.pairs.size + 1, self.columns
        if "pair_counts" not in totals:
            totals["pair_counts"] = ops.large_zeros(shape, self.roots.dtype, self.roots.device)
        return totals["pair_counts"]

    def update(self, totals: Statistics) -> None:
        """The M-step."""
        self._cache.clear()
        null = totals["null_counts"][:-1].split(list(self.coverage.pairs.shape))
        found = [totals["pair_counts"][:-1].T, *null]
        for number, parameter in enumerate(self._count_parameters()):
            earlier = self.earlier[number] + _TINY if self.earlier else _TINY
            torch.add(found[number], earlier, out=parameter).sqrt_()

    @torch.no_grad()
    def take_over(self, other: "Table", keep_counts: bool) -> None:
        """Start from the counts of a table that covers no more. The rest keep their values."""
        old = other.coverage.pairs
        entries = self.coverage.pairs.find(old.sources, old.targets)
        places: list[Tensor | slice] = [entries, *map(slice, old.shape)]
        values = [other.roots, *other.null_roots]
        for parameter, place, value in zip(self._count_parameters(), places, values, strict=True):
            parameter[..., place] = value
            if keep_counts:
                self.earlier.append(torch.zeros_like(parameter))
                self.earlier[-1][..., place] = value.square()

    def _probabilities(self) -> Probabilities:
        raise NotImplementedError

    def _null_probabilities(self, pseudo_count: float) -> Tensor:
        counts = [roots.square() + pseudo_count for roots in self.null_roots]
        return nn.functional.pad(torch.cat([c / c.sum() for c in counts]), (0, 1)).clamp(
            min=ops.FLOOR
        )

    def _count_parameters(self) -> list[Tensor]:
        return [self.roots, *self.null_roots]

    def _once(self, name: str, compute: Callable[[], Any]) -> Any:
        """`compute()`, kept until a parameter changes. Values that carry gradients are not kept."""
        if torch.is_grad_enabled():
            return compute()
        state = [(parameter.data_ptr(), parameter._version) for parameter in self.parameters()]
        if state != self._cached_for:
            self._cache, self._cached_for = {}, state
        if name not in self._cache:
            self._cache[name] = compute()
        return self._cache[name]

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Let the index follow the parameters through `to` and `cuda`."""
        super()._apply(fn, recurse)
        self.coverage, self._cache = self.coverage.to(self.roots.device), {}
        return self
