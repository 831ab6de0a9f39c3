"""A table with a row for each gene and a column for each sample."""

import re
from collections.abc import Sequence

from gp_cluster.expression import MAX_SAMPLES, Expression
from gp_cluster.reading.columns import find_gene_column, words
from gp_cluster.reading.design import (
    HOW_TO_GIVE,
    GivenTimes,
    number_replicates,
    one_spelling,
    parse_times,
    quoted,
    refuse_renamed_replicates,
    timed_samples,
    times_of,
)
from gp_cluster.reading.labels import parse_labels
from latentfit.errors import InputError, check_limit
from latentfit.tables import Table, is_missing, is_number

_NEVER_SAMPLES = {"gweight", "gorder", "index", "date", "year", "length", "start", "end", "cluster"}


def read_wide(table: Table, times: GivenTimes | None, gene_column: str | None) -> Expression:
    header, source = table.header, table.source
    check_limit(f"columns in {source}", len(header), MAX_SAMPLES + 100)
    others = [column for column in range(len(header)) if not table.is_numeric(column)]
    empty = {column for column in others if all(map(is_missing, table.text(column)))}
    # A sample with text in it is an error, which `numbers` reports, and not an annotation.
    timed = timed_samples(header)
    slips = {c for c in others if c and c in timed and any(map(is_number, table.text(c)))}
    texts = [column for column in others if column not in empty | slips]
    gene = find_gene_column(table, texts, gene_column)
    candidates = [
        column
        for column, name in enumerate(header)
        if column != gene and column not in texts and words(name) not in _NEVER_SAMPLES
        if name or (column and column not in empty)
    ]
    found = timed_samples([header[column] for column in candidates])
    samples = {candidates[place]: sample for place, sample in found.items()}

    if times is None:
        columns = list(samples)
        labels = [header[column] for column in columns]
        unread = [header[c] for c in candidates if c not in samples and c not in empty and c]
        forms = {_form(label) for label in labels}
        if len(columns) <= max(len(unread), 1) or any(_form(name) in forms for name in unread):
            names = f"the header {quoted(unread or header)}"
            raise InputError(f"{source}: cannot tell the times from {names}; {HOW_TO_GIVE}")
        refuse_renamed_replicates(labels, source)
        moments = times_of(list(samples.values()), labels, source)
    else:
        moments = parse_times(times, "the times given")
        filled = [column for column in candidates if column not in empty]
        choices = [list(samples), candidates, filled, candidates[1:] if 0 in candidates else []]
        columns = _with_count(choices, len(moments.values), source)
        labels = [header[column] for column in columns]

    known = columns == list(samples)
    conditions = one_spelling([samples[c].condition if known else "" for c in columns])
    marks = [sample.replicate if sample else "" for sample in parse_labels(labels)]
    if gene is None and 0 not in columns and 0 not in empty:
        gene = 0
    rest = [c for c in range(len(header)) if c != gene and c not in columns and c not in empty]
    return Expression(
        table.numbers(columns),
        moments.values,
        () if gene is None else table.text(gene),
        conditions,
        number_replicates(conditions, moments.values.tolist(), marks),
        labels,
        moments.unit,
        [(header[column], table.text(column)) for column in rest],
    )


def _form(label: str) -> str:
    return re.sub(r"\d+", "0", label)


def _with_count(choices: Sequence[list[int]], count: int, source: str) -> list[int]:
    for columns in choices:
        if len(columns) == count > 0:
            return columns
    found = len(choices[0] or choices[2])
    raise InputError(f"{source} has {found} samples, but {count} times were given")
