"""Back ends, devices, ranks and fits that are cut short."""

import json
import os
import signal
from copy import deepcopy
from itertools import count
from pathlib import Path

import numpy as np
import pytest
import torch

import torch_hmm as th
from latentfit import batches, checkpoints
from latentfit.model import Statistics
from tests.torch_hmm.cases import FAMILIES, START, TRANSITIONS, draw, model_of
from torch_hmm.learning import Learner

CLOSED_FORMS = [family for family in FAMILIES if family != "gamma"]


@pytest.mark.parametrize("missing", [0.0, 0.2])
@pytest.mark.parametrize("family", CLOSED_FORMS)
def test_kernels_equal_tensor_operations(family, missing, device):
    x = draw(model_of(family), 300, missing=missing)
    results = []
    for model in (model_of(family, device), model_of(family, backend="torch")):
        gradient = torch.autograd.grad(model.log_prob(x), list(model.parameters()))
        results.append((gradient, model.fit(x, [100, 200], max_iter=1).estimates()))
    torch.testing.assert_close(*results, check_device=False)


@pytest.mark.parametrize("family", ["diagonal", "full"])
def test_kernels_have_second_derivatives(family):
    x, results = draw(model_of(family), 20), []
    for model in (model_of(family), model_of(family, backend="torch")):
        parameters = list(model.parameters())
        slopes = torch.autograd.grad(model.log_prob(x), parameters, create_graph=True)
        results.append(torch.autograd.grad(sum(s.square().sum() for s in slopes), parameters))
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("start", [START, "stationary"])
@pytest.mark.parametrize("family", CLOSED_FORMS)
def test_an_em_iteration_never_reads_the_device(family, start):
    """A meta tensor has no values, so reading one, or mixing it with the CPU's, is an error."""
    model = th.HMM(start, TRANSITIONS, FAMILIES[family][0]())
    data, _ = model.read(draw(model, 12, missing=0.2), [5, 7], labels=[0] + [-1] * 11)
    model.adapt(data)
    model.to("meta")
    with torch.no_grad():
        totals = Statistics()
        assert model.e_step(data.to(torch.device("meta")), totals).is_meta
        model.m_step(totals)


def test_nothing_is_made_on_the_default_device():
    x = draw(model_of("columns"), 40, missing=0.1)
    kinds = ["student-t", "negative-binomial", "categorical"]
    with torch.device("meta"):
        model = th.fit([x[:30], x[30:]], 3, kinds, max_iter=3, restarts=4)
        full = th.fit(x, 2, covariance="full", stationary=True, labels=[0] + [-1] * 39, max_iter=3)
        for fitted in (model, full, model_of("autoregressive")):
            some = x[:, : fitted.emissions.n_columns]
            results = [fitted.posteriors(some), fitted.pseudo_residuals(some), fitted.sample(3)[0]]
            results += [fitted.forecast(some, 2).quantiles([0.5]), fitted.stream().update(some)]
            assert {result.device.type for result in results} == {"cpu"}


def test_data_streams_through_in_chunks(device, monkeypatch):
    model = model_of("diagonal", device)
    x, whole = draw(model, 200), deepcopy(model)
    whole.fit(x, [20] * 10, max_iter=3)
    monkeypatch.setattr(batches, "_budgets", lambda device: (3000, 0))
    torch.testing.assert_close(model.fit(x, [20] * 10, max_iter=3).estimates(), whole.estimates())


def at_e_step(monkeypatch, number, action):
    """Call `action` amid an E-step of a fit, and return the count of them."""
    collect, calls = Learner.collect, count(1)

    def counted(*arguments, **keywords):
        if next(calls) == number:
            action()
        collect(*arguments, **keywords)

    monkeypatch.setattr(Learner, "collect", counted)
    return calls


@pytest.mark.parametrize("share", [0.2, 0.6, 0.97])
def test_a_killed_fit_resumes_to_the_same_model(share, tmp_path, monkeypatch):
    def fit(folder):
        return th.fit(x, 3, "poisson", restarts=6, tol=1e-3, checkpoint=tmp_path / folder)

    def kill():
        raise SystemExit

    x = draw(model_of("poisson"), 100)
    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(os, "fsync", lambda file: None)
    calls = at_e_step(monkeypatch, 0, kill)
    whole, needed = fit("whole"), next(calls)
    at_e_step(monkeypatch, int(share * needed), kill)
    with pytest.raises(SystemExit):
        fit("killed")
    before = next(calls)
    torch.testing.assert_close(fit("killed").estimates(), whole.estimates(), rtol=0, atol=0)
    assert next(calls) - before < (1.05 - 0.7 * share) * needed


def test_ctrl_c_keeps_the_best_model_so_far(monkeypatch):
    x = draw(model_of("poisson"), 100)
    alone = th.fit(x, 1, "poisson").report.log_likelihood
    at_e_step(monkeypatch, 5, lambda: signal.raise_signal(signal.SIGINT))
    model = th.fit(x, 3, "poisson")
    assert model.report.stop == "interrupted"
    assert alone < model.report.log_likelihood == pytest.approx(model.log_prob(x).item())


ON_RANKS = """
import runpy, sys, numpy as np, torch, latentfit, torch_hmm as th
from latentfit.main import main

def fits():
    random = np.random.default_rng(0)
    x = random.gamma(np.where(np.arange(240) // 12 % 2, 2, 12))
    gamma = th.Family(torch.distributions.Gamma, concentration=[2, 9], rate=[1, 1])
    custom = th.HMM([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], gamma)
    models = [
        th.fit(x, 3, lengths=[150, 50, 40], restarts=8),
        th.fit(x, 2, lengths=[150, 90], covariates=random.normal(size=240), restarts=4, max_iter=4),
        th.fit(x, 2, restarts=4, method="gradient"),  # here and below, one rank has no data
        custom.fit(x, priors=th.Priors(1, 1, 1), max_iter=4),
    ]
    return [model.report.objective for model in models]

alone = fits()
with latentfit.launch("cpu"):
    np.testing.assert_allclose(fits(), alone, rtol=1e-7)
    script, table, folder = sys.argv[1:]
    sys.argv[1:] = [table, "--sequence", "id", "--states", "2", "-o", f"{folder}/script.hmm"]
    runpy.run_path(script, run_name="__main__")
    main(["hmm", "fit", *sys.argv[1:-1], f"{folder}/command.hmm", "--json"])
"""


def test_two_ranks_give_the_result_of_one(ranks, cli, tmp_path):
    x, table = draw(model_of("diagonal"), 150), tmp_path / "x.csv"
    rows = np.column_stack([np.repeat([1, 2, 3], [100, 20, 30]), x])
    np.savetxt(table, rows, delimiter=",", header="id,a,b,c", comments="")
    (tmp_path / "ranks.py").write_text(ON_RANKS)
    script = Path(__file__).parents[2] / "scripts/train_hmm.py"
    printed = ranks(tmp_path / "ranks.py", script, table, tmp_path)
    alone = json.loads(cli("hmm", "fit", table, "--sequence", "id", "--states", 2, "--json").out)
    assert printed.count("free parameters") == printed.count('"log_likelihood"') == 1
    for name in ("script.hmm", "command.hmm"):
        found = th.HMM.load(tmp_path / name).log_prob(x, [100, 20, 30]).sum().item()
        assert found == pytest.approx(alone["log_likelihood"], rel=1e-9)
