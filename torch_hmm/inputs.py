"""The forms in which users give sequences, and the packed form, end to end, that ops take."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from latentfit.errors import InputError

Observations = Any
"""An array, tensor, data frame or list, in one of the forms that `pack` describes."""
Lengths = Sequence[int] | np.ndarray | Tensor
Values = Tensor | np.ndarray
"""Packed steps, [N, D]: a tensor of numbers, or an array of objects where there is text."""
PerStep = Any
"""A result for each step: a tensor, or a list of tensors where the input was a list of arrays."""


class StepError(InputError):
    """A fault at one step. `position` counts steps through all the sequences, from 0."""

    def __init__(self, problem: str, position: int, offsets: Tensor | None) -> None:
        sequence, step = 0, position
        if offsets is not None:
            sequence = int((offsets <= position).sum()) - 1
            step -= int(offsets[sequence])
        super().__init__(f"sequence {sequence}, step {step} (counted from 0): {problem}")
        self.problem, self.position = problem, position
        self._offsets = offsets

    def __reduce__(self) -> tuple[Any, ...]:
        return StepError, (self.problem, self.position, self._offsets)


def refuse_cells(wrong: Tensor, values: Tensor, offsets: Tensor | None, problem: str) -> None:
    """Raise for the first of `values` [N, D] that `wrong` marks, as "`value` `problem`"."""
    if wrong.any():
        position, column = wrong.nonzero()[0].tolist()
        raise StepError(f"{values[position, column].item():.15g} {problem}", position, offsets)


@dataclass(slots=True)
class Layout:
    """Where each sequence lies among N packed steps, and the form in which they were given.

    `offsets` is [B + 1], on the CPU, or None for one sequence. `width` is a padded batch's T.
    """

    form: Literal["one", "joined", "list", "padded"]
    n_steps: int
    offsets: Tensor | None = None
    width: int = 0

    @property
    def lengths(self) -> Tensor:
        return edges(self.offsets, self.n_steps).diff()

    def per_sequence(self, values: Tensor) -> Tensor:
        """Values [B, ...] as they are, or without that axis where one sequence was given."""
        return values[0] if self.offsets is None else values

    def per_step(self, values: Tensor, padding: float = 0) -> PerStep:
        """Packed values [N, ...] in the form of the input."""
        if self.form == "list":
            return list(values.split(self.lengths.tolist()))
        if self.form != "padded":
            return values
        shape = (len(self.lengths), self.width, *values.shape[1:])
        if len(values) == shape[0] * shape[1]:
            return values.reshape(shape)
        padded = values.new_full(shape, padding)
        padded[self._real_steps().to(values.device)] = values
        return padded

    def of_moves(self) -> "Layout":
        """The layout of the transitions, of which a sequence has one fewer than it has steps."""
        if self.offsets is None:
            return Layout(self.form, self.n_steps - 1)
        offsets = self.offsets - torch.arange(len(self.offsets), device="cpu")
        return Layout(self.form, int(offsets[-1]), offsets, self.width - 1)

    def pack(self, companion: Observations, name: str) -> Values:
        """Something given for each step, such as labels, in the form of `x`; as [N, C]."""
        if self.form == "list":
            values, layout = pack(companion, None, name)
            if layout.form == "padded" and (self.lengths == layout.width).all():
                return values
            if layout.form == "one" and (self.lengths == values.shape[1]).all():
                values = values.reshape(-1, 1)
            elif not torch.equal(layout.lengths, self.lengths):
                raise InputError(f"{name} must be a list of sequences as long as those of x")
        elif self.form == "padded":
            values = _as_values(companion, name)
            if values.shape[:2] != (len(self.lengths), self.width):
                raise InputError(f"{name} has shape {list(values.shape)}, which does not match x")
            values = self.without_padding(values.reshape(*values.shape[:2], -1))
        else:
            values, _ = pack(companion, None, name)
        if len(values) != self.n_steps:
            raise InputError(f"x has {self.n_steps} steps, but {name} has {len(values)}")
        return values

    def without_padding(self, padded: Values) -> Values:
        if self.n_steps == padded.shape[0] * padded.shape[1]:
            return padded.reshape(self.n_steps, -1)
        real = self._real_steps()
        return padded[real.to(padded.device) if isinstance(padded, Tensor) else real.numpy()]

    def _real_steps(self) -> Tensor:
        return torch.arange(self.width, device="cpu") < self.lengths[:, None]


def edges(offsets: Tensor | None, n_steps: int) -> Tensor:
    """The offsets [B + 1], written out where there is one sequence."""
    return torch.tensor([0, n_steps], device="cpu") if offsets is None else offsets


def pack(x: Observations, lengths: Lengths | None, name: str = "x") -> tuple[Values, Layout]:
    """The steps of `x` end to end, [N, D], and their layout.

    [T] or [T, D] is one sequence, or several joined where `lengths` is given. A list of arrays,
    or of lists of strings, is a batch. [B, T, D] is a padded batch, with optional `lengths`.
    """
    if isinstance(x, list | tuple) and _is_batch(x):
        if lengths is not None:
            raise InputError("a list of sequences has its own lengths; leave out `lengths`")
        return _join(x, name)
    if type(x) is np.ndarray and x.ndim == 1:
        x = x[:, None]
    values = _as_values(x, name)
    if not 1 <= values.ndim <= 3:
        raise InputError(f"{name} must be [T], [T, D] or [B, T, D], not {list(values.shape)}")
    if 0 in values.shape:
        raise InputError(f"{name} is empty")
    if values.ndim == 3:
        count, width = values.shape[:2]
        offsets = offsets_of(np.full(count, width) if lengths is None else lengths)
        if len(offsets) != count + 1 or (lengths is not None and offsets.diff().max() > width):
            raise InputError(f"this padded batch needs {count} lengths, each at most {width}")
        layout = Layout("padded", int(offsets[-1]), offsets, width)
        return layout.without_padding(values), layout
    n_steps = values.shape[0]
    if values.ndim == 1:
        values = values.reshape(n_steps, 1)
    if lengths is None:
        return values, Layout("one", n_steps)
    offsets = offsets_of(lengths)
    if offsets[-1] != n_steps:
        raise InputError(f"lengths add up to {int(offsets[-1])}, but {name} has {n_steps} steps")
    return values, Layout("joined", n_steps, offsets)


def offsets_of(lengths: Lengths) -> Tensor:
    counts = np.asarray(lengths.cpu() if isinstance(lengths, Tensor) else lengths)
    if counts.ndim != 1 or not len(counts) or counts.dtype.kind not in "iu":
        raise InputError("lengths must be a list of whole numbers, one for each sequence")
    if counts.min() < 1:
        raise InputError(f"sequence {counts.argmin()} (counted from 0) has length {counts.min()}")
    offsets = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=offsets[1:])
    return torch.from_numpy(offsets)


def as_numbers(values: Values, offsets: Tensor | None) -> Tensor:
    """`values` as a tensor, or an error that names the first that is not a number."""
    if isinstance(values, Tensor):
        return values
    cells = values.ravel().tolist()
    for place, cell in enumerate(cells):
        if isinstance(cell, Real | np.bool_):
            continue
        if not is_absent(cell):
            raise StepError(f"{cell!r} is not a number", place // values.shape[1], offsets)
        cells[place] = np.nan
    try:
        return torch.from_numpy(np.array(cells, np.float64).reshape(values.shape))
    except OverflowError:
        raise InputError("a number in the data is too large for float64") from None


def is_absent(cell: object) -> bool:
    """Whether a cell is None, NaN or pandas' NA."""
    if isinstance(cell, float | np.floating):
        return math.isnan(cell)
    return cell is None or type(cell).__name__ == "NAType"


