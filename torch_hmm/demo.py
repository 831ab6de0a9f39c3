"""The demonstration: recover a model from counts that it produced."""

from copy import deepcopy
from pathlib import Path

import torch

from latentfit.plotting import save_figure
from latentfit.report import Report
from torch_hmm.emissions.poisson import Poisson
from torch_hmm.model import HMM
from torch_hmm.plots import plot
from torch_hmm.selection import choose
from torch_hmm.summary import format_table

_STEPS = 600


def _truth() -> HMM:
    transitions = [[0.95, 0.04, 0.01], [0.05, 0.90, 0.05], [0.02, 0.08, 0.90]]
    return HMM("stationary", transitions, Poisson([4.0, 11.0, 22.0]))


@torch.no_grad()
def run(folder: Path, device: torch.device, seed: int) -> None:
    truth = _truth().to(device)
    counts, states = truth.sample(_STEPS, seed=seed)
    print(f"{_STEPS} counts were drawn from 3 hidden states, and 2 to 4 states are fitted.\n")
    choice = choose(counts, range(2, 5), "poisson", seed=seed)
    model = choice.model
    print(choice, end="\n\n")
    rows = [
        [f"{name}, {whose}", ", ".join(f"{value:.1f}" for value in values.flatten())]
        for name, of in (("rates", lambda m: m.emissions.rates), ("mean stays", HMM.dwell_times))
        for whose, values in (("true", of(truth)), ("found", of(model)))
    ]
    print(format_table(rows[0], rows[1:]))
    agreement = (model.viterbi(counts)[0] == states).double().mean()
    print(f"The most probable path has the true state at {agreement:.1%} of the steps.")
    model.metadata["columns"] = ["count"]
    save_figure(plot(model, counts), folder / "hmm.png")


def compare_methods() -> dict[str, Report]:
    """EM and gradient ascent from one start."""
    counts, _ = _truth().sample(_STEPS, seed=0)
    start = HMM([1 / 3] * 3, [[1 / 3] * 3] * 3, Poisson([7.0, 10.0, 13.0]))
    reports = (deepcopy(start).fit(counts, method=method).report for method in ("em", "gradient"))
    return {report.method: report for report in reports if report}
