"""Reading expression tables from files, and joining several by gene."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from gp_cluster.expression import Expression, occurrences
from gp_cluster.reading.design import GivenTimes, number_replicates, quoted
from gp_cluster.reading.dialects import settle_header
from gp_cluster.reading.long import Roles, is_long, read_long
from gp_cluster.reading.wide import read_wide
from latentfit.errors import InputError
from latentfit.settings import FilePath
from latentfit.tables import Table, read_table
from latentfit.tables.cells import Decimal


def read_expression(
    *paths: FilePath,
    times: GivenTimes | None = None,
    conditions: Sequence[str] | None = None,
    gene_column: str | None = None,
    time_column: str | None = None,
    value_column: str | None = None,
    sheet: str | None = None,
    decimal: Decimal | None = None,
) -> Expression:
    """Read wide or long tables. Several files are replicates, and are joined by gene name.

    times: one for each sample of a wide table, in place of those in its header.
    conditions: a name for each file, or for each sample.
    """
    if not paths:
        raise InputError("name a table to read")
    roles = Roles(gene_column, time_column, value_column)
    tables = [read_table(path, sheet=sheet, decimal=decimal) for path in paths]
    parts = [_interpret(table, times, roles) for table in tables]
    data = parts[0] if len(parts) == 1 else _join(parts, [table.source for table in tables])
    if conditions is not None:
        data = _with_conditions(data, conditions, [part.values.shape[1] for part in parts])
    if data.annotations:
        names = quoted([name for name, _ in data.annotations], 12)
        data.notes.append(f"not samples, and copied to the assignments: the columns {names}")
    if repeated := [name for name, count in Counter(data.names).items() if count > 1]:
        data.notes.append(f"rows with the same name were kept apart: {quoted(repeated)}")
    return data


def _interpret(table: Table, times: GivenTimes | None, roles: Roles) -> Expression:
    if len(table.rows) > 1 and set(table.rows[0]) == {"", "-"}:
        notes = [*table.notes, f"skipped line {table.lines[0]}: no name and no values"]
        table = replace(table.take(range(1, len(table.rows))), notes=notes)
    if is_long(table, roles):
        if times is not None:
            raise InputError(f"{table.source} has a column of times, so it takes no others")
        data = read_long(table, roles)
    else:
        table, times = settle_header(table, times)
        data = read_wide(table, times, roles.gene)
    data.notes[:0] = table.notes
    return data


def _join(parts: list[Expression], sources: list[str]) -> Expression:
    """The nth row of a name in one file is the nth of that name in another."""
    keys = [list(zip(part.names, occurrences(part.names), strict=True)) for part in parts]
    rows = {key: row for row, key in enumerate(dict.fromkeys(chain(*keys)))}
    if len(rows) == sum(map(len, keys)):
        raise InputError(f"{' and '.join(sources)} have no gene in common, so cannot be joined")
    unit = next(filter(None, (part.unit for part in parts)), "")
    parts = [part.in_unit(unit) for part in parts]
    own_times = any(part.times.ndim == 2 for part in parts)
    values, times, notes = [], [], []
    annotations: list[tuple[str, list[str]]] = []
    for part, source, own_keys in zip(parts, sources, keys, strict=True):
        places = [rows[key] for key in own_keys]
        values.append(_spread(part.values, places, len(rows), np.nan))
        moments = part.times
        if own_times:
            moments = _spread(
                np.broadcast_to(moments, part.values.shape), places, len(rows), np.nan
            )
        times.append(moments)
        notes += [f"{source}: {note}" for note in part.notes]
        if absent := len(rows) - len(part):
            notes.append(f"{source} lacks {absent:,} of the genes, whose values there are missing")
        annotations += [
            (name, _spread(np.array(cells, dtype=object), places, len(rows), "").tolist())
            for name, cells in part.annotations
            if name not in dict(annotations)
        ]
    conditions = [name for part in parts for name in part.conditions]
    marks = [(file, number) for file, part in enumerate(parts) for number in part.replicates]
    return Expression(
        np.hstack(values),
        np.hstack(times),
        [name for name, _ in rows],
        [name or "unnamed" for name in conditions] if any(conditions) else conditions,
        number_replicates(conditions, range(len(marks)), marks),
        [header for part in parts for header in part.headers],
        unit,
        annotations,
        [*notes, f"joined {len(parts)} files by gene name"],
    )


def _spread(cells: np.ndarray, places: list[int], count: int, fill: object) -> np.ndarray:
    spread = np.full((count, *cells.shape[1:]), fill, dtype=cells.dtype)
    spread[places] = cells
    return spread


def _with_conditions(data: Expression, names: Sequence[str], widths: list[int]) -> Expression:
    if len(names) == len(widths):
        names = [name for name, width in zip(names, widths, strict=True) for _ in range(width)]
    if len(names) != sum(widths):
        raise InputError(
            f"{len(names)} conditions were given; give one for each of the {len(widths)} files "
            f"or the {sum(widths)} samples"
        )
    return replace(data, conditions=names, replicates=())