def has_text(values: Values) -> bool:
    return isinstance(values, np.ndarray) and any(isinstance(cell, str) for cell in values.flat)


def _is_batch(x: Sequence[Any]) -> bool:
    """Whether a list holds sequences. Equal lists of numbers are the rows of one sequence."""
    if not x:
        return False
    first = x[0]
    if not isinstance(first, list | tuple):
        return getattr(first, "ndim", 0) > 0
    if any(not hasattr(item, "__len__") or len(item) != len(first) for item in x):
        return True
    cells = [cell for cell in first if not is_absent(cell)]
    return bool(cells) and all(isinstance(cell, str) for cell in cells)


def _join(sequences: Sequence[Any], name: str) -> tuple[Values, Layout]:
    try:
        offsets = offsets_of([len(sequence) for sequence in sequences])
        if all(isinstance(sequence, Tensor) for sequence in sequences):
            joined: Any = torch.cat(list(sequences))
        elif all(isinstance(sequence, list | tuple | str) for sequence in sequences):
            joined = [step for sequence in sequences for step in sequence]
        else:
            joined = np.concatenate(sequences)
    except InputError:
        raise
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"the sequences in {name} cannot be joined: {error}") from None
    values = _as_values(joined, name)
    if values.ndim > 2 or 0 in values.shape:
        raise InputError(f"each sequence in {name} must be [T] or [T, D]")
    return values.reshape(len(values), -1), Layout("list", len(values), offsets)


def _as_values(x: Any, name: str) -> Values:
    if isinstance(x, Tensor):
        if x.is_complex():
            raise InputError(f"{name} must hold real numbers or strings, not {x.dtype}")
        return x
    array = x if type(x) is np.ndarray else _as_array(x, name)
    if array.dtype.kind in "OUT":
        return array.astype(object, copy=False)
    if array.dtype.kind == "S":
        return array.astype(str).astype(object)
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold real numbers or strings, not {array.dtype}")
    if not array.dtype.isnative or array.dtype.char in "HILQg":
        array = array.astype(np.float64 if array.dtype.kind == "f" else np.int64)
    shareable = array.flags.writeable and array.flags.c_contiguous and min((*array.strides, 0)) == 0
    return torch.from_numpy(array if shareable else array.copy())


def _as_array(x: Any, name: str) -> np.ndarray:
    if isinstance(x, np.ma.MaskedArray):
        absent: Any = np.nan if x.dtype.kind in "biuf" else None
        return np.where(np.ma.getmaskarray(x), absent, x.data)
    if isinstance(x, str):
        x = list(x)
    is_list = isinstance(x, list | tuple)
    try:
        array = np.asarray(x, object if is_list and x and isinstance(x[0], str) else None)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{name} cannot be read as an array: {error}") from None
    # NumPy would write the numbers among text, NaN included, as text.
    return np.asarray(x, object) if is_list and array.dtype.kind == "U" else array
