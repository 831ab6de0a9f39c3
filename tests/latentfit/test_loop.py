import math
import signal
from itertools import pairwise

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

from latentfit import FitError, InputError, Stop, checkpoints
from latentfit import batches as batches_module
from latentfit.ascent import ascend
from latentfit.loop import run
from latentfit.restarts import race
from latentfit.settings import Settings
from latentfit.splitting import split_evenly
from tests.latentfit.mixture import Mixture, batches, points

METHODS = {
    "em": {},
    "lbfgs": {"method": "gradient"},
    "adam": {"method": "gradient", "batch_size": 64, "tol": 1e-3},
}
every_method = pytest.mark.parametrize("options", METHODS.values(), ids=METHODS)


def optimum(precision):
    x = points().numpy()

    def loss(p):
        density = p[0] * stats.norm.pdf(x, p[1]) + (1 - p[0]) * stats.norm.pdf(x, p[2])
        return -np.log(density).sum() + 0.5 * precision * (p[1] ** 2 + p[2] ** 2)

    return -optimize.minimize(loss, [0.5, -1, 2], method="Nelder-Mead", tol=1e-10).fun


@every_method
@pytest.mark.parametrize("precision", [0.0, 30.0])
def test_every_method_reaches_the_optimum(options, precision, device):
    model = Mixture([-0.2, 0.3], precision).to(device)
    report = run(model, batches(device=device), Settings(**options))
    assert report is model.report
    assert report.converged
    slack = 0.05 if "batch_size" in options else 1e-4
    assert report.objective == pytest.approx(optimum(precision), abs=slack)
    assert report.log_likelihood == pytest.approx(model.log_likelihood(points().to(device)).item())
    assert all(a.seconds <= b.seconds for a, b in pairwise(report.history))


def test_a_plateau_is_not_called_converged():
    report = run(Mixture([0.5, 0.5 + 1e-4]), batches(), Settings(tol=1e-3))
    assert report.objective == pytest.approx(optimum(0), abs=1e-2)


@every_method
def test_running_out_of_iterations_is_not_convergence(options):
    report = run(Mixture([-0.2, 0.3]), batches(), Settings(max_iter=3, **options))
    assert (report.stop, report.iterations) == (Stop.OUT_OF_ITERATIONS, 3)
    assert "more iterations" in str(report)


@every_method
@pytest.mark.parametrize("kept", [0, 1000, 10**9])
def test_chunks_and_streaming_change_nothing(options, kept, monkeypatch):
    monkeypatch.setattr(batches_module, "CPU_KEPT_BYTES", kept)
    whole, chunked, pieces = Mixture([-0.2, 0.3]), Mixture([-0.2, 0.3]), batches(chunk_bytes=300)
    assert len(pieces.chunks) == 11
    run(whole, batches(), Settings(max_iter=5, **options))
    run(chunked, pieces, Settings(max_iter=5, **options))
    torch.testing.assert_close(chunked.means, whole.means)


@every_method
def test_a_zero_probability_stays_zero(options):
    model = Mixture([-0.2, 0.3, 5.0])
    model.logits.data[2] = -math.inf
    report = run(model, batches(), Settings(**options))
    assert model.logits[2] == -math.inf
    assert report.objective == pytest.approx(optimum(0), abs=0.05)


def test_a_line_search_retreats_from_where_the_model_is_undefined():
    value = torch.nn.Parameter(torch.tensor([0.5], dtype=torch.float64))
    ascend([value], lambda: (value.log() - 100 * value).sum(), max_iter=50)
    assert value.item() == pytest.approx(0.01, rel=1e-3)


def test_a_broken_fit_is_an_error():
    with pytest.raises(FitError, match="not finite"):
        run(Mixture([math.nan, 0.0]), batches(), Settings())
    with pytest.raises(InputError, match="no data"):
        run(Mixture([0.0]), batches(points()[:0]), Settings())


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"method": "newton"}, "em, gradient"),
        ({"max_iter": 0}, "max_iter"),
        ({"batch_size": 4}, "EM"),
    ],
)
def test_bad_settings(options, cause):
    with pytest.raises(InputError, match=cause):
        Settings(**options)


