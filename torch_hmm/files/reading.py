"""Reading a file of sequences, whichever of the two formats it has."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from latentfit.errors import InputError, warn
from latentfit.settings import FilePath
from latentfit.tables import Table, read_table
from latentfit.tables.cells import Decimal
from latentfit.text import decode, read_bytes, source_name
from torch_hmm.emissions.categorical import Categorical
from torch_hmm.emissions.columns import column_parts
from torch_hmm.files.fasta import is_fasta, read_fasta
from torch_hmm.files.recording import Recording
from torch_hmm.files.table import Wanted, read_steps
from torch_hmm.model import HMM


def read_sequences(
    path: FilePath,
    columns: Sequence[str] = (),
    emissions: Sequence[str] = (),
    *,
    sequence: str | None = None,
    labels: str | None = None,
    covariates: Sequence[str] = (),
    model: HMM | None = None,
    sheet: str | None = None,
    decimal: Decimal | None = None,
) -> Recording:
    """Read a FASTA file, or a table with a row for each step, and warn of all that is assumed.

    `emissions` names one family for all the `columns`, or one for each. With a `model`, what is
    not given is as it was in the table that the model was fitted to.
    """
    columns, emissions, covariates = (
        [n] if isinstance(n, str) else n for n in (columns, emissions, covariates)
    )
    wanted = Wanted(columns, emissions, sequence, labels, covariates)
    content, source = read_bytes(path), source_name(path)
    if is_fasta(content):
        if labels or covariates or set(emissions) - {"categorical"}:
            raise InputError(f"{source} is a FASTA file, which holds symbols alone")
        part = model.emissions if model else None
        known = part.symbols if isinstance(part, Categorical) else None
        recording = read_fasta(decode(content, source), source, known)
    else:
        table = read_table(path, sheet=sheet, decimal=decimal, content=content)
        if model is not None:
            wanted = _as_fitted(wanted, model, table)
        recording = read_steps(table, wanted)
    for note in recording.notes:
        warn(f"{source}: {note}")
    return recording


def _as_fitted(wanted: Wanted, model: HMM, table: Table) -> Wanted:
    saved, sequence = model.metadata, wanted.sequence
    if sequence is None and saved.get("sequence"):
        with suppress(InputError):
            sequence = table.header[table.find(saved["sequence"])]
    parts = column_parts(model.emissions)
    # A single column needs no name to be found.
    columns = saved.get("columns", ()) if table.has_header and len(table.header) > 1 else ()
    return replace(
        wanted,
        columns=wanted.columns or columns,
        kinds=[part.kind for part in parts],
        sequence=sequence,
        covariates=wanted.covariates or saved.get("covariates", ()),
        known=[part if isinstance(part, Categorical) else None for part in parts],
    )
