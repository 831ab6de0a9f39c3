"""Fitting a clustering to a table, from nothing."""

from collections import Counter
from dataclasses import replace
from numbers import Integral
from typing import Literal, Unpack, get_args

import numpy as np
import torch

from gp_cluster.choice import (
    Candidate,
    best,
    compare_independent,
    compare_shared,
    has_opposite_groups,
)
from gp_cluster.clustering import MAX_CLUSTERS, Clustering, Description, Model
from gp_cluster.genes import Genes
from gp_cluster.grid import Grid
from gp_cluster.inputs import Data, as_expression
from gp_cluster.kernels import Numbers
from gp_cluster.mixtures.independent import IndependentMixture
from gp_cluster.mixtures.shared import SharedMixture
from gp_cluster.preprocessing import (
    MIN_VALUES,
    Transform,
    TransformChoice,
    levels_and_scales,
    reasons_to_skip,
    rescale,
)
from gp_cluster.stages import (
    fit_smoother,
    sample_of,
    start_independent,
    start_shared,
    tolerance,
)
from latentfit.devices import Device, resolve_device
from latentfit.errors import InputError, check_choice, check_limit
from latentfit.interruption import interruption
from latentfit.loop import run
from latentfit.settings import Backend, FitOptions, Settings

MAX_RESTARTS = 200
MAX_COVARIANCE_ENTRIES = 60_000_000


@torch.no_grad()
def fit(
    data: Data,
    times: Numbers | None = None,
    *,
    k: int | Literal["auto"] = "auto",
    model: Model = "shared",
    restarts: int = 10,
    max_k: int = 20,
    hard: bool = False,
    transform: TransformChoice = "auto",
    device: Device | None = None,
    backend: Backend = "auto",
    **options: Unpack[FitOptions],
) -> Clustering:
    """Cluster an `Expression`, a DataFrame, or values [N, S] at `times` [S] or [N, S].

    k: the number of clusters; "auto" compares 1 to `max_k`.
    model: "shared" groups genes by their curve, "independent" by smoothness and noise.
    hard: give each gene wholly to its best cluster in every iteration.
    transform: "auto" takes logarithms of values that look like counts or intensities.
    device: by default the data's, if it is a tensor, else the CPU. Arithmetic is float64.
    """
    _check_arguments(k, model, restarts, max_k)
    table = as_expression(data, times)
    if device is None:
        device = data.device if isinstance(data, torch.Tensor) else "cpu"
    placed = Genes.place(table, Grid.of(table), resolve_device(device), backend)
    entries = restarts * (max_k if k == "auto" else k) * len(placed.grid) ** 2
    check_limit("restarts × clusters × samples²", entries, MAX_COVARIANCE_ENTRIES)
    reasons = reasons_to_skip(placed.values)
    usable = np.flatnonzero(reasons == "")
    _check_enough(len(usable), k)
    scaling = Transform.choose(placed, transform)
    genes = scaling.apply(placed.take(usable))
    settings = replace(Settings(tol=tolerance(genes)), **options)
    random = np.random.default_rng(settings.seed)

    levels, scales = levels_and_scales(genes)
    if model == "shared":
        level, scale = float(np.median(levels)), float(np.median(scales))
        seen = rescale(genes, levels, scales)
    else:
        level, scale = 0.0, float(np.median(np.hypot(levels, scales)))
        levels, scales = np.zeros_like(levels), np.full_like(scales, scale)
        seen = rescale(genes, level, scale)
    with interruption:
        opposed = (model, k) == ("shared", "auto") and has_opposite_groups(
            rescale(genes, levels, scale)
        )
        mixture, comparison = _start(seen, model, k, 1 + opposed, max_k, restarts, settings, random)
        mixture.hard = hard
        run(mixture, seen.batches(mixture.load), settings, description="clusters")
        smoother = None
        if model == "shared":
            smoother = fit_smoother(rescale(genes, level, scale), restarts, settings, random)

    members = mixture.memberships(seen).numpy(force=True)
    sizes = np.bincount(members.argmax(1), minlength=members.shape[1])
    order = np.argsort(-sizes, kind="stable")
    mixture.reorder(torch.as_tensor(order, device=genes.device))
    if isinstance(mixture, SharedMixture):
        mixture.measure_curves(seen)
    weights = members.T[order] + 1e-12
    typical = ((weights @ each[:, 0] / weights.sum(1)).tolist() for each in (levels, scales))
    steps = [*table.notes, *scaling.describe(), *_describe(genes, model, reasons)]
    description = Description(table.unit, steps, level, scale, sizes[order].tolist(), *typical)
    return Clustering(mixture, smoother, scaling, description, comparison, backend)


def _start(
    genes: Genes,
    model: Model,
    k: int | Literal["auto"],
    fewest: int,
    max_k: int,
    restarts: int,
    settings: Settings,
    random: np.random.Generator,
) -> tuple[SharedMixture | IndependentMixture, list[Candidate]]:
    sample = sample_of(genes, random, max_k if k == "auto" else k)
    if model == "independent":
        if k != "auto":
            return start_independent(sample, k, restarts, settings, random), []
        comparison, winner = compare_independent(sample, max_k, restarts, settings, random)
        return winner, comparison
    comparison, members = [], None
    if k == "auto":
        comparison, members = compare_shared(sample, fewest, max_k, settings, random)
        k = best(comparison).k
    mixture = start_shared(sample, k, restarts, settings, random, members)
    mixture.shrink_for(len(genes))
    return mixture, comparison


def _check_arguments(k: int | str, model: str, restarts: int, max_k: int) -> None:
    check_choice("model", model, get_args(Model))
    for name, count, limit in [
        ("k", 1 if k == "auto" else k, MAX_CLUSTERS),
        ("max_k", max_k, MAX_CLUSTERS),
        ("restarts", restarts, MAX_RESTARTS),
    ]:
        if not isinstance(count, Integral) or int(count) < 1:
            raise InputError(f"{name} must be a whole number of at least 1, not {count!r}")
        check_limit("restarts" if name == "restarts" else "clusters", int(count), limit)


def _check_enough(usable: int, k: int | str) -> None:
    if not usable:
        raise InputError(f"no gene can be clustered: none has {MIN_VALUES} values that vary")
    if k != "auto" and int(k) > usable:
        raise InputError(f"more clusters than genes: k is {k}, and {usable} can be clustered")


def _describe(genes: Genes, model: Model, reasons: np.ndarray) -> list[str]:
    skipped = Counter(reasons[reasons != ""])
    steps = [f"{count:,} not clustered: {reason}" for reason, count in skipped.items()]
    if genes.grid.knots:
        steps.append(f"curves are held at {len(genes.grid.distinct)} knots, and interpolated")
    elif gaps := int(np.isnan(genes.values).sum()):
        steps.append(f"{gaps:,} missing values were integrated out")
    if model == "shared":
        steps.append("each gene was standardised; results are in the input's units")
    return steps
