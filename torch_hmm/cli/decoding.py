"""`latentfit hmm score`, `decode` and `plot`: what a model says about data."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from latentfit import options
from latentfit.errors import InputError, warn
from latentfit.output import check_outputs, print_json, write_csv
from torch_hmm.cli import arguments

app = typer.Typer()


@app.command(epilog="Example: latentfit hmm score quakes.hmm quakes.csv")
def score(
    model_file: arguments.Model,
    data: arguments.Data,
    by_sequence: Annotated[
        bool, typer.Option("--by-sequence", help="Print a CSV row for each sequence.")
    ] = False,
    columns: arguments.Columns = None,
    sequence: arguments.Sequence = None,
    labels: arguments.Labels = None,
    sheet: options.Sheet = None,
    decimal: options.Decimal = None,
    device: options.Device = "auto",
    backend: options.Backend = "auto",
    as_json: options.Json = False,
) -> None:
    """Print the log-likelihood of data."""
    import torch

    from torch_hmm import HMM

    model = HMM.load(model_file, device=device, backend=backend)
    recording = arguments.read_for(model, data, columns, sequence, labels, sheet, decimal)
    with recording.located(), torch.no_grad():
        scores = model.log_prob(recording.values, **recording.given()).double()
    if not scores.isfinite().all():
        try:
            with recording.located():
                model.viterbi(recording.values, **recording.given())
        except InputError as error:
            warn(str(error))
    total, steps = scores.sum().item(), len(recording.values)
    header = ("sequence", "steps", "log_likelihood")
    rows = zip(recording.names, recording.lengths.tolist(), scores.tolist(), strict=True)
    if as_json:
        each = (
            {"by_sequence": [dict(zip(header, row, strict=True)) for row in rows]}
            if by_sequence
            else {}
        )
        print_json({"log_likelihood": total, "steps": steps, "sequences": len(scores), **each})
    elif by_sequence:
        write_csv("-", header, rows)
    else:
        print(f"Log-likelihood {total:.4f}, or {total / steps:.6f} a step, on {recording.size}")


@app.command(epilog="Example: latentfit hmm decode quakes.hmm quakes.csv -o states.csv")
def decode(
    model_file: arguments.Model,
    data: arguments.Data,
    output: arguments.Output = arguments.STANDARD_OUTPUT,
    by: Annotated[
        Literal["viterbi", "posterior", "filter"],
        typer.Option(
            help="The most probable path; each step's most probable state; or that, given only "
            "the steps up to it."
        ),
    ] = "viterbi",
    segments: Annotated[
        bool, typer.Option("--segments", help="A row for each run of one state.")
    ] = False,
    posteriors: Annotated[
        bool, typer.Option("--posteriors", help="Add every state's probability.")
    ] = False,
    residuals: Annotated[bool, typer.Option("--residuals", help="Add pseudo-residuals.")] = False,
    n_best: Annotated[int, typer.Option(min=0, help="Add this many of the best paths.")] = 0,
    draws: Annotated[int, typer.Option(min=0, help="Add paths drawn from the posterior.")] = 0,
    columns: arguments.Columns = None,
    sequence: arguments.Sequence = None,
    labels: arguments.Labels = None,
    sheet: options.Sheet = None,
    decimal: options.Decimal = None,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    backend: options.Backend = "auto",
) -> None:
    """Write the input's rows with each one's state, and the probability of that state."""
    check_outputs([output], [model_file, data])
    if segments and (posteriors or residuals or n_best or draws):
        raise InputError("--segments has no row for each step, so it takes no columns to add")
    from torch_hmm import HMM
    from torch_hmm.files import results

    model = HMM.load(model_file, device=device, backend=backend)
    recording = arguments.read_for(model, data, columns, sequence, labels, sheet, decimal)
    with recording.located():
        decoded = results.Decoded(model, recording, by)
        if segments:
            table = decoded.segments()
        else:
            table = decoded.steps(posteriors, residuals, n_best, draws, seed)
    write_csv(output, *table)


@app.command(epilog="Example: latentfit hmm plot quakes.hmm quakes.csv -o quakes.png")
def plot(
    model_file: arguments.Model,
    data: arguments.OptionalData = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="A png, svg or pdf file; by default MODEL.png."),
    ] = None,
    panels: Annotated[
        str | None,
        typer.Option(help="Some of states,posteriors,transitions,convergence,residuals."),
    ] = None,
    columns: arguments.Columns = None,
    sequence: arguments.Sequence = None,
    labels: arguments.Labels = None,
    sheet: options.Sheet = None,
    decimal: options.Decimal = None,
    device: options.Device = "auto",
    backend: options.Backend = "auto",
) -> None:
    """Draw the model, and the data coloured by state."""
    picture = output or Path(f"{model_file}.png")
    check_outputs([picture], [model_file, data])
    from latentfit.plotting import save_figure
    from torch_hmm import HMM, plots

    model = HMM.load(model_file, device=device, backend=backend)
    chosen = [name.strip() for name in panels.split(",")] if panels else None
    if data is None:
        drawing = plots.plot(model, panels=chosen)
    else:
        recording = arguments.read_for(model, data, columns, sequence, labels, sheet, decimal)
        time_name, times = recording.times()
        with recording.located():
            drawing = plots.plot(
                model,
                recording.values,
                panels=chosen,
                times=times,
                time_name=time_name,
                **recording.given(),
            )
    save_figure(drawing, picture)
    if output is None:
        print(picture)
