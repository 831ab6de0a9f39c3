"""`latentfit hmm fit`."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from latentfit import options
from latentfit.errors import InputError, check_limit, warn
from latentfit.output import check_outputs, print_json
from torch_hmm.cli import arguments
from torch_hmm.limits import MAX_STATES

if TYPE_CHECKING:
    from torch_hmm.files import Recording
    from torch_hmm.model import HMM
    from torch_hmm.selection import Choice

app = typer.Typer()


def _model_option(help: str, *names: str) -> Any:
    return typer.Option(*names, help=help, rich_help_panel="The model")


@app.command(
    epilog="Example: latentfit hmm fit quakes.csv --states 2-5 --emissions poisson -o quakes.hmm"
)
def fit(
    data: arguments.Data,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The model file to write.")
    ] = None,
    states: Annotated[
        str | None, _model_option("A number, or a range such as 2-6 to choose from.")
    ] = None,
    criterion: Annotated[
        Literal["bic", "aic", "held-out"], _model_option("How to choose from a range.")
    ] = "bic",
    emissions: Annotated[
        str | None,
        _model_option(
            "categorical, gaussian, poisson, negative-binomial, bernoulli, multinomial, student-t, "
            "gaussian-mixture or autoregressive; or one for each column, with commas. By default "
            "text is categorical and numbers are gaussian."
        ),
    ] = None,
    covariance: Annotated[
        Literal["diagonal", "full", "tied", "spherical"] | None,
        _model_option("The form of Gaussians' covariances; diagonal by default."),
    ] = None,
    min_variance: Annotated[
        float | None, _model_option("A floor on Gaussians' variances, as for rounded data.")
    ] = None,
    components: Annotated[
        int | None, _model_option("Gaussians in a mixture; 2 by default.")
    ] = None,
    order: Annotated[int | None, _model_option("Autoregressive lags; 1 by default.")] = None,
    rare: Annotated[
        int | None, _model_option("Pool symbols seen at most this often as the unknown one.")
    ] = None,
    covariates: Annotated[
        list[str] | None, _model_option("Columns on which the move into a row depends.")
    ] = None,
    left_to_right: Annotated[
        bool, _model_option("Start in state 0; stay, or move to the next.", "--left-to-right")
    ] = False,
    forbid: Annotated[
        list[str] | None, _model_option("Transitions to forbid, such as 0:2,2:0.")
    ] = None,
    stationary: Annotated[
        bool, _model_option("Start in the stationary distribution.", "--stationary")
    ] = False,
    end: Annotated[bool, _model_option("Model where sequences end.", "--end")] = False,
    prior_start: Annotated[float, _model_option("A pseudo-count for each first state.")] = 0.0,
    prior_transitions: Annotated[float, _model_option("A pseudo-count for each transition.")] = 0.0,
    prior_emissions: Annotated[
        float,
        _model_option("A pseudo-count for each symbol, or pseudo-observations for each state."),
    ] = 0.0,
    init: Annotated[Path | None, _model_option("Go on from this model, with no restarts.")] = None,
    freeze: Annotated[
        list[str] | None, _model_option("With --init: parameters to keep, such as start,means.")
    ] = None,
    restarts: Annotated[
        int | None, typer.Option(help="How many starts to race.", rich_help_panel="Fitting")
    ] = None,
    errors: Annotated[bool, typer.Option("--errors", help="Show standard errors.")] = False,
    columns: arguments.Columns = None,
    sequence: arguments.Sequence = None,
    labels: arguments.Labels = None,
    sheet: options.Sheet = None,
    decimal: options.Decimal = None,
    method: options.Method = "em",
    max_iter: options.MaxIter = None,
    tol: options.Tol = None,
    batch_size: options.BatchSize = None,
    checkpoint: options.Checkpoint = None,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    backend: options.Backend = "auto",
    as_json: options.Json = False,
) -> None:
    """Fit a model, from many starts, and describe it."""
    check_outputs([output], [data, init])
    counts = _state_counts(states)
    given: dict[str, Any] = {
        "covariance": covariance,
        "components": components,
        "order": order,
        "rare": rare,
    }
    given["min_variance"] = min_variance
    given |= {"allowed": _allowed(counts, left_to_right, _split(forbid)), "restarts": restarts}
    shape: Any = {name: value for name, value in given.items() if value is not None}
    shape |= {name: True for name, on in (("stationary", stationary), ("end", end)) if on}
    if init and (shape or counts or emissions):
        raise InputError("--init brings its own states, emissions and structure")
    if freeze and not init:
        raise InputError("--freeze needs --init, whose values it keeps")
    if not (counts or labels or init):
        raise InputError("give --states, such as 3 or 2-6, or --labels")

    import torch_hmm

    start = torch_hmm.HMM.load(init, device=device, backend=backend) if init else None
    recording = torch_hmm.read_sequences(
        data,
        columns or (),
        [name.lower() for name in _split([emissions or ""])],
        sequence=sequence,
        labels=labels,
        covariates=covariates or (),
        model=start,
        sheet=sheet,
        decimal=decimal,
    )
    pseudo_counts = (prior_start, prior_transitions, prior_emissions)
    fitting: Any = recording.given() | options.fit_options(
        method=method,
        max_iter=max_iter,
        tol=tol,
        batch_size=batch_size,
        checkpoint=checkpoint,
        seed=seed,
    )
    fitting["priors"] = torch_hmm.Priors(*pseudo_counts) if any(pseudo_counts) else None
    shape |= {"device": device, "backend": backend}
    choice, x = None, recording.values
    with recording.located():
        if start is not None:
            model = start.requires_grad_().freeze(*_split(freeze)).fit(x, **fitting)
        elif len(counts) > 1:
            choice = torch_hmm.choose(
                x, counts, recording.kinds, criterion=criterion, **shape, **fitting
            )
            model = choice.model
        else:
            model = torch_hmm.fit(
                x, counts[0] if counts else None, recording.kinds, **shape, **fitting
            )
    model.metadata |= {
        "columns": recording.columns,
        "sequence": recording.sequence,
        "covariates": recording.covariate_names,
    }
    if output:
        model.save(output)
    if max_iter and model.report and not model.report.converged:
        warn(f"the fit has not converged: {model.report}")
    _report(model, recording, choice, errors, as_json)


def _split(texts: list[str] | None) -> list[str]:
    return [part.strip() for text in texts or () for part in text.split(",") if part.strip()]


def _state_counts(text: str | None) -> list[int]:
    """The numbers in `3`, `2-6` or `2,4,8`."""
    counts: set[int] = set()
    for part in _split([text or ""]):
        found = re.fullmatch(r"(\d{1,12})(?:\s*(?:-|–|\.\.|:)\s*(\d{1,12}))?", part)
        low, high = (int(found[1]), int(found[2] or found[1])) if found else (0, 0)
        if not 1 <= low <= high:
            raise InputError(
                f"--states must be a number such as 3 or a range such as 2-6, not {text!r}"
            )
        check_limit("states", high, MAX_STATES)
        counts.update(range(low, high + 1))
    return sorted(counts)


def _allowed(counts: list[int], left_to_right: bool, forbidden: list[str]) -> Any:
    if not forbidden:
        return "left-to-right" if left_to_right else None
    if left_to_right or len(counts) != 1:
        raise InputError("--forbid needs one number of --states, and no --left-to-right")
    import numpy as np

    allowed = np.ones((counts[0], counts[0]), bool)
    for move in forbidden:
        found = re.fullmatch(r"(\d{1,9})\s*:\s*(\d{1,9})", move)
        if not found or max(map(int, found.groups())) >= counts[0]:
            raise InputError(
                f"--forbid takes FROM:TO, with states 0 to {counts[0] - 1}, not {move!r}"
            )
        allowed[int(found[1]), int(found[2])] = False
    return allowed


def _report(
    model: "HMM", recording: "Recording", choice: "Choice | None", with_errors: bool, as_json: bool
) -> None:
    scores = model.criteria(recording.values, **recording.given())
    errors = model.standard_errors(recording.values, **recording.given()) if with_errors else {}
    sizes = {"steps": len(recording.values), "sequences": len(recording.names)}
    if not as_json:
        if choice:
            print(choice, end="\n\n")
        print(model.summary(errors), end="\n\n")
        print(f"AIC {scores['aic']:.2f} and BIC {scores['bic']:.2f}, on {recording.size}")
        return
    assert model.report is not None
    summary: dict[str, Any] = scores | sizes
    summary |= {"states": model.n_states, "parameters": model.n_parameters}
    summary |= {"converged": model.report.converged, "iterations": model.report.iterations}
    summary |= {"columns": recording.columns, "emissions": recording.kinds}
    summary |= {"state_names": model.state_names, "symbols": _symbols(model)}
    summary["estimates"] = {name: value.tolist() for name, value in model.estimates().items()}
    if errors:
        summary["standard_errors"] = {name: value.tolist() for name, value in errors.items()}
    if choice:
        summary["candidates"] = [
            {"states": each.model.n_states}
            | {k: v for k, v in each._asdict().items() if k != "model"}
            for each in choice.candidates
        ]
    print_json(summary)


def _symbols(model: "HMM") -> dict[str, list[str]]:
    from torch_hmm.emissions.categorical import Categorical
    from torch_hmm.emissions.columns import column_parts

    parts = zip(model.metadata["columns"], column_parts(model.emissions), strict=True)
    return {name: part.column_names() for name, part in parts if isinstance(part, Categorical)}
