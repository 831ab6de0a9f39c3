"""A clustering's results as tables of rows. Clusters are numbered from 1."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from gp_cluster.bands import Band
from gp_cluster.clustering import Assignments, Clustering
from gp_cluster.expression import Expression


class Sheet(NamedTuple):
    header: Sequence[str]
    rows: Iterable[Sequence[Any]]


def rounded(values: np.ndarray) -> np.ndarray:
    """Estimates to seven figures of each row's range, which keeps the files short."""
    largest = np.nan_to_num(np.fmax.reduce(np.abs(values), axis=-1, keepdims=True), nan=1.0)
    spread = np.fmax.reduce(values, -1, keepdims=True) - np.fmin.reduce(values, -1, keepdims=True)
    size = np.where(spread > 1e-9 * largest, spread, largest)
    factor = 10.0 ** np.clip(6 - np.floor(np.log10(size + 1e-200)), 0, None)
    return np.round(values * factor) / factor


def assignments(data: Expression, found: Assignments) -> Sheet:
    fixed = ["gene", "cluster", "probability", "outlier", "note"]
    extra = [f"input {name}" if name in fixed else name for name, _ in data.annotations]
    certainties = found.probabilities.max(1).round(6).tolist()
    columns = [found.labels.tolist(), certainties, found.outliers.tolist(), found.reasons]
    rows = (
        [name, None, None, None, f"not clustered: {reason}", *rest]
        if reason
        else [name, label + 1, certainty, int(outlier), "fits no cluster" * outlier, *rest]
        for name, label, certainty, outlier, reason, *rest in zip(
            data.names, *columns, *(cells for _, cells in data.annotations), strict=True
        )
    )
    return Sheet(fixed + extra, rows)


def _by_gene(header: Sequence[str], data: Expression, values: np.ndarray) -> Sheet:
    rows = ([name, *row.tolist()] for name, row in zip(data.names, values, strict=True))
    return Sheet(["gene", *header], rows)


def probabilities(data: Expression, found: Assignments) -> Sheet:
    header = [f"cluster {label + 1}" for label in range(found.probabilities.shape[1])]
    return _by_gene(header, data, found.probabilities.round(6))


def imputed(clustering: Clustering, data: Expression) -> Sheet:
    """The table with its gaps filled; for genes with their own times, their curves at the knots."""
    if data.times.ndim == 1:
        filled = rounded(clustering.impute(data).mean)
        return _by_gene(data.headers, data, np.where(np.isnan(data.values), filled, data.values))
    knots, names = clustering.grid.distinct, clustering.grid.names
    curves = [clustering.gene_curves(data, at=knots, condition=name).mean for name in names]
    header = [f"{name}_" * bool(name) + f"{time:.6g}" for name in names for time in knots]
    return _by_gene(header, data, rounded(np.hstack(curves)))


def _curves(first: str, labels: Sequence[Any], at: np.ndarray, bands: dict[str, Band]) -> Sheet:
    def rows() -> Iterator[list[Any]]:
        times = [float(f"{time:.10g}") for time in at]
        parts = {name: np.stack(band.map(rounded), axis=-1) for name, band in bands.items()}
        for row, label in enumerate(labels):
            for name, part in parts.items():
                for time, numbers in zip(times, part[row].tolist(), strict=True):
                    yield [label, name, time, *numbers]

    return Sheet([first, "condition", "time", "mean", "lower", "upper"], rows())


def cluster_curves(clustering: Clustering, at: np.ndarray) -> Sheet:
    bands = {name: clustering.curves(at, condition=name) for name in clustering.grid.names}
    return _curves("cluster", range(1, clustering.k + 1), at, bands)


def gene_curves(clustering: Clustering, data: Expression, at: np.ndarray) -> Sheet:
    names = clustering.grid.names
    bands = {name: clustering.gene_curves(data, at=at, condition=name) for name in names}
    return _curves("gene", data.names, at, bands)
