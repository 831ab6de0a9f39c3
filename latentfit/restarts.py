"""Racing many starting points, so that little time goes to those that will lose."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any, TypeVar

from latentfit.batches import Batches
from latentfit.errors import FitError
from latentfit.interruption import interruption
from latentfit.loop import run
from latentfit.model import LatentModel
from latentfit.progress import bar
from latentfit.report import Report
from latentfit.settings import Settings
from latentfit.solvers import MakeSolver, make_solver

Model = TypeVar("Model", bound=LatentModel[Any])


def race(
    models: Sequence[Model],
    batches: Batches[Any],
    settings: Settings,
    *,
    first_round: int = 10,
    survival: float = 0.5,
    finalists: int = 1,
    solver: MakeSolver = make_solver,
) -> Model:
    """The model whose start reaches the highest objective, holding that start alone.

    Every start runs `first_round` iterations. The best share `survival` of them goes on to a
    round that doubles the total, and so on until the last `finalists` run to the end. A start
    that raises `FitError` drops out. Each model may hold one start or many.
    """
    field = list(models)
    for model in field:
        model.report = None
    limit = min(first_round, settings.max_iter)
    with interruption:
        while True:
            field = _run_round(field, batches, replace(settings, max_iter=limit), solver)
            if limit == settings.max_iter or interruption.pending:
                return _keep_best(field, 1)[0]
            starts = sum(len(_report(model).objectives) for model in field)
            survivors = max(finalists, math.floor(starts * survival))
            field = _keep_best(field, survivors)
            limit = settings.max_iter if survivors == finalists else 2 * limit
            limit = min(limit, settings.max_iter)


def _report(model: LatentModel[Any]) -> Report:
    assert model.report is not None
    return model.report


def _run_round(
    field: list[Model], batches: Batches[Any], settings: Settings, solver: MakeSolver
) -> list[Model]:
    """Take each model to `max_iter` iterations in all, and return those still standing."""
    standing: list[Model] = []
    failures: list[FitError] = []
    for model in bar(field, "starts", unit="start", show=settings.progress and len(field) > 1):
        earlier = model.report
        if interruption.pending and earlier is None and standing:
            continue
        try:
            if earlier is None or not earlier.converged:
                run(
                    model,
                    batches,
                    settings,
                    after=earlier.history if earlier else (),
                    solver=solver,
                )
            standing.append(model)
        except FitError as failure:
            failures.append(failure)
    if not standing:
        raise failures[0]
    return standing


def _keep_best(field: list[Model], count: int) -> list[Model]:
    ranking = sorted(
        (degenerate, -objective, place, start)
        for place, model in enumerate(field)
        for start, (objective, degenerate) in enumerate(
            zip_longest(_report(model).objectives, model.degenerate(), fillvalue=False)
        )
        if math.isfinite(objective)
    )
    chosen: dict[int, list[int]] = {}
    for *_, place, start in ranking[:count]:
        chosen.setdefault(place, []).append(start)
    for place, starts in chosen.items():
        report = _report(field[place])
        if len(starts) < len(report.objectives):
            field[place].keep(starts)
            report.objectives = [report.objectives[start] for start in starts]
    return [field[place] for place in chosen]
