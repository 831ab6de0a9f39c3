"""Headers that are not just the first row: PCL and CDT, Mfuzz, GEO, and none at all."""

import re
from dataclasses import replace

from gp_cluster.reading.design import HOW_TO_GIVE, GivenTimes, parse_times, timed_samples
from latentfit.errors import InputError
from latentfit.tables import Table, is_missing, is_number

_ABOUT_SAMPLES = {"eweight", "eorder", "aid", "time"}
_MEASURED = re.compile(r"-\d*[.,]\d+|-?\d*[.,]\d{2,}(e-?\d+)?")


def settle_header(table: Table, times: GivenTimes | None) -> tuple[Table, GivenTimes | None]:
    """The table with its samples named and only genes as rows, and any times that it lists."""
    table = _name_geo_samples(_restore_first_row(table, times))
    special = {
        place: cell.casefold()
        for place, row in enumerate(table.rows[:4])
        for cell in row
        if cell.casefold() in _ABOUT_SAMPLES
    }
    # AID and TIME are also names of genes: the one row holds text, the other comes first.
    special = {
        place: name
        for place, name in special.items()
        if not (name == "aid" and any(map(is_number, table.rows[place])))
        and not (name == "time" and any(earlier not in special for earlier in range(place)))
    }
    if not special:
        return table, times
    if len(special) == len(table.rows):
        raise InputError(f"{table.source} has a header but no genes")
    notes = list(table.notes)
    for place, name in special.items():
        if name == "time" and times is None:
            times = [
                cell
                for column, cell in enumerate(table.rows[place])
                if cell.casefold() not in ("", name)
                and (is_number(cell) or table.is_numeric(column))
            ]
            parse_times(times, f"{table.source}, line {table.lines[place]}")
            notes.append(f"took the times from line {table.lines[place]}")
        else:
            notes.append(f"skipped line {table.lines[place]}: {name.upper()}")
    genes = table.take(place for place in range(len(table.rows)) if place not in special)
    return replace(genes, notes=notes), times


def _holds_measurements(row: list[str]) -> bool:
    """Whether the cells are numbers too ragged and unordered to be times."""
    cells = [cell for cell in row[1:] if not is_missing(cell)]
    if not cells or 2 * sum(bool(_MEASURED.fullmatch(cell)) for cell in cells) <= len(cells):
        return False
    numbers = [cell.replace(",", ".") for cell in cells if _MEASURED.fullmatch(cell)]
    distinct = list(dict.fromkeys(map(float, numbers)))
    return distinct != sorted(distinct)


def _restore_first_row(table: Table, times: GivenTimes | None) -> Table:
    """Decide whether a first row of numbers is a gene or the times."""
    first = table.header if table.has_header else table.rows[0]
    is_gene = _holds_measurements(first)
    if is_gene and times is None:
        raise InputError(f"{table.source} has no header of times; {HOW_TO_GIVE}")
    if is_gene and table.has_header:
        header = ["", *(f"column {number}" for number in range(2, len(first) + 1))]
        rows, lines = [first, *table.rows], [table.lines[0] - 1, *table.lines]
        return replace(table, header=header, rows=rows, lines=lines)
    if table.has_header or is_gene or len(table.rows) == 1:
        return table
    genes = table.take(range(1, len(table.rows)))
    if not first[-1] and any(row[-1] for row in genes.rows):
        # R's write.table gives the column of row names no cell in the header.
        return replace(genes, header=["", *first[:-1]], notes=[])
    if times is None:
        notes = [f"took line {table.lines[0]} for the times, and numbered the genes"]
        return replace(genes, header=first, notes=notes)
    return table


def _name_geo_samples(table: Table) -> Table:
    """A series matrix heads its columns with accessions, and describes them in rows above."""
    width = len(table.header)
    described = [row[:width] for row in table.preamble if row[0].startswith("!Sample_")]
    for row in sorted(described, key=lambda row: row[0] != "!Sample_title"):
        telling = row[0].startswith(("!Sample_title", "!Sample_source", "!Sample_characteristics"))
        if telling and len(timed_samples(row[1:])) == width - 1:
            notes = [*table.notes, f"named the samples by the row {row[0]}"]
            return replace(table, header=[table.header[0], *row[1:]], notes=notes)
    return table
