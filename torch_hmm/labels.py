"""States that users name at some or all steps."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from latentfit.errors import InputError
from torch_hmm import ops
from torch_hmm.emissions.symbols import UNSEEN, Alphabet, name_of, natural_order
from torch_hmm.inputs import StepError, Values, as_numbers, edges, has_text, is_absent, refuse_cells
from torch_hmm.sequences import Sequences


def encode_labels(
    values: Values, offsets: Tensor | None, n_states: int, names: Sequence[str] | None
) -> Tensor:
    """Labels [N, 1] as states [N]. None, NaN and -1 become -1, for a state that is not known."""
    if values.shape[1] != 1:
        raise InputError(f"there must be one state for each step, not {values.shape[1]}")
    if has_text(values):
        cells = values[:, 0].tolist()
        states = Alphabet(names or ()).encode(cells)
        if (unseen := states == UNSEEN).any():
            first = int(unseen.argmax())
            raise StepError(f"the model has no state named {cells[first]!r}", first, offsets)
        return torch.from_numpy(states)
    numbers = as_numbers(values, offsets).double().nan_to_num(-1.0)
    wrong = (numbers < -1) | (numbers >= n_states) | (numbers.frac() != 0)
    refuse_cells(wrong, numbers, offsets, f"is not a state: 0 to {n_states - 1}, or -1 if unknown")
    return numbers[:, 0].long()


def name_states(values: Values, n_states: int | None) -> tuple[int, list[str] | None]:
    """How many states labels [N, 1] imply, where that is not given, and their names if text."""
    if not has_text(values):
        highest = int(as_numbers(values, None).double().nan_to_num(-1.0, -1.0).max())
        return max(highest + 1, 1) if n_states is None else n_states, None
    cells = set(values[:, 0].tolist())
    names = sorted({name_of(cell) for cell in cells if not is_absent(cell)}, key=natural_order)
    if n_states is not None and n_states < len(names):
        raise InputError(
            f"the labels name {len(names)} states, and the model is to have {n_states}"
        )
    others = range(len(names), n_states or 0)
    return len(names) + len(others), names + [f"unlabelled {number}" for number in others]


def count_path(batch: Sequences, problem: dict[str, Any]) -> ops.Counts:
    """The E-step where every state is known and the emissions are a table: plain counting."""
    states, rows, table = batch.labels, batch.rows.index, problem["emissions"]
    assert states is not None and rows is not None
    size = table.shape[1]
    bounds = edges(batch.offsets, batch.n_steps).to(states.device, non_blocking=True)
    ones = torch.ones_like(states, dtype=torch.float64)
    moved = ones.index_fill(0, bounds[:-1], 0)

    def tally(cells: Tensor, weights: Tensor, count: int) -> Tensor:
        return ones.new_zeros(count).index_add_(0, cells, weights[: len(cells)]).to(table.dtype)

    return ops.Counts(
        ops.path_score(**problem, states=states),
        tally(states[bounds[:-1]], ones, size),
        tally(states.roll(1) * size + states, moved, size * size).view(size, size),
        tally(rows * size + states, ones, table.numel()).view(table.shape),
        tally(states[bounds[1:] - 1], ones, size),
    )
