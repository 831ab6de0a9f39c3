"""Other devices, several of them, and fits that are stopped."""

import json
import runpy
import signal
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from gp_cluster import Clustering, Matern, Noise, fit, log_likelihood, marginal_likelihood
from gp_cluster.mixtures.shared import SharedMixture
from latentfit import Stop, checkpoints
from latentfit.loop import run
from latentfit.settings import Settings
from tests.gp_cluster import two_ranks
from tests.gp_cluster.cases import TIMES, own_times, three_clusters, write_table

every_model = pytest.mark.parametrize("model", ["shared", "independent"])
both_grids = pytest.mark.parametrize(
    "table", [three_clusters(30).table, own_times(15)[0]], ids=["samples", "knots"]
)


@every_model
@both_grids
def test_no_tensor_is_made_on_the_default_device(model, table, device, tmp_path):
    options = {"model": model, "restarts": 2, "max_k": 2, "max_iter": 3, "backend": "torch"}
    with torch.device("meta"):
        fit(table, device=device, **options).save(tmp_path / "model")
        clustering = Clustering.load(tmp_path / "model", device=device)
        assert clustering.log_prob(table).device == device
        assert np.isfinite(clustering.assign(table).probabilities).all()
        assert np.isfinite(clustering.curves([1.0])).all()
        assert np.isfinite(clustering.gene_curves(table, at=[1.0])).all()


def test_likelihoods_follow_the_kernel(device):
    curve, noise, (table, labels, _) = Matern().to(device), Noise().to(device), three_clusters()
    with torch.device("meta"):
        assert log_likelihood(curve + noise, TIMES, table.values).device == device
        assert marginal_likelihood(curve, noise, TIMES, table.values, labels).device == device


class Waits(TorchFunctionMode):
    """Counts the calls that make the host wait for a GPU: reads, uploads and checked results."""

    calls = frozenset({"tolist", "numpy", "cpu", "tensor", "as_tensor", "new_tensor"})
    operators = ("_local_scalar_dense", "nonzero", "_linalg_check_errors", "unique", "eigh")
    count = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        self.count += function.__name__ in self.calls
        waits = self

        class Operators(TorchDispatchMode):
            def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
                waits.count += any(name in str(operator) for name in waits.operators)
                return operator(*args, **(kwargs or {}))

        with Operators():
            return function(*args, **(kwargs or {}))


@every_model
@both_grids
def test_one_wait_for_the_device_an_iteration(model, table):
    clustering = fit(table, k=2, model=model, restarts=1, max_iter=1, backend="torch")
    genes = clustering.for_mixture(clustering.transformed(table)[0])
    batches = genes.batches(clustering.mixture.load)
    list(batches)
    with Waits() as waits:
        run(clustering.mixture, batches, Settings(max_iter=2, tol=0))
    assert waits.count == 2


def test_two_ranks_give_the_result_of_one(ranks):
    together = json.loads(ranks("-m", "tests.gp_cluster.two_ranks"))
    for name, alone in two_ranks.fits().items():
        np.testing.assert_allclose(together[name], alone, rtol=1e-6, atol=1e-8, err_msg=name)


def test_the_command_on_two_ranks(ranks, cli, tmp_path):
    path = write_table(tmp_path / "table.tsv", three_clusters(41).table)
    command = ["cluster", path, "-k", 3, "--restarts", 2, "--device", "cpu", "--json", "-o"]
    together = json.loads(ranks("-m", "latentfit", *command, tmp_path / "two"))
    alone = json.loads(cli(*command, tmp_path / "one").out)
    assert together["objective"] == pytest.approx(alone["objective"], rel=1e-9)
    first, second = ((tmp_path / name / "assignments.csv").read_text() for name in ("one", "two"))
    assert first == second


def test_the_training_script(device, monkeypatch, tmp_path):
    path, model = write_table(tmp_path / "table.tsv", three_clusters().table), tmp_path / "model"
    script = Path(__file__).parents[2] / "scripts" / "train_gp.py"
    monkeypatch.setattr("sys.argv", ["", str(path), "--device", str(device), "-o", str(model)])
    runpy.run_path(str(script), run_name="__main__")
    assert Clustering.load(model).k == 3


@pytest.fixture
def at_update(monkeypatch):
    """Call a function before one M-step of the shared mixture; returns the list of M-steps."""
    m_step = SharedMixture.m_step

    def arrange(number, disturb):
        steps = []

        def disturbed(self, totals):
            steps.append(self)
            if len(steps) == number:
                disturb()
            m_step(self, totals)

        monkeypatch.setattr(SharedMixture, "m_step", disturbed)
        return steps

    return arrange


def test_a_killed_fit_resumes_to_the_same_result(at_update, monkeypatch, tmp_path):
    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN_SAVES", 0)
    table, options = three_clusters(noise=1).table, {"k": 4, "restarts": 2, "tol": 0, "max_iter": 9}
    steps = at_update(0, None)
    straight = fit(table, **options)
    at_update(len(steps) - 3, lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        fit(table, checkpoint=tmp_path, **options)
    steps = at_update(0, None)
    resumed = fit(table, checkpoint=tmp_path, **options)
    assert len(steps) == 4
    torch.testing.assert_close(resumed.state_dict(), straight.state_dict(), rtol=0, atol=0)


def test_ctrl_c_keeps_a_usable_model(at_update):
    table = three_clusters().table
    at_update(2, lambda: signal.raise_signal(signal.SIGINT))
    clustering = fit(table, k=3, restarts=2)
    assert clustering.report.stop is Stop.INTERRUPTED
    assert np.isfinite(clustering.impute(table)).all()
