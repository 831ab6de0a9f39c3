"""A pandas DataFrame, wide or long, read by the rules for files."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gp_cluster.expression import Expression
from gp_cluster.reading.long import Roles, is_long, read_long
from gp_cluster.reading.wide import read_wide
from latentfit.tables import Table


class _Frame(Table):
    """A table whose columns of numbers never pass through text. The index comes first."""

    def __init__(self, frame: Any) -> None:
        names = [name if isinstance(name, tuple) else (name,) for name in frame.columns]
        header = ["_".join(map(str, name)) for name in names]
        self._columns = [frame.iloc[:, place] for place in range(len(header))]
        if type(frame.index).__name__ != "RangeIndex":
            levels = frame.index.to_frame(index=False)
            header = [str(name or "") for name in frame.index.names] + header
            self._columns = [levels.iloc[:, p] for p in range(levels.shape[1])] + self._columns
        super().__init__("the DataFrame", header, [], list(range(1, len(frame) + 1)))

    def _as_text(self, column: int) -> Table:
        rows = [[cell] for cell in self.text(column)]
        return Table(self.source, [self.header[column]], rows, self.lines)

    def _holds_numbers(self, column: int) -> bool:
        return self._columns[column].dtype.kind in "fiu"

    def text(self, column: int) -> list[str]:
        cells = self._columns[column]
        return [str(cell) for cell in cells.astype(object).where(cells.notna(), "")]

    def is_numeric(self, column: int) -> bool:
        return self._holds_numbers(column) or self._as_text(column).is_numeric(0)

    def numbers(self, columns: Sequence[int]) -> np.ndarray:
        return np.column_stack(
            [
                self._columns[column].to_numpy(dtype=np.float64, na_value=np.nan)
                if self._holds_numbers(column)
                else self._as_text(column).numbers([0])
                for column in columns
            ]
        )


def from_frame(frame: Any, times: np.ndarray | None) -> Expression:
    table = _Frame(frame)
    if times is None and is_long(table, Roles()):
        return read_long(table, Roles())
    return read_wide(table, times, None)
