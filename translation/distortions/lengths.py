"""IBM Model 2's table D(i | j, given length, generated length), and its regularisers."""

from collections.abc import Sequence
from typing import Any, NamedTuple, get_args

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from latentfit.errors import InputError, check_choice, check_limit
from translation import ops
from translation.bitext import MAX_TOKENS
from translation.choices import Regularizer
from translation.corpus import Batch
from translation.distortions.base import DEFAULT_TENSION, Distortion
from translation.sentences import offsets_of, positions_in

MAX_ENTRIES = 100_000_000


def _keys(lengths: NDArray[np.integer]) -> NDArray[np.int64]:
    return lengths[0].astype(np.int64) * (MAX_TOKENS + 1) + lengths[1]


def shapes_in(lengths: NDArray[np.int64]) -> list[list[int]]:
    """The distinct (source length, target length) of the non-empty pairs in `lengths` [2, B]."""
    keys = np.unique(_keys(lengths[:, lengths.min(axis=0) > 0]))
    return np.stack(np.divmod(keys, MAX_TOKENS + 1), axis=1).tolist()


class _Coordinates(NamedTuple):
    """What each entry is the probability of. Position 0 is NULL, and words count from 1."""

    matrix: NDArray[np.int32]
    i: NDArray[np.int32]
    j: NDArray[np.int32]
    n_given: NDArray[np.int32]
    n_generated: NDArray[np.int32]


