"""What the names of a table's columns say of them."""

import re
from collections.abc import Sequence

from latentfit.tables import Table

_GENE = re.compile(
    r"((gene|probe|feature|transcript|protein|clone|entrez|ensembl|locus|tracking)( ?set)?s?"
    r"|y?orf|symbol|name|uniqid|accession|id)( ?(id|ref|name|symbol|tag))?"
)
_NEVER_THE_GENE = ("gid", "date", "year", "index")


def words(name: str) -> str:
    """A column's name in lower case, with single spaces for its punctuation."""
    return " ".join(re.findall(r"[^\W_]+", name.casefold()))


def named(table: Table, pattern: re.Pattern[str]) -> list[int]:
    return [column for column, name in enumerate(table.header) if pattern.fullmatch(words(name))]


def find_gene_column(table: Table, texts: Sequence[int], given: str | None) -> int | None:
    """Of the columns of text, the first that is unnamed or named for genes; else any so named,
    since identifiers may be numbers; else the first of text."""
    if given is not None:
        return table.find(given)
    texts = [column for column in texts if words(table.header[column]) not in _NEVER_THE_GENE]
    for_genes = named(table, _GENE)
    likely = [column for column in texts if column in for_genes or not table.header[column]]
    return next(iter(likely or for_genes or texts), None)
