"""The picture of one pair's alignment."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from latentfit.errors import InputError
from latentfit.plotting import figure

LinkList = Sequence[tuple[int, int]]

_INCHES_PER_WORD = 0.22
_MOST_LABELS = 100
_LABEL_LENGTH = 30


def plot_alignment(
    source: Sequence[str],
    target: Sequence[str],
    links: LinkList,
    sure: LinkList = (),
    possible: LinkList = (),
    *,
    posteriors: ArrayLike | None = None,
) -> Figure:
    """Source words down and target words across, with a dot for each link.

    `posteriors` [n, m] shade the cells, and gold links are drawn as squares.
    """
    n, m = len(source), len(target)
    if not n or not m:
        raise InputError("the pair has an empty side, so there is nothing to draw")
    for i, j in [*links, *sure, *possible]:
        if i >= n or j >= m:
            raise InputError(f"the link {i}-{j} is outside a pair of {n} and {m} tokens")
    step = -(-max(n, m) // _MOST_LABELS)
    cell = _INCHES_PER_WORD / step
    marks = [
        ("possible", sorted({*possible} - {*sure}), "s", 0.8, "none", "darkgray"),
        ("sure", sure, "s", 0.8, "none", "darkorange"),
        ("link", links, "o", 0.45, "black", "white"),
    ]
    with figure(max(m * cell + 1.8, 3.5), n * cell + 1.9) as drawing:
        axes = drawing.add_subplot()
        shades = np.zeros((n, m)) if posteriors is None else np.asarray(posteriors)
        axes.imshow(shades, cmap="Blues", vmin=0, vmax=1.5)
        for name, cells, marker, size, face, edge in marks:
            if len(cells):
                rows, columns = zip(*cells, strict=True)
                style: dict[str, Any] = {
                    "facecolors": face,
                    "edgecolors": edge,
                    "linewidths": 1 / step,
                }
                axes.scatter(
                    columns, rows, (72 * cell * size) ** 2, marker=marker, label=name, **style
                )
        for axis, words in ((axes.yaxis, source), (axes.xaxis, target)):
            axis.set_ticks(range(0, len(words), step), [w[:_LABEL_LENGTH] for w in words[::step]])
            axis.set_ticks(np.arange(0, len(words) + 1, step) - 0.5, minor=True)
        axes.grid(which="minor", color="0.85", linewidth=0.5)
        axes.tick_params(which="both", length=0, labeltop=True, labelbottom=False)
        axes.tick_params(axis="x", labelrotation=90)
        axes.spines[:].set_visible(False)
        if sure or possible:
            drawing.legend(loc="outside lower center", ncols=3)
    return drawing
