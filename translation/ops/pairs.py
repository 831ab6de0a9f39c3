"""The sparse index of word pairs."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

MAX_SIZE = 2_000_000_000  # entries are int32


def pair_keys(sources: Tensor, targets: Tensor, n_targets: int) -> Tensor:
    """One number for each word pair, in the index's order; negative where a word is -1."""
    return (sources.long() * n_targets + targets).masked_fill_(targets < 0, -1)


@dataclass(frozen=True, eq=False)
class PairIndex:
    """P distinct word pairs: source word s has `targets[starts[s]:starts[s + 1]]`, which rise.

    Entry P, one past the end, stands for every pair that is not listed.
    """

    starts: Tensor  # [V + 1], int64
    targets: Tensor  # [P], int32
    n_targets: int

    @classmethod
    def from_keys(cls, keys: Tensor, shape: tuple[int, int]) -> "PairIndex":
        """From `pair_keys` that are distinct and sorted."""
        row_keys = torch.arange(shape[0] + 1, device=keys.device) * shape[1]
        return cls(torch.searchsorted(keys, row_keys), (keys % max(shape[1], 1)).int(), shape[1])

    @property
    def size(self) -> int:
        return len(self.targets)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.starts) - 1, self.n_targets

    @cached_property
    def sources(self) -> Tensor:
        return torch.repeat_interleave(self.starts.diff().int(), output_size=self.size)

    def words(self, side: int) -> Tensor:
        """Each pair's source (0) or target (1) word."""
        return self.targets if side else self.sources

    def to(self, device: torch.device) -> "PairIndex":
        return PairIndex(self.starts.to(device), self.targets.to(device), self.n_targets)

    def find(self, sources: Tensor, targets: Tensor) -> Tensor:
        """The entry of each pair, as int32."""
        keys = pair_keys(sources, targets, self.n_targets)
        found = torch.searchsorted(self._keys, keys, out_int32=True)
        return found.masked_fill_(self._keys[found] != keys, self.size)

    @cached_property
    def _keys(self) -> Tensor:
        keys = pair_keys(self.sources, self.targets, self.n_targets)
        return torch.cat([keys, keys.new_full((1,), torch.iinfo(torch.int64).max)])
