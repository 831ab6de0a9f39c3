"""Random problems, and plain answers to them that share no code with the ops."""

import itertools
import math
import os
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.special import logsumexp

from torch_hmm import ops

INTERPRETING = os.environ.get("TRITON_INTERPRET") == "1"
SCORES = ("start", "transitions", "emissions", "end")
LAYOUTS = {
    "plain": {},
    "table": {"symbols": 4},
    "per step": {"matrices": "steps", "boundaries": True},
    "indexed": {"matrices": 3, "symbols": 5, "boundaries": True},
    "zeros": {"zeros": 0.3, "boundaries": True},
}


@dataclass
class Case:
    start: torch.Tensor
    transitions: torch.Tensor
    emissions: torch.Tensor
    offsets: torch.Tensor | None = None
    end: torch.Tensor | None = None
    emission_index: torch.Tensor | None = None
    transition_index: torch.Tensor | None = None

    def on(self, device, **extra):
        """An op's arguments, with all but the offsets on the device."""
        return {
            name: value.to(device) if torch.is_tensor(value) and name != "offsets" else value
            for name, value in (vars(self) | extra).items()
        }

    def run(self, op, device="cpu", backend="auto", **extra):
        """An op's result on the CPU, whichever device it ran on."""
        result = op(**self.on(device, **extra), backend=backend)
        return result.cpu() if torch.is_tensor(result) else type(result)(*(r.cpu() for r in result))

    def scores(self):
        return {name: getattr(self, name) for name in SCORES if getattr(self, name) is not None}

    def to(self, dtype):
        return replace(self, **{name: value.to(dtype) for name, value in self.scores().items()})

    def sequences(self):
        """Each sequence's steps, start, matrices [T, K, K], emissions [T, K] and end, in NumPy."""
        case = self.to(torch.float64)
        emissions = case.emissions.numpy()[_rows(case.emission_index, len(case.emissions))]
        steps, states = emissions.shape
        matrices = case.transitions.numpy()
        if case.transition_index is not None:
            matrices = matrices[case.transition_index.numpy()]
        matrices = np.broadcast_to(matrices, (steps, states, states))
        bounds = [0, steps] if case.offsets is None else case.offsets.tolist()
        shape = (len(bounds) - 1, states)
        starts = np.broadcast_to(case.start.numpy(), shape)
        ends = np.broadcast_to(0.0 if case.end is None else case.end.numpy(), shape)
        for number, span in enumerate(itertools.starmap(slice, itertools.pairwise(bounds))):
            yield span, starts[number], matrices[span], emissions[span], ends[number]


def _rows(index, count):
    return np.arange(count) if index is None else index.numpy()


def random_case(
    lengths, states, *, seed=0, symbols=None, matrices=None, boundaries=False, zeros=0.0, spread=1.0
):
    generator = torch.Generator().manual_seed(seed)

    def scores(*shape, zeros=zeros):
        values = spread * torch.randn(shape, generator=generator, dtype=torch.float64)
        return values.masked_fill(torch.rand(shape, generator=generator) < zeros, -math.inf)

    def index(size):
        return torch.randint(size, (steps,), generator=generator)

    steps = sum(lengths)
    stack = () if matrices is None else (steps if matrices == "steps" else matrices,)
    boundary = (len(lengths), states) if boundaries else (states,)
    case = Case(
        start=scores(*boundary),
        transitions=scores(*stack, states, states),
        emissions=scores(symbols or steps, states, zeros=zeros / 3),
        offsets=torch.tensor([0, *itertools.accumulate(lengths)]),
        end=scores(*boundary) if boundaries else None,
        emission_index=index(symbols) if symbols else None,
        transition_index=index(matrices) if isinstance(matrices, int) else None,
    )
    if zeros:  # Staying in state 0 is always possible.
        for values in case.scores().values():
            values[..., 0].nan_to_num_(neginf=-1.0)
    return case


