"""One long run on two threads, which start at its ends and meet in the middle."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from latentfit.cpu import run_threads
from torch_hmm.ops.cpu import decoding, narrow
from torch_hmm.ops.cpu.arrays import NO_INDEX, Arrays, Tallies, as_arrays
from torch_hmm.ops.cpu.passes import ONLY_RUN, Passes
from torch_hmm.ops.cpu.tallies import ThreadTallies
from torch_hmm.ops.logmath import advance, normalize
from torch_hmm.ops.trellis import Trellis


class Half(NamedTuple):
    """A half's last log message [K] and its scale [1], and any history for `narrow.finish`."""

    arrays: Arrays
    scale: np.ndarray
    message: Tensor
    history: np.ndarray | None = None


def log_likelihood(trellis: Trellis) -> np.ndarray:
    left, right = _sweep(trellis, remembering=False)
    return left.scale + right.scale + _join(trellis, left, right).logsumexp((0, 1)).item()


def count(trellis: Trellis, weights: np.ndarray, whole: bool) -> tuple[np.ndarray, Tallies]:
    """As `Passes.count`."""
    left, right = _sweep(trellis, remembering=True)
    scores = _join(trellis, left, right)
    moves, weight = normalize(scores.flatten()).view_as(scores), float(weights.prod())
    if left.history is None or right.history is None:
        _, sums = Passes(as_arrays(_apart(trellis, left, right))).count(weights.repeat(2), whole)
        sums = sums._replace(start=sums.start[:1], end=sums.end[1:])
    else:
        sums = _finish(trellis, left, right, moves, weight, whole)
    if whole:
        pairs = torch.from_numpy(sums.pairs).view(trellis.transitions.shape)
        trellis.add_pairs(pairs, _middle(trellis), weight * moves[None])
    return left.scale + right.scale + scores.logsumexp((0, 1)).item(), sums


def viterbi(trellis: Trellis, pointers: np.ndarray, states: np.ndarray) -> np.ndarray:
    """Fill in the best `states`, and return their score [1]."""

    def decode(arrays: Arrays) -> Half:
        scale, last = np.empty(1), np.empty_like(arrays.emissions[:1])
        decoding.viterbi(arrays, ONLY_RUN, pointers, scale, last, NO_INDEX)
        return Half(arrays, scale, torch.from_numpy(last[0]))

    left, right = run_threads(decode, _split(trellis))
    scores = _join(trellis, left, right).numpy()
    lasts = zip((left.arrays, right.arrays), divmod(int(scores.argmax()), len(scores)), strict=True)
    run_threads(lambda pair: decoding.follow(*pair, pointers, states), list(lasts))
    return left.scale + right.scale + scores.max()


def _split(trellis: Trellis) -> list[Arrays]:
    middle = trellis.lengths // 2
    both = ((trellis, middle), (trellis.reversed(), trellis.lengths - middle))
    return [as_arrays(way._replace(lengths=lengths, end=None)) for way, lengths in both]


def _sweep(trellis: Trellis, remembering: bool) -> list[Half]:
    def sweep(arrays: Arrays) -> Half:
        passes = Passes(arrays)
        record = passes.record(1, filtered=True)
        scale, history = passes.remember(record) if remembering else (passes.sweep(record), None)
        return Half(arrays, scale, torch.from_numpy(record.log_probs[0]), history)

    return run_threads(sweep, _split(trellis))


def _middle(trellis: Trellis) -> Tensor:
    return trellis.upload(trellis.lengths // 2)


def _seam(trellis: Trellis) -> Tensor:
    return trellis.transitions_at(_middle(trellis)).reshape(trellis.n_states, -1)


def _join(trellis: Trellis, left: Half, right: Half) -> Tensor:
    """The log scores [K, K] of crossing between the halves."""
    return left.message[:, None] + _seam(trellis) + right.message


def _finish(
    trellis: Trellis, left: Half, right: Half, moves: Tensor, weight: float, whole: bool
) -> Tallies:
    """Go back out from the middle, where the posteriors of the `moves` [K, K] are known."""
    tallies = ThreadTallies(as_arrays(trellis), table=whole, pairs=whole)
    ours, theirs = tallies.new(ONLY_RUN), tallies.new(ONLY_RUN)
    jobs = [
        (left, moves.sum(1), ours._replace(end=ours.end.copy())),
        (right, moves.sum(0), theirs._replace(start=theirs.end, end=theirs.end.copy())),
    ]

    def finish(job: tuple[Half, Tensor, Tallies]) -> None:
        half, last, sums = job
        narrow.finish(half.arrays, ONLY_RUN, last.numpy()[None], weight, half.history, sums)

    run_threads(finish, jobs)
    return tallies.total()


def _apart(trellis: Trellis, left: Half, right: Half) -> Trellis:
    """The halves as two forward runs, each bounded by the other's last message."""
    seam, middle = _seam(trellis), trellis.n_steps // 2
    end = torch.zeros_like(left.message) if trellis.end is None else trellis.end.reshape(-1)
    return trellis._replace(
        start=torch.stack([trellis.start.reshape(-1), advance(left.message, seam)]),
        end=torch.stack([advance(right.message, seam.T), end]),
        firsts=np.array([0, middle]),
        lengths=np.array([middle, trellis.n_steps - middle]),
    )
