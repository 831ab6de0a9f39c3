"""Command-line options that several commands share. Importing this does not import torch."""

from pathlib import Path
from typing import Annotated, Any, Literal, cast

import typer

from latentfit import settings

_FITTING = "Fitting"
_READING = "Reading tables"

Method = Annotated[
    settings.Method,
    typer.Option(help="EM, or gradient ascent (L-BFGS).", rich_help_panel=_FITTING),
]
MaxIter = Annotated[
    int | None, typer.Option(min=1, help="The most iterations.", rich_help_panel=_FITTING)
]
Tol = Annotated[
    float | None,
    typer.Option(min=0, help="Stop with this many nats left to gain.", rich_help_panel=_FITTING),
]
BatchSize = Annotated[
    int | None,
    typer.Option(
        min=1,
        help="With --method gradient: Adam on minibatches of this size.",
        rich_help_panel=_FITTING,
    ),
]
Checkpoint = Annotated[
    Path | None,
    typer.Option(
        help="A folder that keeps the fit's state; the same command resumes from it.",
        rich_help_panel=_FITTING,
    ),
]
Seed = Annotated[int, typer.Option(min=0, max=2**63 - 1, help="Fixes every random choice.")]
Device = Annotated[str, typer.Option(help="cpu, cuda or cuda:N; auto takes a GPU if there is one.")]
Backend = Annotated[settings.Backend, typer.Option(help="Which implementation of the ops to run.")]
Json = Annotated[bool, typer.Option("--json", help="Print the summary as JSON.")]
Sheet = Annotated[
    str | None, typer.Option(help="The sheet of a workbook to read.", rich_help_panel=_READING)
]
Decimal = Annotated[
    Literal["point", "comma"] | None,
    typer.Option(help="The decimal mark, where 1,234 could be either.", rich_help_panel=_READING),
]


def fit_options(**given: Any) -> settings.FitOptions:
    """The keywords for a `fit`, without those left at None, which keep the model's defaults."""
    return cast(settings.FitOptions, {k: v for k, v in given.items() if v is not None})
