"""The `align` and `lexicon` commands."""

import sys
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from latentfit import options
from latentfit.errors import InputError
from latentfit.output import atomic_text, check_outputs, print_json
from translation import choices
from translation.cli import links

app = typer.Typer()
app.add_typer(links.app, name="links")

_STANDARD_OUTPUT = Path("-")
_SUMMARY = (
    "{model}: {links:,} links in {pairs:,} pairs, after {iterations} iterations of {method}; "
    "log-likelihood {log_likelihood:.1f}"
)


def _modelling(text: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel="The model", **more)


@app.command(epilog="Example: latentfit align corpus.de corpus.en -o de-en.model > corpus.links")
def align(
    corpus: links.Corpus,
    target: links.Target = None,
    direction: Annotated[
        choices.Directions | None,
        typer.Option(help="forward links each target word at most once.", show_default="both"),
    ] = None,
    heuristic: Annotated[
        choices.Heuristic | None, typer.Option(help="Combine the two directions as atools does.")
    ] = None,
    threshold: Annotated[
        float | None,
        typer.Option(help="Link above this mean posterior.", show_default=str(choices.THRESHOLD)),
    ] = None,
    links_path: Annotated[
        Path | None, typer.Option("--links", help="Write the links here, and not print them.")
    ] = None,
    scores: Annotated[
        Path | None, typer.Option(help="Write each pair's scores here; low ones are suspect.")
    ] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Save the model.")] = None,
    load: Annotated[Path | None, typer.Option(help="Align with a saved model.")] = None,
    train: Annotated[
        bool, typer.Option("--train", help="With --load: first go on training, on this text.")
    ] = False,
    model: Annotated[choices.Model | None, _modelling("Which aligner.", show_default="hmm")] = None,
    no_null: Annotated[bool, _modelling("Let no word come from NULL.", "--no-null")] = False,
    apart: Annotated[bool, _modelling("Plain EM, without agreement.", "--apart")] = False,
    start: Annotated[
        choices.Start | None, _modelling("ibm2's starting point.", show_default="ibm1")
    ] = None,
    regularizer: Annotated[
        choices.Regularizer | None, _modelling("What ibm2's positions are pulled towards.")
    ] = None,
    strength: Annotated[
        float | None, _modelling("The regulariser's weight, in words.", show_default="1")
    ] = None,
    max_pairs: Annotated[
        int | None,
        _modelling("The most word pairs to keep.", min=1, show_default=f"{choices.MAX_PAIRS:,}"),
    ] = None,
    method: options.Method = "em",
    max_iter: options.MaxIter = None,
    tol: options.Tol = None,
    batch_size: options.BatchSize = None,
    checkpoint: options.Checkpoint = None,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    backend: options.Backend = "auto",
    as_json: Annotated[
        bool, typer.Option("--json", help="Print a summary as JSON, and links only with --links.")
    ] = False,
) -> None:
    """Align tokenised sentence pairs, and print a line of source-target links for each."""
    shaping = options.fit_options(
        model=model,
        null=False if no_null else None,
        agreement=False if apart else None,
        start=start,
        regularizer=regularizer,
        strength=strength,
    )
    fitting = options.fit_options(
        method=None if method == "em" else method,
        max_iter=max_iter,
        tol=tol,
        batch_size=batch_size,
        checkpoint=checkpoint,
        max_pairs=max_pairs,
    )
    if train and load is None:
        raise InputError("--train goes on from a saved model: name it with --load")
    if load is not None and shaping:
        raise InputError(
            "the options under 'The model' shape a new one, and --load reads an old one"
        )
    if load is not None and fitting and not train:
        raise InputError("--load alone does not train: add --train, or drop the fitting options")
    if strength is not None and regularizer is None:
        raise InputError("--strength needs a --regularizer")
    links_path = links_path or (None if as_json else _STANDARD_OUTPUT)
    if [links_path, scores, output].count(_STANDARD_OUTPUT) + as_json > 1:
        raise InputError("only one output can go to standard output: name files for the others")
    choices.check_combining(direction or "both", heuristic, threshold)
    check_outputs([links_path, scores, output], [corpus, target, load])

    from latentfit.devices import resolve_device
    from latentfit.distributed import leads
    from translation import Aligner, fit, read_bitext, write_links

    where, bitext = resolve_device(device), read_bitext(corpus, target)
    if load is None:
        given: dict[str, Any] = {**shaping, **fitting, "direction": direction or "both"}
        aligner = fit(bitext, device=where, backend=backend, seed=seed, **given)
    else:
        aligner = Aligner.load(load, where, backend)
        if train:
            fitting["seed"] = seed
            aligner.fit(bitext, **fitting)
    if not leads():
        return
    if output is not None:
        aligner.save(output)
    found = aligner.align(bitext, direction, heuristic=heuristic, threshold=threshold)
    if scores is not None:
        table = aligner.pair_scores(bitext, direction).unsqueeze(-1).flatten(1).tolist()
        with atomic_text(scores) as file:
            file.writelines("\t".join(f"{score:.4f}" for score in row) + "\n" for row in table)
    if links_path is not None:
        write_links(found, links_path)

    summary: dict[str, Any] = {"model": aligner.model, "pairs": len(bitext)}
    summary |= {"links": len(found.source)}
    if (report := aligner.report) and (train or load is None):
        summary |= {"method": report.method, "iterations": report.iterations, "stop": report.stop}
        summary |= {"log_likelihood": report.log_likelihood}
        if not as_json:
            print(_SUMMARY.format(**summary), file=sys.stderr)
    if as_json:
        print_json(summary)


@app.command(epilog="Example: latentfit lexicon de-en.model --top 3")
def lexicon(
    model: Annotated[Path, typer.Argument(help="A model saved by `align -o`.")],
    direction: Annotated[
        choices.Direction | None,
        typer.Option(help="forward translates source words.", show_default="forward"),
    ] = None,
    top: Annotated[int | None, typer.Option(min=1, help="The most translations a word.")] = None,
    min_probability: Annotated[float, typer.Option(min=0, max=1, help="Omit the rest.")] = 0.01,
    min_count: Annotated[
        float, typer.Option(min=0, help="Omit pairs that were linked less often than this.")
    ] = 0.1,
    form: Annotated[
        Literal["table", "fast_align"], typer.Option("--format", help="Both are tab-separated.")
    ] = "table",
    output: Annotated[Path, typer.Option("--output", "-o", help="Write here.")] = _STANDARD_OUTPUT,
) -> None:
    """List each word's translations, with their probabilities and expected counts."""
    check_outputs([output], [model])
    from translation import Aligner
    from translation.lexicon import write_fast_align, write_table

    aligner = Aligner.load(model)
    direction = direction or ("reverse" if aligner.direction == "reverse" else "forward")
    write = write_table if form == "table" else write_fast_align
    write(aligner.lexicon(direction, min_probability, min_count), output, top)
