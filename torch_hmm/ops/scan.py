"""The chunked scan, which turns a few long runs into many short ones.

Each chunk is run from every state, which reduces it to one matrix. Those matrices and the
transitions between chunks form a much shorter trellis, the summary. Solving that gives each chunk
its boundary, and then the chunks run side by side.
"""

from abc import abstractmethod
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from torch_hmm.ops.solver import Flow, Keep, Solver, Sweep
from torch_hmm.ops.trellis import Trellis


class Chunks:
    """The runs of a trellis, cut into C chunks."""

    def __init__(self, trellis: Trellis) -> None:
        # At least K steps a chunk keeps the summary's matrices within O(N K) memory.
        size = max(16, trellis.n_states, round(2 * trellis.lengths.max() ** (1 / 3)))
        self.whole = trellis
        self.per_run = -(-trellis.lengths // size)
        self.leading = np.cumsum(self.per_run) - self.per_run
        owners = np.repeat(np.arange(len(self.per_run)), self.per_run)
        skipped = (np.arange(len(owners)) - self.leading[owners]) * size
        self.runs = trellis._replace(
            firsts=trellis.firsts[owners] + trellis.direction * skipped,
            lengths=np.minimum(size, trellis.lengths[owners] - skipped),
        )
        self.firsts = trellis.upload(self.runs.firsts)

    def __len__(self) -> int:
        return len(self.runs.firsts)

    def for_each_state(self) -> tuple[Trellis, Tensor]:
        """Every chunk K times over, and the state [C K] that each copy stands for."""
        runs, states = self.runs, self.whole.n_states
        copies = runs._replace(
            firsts=runs.firsts.repeat(states), lengths=runs.lengths.repeat(states)
        )
        return copies, torch.arange(states, device=self.firsts.device).repeat(len(self))

    def certainly(self, states: Tensor) -> Tensor:
        """Log messages [n, K] that allow only the given states."""
        every = torch.arange(self.whole.n_states, device=states.device)
        return (states[:, None] == every).to(self.whole.emissions.dtype).log()

    def summary(self, through: Tensor) -> Trellis:
        """A trellis of each chunk's first and last step, joined by matrices `through` [C, K, K]."""
        seams = self.whole.transitions_at(self.firsts).expand_as(through).to(through.dtype)
        return Trellis(
            start=self.whole.start.to(through.dtype),
            transitions=torch.stack([seams, through], 1).flatten(0, 1),
            emissions=through.new_zeros(2 * len(self), self.whole.n_states),
            end=None,
            emission_index=None,
            transition_index=None,
            firsts=2 * self.leading,
            lengths=2 * self.per_run,
            n_steps=2 * len(self),
        )


class ScanSolver(Solver):
    """A solver whose passes take the runs side by side, and so gain from cutting long ones."""

    def __init__(self, trellis: Trellis) -> None:
        super().__init__(trellis)
        longest, states = int(trellis.lengths.max()), trellis.n_states
        added_work = int(trellis.lengths.sum()) * states**3
        worth_cutting = longest > max(self.longest_uncut(), 4 * states)
        self.cuts = worth_cutting and added_work <= longest * self.idle_work()
        self._summaries: dict[bool, Solver] = {}

    @abstractmethod
    def longest_uncut(self) -> int:
        """The length up to which a plain pass is quicker than setting up a scan."""

    @abstractmethod
    def idle_work(self) -> int:
        """How many multiplications the device could do in the time that one step's delays take."""

    @staticmethod
    @abstractmethod
    def sweep_runs(trellis: Trellis, keep: Keep, best: bool) -> Sweep:
        """`sweep`, step by step."""

    @staticmethod
    @abstractmethod
    def pull_runs(
        trellis: Trellis, filtered: Tensor, last: Tensor, sources: Tensor | None, pairs: bool
    ) -> Flow:
        """`pull_back`, step by step."""

    @staticmethod
    @abstractmethod
    def trace_runs(trellis: Trellis, last: Tensor, first_only: bool) -> Tensor:
        """`trace`, step by step: all the states [N], or only each run's first [B]."""

    def sweep(self, keep: Keep, best: bool = False) -> Sweep:
        if not self.cuts:
            return self.sweep_runs(self.trellis, keep, best)
        dtype = self.trellis.emissions.dtype
        coarse = self._summary(best).sweep("last" if keep == "last" else "predicted", best)
        if keep == "last":
            return coarse._replace(log_probs=coarse.log_probs.to(dtype))
        runs = self._chunks.runs._replace(start=coarse.log_probs[0::2].to(dtype))
        return self.sweep_runs(runs, keep, best)._replace(totals=coarse.totals)

    def pull_back(
        self, filtered: Tensor, last: Tensor, sources: Tensor | None, pairs: bool = True
    ) -> Flow:
        if not self.cuts:
            return self.pull_runs(self.trellis, filtered, last, sources, pairs)
        chunks, summary = self._chunks, self._summary(best=False)
        coarse_sources = None
        if sources is not None:
            nothing = filtered.new_zeros(len(chunks), self.trellis.n_states)
            local = self.pull_runs(chunks.runs, filtered, nothing, sources, False).steps
            coarse_sources = torch.stack([local[chunks.firsts], nothing], 1).flatten(0, 1).double()
        coarse_filtered = summary.sweep("filtered").log_probs
        coarse = summary.pull_back(coarse_filtered, last.double(), coarse_sources, pairs)
        lasts = coarse.steps[1::2].to(last.dtype)
        flow = self.pull_runs(chunks.runs, filtered, lasts, sources, pairs)
        if pairs:
            self.trellis.add_pairs(flow.pairs, chunks.firsts, coarse.pairs[0::2])
        return flow

    def trace(self, last: Tensor) -> Tensor:
        if not self.cuts:
            return self.trace_runs(self.trellis, last, False)
        chunks, states = self._chunks, self.trellis.n_states
        origins = self.trace_runs(*chunks.for_each_state(), True)
        summary = chunks.summary(chunks.certainly(origins).view(-1, states, states).mT)
        summary.emissions[1::2] = self.trellis.emissions_at(summary.upload(chunks.runs.lasts))
        return self.trace_runs(chunks.runs, type(self)(summary).trace(last)[1::2], False)

    @cached_property
    def _chunks(self) -> Chunks:
        return Chunks(self.trellis)

    def _summary(self, best: bool) -> Solver:
        """The summary is in float64, because its scores add up over many steps."""
        if best not in self._summaries:
            copies, origins = self._chunks.for_each_state()
            copies = copies._replace(start=self._chunks.certainly(origins))
            ends = self.sweep_runs(copies, "last", best)
            states = self.trellis.n_states
            through = (ends.log_probs + ends.totals[:, None]).view(-1, states, states)
            self._summaries[best] = type(self)(self._chunks.summary(through))
        return self._summaries[best]
