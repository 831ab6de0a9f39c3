"""Two exact ways to give several threads a share of one long sequence."""

import numpy as np
import torch
from torch import Tensor

from torch_hmm.ops.logmath import advance
from torch_hmm.ops.trellis import Trellis


def halves(trellis: Trellis) -> tuple[Trellis, Trellis]:
    """A single run as two that start at its ends and meet in the middle."""
    middle = trellis.lengths // 2
    right = trellis.reversed()._replace(lengths=trellis.lengths - middle)
    return trellis._replace(lengths=middle, end=None), right._replace(end=None)


def join(trellis: Trellis, left: Tensor, right: Tensor) -> Tensor:
    """The log scores [K, K] of crossing between the halves, given their last messages [K]."""
    return left[:, None] + _seam(trellis) + right


def apart(trellis: Trellis, left: Tensor, right: Tensor) -> Trellis:
    """The halves as two forward runs, each bounded by the other's last message [K]."""
    seam, middle = _seam(trellis), trellis.n_steps // 2
    end = torch.zeros_like(left) if trellis.end is None else trellis.end.reshape(-1)
    return trellis._replace(
        start=torch.stack([trellis.start.reshape(-1), advance(left, seam)]),
        end=torch.stack([advance(right, seam.T), end]),
        firsts=np.array([0, middle]),
        lengths=np.array([middle, trellis.n_steps - middle]),
    )


def _seam(trellis: Trellis) -> Tensor:
    matrix = trellis.transitions_at(trellis.upload(trellis.lengths // 2))
    return matrix.reshape(trellis.n_states, -1)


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
