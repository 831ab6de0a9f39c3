"""Decoded states as the rows of a table."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from torch_hmm.files.recording import Recording
from torch_hmm.model import HMM
from torch_hmm.summary import state_names

_ROWS_AT_ONCE = 65_536


class Result(NamedTuple):
    header: list[str]
    rows: Iterable[Sequence[Any]]


def as_result(columns: Sequence[tuple[str, np.ndarray]]) -> Result:
    """Named columns of equal length. A name that is taken already gets a number."""
    return Result(distinct([name for name, _ in columns]), _rows([cells for _, cells in columns]))


def distinct(names: Sequence[str], taken: Iterable[str] = ()) -> list[str]:
    used, found = set(taken), []
    for name in names:
        options = (
            name if number == 1 else f"{name}_{number}" for number in range(1, len(used) + 2)
        )
        found.append(next(option for option in options if option not in used))
        used.add(found[-1])
    return found


def _rows(columns: Sequence[np.ndarray]) -> Iterator[tuple[Any, ...]]:
    for at in range(0, len(columns[0]), _ROWS_AT_ONCE):
        yield from zip(*(cells[at : at + _ROWS_AT_ONCE].tolist() for cells in columns), strict=True)


def rounded(values: Tensor) -> np.ndarray:
    return values.double().cpu().numpy().round(6)


def state_columns(model: HMM, probs: Tensor) -> list[tuple[str, np.ndarray]]:
    """A column for each state's probability, from [N, K]."""
    names = [f"p_state_{name}" for name in state_names(model)]
    return list(zip(names, rounded(probs).T, strict=True))


def named(model: HMM, states: Tensor) -> np.ndarray:
    numbers = states.cpu().numpy()
    return np.array(model.state_names, object)[numbers] if model.state_names else numbers


class Decoded:
    """A recording's states, found `by` "viterbi", "posterior" or "filter"."""

    def __init__(self, model: HMM, recording: Recording, by: str) -> None:
        self._model, self._recording, self._by = model, recording, by
        x, given = recording.values, recording.given()
        self._probs = (model.filter if by == "filter" else model.posteriors)(x, **given)
        self._states = model.viterbi(x, **given)[0] if by == "viterbi" else self._probs.argmax(1)
        self._confidence = self._probs.gather(1, self._states[:, None])[:, 0]

    def steps(
        self, posteriors: bool, residuals: bool, n_best: int, draws: int, seed: int
    ) -> Result:
        """The file's own rows, in its order, with the results after them."""
        model, recording = self._model, self._recording
        x, given = recording.values, recording.given()
        columns = [
            ("state", named(model, self._states)),
            ("probability", rounded(self._confidence)),
        ]
        if posteriors:
            columns += state_columns(model, self._probs)
        if residuals:
            kind = "forecast" if self._by == "filter" else "ordinary"
            scores = rounded(model.pseudo_residuals(x, kind=kind, **given))  # type: ignore[arg-type]
            columns += zip(
                (f"residual_{name}" for name in recording.columns), scores.T, strict=True
            )
        for rank, (path, score) in enumerate(model.n_best(x, n_best, **given) if n_best else (), 1):
            exists = score.isfinite().cpu().numpy().repeat(recording.lengths)
            columns.append((f"path_{rank}", np.where(exists, named(model, path), None)))  # type: ignore[call-overload]
        for number, path in enumerate(
            model.sample_paths(x, draws, seed=seed, **given) if draws else (), 1
        ):
            columns.append((f"draw_{number}", named(model, path)))
        names = distinct([name for name, _ in columns], recording.header)
        added = _rows([recording.in_file_order(cells) for _, cells in columns])
        rows = ((*own, *more) for own, more in zip(recording.rows(), added, strict=True))
        return Result([*recording.header, *names], rows)

    def segments(self) -> Result:
        """Each run of one state: its first and last step, counted from 1 or by the file's index."""
        recording, states = self._recording, self._states.cpu().numpy()
        origins = recording.lengths.cumsum() - recording.lengths
        firsts = np.union1d(origins, np.flatnonzero(np.diff(states)) + 1)
        lengths = np.diff(firsts, append=len(states))
        owners = np.searchsorted(origins, firsts, "right") - 1
        if recording.index is None:
            start, end = firsts - origins[owners] + 1, firsts - origins[owners] + lengths
        else:
            index = np.array(recording.index[1], object)
            start, end = index[firsts], index[firsts + lengths - 1]
        confidence = np.add.reduceat(self._confidence.double().cpu().numpy(), firsts) / lengths
        columns = [("start", start), ("end", end), ("steps", lengths)]
        columns += [
            ("state", named(self._model, self._states)[firsts]),
            ("probability", confidence.round(6)),
        ]
        return as_result([*recording.name_column(owners), *columns])
