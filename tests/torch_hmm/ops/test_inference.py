"""Every op on every back end, against enumeration and the textbook recursions."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.special import logsumexp

from tests.torch_hmm.ops.cases import (
    LAYOUTS,
    Case,
    Textbook,
    assert_close,
    check_against_textbook,
    every_path,
    random_case,
)
from torch_hmm import ops

layouts = pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)


@layouts
def test_the_textbook_recursions_equal_enumeration(layout):
    case = random_case([4, 1, 3], 3, **layout)
    textbook = Textbook(case)
    for number, (span, *scores) in enumerate(case.sequences()):
        paths, path_scores = every_path(*scores)
        weights = np.exp(path_scores - logsumexp(path_scores))
        visits = np.eye(3)[paths]
        moves = np.einsum("p,pti,ptj->tij", weights, visits[:, :-1], visits[:, 1:])
        assert textbook.log_likelihood[number] == pytest.approx(logsumexp(path_scores))
        assert textbook.best[number] == pytest.approx(path_scores.max())
        assert np.allclose(textbook.posteriors[span], np.einsum("p,ptk->tk", weights, visits))
        assert np.allclose(textbook.moves[span][1:], moves)


def test_a_worked_alpha(device, backend):
    start, transitions = [0.7, 0.3], [[0.8, 0.2], [0.2, 0.8]]
    likelihoods = [[0.2, 0.1], [0.2, 0.1], [0.1, 0.3]]
    scores = (torch.tensor(p, dtype=torch.float64).log() for p in (start, transitions, likelihoods))
    alpha = Case(*scores).run(ops.log_alpha, device, backend).exp()
    assert alpha[:2].flatten().tolist() == pytest.approx([0.14, 0.03, 0.0236, 0.0052])
    assert alpha[2, 1].item() == pytest.approx(0.002664)


@layouts
def test_ragged_batches(device, backend, layout):
    check_against_textbook(random_case([4, 1, 7, 2], 3, **layout), device, backend)


@pytest.mark.parametrize("states", [1, 2, 9, 17, 45])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-9), (torch.float32, 2e-5)])
def test_odd_sizes(device, backend, states, dtype, tolerance):
    case = random_case([5, 3, 5, 1, 4, 4, 5, 2, 3, 5, 4], states, seed=states).to(dtype)
    assert case.run(ops.log_likelihood, device, backend).dtype == dtype
    check_against_textbook(case, device, backend, tolerance)


@layouts
def test_long_sequences(device, backend, layout):
    check_against_textbook(random_case([700, 3, 130], 3, **layout), device, backend)


@layouts
def test_pair_posteriors(device, backend, layout):
    case = random_case([4, 1, 3], 3, **layout)
    expected = Textbook(case).moves[[1, 2, 3, 6, 7]]
    assert_close(case.run(ops.pair_posteriors, device, backend), expected)


@layouts
def test_the_filter_and_the_boundary_messages(device, backend, layout):
    case = random_case([4, 1, 3], 3, **layout)
    expected = Textbook(case)
    assert_close(case.run(ops.forward, device, backend).log_probs, expected.alpha.log_softmax(1))

    last = expected.alpha[expected.lasts]
    message = case.run(ops.forward_message, device, backend)
    assert_close(message, (last.log_softmax(1), last.logsumexp(1)))

    emitted = torch.from_numpy(np.stack([sequence[3][0] for sequence in case.sequences()]))
    first = expected.beta[expected.firsts] + emitted
    message = case.run(ops.backward_message, device, backend)
    assert_close(message, (first.log_softmax(1), first.logsumexp(1)))


@pytest.mark.parametrize("block_steps", [1, 4, 10, 50])
def test_blocks_of_time_add_up(device, backend, block_steps):
    case = random_case([10], 3, zeros=0.3, boundaries=True)
    case = replace(case, start=case.start[0], end=case.end[0])
    start, transitions, emissions, end = (s.to(device) for s in case.scores().values())
    options = {"block_steps": block_steps, "end": end, "backend": backend}
    blocks = list(ops.counts_in_blocks(start, transitions, emissions.__getitem__, 10, **options))

    posteriors = torch.full_like(emissions, math.nan)
    for steps, counts in blocks:
        posteriors[steps] = counts.emissions
    totals = [
        posteriors if name == "emissions" else sum(getattr(counts, name) for _, counts in blocks)
        for name in ops.Counts._fields
    ]
    assert_close(tuple(total.cpu() for total in totals), Textbook(case).counts())


@layouts
def test_n_best_equals_enumeration(device, backend, layout):
    case = random_case([4, 1, 3], 3, **layout)
    states, scores = case.run(ops.n_best, device, backend, n=12)
    for number, (span, *sequence) in enumerate(case.sequences()):
        paths, path_scores = every_path(*sequence)
        order = np.argsort(-path_scores)[: min(12, np.isfinite(path_scores).sum())]
        assert np.allclose(scores[: len(order), number], path_scores[order])
        assert scores[len(order) :, number].isneginf().all()
        score_of = dict(zip(map(tuple, paths), path_scores, strict=True))
        found = [tuple(path) for path in states[: len(order), span].tolist()]
        assert len(set(found)) == len(found)
        assert np.allclose([score_of[path] for path in found], path_scores[order])


def test_n_best_lists_tied_paths_once_each(device, backend):
    case = Case(torch.zeros(2), torch.zeros(2, 2), torch.zeros(3, 2))
    states, scores = case.run(ops.n_best, device, backend, n=9)
    assert len(states[:8].unique(dim=0)) == 8
    assert scores[:, 0].tolist() == [0] * 8 + [-math.inf]


def assert_drawn_from(draws, paths, scores):
    """Every path's frequency is within five standard errors, and impossible ones never come."""
    probs = np.exp(scores - logsumexp(scores))
    frequencies = (draws.numpy()[:, None] == paths).all(2).mean(0)
    assert np.all(abs(frequencies - probs) <= 5 * np.sqrt(probs / len(draws)) + 1 / len(draws))
    assert not frequencies[probs == 0].any()


@layouts
def test_sampled_paths_follow_the_posterior(device, backend, layout):
    case = random_case([3, 1, 2], 3, **layout)
    generator = torch.Generator(device).manual_seed(0)
    draws = case.run(ops.sample_paths, device, backend, n=2000, generator=generator)
    for span, *sequence in case.sequences():
        assert_drawn_from(draws[:, span], *every_path(*sequence))


@pytest.mark.parametrize("varying", [False, True])
def test_sampled_chains_follow_the_transitions(device, backend, varying):
    case = random_case([3], 3, zeros=0.2, matrices="steps" if varying else None)
    case = replace(case, transitions=case.transitions.log_softmax(-1), emissions=torch.zeros(3, 3))
    draws = ops.sample_chain(
        case.start.to(device),
        case.transitions.to(device),
        torch.arange(0, 6001, 3),
        transition_index=torch.arange(3, device=device).repeat(2000) if varying else None,
        generator=torch.Generator(device).manual_seed(0),
        backend=backend,
    )
    ((_, *sequence),) = case.sequences()
    assert_drawn_from(draws.cpu().view(-1, 3), *every_path(*sequence))


def test_a_long_sampled_chain_takes_only_allowed_steps(device, backend):
    cycle = torch.eye(3, device=device).roll(1, 1).log()
    states = ops.sample_chain(cycle[0], cycle, torch.tensor([0, 300]), backend=backend)
    assert states.tolist() == [1, 2, 0] * 100
