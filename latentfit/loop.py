"""The fit loop, for every model and every method."""

import math
from collections.abc import Sequence
from time import perf_counter

import torch

from latentfit import distributed
from latentfit.batches import Batches
from latentfit.checkpoints import Checkpoint
from latentfit.errors import FitError, InputError
from latentfit.interruption import interruption
from latentfit.model import Batch, LatentModel
from latentfit.progress import Progress
from latentfit.report import Report, Step, Stop
from latentfit.settings import Settings
from latentfit.solvers import MakeSolver, Solver, make_solver


def run(
    model: LatentModel[Batch],
    batches: Batches[Batch],
    settings: Settings,
    *,
    after: Sequence[Step] = (),
    description: str = "fit",
    solver: MakeSolver = make_solver,
) -> Report:
    """Fit `model` in place from its own parameters, and set and return its report.

    `after` is the history of an earlier run that this one continues; it counts towards
    `max_iter`. `solver` builds what takes the steps. Raises `FitError` where the objective is
    not finite.
    """
    if not len(batches.dataset):
        raise InputError("there is no data to fit")
    with interruption, torch.no_grad():
        if batches.ranks > 1:
            _agree_with_other_ranks(model, batches)
        with Progress(description, settings.max_iter, show=settings.progress) as progress:
            report = _iterate(solver(model, batches, settings), list(after), progress)
    if settings.method == "gradient":
        model.zero_grad()
    model.report = report
    return report


def _iterate(solver: Solver[Batch], history: list[Step], progress: Progress) -> Report:
    settings = solver.settings
    recent: list[list[float]] = []  # each start's objective in the last three iterations
    checkpoint = Checkpoint(settings.checkpoint, solver) if settings.checkpoint else None
    if checkpoint and (saved := checkpoint.restore()):
        history, recent = saved
    began = perf_counter() - (history[-1].seconds if history else 0.0)
    progress.advance(len(history))
    stop = Stop.OUT_OF_ITERATIONS
    for iteration in range(len(history), settings.max_iter):
        log_likelihoods, objectives = solver.measure()
        best = _best_start(objectives, iteration)
        step = Step(iteration, perf_counter() - began, log_likelihoods[best], objectives[best])
        history.append(step)
        recent = [*recent[-2:], objectives]
        progress.advance(objective=step.objective)
        if len(recent) == 3 and _converged(solver.model, recent, settings.tol):
            stop = Stop.CONVERGED
            break
        if _interrupted(solver.batches):
            stop = Stop.INTERRUPTED
            break
        solver.step(iteration)
        if checkpoint and checkpoint.due():
            checkpoint.save(history, recent)
    if checkpoint:
        # A run that stopped before its update resumes by measuring again.
        end = None if stop is Stop.OUT_OF_ITERATIONS else -1
        checkpoint.save(history[:end], recent[:end])
    if stop is Stop.INTERRUPTED:
        solver.return_to_best()
    return Report(solver.name, stop, history, recent[-1])


def _best_start(objectives: list[float], iteration: int) -> int:
    finite = [start for start, objective in enumerate(objectives) if math.isfinite(objective)]
    if not finite:
        raise FitError(f"the fit broke down: after {iteration} updates its objective is not finite")
    return max(finite, key=objectives.__getitem__)


def _converged(model: LatentModel[Batch], recent: list[list[float]], tol: float) -> bool:
    """Whether every start has less than `tol` left to gain.

    EM's gains shrink geometrically, and slowly on a plateau, so the test is on the sum of those
    still to come and not on the last one alone.
    """
    if tol == 0:
        return False
    for first, second, third in zip(*recent, strict=True):
        if not math.isfinite(third):
            continue
        earlier, gain = abs(second - first), abs(third - second)
        if earlier < tol and gain * earlier < tol * (earlier - gain):
            continue
        # Rounding can only hide gains that are small beside the objective.
        if gain > 1e-5 * abs(third) or max(earlier, gain) > _rounding(model) * abs(third):
            return False
    return True


def _rounding(model: LatentModel[Batch]) -> float:
    """The relative change in the objective that rounding alone can make."""
    precision = max((torch.finfo(p.dtype).eps for p in model.parameters()), default=0.0)
    return max(precision, 1e-14)


def _interrupted(batches: Batches[Batch]) -> bool:
    if batches.ranks > 1 and distributed.on_any_rank(interruption.pending):
        interruption.requested = True
    return interruption.pending


def _agree_with_other_ranks(model: LatentModel[Batch], batches: Batches[Batch]) -> None:
    """Start from rank 0's parameters, and check on one item that the data is the same too."""
    distributed.share_parameters(model)
    middle = len(batches.dataset) // 2
    probe = batches.dataset.select(slice(middle, middle + 1), batches.device)
    values = torch.stack(distributed.gather(model.log_likelihood(probe).cpu()))
    distributed.require_agreement(torch.allclose(values, values[:1], rtol=1e-5, equal_nan=True))
