"""A table and its clustering in words, for the terminal and the report."""

from itertools import groupby

import numpy as np

from gp_cluster.clustering import Assignments, Clustering
from gp_cluster.expression import Expression

_MOST_TIMES_LISTED = 60


def describe_design(data: Expression) -> list[str]:
    """The times as they were understood: a line for each condition."""
    lines = []
    for name in dict.fromkeys(data.conditions):
        times = data.times[..., np.array(data.conditions) == name]
        label = "times" + f" ({data.unit})" * bool(data.unit) + f" in {name}" * bool(name)
        if times.ndim == 2 or len(times) > _MOST_TIMES_LISTED:
            distinct = np.unique(times[np.isfinite(times)])
            span = f" from {distinct[0]:g} to {distinct[-1]:g}" if len(distinct) else ""
            lines.append(f"{label}: {len(distinct):,} distinct{span}")
            continue
        runs = [(time, len(list(run))) for time, run in groupby(sorted(times))]
        listed = ", ".join(f"{time:g}" + f" ×{count}" * (count > 1) for time, count in runs)
        lines.append(f"{label}: {listed}")
    return lines


def describe_steps(clustering: Clustering, data: Expression | None, fitted: bool) -> list[str]:
    """Everything that was done to the table, in order."""
    lines = [] if data is None else describe_design(data)
    if fitted:
        return lines + clustering.description.steps
    lines += [] if data is None else data.notes
    return lines + [f"in the saved fit, {step}" for step in clustering.description.steps]


def describe_fit(clustering: Clustering) -> list[str]:
    tried = clustering.comparison
    choice = f"chosen from {tried[0].k} to {tried[-1].k}" if tried else "as given"
    if tried and tried[-1].k == clustering.k > 1:
        choice += "; it is the largest tried, so a larger --max-k may find more"
    elif tried and clustering.k == 1:
        choice += "; the genes form no distinct groups, but -k N will still divide them"
    return [
        f"model: {clustering.model}, k = {clustering.k} ({choice})",
        *(f"kernel of {role}: {kernel}" for role, kernel in clustering.kernels.items()),
        str(clustering.report),
    ]


def cluster_table(
    clustering: Clustering, found: Assignments | None, stability: np.ndarray | None
) -> tuple[list[str], list[list[float | None]]]:
    """A header, and a row for each cluster."""
    if found is None:
        return ["cluster", "genes"], [[c, n] for c, n in enumerate(clustering.description.sizes, 1)]
    header, rows = ["cluster", "genes", "outliers", "mean probability"], []
    for label in range(clustering.k):
        inside = found.labels == label
        certainty = float(found.probabilities[inside, label].mean()) if inside.any() else None
        row = [label + 1, int(inside.sum()), int(found.outliers[inside].sum()), certainty]
        rows.append(row if stability is None else [*row, float(stability[label])])
    return header + ["stability"] * (stability is not None), rows


def format_cell(value: float | None) -> str:
    if value is None:
        return "–"
    return f"{value:,}" if isinstance(value, int) else f"{value:.2f}"
