"""Pictures of a model and of what it says about data."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Unpack

import numpy as np
import torch
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from latentfit.errors import InputError, check_choice
from latentfit.plotting import draw_histories, figure
from torch_hmm.emissions.categorical import Categorical
from torch_hmm.emissions.columns import column_parts
from torch_hmm.inference import Given
from torch_hmm.inputs import Lengths, Observations, Values, as_numbers, pack
from torch_hmm.model import HMM
from torch_hmm.summary import column_names, state_names

PANELS = ("states", "posteriors", "transitions", "convergence", "residuals")

_OVER_TIME = ("states", "posteriors")
_MOST_POINTS, _MOST_BINS, _MOST_COLUMNS, _MOST_NAMES = 20_000, 1_500, 4, 20


class _Data(NamedTuple):
    """Packed steps, the keywords that go with them, and the place of each on the time axis."""

    values: Values
    given: dict[str, Any]
    times: np.ndarray


@torch.no_grad()
def plot(
    model: HMM,
    x: Observations = None,
    lengths: Lengths | None = None,
    *,
    panels: Sequence[str] | None = None,
    times: Sequence[Any] | None = None,
    time_name: str = "step",
    **given: Unpack[Given],
) -> Figure:
    """A figure of some of `PANELS`; by default, of all that the model and the data allow.

    "states" colours the data by the most probable path. Sequences are drawn end to end, against
    `times` (numbers or text, one for each step) if they are given.
    """
    data = None if x is None else _pack(x, lengths, times, given)
    residuals = _residuals(model, data) if panels is None or "residuals" in panels else None
    possible = {"transitions": True, "convergence": model.report is not None}
    possible |= dict.fromkeys(_OVER_TIME, data is not None) | {"residuals": residuals is not None}
    panels = [name for name in PANELS if possible[name]] if panels is None else panels
    for name in panels:
        check_choice("a panel", name, PANELS)
        if not possible[name]:
            needs = {"convergence": "a fitted model", "residuals": "data that is numbers"}
            raise InputError(f"the {name} panel needs {needs.get(name, 'data')}")
    n_columns = min(data.values.shape[1], _MOST_COLUMNS) if data and "states" in panels else 0
    n_wide = n_columns + ("posteriors" in panels)
    squares = [name for name in panels if name not in _OVER_TIME]
    heights = [1.9] * n_wide + [3.0] * bool(squares)
    with figure(9 if n_wide else 3.6 * len(squares), sum(heights) + 0.4) as drawing:
        bands = drawing.subfigures(
            1 + bool(n_wide and squares),
            height_ratios=[1.9 * n_wide + 0.4, 3.0] if n_wide and squares else None,
            squeeze=False,
        )[:, 0]
        if data and n_wide:
            wide = bands[0].subplots(n_wide, sharex=True, squeeze=False)[:, 0]
            _draw_over_time(wide, model, data, n_columns)
            _label_times(wide[-1], times, data.times, time_name)
        for name, axes in zip(
            squares,
            bands[-1].subplots(1, len(squares), squeeze=False)[0] if squares else (),
            strict=True,
        ):
            if name == "transitions":
                _draw_transitions(axes, model)
            elif name == "convergence" and model.report:
                draw_histories(axes, {model.report.method: model.report})
            elif residuals is not None:
                _draw_residuals(axes, residuals, column_names(model))
    return drawing


def _pack(x: Observations, lengths: Lengths | None, times: Any, given: Given) -> _Data:
    values, layout = pack(x, lengths)
    packed = {name: layout.pack(v, name) for name, v in given.items() if v is not None}
    places = np.arange(1.0, layout.n_steps + 1)
    if times is not None:
        if len(times) != layout.n_steps:
            raise InputError(f"x has {layout.n_steps} steps, but times has {len(times)}")
        numbers = np.asarray(times)
        if numbers.dtype.kind in "iuf" and (np.diff(numbers) > 0).all():
            places = numbers
    return _Data(values, {"lengths": layout.lengths, **packed}, places)


def _label_times(axes: Axes, times: Any, places: np.ndarray, name: str) -> None:
    axes.set_xlabel(name)
    if times is not None and not np.array_equal(times, places):
        ticks = np.unique(np.linspace(0, len(places) - 1, 6).astype(int))
        axes.set_xticks(places[ticks], [str(times[tick])[:20] for tick in ticks])


def _colours(count: int) -> np.ndarray:
    if count <= 20:
        return colormaps["tab10" if count <= 10 else "tab20"](np.arange(count))
    return colormaps["turbo"](np.linspace(0, 1, count))


def _draw_over_time(wide: np.ndarray, model: HMM, data: _Data, n_columns: int) -> None:
    colours, times = _colours(model.n_states), data.times
    if n_columns:
        path = model.viterbi(data.values, **data.given)[0].cpu().numpy()
        parts = column_parts(model.emissions) or [model.emissions] * n_columns
        names = column_names(model)
        for column, axes in enumerate(wide[:n_columns]):
            values = data.values[:, column : column + 1]
            if isinstance(part := parts[column], Categorical):
                _draw_symbols(axes, part, values, times, path, colours)
            else:
                _draw_numbers(
                    axes,
                    as_numbers(values, None)[:, 0].double().cpu().numpy(),
                    times,
                    path,
                    colours,
                )
            axes.set_ylabel(names[column] if column < len(names) else "")
    if len(wide) > n_columns:
        probs = model.posteriors(data.values, **data.given).cpu().numpy()
        wide[-1].stackplot(
            _binned(times), _binned(probs).T, colors=colours, step="mid", linewidth=0
        )
        wide[-1].set(ylabel="P(state)", ylim=(0, 1))
    if len(firsts := data.given["lengths"].cumsum(0)[:-1].numpy()) <= 50:
        for axes in wide:
            for first in firsts:
                axes.axvline((times[first - 1] + times[first]) / 2, color="black", linewidth=0.6)
    if model.n_states <= _MOST_NAMES:
        names = [name[:20] for name in model.state_names or ()]
        names = names or [f"state {name}" for name in state_names(model)]
        handles = [Patch(color=colour) for colour in colours]
        across = 110 // (max(map(len, names)) + 9)
        wide[0].figure.legend(handles, names, ncols=across, loc="outside upper center")
    wide[0].margins(x=0.005)


def _binned(values: np.ndarray, bins: int = _MOST_BINS) -> np.ndarray:
    """Means over equal runs of steps, where there are more steps than can be seen."""
    edges = np.unique(np.linspace(0, len(values), bins + 1).astype(int))
    return (np.add.reduceat(values, edges[:-1], dtype=np.float64).T / np.diff(edges)).T


def _draw_numbers(
    axes: Axes, values: np.ndarray, times: np.ndarray, path: np.ndarray, colours: np.ndarray
) -> None:
    shown = slice(None, None, -(-len(values) // _MOST_POINTS))
    if len(values) <= _MOST_BINS:
        axes.plot(times, values, color="0.8", linewidth=0.7, zorder=0)
    size = float(np.clip(4000 / len(values), 1, 14))
    axes.scatter(times[shown], values[shown], size, colours[path[shown]], linewidths=0)


def _draw_symbols(
    axes: Axes,
    emissions: Categorical,
    values: Values,
    times: np.ndarray,
    path: np.ndarray,
    colours: np.ndarray,
) -> None:
    """Each step's symbol; or in long data, the commonest symbols' shares over the states."""
    rows, names = emissions.prepare(values, None, torch.float64), emissions.column_names()
    assert rows.index is not None
    codes = rows.index.cpu().numpy()
    if len(codes) <= _MOST_BINS:
        seen, places = np.unique(codes, return_inverse=True)
        _draw_numbers(axes, np.where(codes < len(names), places, np.nan), times, path, colours)
        if len(seen := seen[seen < len(names)]) <= _MOST_NAMES:
            axes.set_yticks(range(len(seen)), [names[code] for code in seen])
        return
    common = np.bincount(codes, minlength=len(names))[: len(names)].argsort()[::-1][:4]
    middles, shares = _binned(times, 100), _binned(codes[:, None] == common, 100)
    lines = [
        axes.plot(middles, share, style, color="0.15", linewidth=0.9)[0]
        for share, style in zip(shares.T, ("-", "--", ":", "-."), strict=False)
    ]
    labels = [names[code][:20] for code in common]
    axes.legend(lines, labels, title="share of", loc="upper left", bbox_to_anchor=(1, 1))
    strip = colours[path[:: -(-len(path) // _MOST_POINTS)]][None]
    axes.imshow(
        strip,
        aspect="auto",
        alpha=0.4,
        interpolation="nearest",
        extent=(times[0], times[-1], *axes.get_ylim()),
    )


def _draw_transitions(axes: Axes, model: HMM) -> None:
    matrix, names = model.transitions.cpu().numpy(), state_names(model)
    axes.imshow(matrix, cmap="Blues", vmin=0, vmax=1)
    axes.set(xlabel="to state", ylabel="from state")
    if len(names) <= _MOST_NAMES:
        axes.set_xticks(range(len(names)), names, rotation=90 * (max(map(len, names)) > 2))
        axes.set_yticks(range(len(names)), names)
    for (row, column), value in np.ndenumerate(matrix) if len(names) <= 6 else ():
        shade = "white" if value > 0.5 else "black"
        text = f"{value:.{4 if len(names) <= 3 else 2}f}"
        axes.text(column, row, text, ha="center", va="center", color=shade)


def _residuals(model: HMM, data: _Data | None) -> np.ndarray | None:
    """None where there is no data, or the emissions have no distribution function."""
    if data is None:
        return None
    try:
        residuals = model.pseudo_residuals(data.values, **data.given).cpu().numpy()
    except InputError:
        return None
    return None if np.isnan(residuals).all() else residuals


def _draw_residuals(axes: Axes, residuals: np.ndarray, names: list[str]) -> None:
    """A normal quantile plot, on which a model that fits lies along the diagonal."""
    axes.axline((0, 0), slope=1, color="0.7", linewidth=0.8)
    drawn = [(n, np.sort(r[~np.isnan(r)])) for n, r in zip(names, residuals.T, strict=True)]
    drawn = [(name, ordered) for name, ordered in drawn if len(ordered)][:_MOST_COLUMNS]
    handles = []
    for (_, ordered), marker in zip(drawn, "ox+^", strict=False):
        normal = torch.special.ndtri(
            torch.from_numpy((np.arange(len(ordered)) + 0.5) / len(ordered))
        ).numpy()
        shown = np.unique(np.searchsorted(normal, np.linspace(normal[0], normal[-1], 2000)))
        handles += axes.plot(normal[shown], ordered[shown], marker, color="0.2", markersize=3)
    axes.legend(handles, [name for name, _ in drawn])
    axes.set(xlabel="normal quantile", ylabel="pseudo-residual")
