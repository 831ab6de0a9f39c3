"""Turning symbols, given as text or as whole numbers, into the columns of a table."""

from collections import Counter
from collections.abc import Sequence
from itertools import compress
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from latentfit.errors import InputError, check_limit
from torch_hmm.inputs import StepError, Values, as_numbers, has_text, is_absent, refuse_cells
from torch_hmm.kernels import can_fuse
from torch_hmm.limits import MAX_SYMBOL_CHARACTERS, MAX_SYMBOLS

MISSING, UNSEEN = -1, -2

# With fewer symbols seen once than this, the alphabet is taken to be complete.
_OPEN_VOCABULARY = 5


def name_of(cell: object) -> str:
    """A symbol's text. The number 3, 3.0 and "3" are one symbol."""
    if type(cell) is str:
        return cell
    if isinstance(cell, Real) and float(cell).is_integer():
        return str(int(float(cell)))
    return str(cell)


class Alphabet:
    """Named symbols, in the order of a table's columns."""

    def __init__(self, names: Sequence[Any]) -> None:
        self.names = [name_of(name) for name in names]
        check_limit("characters in the symbols", sum(map(len, self.names)), MAX_SYMBOL_CHARACTERS)
        self._codes = {name: code for code, name in enumerate(self.names)}
        if len(self._codes) < len(self.names):
            raise InputError(
                f"the symbol {Counter(self.names).most_common(1)[0][0]!r} is given twice"
            )
        self.has_numerals = any(name.removeprefix("-").isdecimal() for name in self.names)

    def __contains__(self, name: str) -> bool:
        return name in self._codes

    def encode(self, cells: list[Any]) -> np.ndarray:
        """Each cell's column, MISSING or UNSEEN."""
        codes = {
            cell: MISSING if is_absent(cell) else self._codes.get(name_of(cell), UNSEEN)
            for cell in _distinct(cells)
        }
        return np.fromiter(map(codes.__getitem__, cells), np.int64, len(cells))


def named_codes(
    values: Values, offsets: Tensor | None, alphabet: Alphabet, unknown: bool
) -> tuple[Tensor, Tensor | None]:
    """The columns [N] of named symbols [N, 1], and which steps are present, if not all."""
    cells = values[:, 0].tolist()
    codes = alphabet.encode(cells)
    if (unseen := codes == UNSEEN).any():
        if not unknown:
            first = int(unseen.argmax())
            raise StepError(f"the model has no symbol {cells[first]!r}", first, offsets)
        codes[unseen] = len(alphabet.names)
    index = torch.from_numpy(codes)
    return index, (index != MISSING)[:, None] if codes.min() == MISSING else None


def numbered_codes(
    values: Values, offsets: Tensor | None, n_symbols: int, unknown: bool
) -> tuple[Tensor, Tensor | None]:
    """The same for symbols that are numbered from 0."""
    numbers, present = as_numbers(values, offsets), None
    if numbers.dtype == torch.int64 and can_fuse(numbers):
        codes = numbers.numpy().ravel()
        # A negative number reads as a huge one.
        if 0 <= codes[codes.view(np.uint64).argmax()] < n_symbols:
            return torch.from_numpy(codes), None
    if numbers.is_floating_point():
        if (missing := numbers.isnan()).any():
            numbers, present = numbers.masked_fill(missing, 0), ~missing
        refuse_cells(
            numbers.frac() != 0, numbers, offsets, "is not a symbol: a whole number from 0"
        )
    lowest, highest = torch.aminmax(numbers)
    if lowest.item() < 0:
        refuse_cells(numbers < 0, numbers, offsets, "is negative; NaN marks a missing symbol")
    if highest.item() >= n_symbols:
        if not unknown:
            problem = f"is not among the model's symbols, 0 to {n_symbols - 1}"
            refuse_cells(numbers >= n_symbols, numbers, offsets, problem)
        numbers = numbers.clamp_max(n_symbols - 1)
    return numbers.reshape(-1).long(), present


class Vocabulary(NamedTuple):
    """The options of a blank `Categorical`, and the labels of rare symbols that it names."""

    options: dict[str, Any]
    rare_labels: list[int]


def find_symbols(
    values: Values,
    offsets: Tensor | None,
    labels: Tensor | None,
    rare: int | None,
    n_symbols: int | None,
) -> Vocabulary:
    """The symbols of a column of data [N, 1], whose states are `labels` [N] where not -1.

    Symbols seen at most `rare` times teach the unknown symbol. By default that is text seen once,
    where there is enough of it to suggest that new data will bring more. A rare symbol is read as
    the unknown one, unless a label says enough about it for a column of its own.
    """
    if not has_text(values) and not rare:
        codes, _ = numbered_codes(values, offsets, n_symbols or MAX_SYMBOLS, False)
        return Vocabulary({"n_symbols": n_symbols or int(codes.max()) + 1}, [])
    if n_symbols is not None or (rare or 0) < 0:
        raise InputError("rare must be 0 or more, and n_symbols is for symbols that are numbers")
    cells = values[:, 0].tolist()
    seen = Alphabet(
        sorted({name_of(c) for c in _distinct(cells) if not is_absent(c)}, key=natural_order)
    )
    index = seen.encode(cells)
    present = index != MISSING
    counts = np.bincount(index[present], minlength=len(seen.names))
    if rare is None:
        rare = int(_OPEN_VOCABULARY <= (counts == 1).sum() < len(counts))
    named, rare_labels = counts > rare, []
    unknown = not named.all()
    if labels is not None:
        states = labels.cpu().numpy()[present]
        taught = ~named[index[present]] & (states >= 0)
        named[index[present][taught]], rare_labels = True, states[taught].tolist()
    names = list(compress(seen.names, named))
    options = {"n_symbols": len(names) + unknown, "symbols": names, "unknown": unknown}
    return Vocabulary(options, rare_labels)


def _distinct(cells: list[Any]) -> dict[Any, None]:
    try:
        return dict.fromkeys(cells)
    except TypeError:
        raise InputError("a symbol must be a string or a number") from None


def natural_order(name: str) -> tuple[bool, int, str]:
    """Sorts numerals by value, before other text."""
    return (False, len(name), name) if name.isdecimal() else (True, 0, name)
