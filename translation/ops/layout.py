"""How sentence pairs and their cells lie in tensors.

A pair of n source and m target tokens has n × m cells, source-major. Whatever belongs to tokens
is one tensor [N]: all the source tokens, and then all the target tokens. Lengths and offsets
stay on the host, so that no op waits for the device to learn a size.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from translation.sentences import offsets_of

_BUCKET_CELLS = {"cpu": 1 << 20, "cuda": 1 << 25}
_BUCKET_SIDES = np.array([size << power for power in range(2, 30) for size in (2, 3)])


class Bucket(NamedTuple):
    """b pairs of similar lengths, to be padded to `shape`. `rows` is on the device."""

    rows: Tensor  # [6, b]: the pair, each side's length and first token, and the first cell
    host_lengths: NDArray[np.int64]
    shape: tuple[int, int]

    @property
    def items(self) -> Tensor:
        return self.rows[0]

    @property
    def lengths(self) -> Tensor:
        return self.rows[1:3]

    def tokens(self, side: int) -> tuple[Tensor, Tensor]:
        """Each position's token [b, n], repeating the first as padding; and which are real."""
        positions = torch.arange(self.shape[side], device=self.items.device)
        real = positions < self.lengths[side, :, None]
        return self.rows[3 + side, :, None] + positions * real, real

    def cells(self) -> tuple[Tensor, Tensor]:
        """Each position's cell [b, n, m], repeating real ones as padding; and which are real."""
        (rows, real_rows), (columns, real_columns) = self.tokens(0), self.tokens(1)
        rows = (rows - rows[:, :1]) * self.lengths[1, :, None] + self.rows[5, :, None]
        cells = rows[:, :, None] + (columns - columns[:, :1])[:, None, :]
        return cells, real_rows[:, :, None] & real_columns[:, None, :]


class Layout:
    """The sizes of B sentence pairs, from their `lengths` [2, B]. A side may be empty."""

    def __init__(self, lengths: NDArray[np.int64], device: torch.device) -> None:
        self.lengths, self.device = lengths, device
        self.n_source_tokens = int(lengths[0].sum())
        self.token_offsets = np.stack(
            [offsets_of(lengths[0]), offsets_of(lengths[1]) + self.n_source_tokens]
        )
        self.cell_offsets = offsets_of(lengths[0] * lengths[1])

    def __len__(self) -> int:
        return self.lengths.shape[1]

    @property
    def n_tokens(self) -> int:
        return int(self.token_offsets[1, -1])

    @property
    def n_cells(self) -> int:
        return int(self.cell_offsets[-1])

    def side(self, side: int) -> slice:
        """The source's (0) or the target's (1) part of a tensor over tokens."""
        return slice(int(self.token_offsets[side, 0]), int(self.token_offsets[side, -1]))

    def positions_of(self, cells: NDArray[np.int64]) -> tuple[NDArray, NDArray, NDArray]:
        """The pair, source position and target position of each of `cells`, which rise."""
        counts = np.diff(np.searchsorted(cells, self.cell_offsets))
        pairs = np.repeat(np.arange(len(self)), counts)
        within = (cells - self.cell_offsets[:-1].repeat(counts)).astype(np.int32)
        return pairs, *np.divmod(within, self.lengths[1].astype(np.int32).repeat(counts))

    def send(self, array: NDArray) -> Tensor:
        """An array on the device, without waiting for the work queued there."""
        return torch.from_numpy(np.ascontiguousarray(array)).to(self.device, non_blocking=True)

    @property
    def shapes(self) -> NDArray[np.int64]:
        """The distinct pairs of lengths, sorted, shaped [2, S]."""
        return self._shapes[0]

    def by_shape(self, values: NDArray) -> Tensor:
        """From a row for each of the `shapes` to a row for each pair, on the device."""
        return self.send(values).index_select(0, self._shapes[1])

    @cached_property
    def _shapes(self) -> tuple[NDArray[np.int64], Tensor]:
        width = self.lengths.max(initial=0) + 1
        keys, numbers = np.unique(self.lengths[0] * width + self.lengths[1], return_inverse=True)
        return np.stack(np.divmod(keys, width)), self.send(numbers)

    @cached_property
    def buckets(self) -> list[Bucket]:
        """The pairs that have cells, in groups that pad little and fit the device."""
        return [self._bucket(items) for items in self._groups()]

    def _groups(self) -> Iterator[NDArray[np.int64]]:
        items = np.flatnonzero(self.lengths.min(axis=0))
        rows, columns = np.searchsorted(_BUCKET_SIDES, self.lengths[:, items])
        classes = rows * len(_BUCKET_SIDES) + columns
        for size_class in np.unique(classes):
            members = items[classes == size_class]
            # The widest thing made for a pair is an HMM's matrix, twice its longer side each way.
            cells = int(self.lengths[:, members].max()) ** 2
            step = max(1, _BUCKET_CELLS.get(self.device.type, 1) // cells)
            yield from (members[first : first + step] for first in range(0, len(members), step))

    def _bucket(self, items: NDArray[np.int64]) -> Bucket:
        lengths = self.lengths[:, items]
        rows = np.vstack([items, lengths, self.token_offsets[:, items], self.cell_offsets[items]])
        n, m = lengths.max(axis=1).tolist()
        return Bucket(self.send(rows), lengths, (n, m))
