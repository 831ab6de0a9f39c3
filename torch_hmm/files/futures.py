"""Forecasts and simulations as the rows of a table."""

from collections.abc import Sequence

import numpy as np
import torch

from latentfit.errors import InputError, warn
from latentfit.settings import FilePath
from latentfit.tables import read_table
from latentfit.tables.cells import Decimal
from torch_hmm.emissions.categorical import Categorical
from torch_hmm.emissions.columns import column_parts
from torch_hmm.files.recording import Recording
from torch_hmm.files.results import Result, as_result, named, rounded, state_columns
from torch_hmm.files.roles import loose_numbers
from torch_hmm.forecasts import Forecast
from torch_hmm.inputs import pack
from torch_hmm.model import HMM
from torch_hmm.sampling import check_size
from torch_hmm.summary import column_names

_MOST_SYMBOLS = 50

Columns = list[tuple[str, np.ndarray]]


def read_covariates(
    path: FilePath | None, model: HMM, steps: int | None, decimal: Decimal | None
) -> np.ndarray | None:
    """The covariates [steps, C] of steps to come, for a model that has them."""
    if (path is None) != (model.chain.n_covariates == 0):
        raise InputError("--future gives covariates: a model that has them needs it, and no other")
    if path is None:
        return None
    table = read_table(path, decimal=decimal)
    for note in table.notes:
        warn(f"{table.source}: {note}")
    if steps and steps > len(table.rows):
        raise InputError(f"{table.source} has covariates for {len(table.rows)} steps, not {steps}")
    names = model.metadata.get("covariates") or table.header
    return table.numbers([table.find(name) for name in names])[:steps]


@torch.no_grad()
def forecast_table(
    model: HMM,
    recording: Recording | None,
    steps: int,
    covariates: np.ndarray | None,
    level: float,
    any_of: Sequence[str],
) -> Result:
    """For each sequence and step: the states' probabilities, and each column's forecast."""
    columns: Columns = []
    if recording is None:
        forecast, count = model.stream().forecast(steps, covariates), 1
    else:
        with recording.located():
            forecast = model.forecast(
                recording.values, steps, future_covariates=covariates, **recording.given()
            )
        count = len(recording.names)
        columns += recording.name_column(np.arange(count).repeat(steps)) + _next_index(
            recording, steps
        )
    columns.append(("step", np.tile(np.arange(1, steps + 1), count)))
    columns += state_columns(model, forecast.states.flatten(0, -2))
    columns += _observations(model, forecast, level)
    if any_of:
        has_names = isinstance(model.emissions, Categorical) and model.emissions.symbols
        values = any_of if has_names else loose_numbers(list(any_of))
        if values is None:
            raise InputError(f"--any must be numbers for this model, not {', '.join(any_of)}")
        columns.append(("p_any", rounded(forecast.probability_of_any(values).flatten())))
    return as_result(columns)


def _next_index(recording: Recording, steps: int) -> Columns:
    """The index carried on, where it is whole numbers at one gap; else its last value."""
    if recording.index is None:
        return []
    name, times = recording.times()
    lasts = recording.lengths.cumsum() - 1
    if isinstance(times, np.ndarray) and not (times % 1).any() and abs(times).max() < 1e12:
        numbers = times.astype(np.int64)
        if len(gaps := np.unique(np.delete(np.diff(numbers), lasts[:-1]))) == 1:
            return [(name, (numbers[lasts, None] + gaps * np.arange(1, steps + 1)).ravel())]
    return [(f"after_{name}", np.array(recording.index[1], object)[lasts].repeat(steps))]


def _observations(model: HMM, forecast: Forecast, level: float) -> Columns:
    parts = column_parts(model.emissions)
    if not all(isinstance(part, Categorical) for part in parts):
        means = forecast.mean.flatten(0, -2).cpu().numpy()
        bounds = forecast.quantiles([(1 - level) / 2, (1 + level) / 2]).flatten(0, -3).cpu().numpy()
    columns: Columns = []
    for column, (name, part) in enumerate(zip(column_names(model), parts, strict=True)):
        if not isinstance(part, Categorical):
            columns.append((f"{name}_mean", means[:, column]))
            columns += zip((f"{name}_low", f"{name}_high"), bounds[:, column].T, strict=True)
            continue
        mixture, symbols = forecast.mixture.flatten(0, -2), part.column_names()
        if len(symbols) <= _MOST_SYMBOLS:
            columns += zip(
                (f"p_{name}_{s}" for s in symbols), rounded(mixture @ part.probs).T, strict=True
            )
        else:
            probs = part.probs
            best = [(block @ probs).max(1) for block in mixture.split(256)]
            codes = torch.cat([found.indices for found in best]).cpu().numpy()
            columns.append((name, np.array(symbols, object)[codes]))
            columns.append((f"p_{name}", rounded(torch.cat([found.values for found in best]))))
    return columns


def sample_table(
    model: HMM, steps: int, count: int, covariates: np.ndarray | None, seed: int
) -> Result:
    """`count` simulated sequences, in a table that the model can read back."""
    check_size(steps * count, model.n_states + model.emissions.n_columns)
    inputs = None if covariates is None else [covariates] * count
    sequences, states = model.sample([steps] * count, covariates=inputs, seed=seed)
    values, layout = pack(sequences, None)
    lengths = layout.lengths.numpy()
    ages = np.arange(layout.n_steps) - (lengths.cumsum() - lengths).repeat(lengths)
    columns: Columns = [("step", ages + 1)]
    if count > 1:
        name = model.metadata.get("sequence") or "sequence"
        columns.insert(0, (name, np.arange(1, count + 1).repeat(lengths)))
    cells = values.cpu().numpy() if isinstance(values, torch.Tensor) else values
    for name, part, own in zip(
        column_names(model), column_parts(model.emissions), cells.T, strict=True
    ):
        whole = part.discrete and not (isinstance(part, Categorical) and part.symbols)
        columns.append((name, own.astype(np.int64) if whole else own))
    if covariates is not None:
        names = model.metadata.get("covariates") or [
            f"covariate {n}" for n in range(len(covariates.T))
        ]
        columns += zip(names, covariates[ages].T, strict=True)
    return as_result([*columns, ("state", named(model, torch.cat(states)))])
