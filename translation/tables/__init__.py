"""The translation table T, in both directions, over the word pairs that occur together."""

from translation.tables.backoff import BackoffTable
from translation.tables.base import Table
from translation.tables.coverage import Coverage
from translation.tables.plain import PlainTable

__all__ = ["BackoffTable", "Coverage", "PlainTable", "Table"]
