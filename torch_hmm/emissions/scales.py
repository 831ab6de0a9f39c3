"""The centre and the spread of each column of data, which set floors and keep sums precise."""

import numpy as np
import torch
from torch import Tensor

from latentfit.errors import InputError
from torch_hmm.emissions.rows import Rows

FLOOR = 1e-3
"""The smallest standard deviation that a fit allows, as a share of the column's spread."""

_SAMPLE = 1024
_FEW_VALUES, _PILE = 30, 0.2


def measure(rows: Rows) -> tuple[Tensor, Tensor]:
    """Each column's median and spread, [1, D] in float64; the spread is 0 if it is constant.

    The spread is the typical gap between distinct values times their number. That is about two
    standard deviations of a cluster, however far off other clusters or outliers lie.
    """
    sample = rows.spread(_SAMPLE)
    columns = np.sort(sample.with_nan(sample.values.detach()).double().cpu().numpy().T)
    found = np.zeros((2, len(columns)))
    for number, column in enumerate(columns):
        column = column[~np.isnan(column)]
        if len(column) < 2 or column[0] == column[-1]:
            whole = rows.values[:, number].detach()
            whole = whole if rows.present is None else whole[rows.present[:, number]]
            column = whole.unique().double().cpu().numpy()
        if len(column):
            found[:, number] = column[len(column) // 2], _spread(column)
    spreads = found[1][found[1] > 0]
    limits = torch.finfo(rows.values.dtype)
    if ((spreads > limits.max**0.5 / 1e4) | (spreads < limits.tiny**0.5 * 1e4)).any():
        raise InputError(f"the data's variance is beyond the range of {limits.dtype}; rescale it")
    centre, spread = torch.from_numpy(found).to(rows.values.device)
    return centre[None], spread[None]


def find_pile(rows: Rows) -> tuple[float, float] | None:
    """A value that fills much of a column that is otherwise continuous, and its share."""
    sample = rows.spread(_SAMPLE)
    for column in sample.with_nan(sample.values.detach()).cpu().numpy().T:
        values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
        if len(values) > _FEW_VALUES and (share := counts.max() / counts.sum()) > _PILE:
            return float(values[counts.argmax()]) + 0.0, float(share)
    return None


def _spread(ordered: np.ndarray) -> float:
    gaps = np.diff(ordered)
    gaps = np.sort(gaps[gaps > 0])
    if not len(gaps):
        return 0.0
    # Values that differ by rounding alone make tiny gaps, so the bulk's range sets a lower bound.
    bulk = ordered[-1 - len(ordered) // 10] - ordered[len(ordered) // 10]
    return max(float(gaps[(len(gaps) - 1) // 2]) * len(gaps), 1e-4 * float(bulk))
