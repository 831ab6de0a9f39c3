"""Cutting runs whose forward messages would take too much memory."""

import numpy as np
import torch
from torch import Tensor

from torch_hmm.ops.trellis import Trellis


class Overlapping:
    """The sequences cut at each multiple of `size`. Neighbouring chunks share that step.

    Sharing it leaves no transition between chunks, so their counts simply add up.
    """

    def __init__(self, trellis: Trellis, size: int) -> None:
        self.trellis, self.size = trellis, size
        cuts = np.setdiff1d(np.arange(0, trellis.n_steps, size), trellis.lasts, assume_unique=True)
        self.firsts = np.union1d(trellis.firsts, cuts)
        self.owners = np.searchsorted(trellis.firsts, self.firsts, side="right") - 1
        self.lasts = np.minimum((self.firsts // size + 1) * size, trellis.lasts[self.owners])
        self.leading = np.searchsorted(self.firsts, trellis.firsts)
        self.trailing = np.searchsorted(self.lasts, trellis.lasts)

    def between(self, ahead: Tensor, behind: Tensor) -> Trellis:
        """The chunks as runs, given the predictions from both directions at every cut."""
        trellis = self.trellis
        start = ahead[torch.from_numpy(self.firsts // self.size)]
        start[torch.from_numpy(self.leading)] = trellis.start
        end = behind[torch.from_numpy(self.lasts // self.size)]
        end[torch.from_numpy(self.trailing)] = 0 if trellis.end is None else trellis.end
        lengths = self.lasts - self.firsts + 1
        return trellis._replace(start=start, end=end, firsts=self.firsts, lengths=lengths)
