"""Pictures of a clustering: its curves, a heat map of its genes, and the choice of k."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from gp_cluster.clustering import Assignments, Clustering
from gp_cluster.genes import Genes
from gp_cluster.inputs import Data, as_expression
from gp_cluster.kernels import Numbers
from gp_cluster.preprocessing import standardise
from latentfit.errors import InputError
from latentfit.plotting import figure

_MOST_PANELS, _MOST_ROWS = 48, 1500


def curve_times(clustering: Clustering) -> np.ndarray:
    """About a hundred times for drawing curves, among them those of the grid."""
    distinct = clustering.grid.distinct
    steps = math.ceil(100 / len(distinct))
    between = np.linspace(distinct[:-1], distinct[1:], steps, endpoint=False, axis=1)
    return np.append(between, distinct[-1])


def _time_label(clustering: Clustering) -> str:
    unit = clustering.description.unit
    return f"time ({unit})" if unit else "time"


def _assigned(
    clustering: Clustering, data: Data, times: Numbers | None, found: Assignments | None
) -> tuple[Genes, Assignments]:
    table = as_expression(data, times)
    return clustering.transformed(table)[0], found or clustering.assign(table)


def _draw_genes(axes: Axes, clustering: Clustering, genes: Genes, label: int) -> None:
    """Each gene as a line through its replicates' means, at its cluster's level and scale."""
    described = clustering.description
    values = (
        described.levels[label] + described.scales[label] * clustering.for_mixture(genes).values
    )
    times = np.broadcast_to(genes.times, values.shape)
    for condition in range(len(clustering.grid.names)):
        lines = []
        for moments, row in zip(times, values, strict=True):
            seen = ~np.isnan(row) & (genes.conditions == condition)
            distinct, which = np.unique(moments[seen], return_inverse=True)
            means = np.bincount(which, row[seen]) / np.bincount(which)
            lines.append(np.column_stack([distinct, clustering.transform.undo(means)]))
        color = f"C{condition}" if len(clustering.grid.names) > 1 else "0.35"
        axes.add_collection(LineCollection(lines, colors=color, linewidths=0.5, alpha=0.25))


def plot_clusters(
    clustering: Clustering,
    data: Data | None = None,
    times: Numbers | None = None,
    *,
    genes: int = 30,
    assignments: Assignments | None = None,
) -> Figure:
    """A panel for each cluster, up to 48: its curve and band, over `genes` of its genes."""
    sizes, shown = clustering.description.sizes, min(clustering.k, _MOST_PANELS)
    if data is not None:
        placed, assignments = _assigned(clustering, data, times, assignments)
        sizes = np.bincount(assignments.labels + 1, minlength=clustering.k + 1)[1:].tolist()
    at, names = curve_times(clustering), clustering.grid.names
    bands = [clustering.curves(at, condition=name) for name in names]
    columns = shown if shown <= 3 else min(math.ceil(math.sqrt(1.5 * shown)), 6)
    rows, random = math.ceil(shown / columns), np.random.default_rng(0)
    with figure(max(2.7 * columns, 5), 2.0 * rows + 0.6) as drawing:
        for label in range(shown):
            axes = drawing.add_subplot(rows, columns, label + 1)
            if data is not None and assignments and sizes[label] and genes:
                members = placed.take(np.flatnonzero(assignments.labels == label))
                _draw_genes(axes, clustering, members.sample(genes, random), label)
            for number, (name, band) in enumerate(zip(names, bands, strict=True)):
                mean, lower, upper = (part[label] for part in band)
                axes.fill_between(at, lower, upper, color=f"C{number}", alpha=0.3, linewidth=0)
                axes.plot(at, mean, color=f"C{number}", linewidth=1.8, label=name)
            axes.set_title(f"cluster {label + 1}: {sizes[label]:,} genes", loc="left", fontsize=9)
            axes.locator_params(nbins=4)
        if len(names) > 1:
            lines = drawing.axes[0].get_lines()
            drawing.legend(lines, names, loc="outside upper right", ncols=min(len(names), 6))
        drawing.supxlabel(_time_label(clustering), fontsize=9)
        drawing.supylabel("expression", fontsize=9)
    return drawing


def plot_heat_map(
    clustering: Clustering,
    data: Data,
    times: Numbers | None = None,
    *,
    assignments: Assignments | None = None,
) -> Figure:
    """Standardised genes by cluster, the most certain first. Missing values are grey."""
    genes, found = _assigned(clustering, data, times, assignments)
    kept = np.flatnonzero(found.labels >= 0)
    if not len(kept):
        raise InputError("no gene is clustered, so there is no heat map to draw")
    order = kept[np.lexsort([-found.probabilities[kept].max(1), found.labels[kept]])]
    order = order[:: math.ceil(len(order) / _MOST_ROWS)]
    grid, values = clustering.grid, _on_grid(standardise(genes.take(order)))
    columns = np.lexsort([grid.replicates, grid.times, grid.conditions])
    labels, firsts, counts = np.unique(found.labels[order], return_index=True, return_counts=True)
    with figure(8, 5.5) as drawing:
        axes = drawing.add_subplot(facecolor="0.6")
        image = axes.imshow(
            values[:, columns],
            "RdBu_r",
            aspect="auto",
            interpolation="nearest",
            vmin=-2.5,
            vmax=2.5,
        )
        for first in firsts[1:]:
            axes.axhline(first - 0.5, color="black", linewidth=0.8)
        roomy = counts > len(order) / 60
        axes.set_yticks((firsts + counts / 2 - 0.5)[roomy], [str(c + 1) for c in labels[roomy]])
        ticks = np.arange(0, len(grid), math.ceil(len(grid) / 40))
        texts = [f"{grid.names[grid.conditions[c]]} {grid.times[c]:.4g}" for c in columns[ticks]]
        axes.set_xticks(ticks, [text.strip() for text in texts], rotation=90 * (len(grid) > 18))
        axes.set(xlabel=_time_label(clustering), ylabel="cluster")
        drawing.colorbar(image, label="standard deviations from the gene's mean", shrink=0.7)
    return drawing


def _on_grid(genes: Genes) -> np.ndarray:
    """The values [N, P]; on knots, the mean of those nearest to each."""
    if not genes.grid.knots:
        return genes.values
    knots, (rows, columns) = genes.grid.distinct, np.nonzero(~np.isnan(genes.values))
    times = np.broadcast_to(genes.times, genes.values.shape)[rows, columns]
    nearest = np.searchsorted((knots[1:] + knots[:-1]) / 2, times)
    cells = rows * len(genes.grid) + genes.conditions[columns] * len(knots) + nearest
    size = len(genes) * len(genes.grid)
    sums, counts = (np.bincount(cells, w, size) for w in (genes.values[rows, columns], None))
    return (sums / np.where(counts > 0, counts, np.nan)).reshape(len(genes), -1)


def plot_choice(clustering: Clustering) -> Figure:
    """The criterion for each k that was compared, above that of the best."""
    if not clustering.comparison:
        raise InputError('no numbers of clusters were compared; fit with k="auto"')
    counts, _, scores = np.array(clustering.comparison).T
    with figure(5, 2.8) as drawing:
        axes = drawing.add_subplot()
        axes.plot(counts, scores - scores.min(), marker="o", markersize=3)
        axes.plot(clustering.k, 0, "o", color="C3", label=f"chosen: {clustering.k}")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.set(xlabel="number of clusters", ylabel="criterion above the best (nats)")
        axes.legend()
    return drawing