class LengthTable(Distortion):
    """For each of the sorted `shapes`, a forward and a reverse matrix [generated, 1 + given].

    The parameters are roots of counts, and start uniform. A regulariser adds `strength` imaginary
    words to every row, which is a Dirichlet prior. Other lengths get the diagonal.
    """

    model = "ibm2"
    rows: Tensor
    pseudo_counts: Tensor

    def __init__(
        self,
        null: bool,
        shapes: Sequence[Sequence[int]],
        regularizer: Regularizer | None = None,
        strength: float = 1.0,
    ) -> None:
        super().__init__(null)
        if regularizer is not None:
            check_choice("regularizer", regularizer, get_args(Regularizer))
        if not 0 <= strength < 1e12:
            raise InputError(f"strength must be from 0 to 1e12, not {strength}")
        self.regularizer, self.strength = regularizer, strength
        self._shapes = np.array(shapes, dtype=np.int64).reshape(-1, 2)
        self._n_given, self._n_generated = self._shapes.ravel(), self._shapes[:, ::-1].ravel()
        if not 0 < self._shapes.min() <= self._shapes.max() <= MAX_TOKENS:
            raise InputError(f"the lengths in Model 2's table must be from 1 to {MAX_TOKENS}")
        self._offsets = offsets_of(self._n_generated * (1 + self._n_given))
        check_limit("entries in Model 2's table of positions", self._offsets[-1], MAX_ENTRIES)

        widths = np.repeat(1 + self._n_given, self._n_generated)
        self._n_rows = len(widths)
        rows = torch.from_numpy(np.repeat(np.arange(len(widths), dtype=np.int32), widths))
        roots = rows.new_ones(len(rows), dtype=torch.float32)
        roots[offsets_of(widths)[:-1]] = float(null)
        self.roots = nn.Parameter(roots)
        self.register_buffer("rows", rows, persistent=False)
        self.register_buffer("pseudo_counts", roots.new_zeros(()), persistent=False)

    def config(self) -> dict[str, Any]:
        options = {"regularizer": self.regularizer, "strength": self.strength}
        return super().config() | options | {"shapes": self._shapes.tolist()}

    def probabilities(self) -> Tensor:
        """The matrices, end to end."""
        counts = self.roots.square()
        return counts / self._row_sums(counts)

    def prior(self, batch: Batch) -> ops.Grid:
        lengths = batch.layout.shapes
        numbers, known = self._find(lengths)
        starts = self._offsets[:-1].reshape(-1, 2)[numbers]
        probabilities = self.probabilities()
        if unseen := shapes_in(lengths[:, ~known]):
            other = LengthTable(self.null, unseen).to(self.roots)
            other.start_at_diagonal()
            numbers = other._find(lengths[:, ~known])[0]
            starts[~known] = len(probabilities) + other._offsets[:-1].reshape(-1, 2)[numbers]
            probabilities = torch.cat([probabilities, other.probabilities().detach()])
        return ops.Grid(probabilities, batch.layout.by_shape(starts))

    def matrix(self, direction: int, n_given: int, n_generated: int) -> Tensor:
        shape = (n_generated, n_given) if direction else (n_given, n_generated)
        (number,), (known,) = self._find(np.array(shape)[:, None])
        if not known:
            return super().matrix(direction, n_given, n_generated)
        first, last = self._offsets[2 * number + direction :][:2]
        counts = self.roots[first:last].view(n_generated, -1).square()
        return counts / counts.sum(1, keepdim=True)

    def log_prior(self) -> Tensor | float:
        if not self.pseudo_counts.ndim:
            return 0.0
        log_probabilities = self.probabilities().clamp(min=1e-30).log()
        return (self.pseudo_counts * log_probabilities).sum(dtype=torch.float64)

    def update(self, statistics: Tensor) -> None:
        counts = statistics + self.pseudo_counts
        roots = counts.sqrt()
        self.roots.copy_(roots.where(self._row_sums(counts) > 0, self.roots))

    @torch.no_grad()
    def regularize(self) -> None:
        """Set the prior. The pooled one is estimated from the counts that the table has now."""
        if self.regularizer is None:
            return
        at = self._coordinates()
        if self.regularizer == "uniform":
            target = ((at.i > 0) | self.null).astype(float)
        elif self.regularizer == "diagonal":
            target = (at.i == -(-at.j * at.n_given // at.n_generated)).astype(float)
        else:
            columns = self._offsets[at.matrix] + at.i
            target = np.bincount(columns, self.roots.square().cpu().numpy())[columns]
        weights = torch.from_numpy(target).to(self.roots)
        self.pseudo_counts = self.strength * weights / self._row_sums(weights)

    @torch.no_grad()
    def start_at_diagonal(self) -> None:
        at = self._coordinates()
        distances = np.abs((at.i - 0.5) / at.n_given - (at.j - 0.5) / at.n_generated)
        pull = torch.from_numpy(np.exp(-DEFAULT_TENSION * distances) * (at.i > 0)).to(self.roots)
        null = self.null_share * self.null
        self.roots.copy_((pull / self._row_sums(pull) * (1 - null)).where(pull > 0, null).sqrt())

    @torch.no_grad()
    def start_at_first_word(self) -> None:
        """Rule out every other position. EM never revives a zero, so this start is a trap."""
        self.roots[torch.from_numpy(self._coordinates().i != 1)] = 0

    @torch.no_grad()
    def continued(self, lengths: NDArray[np.int64], keep_counts: bool) -> "LengthTable":
        shapes = shapes_in(np.concatenate([self._shapes.T, lengths], axis=1))
        wider = LengthTable(self.null, shapes, self.regularizer, self.strength).to(self.roots)
        wider.start_at_diagonal()
        old = torch.from_numpy(positions_in(wider._offsets[::2], wider._find(self._shapes.T)[0]))
        wider.roots[old] = self.roots
        wider.regularize()
        if keep_counts:
            wider.pseudo_counts = wider.pseudo_counts + torch.zeros_like(wider.roots)
            wider.pseudo_counts[old] = self.roots.square()
        return wider

    def _find(self, lengths: NDArray[np.int64]) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
        """The number of each pair's shape, and whether the table has it."""
        listed, keys = _keys(self._shapes.T), _keys(lengths)
        numbers = np.searchsorted(listed, keys).clip(max=len(listed) - 1)
        return numbers, listed[numbers] == keys

    def _row_sums(self, values: Tensor) -> Tensor:
        """For each entry, the sum over its row."""
        sums = values.new_zeros(self._n_rows).index_add(0, self.rows, values)
        return sums.index_select(0, self.rows)

    def _coordinates(self) -> _Coordinates:
        matrix = np.repeat(np.arange(len(self._n_given)), self._n_generated)
        n_given, n_generated = self._n_given[matrix], self._n_generated[matrix]
        j = np.arange(len(matrix)) - offsets_of(self._n_generated)[matrix] + 1
        of_rows = matrix, offsets_of(1 + n_given)[:-1], j, n_given, n_generated
        number, first, *rest = (values.astype(np.int32).repeat(1 + n_given) for values in of_rows)
        return _Coordinates(number, np.arange(len(first), dtype=np.int32) - first, *rest)
