"""One symbol a step."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from latentfit.errors import InputError, check_limit
from torch_hmm.emissions.base import Emissions, Sums
from torch_hmm.emissions.rows import Rows, tabulate
from torch_hmm.emissions.symbols import Alphabet, named_codes, numbered_codes
from torch_hmm.inputs import Values, has_text
from torch_hmm.limits import MAX_SYMBOLS
from torch_hmm.lookup import registered
from torch_hmm.parameters import Simplex, as_floats, ones

UNKNOWN_NAME = "<unk>"

_FEATURES = 12


class Categorical(Emissions):
    """P(symbol v | state k) = probs[k, v], shaped [K, V].

    Symbols are the numbers 0 to V - 1, or the names in `symbols`. With `unknown`, the last column
    has no name and stands for every symbol that the others lack. Every fit adds the
    pseudo-counts `novelty` [K] to that column.
    """

    kind = "categorical"
    discrete = separable = True
    raw_probs: Simplex = registered("raw_probs")
    novelty: Tensor

    def __init__(
        self, probs: Any, symbols: Sequence[Any] | None = None, unknown: bool = False
    ) -> None:
        super().__init__()
        table = as_floats(probs, "probs")
        if table.ndim != 2:
            raise InputError(f"probs must be [K, V], not {list(table.shape)}")
        self.n_states, self.n_symbols = table.shape
        check_limit("symbols", self.n_symbols, MAX_SYMBOLS)
        if symbols is not None and len(symbols) + unknown != self.n_symbols:
            raise InputError(f"probs needs {self.n_symbols - unknown} symbols, not {len(symbols)}")
        self.n_columns, self.unknown = 1, unknown
        self.alphabet = None if symbols is None else Alphabet(symbols)
        self.raw_probs = Simplex(table, "probs")
        self._codes = torch.arange(self.n_symbols, device="cpu")
        if unknown:
            self.register_buffer("novelty", torch.zeros_like(table[:, 0]))

    @classmethod
    def blank(
        cls,
        n_states: int,
        n_columns: int,
        n_symbols: int,
        symbols: Sequence[str] | None = None,
        unknown: bool = False,
    ) -> Self:
        return cls(ones(n_states, n_symbols) / n_symbols, symbols, unknown)

    def options(self) -> dict[str, Any]:
        return {"n_symbols": self.n_symbols, "symbols": self.symbols, "unknown": self.unknown}

    @property
    def probs(self) -> Tensor:
        return self.raw_probs.probs()

    @property
    def symbols(self) -> list[str] | None:
        return None if self.alphabet is None else self.alphabet.names

    def column_names(self) -> list[str]:
        """A name for each column of `probs`."""
        names = self.symbols or map(str, range(self.n_symbols - self.unknown))
        return [*names, *[UNKNOWN_NAME] * self.unknown]

    def prepare(self, values: Values, offsets: Tensor | None, dtype: torch.dtype) -> Rows:
        # Numbers are columns of the table, unless the symbols' own names are numbers.
        if self.alphabet is not None and (self.alphabet.has_numerals or has_text(values)):
            index, present = named_codes(values, offsets, self.alphabet, self.unknown)
        else:
            index, present = numbered_codes(values, offsets, self.n_symbols, self.unknown)
        return tabulate(
            self._codes if index.is_cpu else self._codes.to(index.device), index, present
        )

    def forward(self, rows: Rows) -> Tensor:
        table = self.raw_probs.log().T
        return table if rows.present is None else torch.nn.functional.pad(table, (0, 0, 0, 1))

    def statistics(self, rows: Rows, weights: Tensor) -> dict[str, Tensor]:
        return {"counts": (weights if rows.present is None else weights[:-1]).T}

    def update(self, sums: Sums) -> None:
        counts = sums["counts"]
        if self.unknown:
            counts = counts + torch.nn.functional.pad(
                self.novelty[:, None], (self.n_symbols - 1, 0)
            )
        self.raw_probs.assign(counts)

    def expect_unknown(self, states: list[int]) -> None:
        """Take the unknown symbol to have been seen once in each of these states."""
        if states:
            self.novelty += torch.from_numpy(np.bincount(states, minlength=self.n_states))

    def log_prior(self) -> Tensor | float:
        if not self.unknown:
            return super().log_prior()
        logs = self.raw_probs.log()[:, -1].where(self.novelty > 0, 0)
        return super().log_prior() + self.novelty * logs

    def set_prior(self, rows: Rows | None, strength: float = 0.0) -> None:
        """Add `strength` to every state's count of every symbol."""
        symbols = Rows(torch.arange(self.n_symbols, device=self.raw_probs.logits.device))
        self._prior = (symbols, strength) if strength else None

    def features(self, rows: Rows) -> Tensor:
        """One-hot codes, or for a large alphabet fixed random ones."""
        size = len(rows.values)
        few = size <= _FEATURES
        codes = np.eye(size) if few else np.random.default_rng(0).normal(size=(size, _FEATURES))
        return rows.per_step(rows.with_nan(torch.from_numpy(codes).to(rows.values.device)))

    def expected(self) -> Tensor:
        """The mean of the symbols' numbers."""
        probs = self.probs
        return probs @ torch.arange(self.n_symbols, device=probs.device).to(probs.dtype)[:, None]

    def draw(self, states: Tensor) -> Tensor:
        return draw_columns(self.probs, states)[:, None]

    def decode(self, drawn: Tensor) -> Values:
        if self.alphabet is None:
            return drawn.long()
        return np.array(self.column_names(), object)[drawn.long().cpu().numpy()]


def draw_columns(probs: Tensor, rows: Tensor) -> Tensor:
    """A column drawn from each of these `rows` [n] of `probs` [K, V], without an [n, V] table."""
    ladder = probs.double().cumsum(1)
    ladder = ladder / ladder[:, -1:] + torch.arange(len(probs), device=probs.device)[:, None]
    # Kept below 1, so that rounding never carries a draw into the next row.
    points = rows + torch.rand_like(rows, dtype=torch.float64) * (1 - 1e-11)
    return torch.searchsorted(ladder.reshape(-1), points, right=True) - rows * probs.shape[1]
