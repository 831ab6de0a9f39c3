"""`latentfit hmm forecast` and `sample`: steps that have not been seen."""

from typing import Annotated

import typer

from latentfit import options
from latentfit.output import check_outputs, write_csv
from torch_hmm.cli import arguments

app = typer.Typer()

Steps = Annotated[int | None, typer.Option(min=1, help="How many steps.")]


@app.command(epilog="Example: latentfit hmm forecast dice.hmm rolls.csv --steps 3 --any 6")
def forecast(
    model_file: arguments.Model,
    data: arguments.OptionalData = None,
    steps: Steps = None,
    output: arguments.Output = arguments.STANDARD_OUTPUT,
    level: Annotated[float, typer.Option(min=0, max=1, help="The coverage of intervals.")] = 0.9,
    any_of: Annotated[
        list[str] | None,
        typer.Option("--any", help="Add the chance that this value has come by each step."),
    ] = None,
    future: arguments.Future = None,
    columns: arguments.Columns = None,
    sequence: arguments.Sequence = None,
    labels: arguments.Labels = None,
    sheet: options.Sheet = None,
    decimal: options.Decimal = None,
    device: options.Device = "auto",
    backend: options.Backend = "auto",
) -> None:
    """Forecast the 10 steps, or --steps, after each sequence; with no data, a sequence's first."""
    check_outputs([output], [model_file, data, future])
    from torch_hmm import HMM
    from torch_hmm.files.futures import forecast_table, read_covariates

    model = HMM.load(model_file, device=device, backend=backend)
    covariates = read_covariates(future, model, steps, decimal)
    steps = (steps or 10) if covariates is None else len(covariates)
    recording = (
        None
        if data is None
        else arguments.read_for(model, data, columns, sequence, labels, sheet, decimal)
    )
    write_csv(output, *forecast_table(model, recording, steps, covariates, level, any_of or []))


@app.command(
    epilog="Example: latentfit hmm sample quakes.hmm --steps 500 --seed 1 -o simulated.csv"
)
def sample(
    model_file: arguments.Model,
    steps: Steps = None,
    sequences: Annotated[int, typer.Option(min=1, help="How many sequences.")] = 1,
    output: arguments.Output = arguments.STANDARD_OUTPUT,
    future: arguments.Future = None,
    decimal: options.Decimal = None,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    backend: options.Backend = "auto",
) -> None:
    """Simulate sequences of 100 steps, or --steps, with their states."""
    check_outputs([output], [model_file, future])
    from torch_hmm import HMM
    from torch_hmm.files.futures import read_covariates, sample_table

    model = HMM.load(model_file, device=device, backend=backend)
    covariates = read_covariates(future, model, steps, decimal)
    steps = (steps or 100) if covariates is None else len(covariates)
    write_csv(output, *sample_table(model, steps, sequences, covariates, seed))
