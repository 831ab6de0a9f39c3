"""A table with a row for each measurement."""

import re
from collections.abc import Hashable, Iterable
from typing import NamedTuple

import numpy as np

from gp_cluster.expression import MAX_CELLS, MAX_SAMPLES, Expression
from gp_cluster.grid import MAX_SHARED_TIMES
from gp_cluster.reading.columns import find_gene_column, named, words
from gp_cluster.reading.design import Times, one_spelling, parse_times, quoted, timed_samples
from gp_cluster.units import UNITS
from latentfit.errors import InputError, check_limit
from latentfit.tables import Table

_UNIT = "|".join(word for word in UNITS if word.isalpha() and len(word) > 1)
_TIME = re.compile(rf"(time ?(points?)?|times|tp|t)( (in )?({_UNIT}|[smhd]))?|{_UNIT}")
_VALUE = re.compile(
    r"(\w+ )?(value|expression|expr|counts?|ratio|intensity|abundance|signal|level|y|fc"
    r"|log2?(fc|cpm|ratio)|tpm|cpm|[fr]pkm)( \w+)?"
)
_REPLICATE = re.compile(r"(\w+ )?(rep|replicate|batch|subject|donor|patient|animal|mouse)( \w+)?")
_CONDITION = re.compile(r"condition|strain|treatment|genotype|group|dose|tissue|cell (line|type)")


class Roles(NamedTuple):
    """The names of columns that the user has given."""

    gene: str | None = None
    time: str | None = None
    value: str | None = None


def is_long(table: Table, roles: Roles) -> bool:
    if roles.time or roles.value:
        return True
    times, samples = named(table, _TIME), timed_samples(table.header).values()
    # Genes in the columns may have names that read as times, such as YAL002W.
    transposed = any(map(table.is_numeric, times)) and len(table.lines) < len(table.header)
    return bool(times) and (transposed or sum(s.explicit or not s.condition for s in samples) < 3)


def _encode(keys: Iterable[Hashable]) -> tuple[np.ndarray, list]:
    """Each key's number, in order of first appearance, and the distinct keys."""
    numbers: dict[Hashable, int] = {}
    codes = np.fromiter((numbers.setdefault(key, len(numbers)) for key in keys), np.int64)
    return codes, list(numbers)


def _combine(*codes: np.ndarray) -> np.ndarray:
    """One number for each combination, rising with the first code, then the second, and so on."""
    combined = np.zeros_like(codes[0])
    for code in codes:
        combined = np.unique(combined * (code.max() + 1) + code, return_inverse=True)[1]
    return combined


def _occurrences(codes: np.ndarray) -> np.ndarray:
    order = np.argsort(codes, kind="stable")
    counts = np.empty_like(codes)
    counts[order] = np.arange(len(codes)) - np.searchsorted(codes[order], codes[order])
    return counts


def _only(table: Table, columns: list[int], role: str) -> int:
    if len(columns) != 1:
        choices = quoted([table.header[column] for column in columns] or table.header)
        raise InputError(
            f"{table.source}: cannot tell which of {choices} holds the {role}s; name it with "
            f"--{role}-column. If the columns are genes, transpose the table"
        )
    return columns[0]


def _read_times(table: Table, column: int) -> Times:
    where = f"{table.source}, column {table.header[column]!r}"
    if not table.is_numeric(column):
        codes, labels = _encode(table.text(column))
        times = parse_times(labels, where)
        return Times(times.values[codes], times.unit)
    values = table.numbers([column])[:, 0]
    if np.isnan(values).any():
        raise InputError(f"{where}: row {np.isnan(values).argmax() + 1} of the data has no time")
    return Times(values, UNITS.get(words(table.header[column]).rpartition(" ")[2], ""))