STARTS = [[-7.0, -5.0, 3.0], [-3.0, 5.0, 7.0], [-5.0, 1.0, 5.0], [math.nan] * 3, [0.0, 0.0, 0.0]]


@pytest.mark.parametrize("method", ["em", "gradient"])
@pytest.mark.parametrize("field", [STARTS, [STARTS], [STARTS[:2], STARTS[2:]]])
def test_a_race_finds_the_best_start(field, method):
    data = batches(points((-6.0, 0.0, 6.0)))
    winner = race([Mixture(means) for means in field], data, Settings(method), first_round=3)
    assert winner.means.flatten().tolist() == pytest.approx([-6, 0, 6], abs=0.2)
    assert winner.report.converged
    assert [step.iteration for step in winner.report.history] == list(
        range(winner.report.iterations)
    )


def test_a_race_ranks_degenerate_starts_last():
    good, poor = Mixture([-1.0, 2.0]), Mixture([0.0, 0.0])
    good.degenerate = lambda: [True]
    assert race([good, poor], batches(), Settings()) is poor


class Disturbed(Mixture):
    """Calls `disturb` in the middle of the fit."""

    calls = 0

    def joint(self, x):
        self.calls += 1
        if self.calls == self.when:
            self.disturb()
        return super().joint(x)


def disturbed(disturb, options):
    model = Disturbed([-0.2, 0.3])
    model.disturb, model.when = disturb, 30 if "batch_size" in options else 7
    return model


@pytest.fixture
def ctrl_c():
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield lambda: signal.raise_signal(signal.SIGINT)
    signal.signal(signal.SIGINT, previous)


@every_method
def test_ctrl_c_keeps_the_best_model(options, ctrl_c):
    model = disturbed(ctrl_c, options)
    report = run(model, batches(), Settings(**options))
    assert report.stop is Stop.INTERRUPTED
    best = max(step.objective for step in report.history)
    assert model.log_likelihood(points()).item() == pytest.approx(best)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert run(model, batches(), Settings(**options)).converged


def test_ctrl_c_ends_a_whole_race_and_a_second_one_raises(ctrl_c):
    field = [disturbed(ctrl_c, {}), Mixture([-1.0, 2.0])]
    assert race(field, batches(), Settings()).report.stop is Stop.INTERRUPTED
    with pytest.raises(KeyboardInterrupt):
        run(disturbed(lambda: (ctrl_c(), ctrl_c()), {}), batches(), Settings())


@every_method
def test_a_killed_fit_resumes_to_the_same_result(options, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN_SAVES", 0)
    settings = Settings(checkpoint=tmp_path, **options)
    straight = disturbed(lambda: None, options)
    run(straight, batches(), Settings(**options))
    with pytest.raises(ZeroDivisionError):
        run(disturbed(lambda: 1 / 0, options), batches(), settings)
    for _ in range(2):  # the second time, from the finished state
        resumed = disturbed(lambda: None, options)
        run(resumed, batches(), settings)
        assert resumed.calls < straight.calls
        assert torch.equal(resumed.means, straight.means)
        assert [s[2:] for s in resumed.report.history] == [s[2:] for s in straight.report.history]


def test_a_checkpoint_of_other_data_is_left_alone(tmp_path):
    run(Mixture([-0.2, 0.3]), batches(), Settings(checkpoint=tmp_path))
    model = Mixture([-0.2, 0.3])
    run(model, batches(points((-5.0, 5.0))), Settings(checkpoint=tmp_path))
    assert model.means.tolist() == pytest.approx([-5, 5], abs=0.2)


@given(st.lists(st.integers(0, 100), max_size=30), st.integers(1, 8))
def test_an_even_split_covers_everything_once(costs, parts):
    pieces = split_evenly(np.array(costs), parts)
    assert len(pieces) == parts
    assert [cost for piece in pieces for cost in costs[piece]] == costs
    assert max(sum(costs[piece]) for piece in pieces) <= sum(costs) / parts + max(costs, default=0)
