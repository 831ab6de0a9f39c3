"""Genes placed on a grid, as the fit loop's data set."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from gp_cluster.expression import Expression
from gp_cluster.grid import Grid
from gp_cluster.ops.gridded import GriddedGenes
from gp_cluster.ops.patterns import find_patterns
from gp_cluster.ops.scattered import ScatteredGenes
from latentfit.batches import Batches, Items
from latentfit.devices import resolve_backend
from latentfit.settings import Backend

Batch = GriddedGenes | ScatteredGenes

_SMALL = 20_000
_CPU_CHUNK_BYTES = 64 << 20  # larger temporaries come fresh from the system, which is slow


@dataclass(frozen=True, eq=False)
class Genes:
    """On a grid of samples, `values` is [N, P]. On knots it is [N, S], with `times` [S] or
    [N, S] and `conditions` [S]. `load` is a model's numbers of covariances and of means, from
    which the size of a chunk follows."""

    grid: Grid
    values: np.ndarray
    times: np.ndarray
    conditions: np.ndarray
    device: torch.device
    backend: Backend = "auto"
    load: tuple[int, int] = (1, 1)
    _batches: dict[bool, Batches[Batch]] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def place(
        cls, data: Expression, grid: Grid, device: torch.device, backend: Backend = "auto"
    ) -> Self:
        if backend == "auto" and data.values.size < _SMALL and not np.isnan(data.values).any():
            backend = "torch"  # as fast, with nothing to load or compile
        columns, backend = grid.columns(data), resolve_backend(backend, device)
        if grid.knots:
            times = np.where(np.isfinite(data.times), data.times, grid.times[0])
            return cls(grid, data.values, times, columns, device, backend)
        values = np.full((len(data), len(grid)), np.nan)
        values[:, columns] = data.values
        return cls(grid, values, grid.times, grid.conditions, device, backend)

    def __len__(self) -> int:
        return len(self.values)

    def take(self, items: Items) -> Self:
        times = self.times[items] if self.times.ndim == 2 else self.times
        return replace(self, values=self.values[items], times=times)

    def sample(self, count: int, random: np.random.Generator) -> Self:
        """At most `count` genes, drawn without replacement."""
        if len(self) <= count:
            return self
        return self.take(np.sort(random.choice(len(self), count, replace=False)))

    def sizes(self) -> np.ndarray:
        covariances, means = self.load
        points = len(self.grid)
        floats = np.full(len(self), 16 * means + 4 * covariances * points)
        if self.grid.knots:
            floats += points * (3 * self.values.shape[1] + 6 * covariances * points + 4 * means)
        elif self.backend != "numba":
            # A chunk is padded to the most gaps of any of its genes.
            gaps = np.maximum.accumulate(np.isnan(self.values).sum(1))
            floats += 4 * gaps * (covariances * gaps + means)
        return 8 * floats

    def select(self, items: Items, device: torch.device) -> Batch:
        values = self.values[items]
        missing = np.isnan(values)
        on_device = torch.tensor(values, device=device)
        if not self.grid.knots:
            return GriddedGenes(on_device, missing, self.backend)
        times, pattern = self.times[items] if self.times.ndim == 2 else self.times, None
        if times.ndim == 1 and 2 * len((patterns := find_patterns(missing)).counts) < len(values):
            pattern = torch.as_tensor(patterns.of_gene, device=device)
            missing = missing[patterns.members[patterns.offsets[:-1]]]
        weights = self.grid.interpolation(times, self.conditions, device)
        designs = weights * torch.as_tensor(~missing, device=device)[..., None]
        return ScatteredGenes(on_device.nan_to_num(), designs, pattern)

    def _in_chunks(self, load: tuple[int, int], shard: bool) -> Batches[Batch]:
        size = _CPU_CHUNK_BYTES if self.device.type == "cpu" else None
        return Batches(replace(self, load=load), self.device, shard=shard, chunk_bytes=size)

    def batches(self, load: tuple[int, int], *, shard: bool = True) -> Batches[Batch]:
        """Data that fits one chunk is placed on the device once, for all the stages of a fit."""
        batches = self._in_chunks(load, shard)
        earlier = self._batches.get(shard)
        if earlier and (earlier.chunks, earlier.ranks) == (batches.chunks, batches.ranks):
            return earlier
        self._batches[shard] = batches
        return batches

    def map(
        self, function: Callable[[Batch], Sequence[Tensor]], load: tuple[int, int]
    ) -> list[Tensor]:
        """The function's results [N, ...] for all genes, computed chunk by chunk."""
        # Genes with equally many gaps share a chunk, so that little is padding.
        order = np.argsort(np.isnan(self.values).sum(1), kind="stable")
        ordered = self.take(order)
        results: list[Tensor] = []
        for chunk in ordered._in_chunks(load, shard=False).chunks:
            parts = function(ordered.select(chunk, self.device))
            results = results or [part.new_empty(len(self), *part.shape[1:]) for part in parts]
            for result, part in zip(results, parts, strict=True):
                result[torch.as_tensor(order[chunk], device=self.device)] = part
        return results
