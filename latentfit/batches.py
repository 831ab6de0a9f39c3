"""A data set as the fit loop sees it: this rank's share, in chunks that fit the device."""

import zlib
from collections.abc import Iterator
from typing import Generic, Protocol, TypeVar

import numpy as np
import torch

from latentfit import distributed
from latentfit.model import Batch
from latentfit.splitting import split_evenly

Items = slice | np.ndarray
Selected = TypeVar("Selected", covariant=True)

CPU_CHUNK_BYTES = 256 << 20
CPU_KEPT_BYTES = 2 << 30


class Dataset(Protocol[Selected]):
    """Independent items: sequences, sentence pairs or genes."""

    def __len__(self) -> int: ...

    def sizes(self) -> np.ndarray:
        """About how many bytes an E-step needs for each item, shaped [len]."""
        ...

    def select(self, items: Items, device: torch.device) -> Selected:
        """A batch on `device`, from a slice or from rising indices. Never asked for nothing."""
        ...


def _budgets(device: torch.device) -> tuple[int, int]:
    """The bytes of one chunk, and of all the chunks that stay on the device between passes."""
    if device.type != "cuda":
        return CPU_CHUNK_BYTES, CPU_KEPT_BYTES
    free = torch.cuda.mem_get_info(device)[0]
    free += torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return free // 8, free // 2


class Batches(Generic[Batch]):
    """Iterates over this rank's share of a data set, chunk by chunk, in order.

    Chunks are kept while they fit; the rest are selected anew in each pass, so data larger than
    the device streams through it. With `shard=False` every rank sees all the data, as it should
    for inference.
    """

    def __init__(
        self,
        dataset: Dataset[Batch],
        device: torch.device,
        *,
        shard: bool = True,
        chunk_bytes: int | None = None,
    ) -> None:
        self.dataset, self.device = dataset, device
        self.ranks = distributed.world_size() if shard else 1
        self._sizes = sizes = dataset.sizes()
        self._chunk_bytes, self._room = _budgets(device)
        self._chunk_bytes = chunk_bytes or self._chunk_bytes
        self._kept: dict[int, Batch] = {}
        first = 0
        if self.ranks > 1:
            prints = distributed.gather(zlib.crc32(np.ascontiguousarray(sizes).data))
            distributed.require_agreement(len(set(prints)) == 1)
            share = split_evenly(sizes, self.ranks)[distributed.rank()]
            first, sizes = share.start, sizes[share]
        self.chunks = [slice(first + c.start, first + c.stop) for c in self._cut(sizes)]

    def _cut(self, sizes: np.ndarray) -> list[slice]:
        parts = min(int(sizes.sum()) // self._chunk_bytes + 1, max(len(sizes), 1))
        return [chunk for chunk in split_evenly(sizes, parts) if chunk.stop > chunk.start]

    def __iter__(self) -> Iterator[Batch]:
        for number, chunk in enumerate(self.chunks):
            if number in self._kept:
                yield self._kept[number]
                continue
            batch = self.dataset.select(chunk, self.device)
            size = int(self._sizes[chunk].sum()) if len(self.chunks) > 1 else 0
            if size <= self._room:
                self._room -= size
                self._kept[number] = batch
            yield batch

    def among(self, items: np.ndarray) -> Iterator[Batch]:
        """This rank's share of some items, such as a minibatch, chunk by chunk."""
        if self.ranks > 1:
            items = items[distributed.rank() :: self.ranks]
        items = np.sort(items)
        for chunk in self._cut(self._sizes[items]):
            yield self.dataset.select(items[chunk], self.device)
