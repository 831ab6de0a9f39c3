"""The arguments that several `latentfit hmm` commands take."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from latentfit import options

if TYPE_CHECKING:
    from torch_hmm.files import Recording
    from torch_hmm.model import HMM

_READING = "Reading tables"
_DATA = "A table with a row for each step (CSV, TSV, xlsx), or a FASTA file; - is standard input."

Data = Annotated[Path, typer.Argument(help=_DATA, show_default=False)]
OptionalData = Annotated[Path | None, typer.Argument(help=_DATA, show_default=False)]
Model = Annotated[Path, typer.Argument(help="A file from `latentfit hmm fit`.", show_default=False)]
Output = Annotated[Path, typer.Option("--output", "-o", help="The CSV file to write.")]
Columns = Annotated[
    list[str] | None,
    typer.Option(help="The columns to model, with commas between them.", rich_help_panel=_READING),
]
Sequence = Annotated[
    str | None,
    typer.Option(help="The column that names each row's sequence.", rich_help_panel=_READING),
]
Labels = Annotated[
    str | None,
    typer.Option(
        help="A column of states, empty where they are unknown.", rich_help_panel=_READING
    ),
]
Future = Annotated[
    Path | None,
    typer.Option(help="A table of the model's covariates, with a row for each step to come."),
]

STANDARD_OUTPUT = Path("-")


def read_for(
    model: "HMM",
    data: Path,
    columns: Columns,
    sequence: Sequence,
    labels: Labels,
    sheet: options.Sheet,
    decimal: options.Decimal,
) -> "Recording":
    """The data that these arguments describe, as a fitted model reads it."""
    from torch_hmm import read_sequences

    return read_sequences(
        data,
        columns or (),
        sequence=sequence,
        labels=labels,
        model=model,
        sheet=sheet,
        decimal=decimal,
    )