def every_path(start, matrices, emissions, end):
    """All paths [P, T] of one sequence, and their scores [P]."""
    steps, states = emissions.shape
    paths = np.array(list(itertools.product(range(states), repeat=steps)))
    times = np.arange(steps)
    scores = start[paths[:, 0]] + emissions[times, paths].sum(1) + end[paths[:, -1]]
    return paths, scores + matrices[times[1:], paths[:, :-1], paths[:, 1:]].sum(1)


class Textbook:
    """The unscaled log-space recursions in float64, a step at a time."""

    def __init__(self, case):
        self.case = case
        solved = [self._solve(*sequence[1:]) for sequence in case.sequences()]
        parts = [torch.from_numpy(np.concatenate(part)) for part in zip(*solved, strict=True)]
        self.log_likelihood, self.best, self.alpha, self.beta, self.posteriors, self.moves = parts
        self.firsts = [sequence[0].start for sequence in case.sequences()]
        self.lasts = [sequence[0].stop - 1 for sequence in case.sequences()]

    @staticmethod
    def _solve(start, matrices, emissions, end):
        alpha, beta = np.empty_like(emissions), np.empty_like(emissions)
        alpha[0] = best = start + emissions[0]
        beta[-1] = end
        for t in range(1, len(emissions)):
            alpha[t] = np.logaddexp.reduce(alpha[t - 1, :, None] + matrices[t]) + emissions[t]
            best = (best[:, None] + matrices[t]).max(0) + emissions[t]
            beta[-t - 1] = np.logaddexp.reduce(matrices[-t] + emissions[-t] + beta[-t], axis=1)
        total = logsumexp(alpha[-1] + end)
        divisor = total if total > -math.inf else 0.0
        moves = np.zeros(matrices.shape)
        onward = (emissions + beta)[1:, None, :]
        moves[1:] = np.exp(alpha[:-1, :, None] + matrices[1:] + onward - divisor)
        return [total], [(best + end).max()], alpha, beta, np.exp(alpha + beta - divisor), moves

    def counts(self, weights=None):
        case, states, moves = self.case, self.posteriors, self.moves
        if weights is not None:
            by_step = weights.repeat_interleave(case.offsets.diff())
            states, moves = states * by_step[:, None], moves * by_step[:, None, None]

        def gather(values, scores, index):
            if index is None:
                return values.sum_to_size(scores.shape)
            return torch.zeros_like(scores, dtype=torch.float64).index_add(0, index, values)

        return (
            self.log_likelihood,
            states[self.firsts].sum_to_size(case.start.shape),
            gather(moves, case.transitions, case.transition_index),
            gather(states, case.emissions, case.emission_index),
            states[self.lasts].sum_to_size(
                states.shape[1:] if case.end is None else case.end.shape
            ),
        )


def assert_close(actual, expected, tolerance=1e-9):
    """Compare tensors, or tuples of them, with one tolerance, both absolute and relative."""
    if isinstance(actual, tuple):
        actual, expected = tuple(actual), tuple(expected)
    torch.testing.assert_close(actual, expected, rtol=tolerance, atol=tolerance, check_dtype=False)


def check_against_textbook(case, device, backend, tolerance=1e-9):
    expected = Textbook(case)

    def check(op, answer, **extra):
        assert_close(case.run(op, device, backend, **extra), answer, tolerance)

    weights = torch.linspace(-1, 2, len(expected.firsts), dtype=torch.float64)
    check(ops.log_likelihood, expected.log_likelihood)
    check(ops.expected_counts, expected.counts(weights), weights=weights)
    check(ops.posteriors, (expected.posteriors, expected.log_likelihood))
    check(ops.log_alpha, expected.alpha)
    check(ops.log_beta, expected.beta)
    states, scores = case.run(ops.viterbi, device, backend)
    assert_close(scores, expected.best, tolerance)
    check(ops.path_score, expected.best, states=states)