def read_long(table: Table, roles: Roles) -> Expression:
    everything = range(len(table.header))
    time = table.find(roles.time) if roles.time else _only(table, named(table, _TIME), "time")
    marks, groups = named(table, _REPLICATE), named(table, _CONDITION)
    free = [column for column in everything if column not in (time, *marks, *groups)]
    texts = [column for column in free if not table.is_numeric(column)]
    found = find_gene_column(table, texts, roles.gene)
    gene = _only(table, [] if found is None else [found], "gene")
    numeric = [c for c in free if c != gene and c not in texts and table.header[c]]
    likely = [column for column in named(table, _VALUE) if column in numeric]
    value = table.find(roles.value) if roles.value else _only(table, likely or numeric, "value")

    genes, names = _encode(table.text(gene))
    times = _read_times(table, time)
    moments = np.unique(times.values, return_inverse=True)[1]
    first_rows = np.unique(genes, return_index=True)[1]
    annotations, ignored = [], []
    for column in (column for column in free if column not in (gene, value)):
        codes, cells = _encode(table.text(column))
        if (codes == codes[first_rows][genes]).all():
            annotations.append((table.header[column], [cells[c] for c in codes[first_rows]]))
        elif column in texts and not groups and _spans_times(codes, genes, moments):
            groups.append(column)
        else:
            ignored.append(table.header[column])

    def joined(columns: list[int]) -> list[str]:
        cells = zip(*map(table.text, columns), strict=True)
        return ["_".join(row) for row in cells] if columns else [""] * len(genes)

    conditions, condition_names = _encode(one_spelling(joined(groups)))
    replicates, _ = _encode(joined(marks))
    replicates = _combine(
        replicates, _occurrences(_combine(genes, conditions, moments, replicates))
    )
    rows = _Rows(genes, conditions, moments, replicates, times.values, table.numbers([value])[:, 0])
    expression = _pivot(rows, names, condition_names)
    expression.unit, expression.annotations = times.unit, annotations
    used = f"genes in {table.header[gene]!r}, times in {table.header[time]!r}"
    expression.notes = [f"read as a long table: {used}, values in {table.header[value]!r}"]
    expression.notes += [f"did not use the columns {quoted(ignored)}"] if ignored else []
    return expression


def _spans_times(codes: np.ndarray, genes: np.ndarray, moments: np.ndarray) -> bool:
    """Whether a column holds conditions: it tells rows apart, and each value has many times."""
    tells_apart = _combine(genes, moments, codes).max() > _combine(genes, moments).max()
    return bool(tells_apart and _combine(codes, moments).max() > 2 * codes.max())


class _Rows(NamedTuple):
    """For each measurement, four codes and two numbers."""

    genes: np.ndarray
    conditions: np.ndarray
    moments: np.ndarray
    replicates: np.ndarray
    times: np.ndarray
    values: np.ndarray


def _pivot(rows: _Rows, names: list[str], conditions: list[str]) -> Expression:
    """A column for each sample; or, where few are shared, for each gene's nth measurement."""
    columns = _combine(rows.conditions, rows.moments, rows.replicates)
    half_full = len(names) * (columns.max() + 1) <= 2 * len(columns)
    shared = half_full or rows.moments.max() < MAX_SHARED_TIMES
    if not shared:
        columns = _combine(rows.conditions, _occurrences(_combine(rows.genes, rows.conditions)))
    firsts = np.unique(columns, return_index=True)[1]
    check_limit("samples", len(firsts), MAX_SAMPLES)
    check_limit("cells", len(names) * len(firsts), MAX_CELLS)

    def spread(numbers: np.ndarray) -> np.ndarray:
        table = np.full((len(names), len(firsts)), np.nan)
        table[rows.genes, columns] = numbers
        return table

    of_columns = [conditions[code] for code in rows.conditions[firsts]]
    if not shared:
        return Expression(spread(rows.values), spread(rows.times), names, of_columns)
    times, replicates = rows.times[firsts], rows.replicates[firsts]
    headers = [
        "_".join(filter(None, [name, f"{time:.10g}", f"r{number + 1}" * bool(replicates.any())]))
        for name, time, number in zip(of_columns, times, replicates, strict=True)
    ]
    return Expression(spread(rows.values), times, names, of_columns, replicates.tolist(), headers)
