"""Tables with a row for each step."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from unicodedata import normalize

import numpy as np

from latentfit.errors import InputError
from latentfit.output import as_text
from latentfit.tables import Table, is_missing, is_number
from torch_hmm.emissions.categorical import Categorical
from torch_hmm.files import roles
from torch_hmm.files.recording import Recording

# Among a few categories these mean a missing one. In a large vocabulary they are words.
_MISSING_CATEGORY = frozenset({"NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>"})
_FEW_CATEGORIES = 50
_WHOLE = re.compile(r"(-?\d+)[.,]0{1,2}")
_TRUTHS = {"true": "1", "false": "0", "yes": "1", "no": "0"}


@dataclass(frozen=True)
class Wanted:
    """Which columns play which part. With no `columns`, all that look like data are modelled.

    `kinds` is one family for all the columns, or one for each. `known` has a model's emissions for
    each column of symbols.
    """

    columns: Sequence[str] = ()
    kinds: Sequence[str] = ()
    sequence: str | None = None
    labels: str | None = None
    covariates: Sequence[str] = ()
    known: Sequence[Categorical | None] = ()


def read_steps(table: Table, wanted: Wanted) -> Recording:
    table = _without_false_header(table, wanted)
    notes = table.notes
    sequence, labels = (n if n is None else table.find(n) for n in (wanted.sequence, wanted.labels))
    covariates, columns = _find_all(table, wanted.covariates), _find_all(table, wanted.columns)
    taken = Counter(c for c in (*columns, sequence, labels) if c is not None)
    if twice := [c for c, count in taken.items() if count > 1]:
        raise InputError(f"the column {table.header[twice[0]]!r} is named twice")
    spare = set(range(len(table.header))) - {*taken, *covariates}
    indexes = [c for c in sorted(spare) if roles.is_index(table, c)]
    others = sorted(spare - {*indexes})
    groups = [c for c in others if roles.names_sequences(table, c)]
    if not columns:
        columns = _data_columns(table, others, groups, indexes, wanted.kinds)
        groups += [c for c in sorted({*others} - {*columns}) if roles.comes_in_blocks(table, c)]
    empty = [c for c in columns if all(is_missing(row[c]) for row in table.rows)]
    notes += [f"the column {table.header[c]!r} has no values" for c in empty]
    if sequence is None and groups:
        name = table.header[groups[0]]
        notes.append(f"the rows are read as one sequence; --sequence {name} would split them")
    kinds = _kinds(table, columns, wanted.kinds)
    names, lengths, order = _group(table, sequence)
    steps = table if order is None else table.take(order.tolist())
    index = (table.header[indexes[0]], steps.text(indexes[0])) if indexes else None
    if index and roles.runs_backwards(index[1]):
        notes.append(
            f"{index[0]!r} falls from row to row, but the first row is taken as the earliest"
        )
    return Recording(
        table.source,
        values=_values(steps, columns, kinds, wanted.known or [None] * len(columns)),
        columns=[table.header[c] for c in columns],
        kinds=kinds,
        names=names,
        lengths=lengths,
        header=table.header,
        rows=lambda: iter(table.rows),
        place=lambda step: f"{table.source}, line {steps.lines[step]}",
        sequence=None if sequence is None else table.header[sequence],
        order=order,
        index=index,
        labels=None if labels is None else _symbols(steps, labels, None),
        covariates=steps.numbers(covariates) if covariates else None,
        covariate_names=[table.header[c] for c in covariates],
        notes=notes,
    )


def _without_false_header(table: Table, wanted: Wanted) -> Table:
    """A bare column of symbols has no header, which shows when its first symbol comes again."""
    first = table.header[0]
    if (
        len(table.header) > 1
        or not table.has_header
        or first in wanted.columns
        or [first] not in table.rows
    ):
        return table
    note = f"found no header: {first!r} is also a symbol further down"
    rows, lines = [[first], *table.rows], [table.lines[0] - 1, *table.lines]
    return replace(table, header=["column 1"], rows=rows, lines=lines, notes=[*table.notes, note])


def _find_all(table: Table, names: Sequence[str]) -> list[int]:
    """A name may be several with commas between them."""
    counts = Counter(table.header)
    places = {name: place for place, name in enumerate(table.header) if counts[name] == 1}
    split = [[name] if name in counts else name.split(",") for name in names]
    wanted = [name.strip() for parts in split for name in parts]
    return [places[name] if name in places else table.find(name) for name in wanted]


def _data_columns(
    table: Table, others: list[int], groups: list[int], indexes: list[int], kinds: Sequence[str]
) -> list[int]:
    columns = [c for c in others if c not in groups and not all(map(is_missing, table.text(c)))]
    columns = [c for c in columns if not roles.comes_in_blocks(table, c)] or columns
    columns = [c for c in columns if not roles.is_constant(table, c)] or columns
    if kinds and not {"categorical", "bernoulli"} & set(kinds):
        columns = [c for c in columns if table.is_numeric(c)] or columns
    if not columns:
        names = ", ".join(map(repr, table.header[:20]))
        raise InputError(
            f"{table.source}: no column looks like data rather than an index or a name; "
            f"choose among {names} with --columns"
        )
    if left := [table.header[c] for c in sorted({*others, *indexes} - {*columns})]:
        table.notes.append(
            f"not modelled, as an index, a name or a remark: {', '.join(map(repr, left[:20]))}; "
            "--columns chooses"
        )
    return columns


def _kinds(table: Table, columns: list[int], given: Sequence[str]) -> list[str]:
    if not given:
        return ["gaussian" if table.is_numeric(c) else "categorical" for c in columns]
    if len(given) not in (1, len(columns)):
        names = ", ".join(repr(table.header[c]) for c in columns[:20])
        raise InputError(f"the emissions take {len(given)} columns, not {names}; use --columns")
    return list(given) * (len(columns) // len(given))


def _group(table: Table, column: int | None) -> tuple[list[str], np.ndarray, np.ndarray | None]:
    """The sequences' names and lengths, and an order that joins each one's rows, if needed."""
    if column is None:
        return [table.source], np.array([len(table.rows)]), None
    cells = table.text(column)
    numbers = {name: number for number, name in enumerate(dict.fromkeys(cells))}
    if "" in numbers:
        raise InputError(f"{table.place(cells.index(''), column)}: the row's sequence is not named")
    owners = np.fromiter(map(numbers.__getitem__, cells), np.int64, len(cells))
    if (np.diff(owners) >= 0).all():
        return list(numbers), np.bincount(owners), None
    table.notes.append(
        "the sequences' rows are interleaved; each one's are taken in the file's order"
    )
    return list(numbers), np.bincount(owners), owners.argsort(kind="stable")


def _values(
    table: Table, columns: list[int], kinds: list[str], known: Sequence[Categorical | None]
) -> np.ndarray:
    if not {"categorical", "bernoulli"} & set(kinds):
        return table.numbers(columns)
    found = []
    for column, kind, symbols in zip(columns, kinds, known, strict=True):
        if kind == "categorical" and (symbols is None or symbols.alphabet):
            found.append(_symbols(table, column, symbols))
        elif kind == "bernoulli":
            rows = [[_TRUTHS.get(cell.lower(), cell)] for cell in table.text(column)]
            found.append(
                replace(table, header=[table.header[column]], rows=rows).numbers([0])[:, 0]
            )
        else:
            found.append(table.numbers([column])[:, 0])
    return np.stack(found, 1)


def _symbols(table: Table, column: int, known: Categorical | None) -> np.ndarray:
    """A column as strings, with None where it is missing. Among numbers, `2.0` is `2`."""
    cells = table.text(column)
    distinct = dict.fromkeys(cells)
    numeric = all(is_missing(cell) or is_number(cell) for cell in distinct) and table.is_numeric(
        column
    )
    few = not known.unknown if known else len(distinct) <= _FEW_CATEGORIES
    alphabet = (known and known.alphabet) or ()

    def symbol(cell: str) -> str | None:
        if cell in alphabet:
            return cell
        if cell[1:] in alphabet and as_text(cell[1:]) == cell:
            return cell[1:]
        if numeric and (whole := _WHOLE.fullmatch(cell)):
            return whole[1]
        missing = is_missing(cell) if numeric else not cell or (few and cell in _MISSING_CATEGORY)
        return None if missing else normalize("NFC", cell)

    symbols = {cell: symbol(cell) for cell in distinct}
    if spelled := [cell for cell, found in symbols.items() if cell and found is None]:
        table.notes.append(f"in {table.header[column]!r}, {', '.join(spelled)} is taken as missing")
    if few and not numeric and (alike := _lookalikes(symbols.values())):
        pair = " and ".join(map(repr, alike))
        table.notes.append(f"in {table.header[column]!r}, {pair} are read as different symbols")
    return np.fromiter(map(symbols.__getitem__, cells), object, len(cells))


def _lookalikes(symbols: Iterable[str | None]) -> list[str]:
    """Some symbols that differ only as slips of typing do: in case, spacing or a full stop."""
    groups: dict[str, list[str]] = {}
    for symbol in filter(None, dict.fromkeys(symbols)):
        plain = "".join(normalize("NFKC", symbol).casefold().split())
        groups.setdefault(plain.rstrip(".") or plain, []).append(symbol)
    return next((group for group in groups.values() if len(group) > 1), [])
