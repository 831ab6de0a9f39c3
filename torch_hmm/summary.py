"""A model as text."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from latentfit.errors import InputError
from torch_hmm.emissions.base import Emissions
from torch_hmm.emissions.categorical import Categorical
from torch_hmm.emissions.columns import Columns, parts_of

if TYPE_CHECKING:
    from torch_hmm.model import HMM

_MOST_COLUMNS = 12
_TOP = 6
_SHARES = ("probs", "weights")


def state_names(model: "HMM") -> list[str]:
    return list(model.state_names or map(str, range(model.n_states)))


def column_names(model: "HMM") -> list[str]:
    numbered = [f"column {number}" for number in range(max(model.emissions.n_columns, 1))]
    return list(model.metadata.get("columns") or numbered)


def format_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Columns of text, the first aligned to the left and the rest to the right."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in (header, *rows)
    )


@torch.no_grad()
def summarise(model: "HMM", errors: Mapping[str, Tensor]) -> str:
    states, estimates = state_names(model), model.estimates()
    kinds = ", ".join(dict.fromkeys(part.kind for part, _ in parts_of(model.emissions)))
    heading = f"{len(states)} states, {kinds} emissions, {model.n_parameters} free parameters"
    if model.report is not None:
        heading += f"\nLog-likelihood {model.report.log_likelihood:.4f}; {model.report}"

    def cells(name: str, form: str = ".5g") -> np.ndarray:
        return _cells(estimates[name], errors.get(name), form)

    chain: dict[str, np.ndarray] = {
        name: cells(name, ".4f") for name in ("start", "end") if name in estimates
    }
    try:
        chain["long-run share"] = _cells(model.stationary(), None, ".4f")
    except InputError:
        heading += "\nThe chain has no single stationary distribution"
    chain["mean stay"] = _cells(model.dwell_times(), None, ".1f")
    blocks = [heading, _by_state("state", states, list(chain), np.stack(list(chain.values()), 1))]
    if len(states) <= _MOST_COLUMNS:
        digits = ".7f" if (model.dwell_times().nan_to_num(posinf=0) > 200).any() else ".4f"
        blocks.append(_by_state("moves to", states, states, cells("transitions", digits)))
    else:
        blocks.append(_likeliest("next states", states, states, estimates["transitions"]))
    if "slopes" in estimates:
        covariates = model.metadata.get("covariates") or range(model.chain.n_covariates)
        for name, slopes in zip(covariates, cells("slopes", ".4g"), strict=True):
            title = f"Slope of the log odds against staying, on covariate {name}\n"
            blocks.append(title + _by_state("moves to", states, states, slopes))
    for number, (part, span) in enumerate(parts_of(model.emissions)):
        prefix = f"{number}." * isinstance(model.emissions, Columns)
        own = (
            {
                name: cells(prefix + name, ".5f" if name in _SHARES else ".5g")
                for name in part.estimates()
            }
            if _is_small(part)
            else {}
        )
        blocks += _emissions(part, own, states, column_names(model)[span])
    return "\n\n".join(blocks)


def _is_small(part: Emissions) -> bool:
    return not isinstance(part, Categorical) or part.n_symbols <= _MOST_COLUMNS


def _emissions(
    part: Emissions, cells: dict[str, np.ndarray], states: list[str], columns: list[str]
) -> Iterator[str]:
    if isinstance(part, Categorical):
        if _is_small(part):
            yield _by_state(columns[0], states, part.column_names(), cells["probs"])
        else:
            yield _likeliest(columns[0], states, part.column_names(), part.probs)
        return
    by_state = {name: v for name, v in cells.items() if v.ndim and len(v) == len(states)}
    if part.n_columns == 1 and by_state and all(v.size == len(v) for v in by_state.values()):
        table = np.stack([values.ravel() for values in by_state.values()], 1)
        yield _by_state(columns[0], states, list(by_state), table)
        return
    for name, values in by_state.items():
        axes = [
            columns if size == len(columns) else map(str, range(size)) for size in values.shape[1:]
        ]
        if name == "weights" or (part.kind == "gaussian-mixture" and axes):
            axes[0] = [f"component {number}" for number in range(values.shape[1])]
        elif name == "coefficients":
            axes[0] = [f"lag {lag + 1}" for lag in range(values.shape[1])]
        places = [", ".join(place) for place in product(*axes)]
        yield _by_state(name, states, places, values.reshape(len(states), -1))


def _cells(values: Tensor, errors: Tensor | None, form: str) -> np.ndarray:
    margins = np.full(values.shape, np.nan) if errors is None else errors.cpu().numpy()
    texts = [
        f"{value:{form}}" + (f" ± {margin:.2g}" if margin > 0 else "")
        for value, margin in zip(values.detach().cpu().numpy().flat, margins.flat, strict=True)
    ]
    return np.array(texts, object).reshape(values.shape)


def _by_state(title: str, states: list[str], columns: list[str], cells: np.ndarray) -> str:
    """A row for each state, or a column for each where the rows would be too long."""
    if len(columns) > max(_MOST_COLUMNS, len(states)):
        states, columns, cells = columns, states, cells.T
    rows = [[state, *row] for state, row in zip(states, cells, strict=True)]
    return format_table([title, *columns], rows)


def _likeliest(title: str, states: list[str], names: list[str], probs: Tensor) -> str:
    values, places = (found.tolist() for found in probs.topk(_TOP))
    width = max(map(len, states))
    lines = [f"Likeliest {title}"]
    for state, row, columns in zip(states, values, places, strict=True):
        top = (f"{names[column]} {p:.3f}" for p, column in zip(row, columns, strict=True) if p > 0)
        lines.append(f"{state.ljust(width)}  {'  '.join(top)}")
    return "\n".join(lines)
