"""The `links` commands, which work on the link files of any aligner."""

from pathlib import Path
from typing import Annotated

import typer

from latentfit import options
from latentfit.errors import InputError, warn
from latentfit.output import check_outputs, print_json
from translation import choices

app = typer.Typer(
    help="Combine, score and draw word links.",
    epilog="Example: latentfit links score corpus.links gold.links",
    no_args_is_help=True,
)

Corpus = Annotated[
    Path,
    typer.Argument(help="`source ||| target` or tab-separated lines; or the source alone; or -."),
]
Target = Annotated[Path | None, typer.Argument(help="The target side, line by line.")]
LinkFile = Annotated[Path, typer.Argument(help="A line of links such as 0-0 1-2 a pair, or -.")]
Base = Annotated[int | None, typer.Option(min=0, max=1, help="What the links count from.")]
GoldBase = Annotated[int | None, typer.Option(min=0, max=1, help="What the gold counts from.")]
SwapGold = Annotated[bool, typer.Option("--swap-gold", help="The gold has the target first.")]


@app.command(epilog="Example: latentfit links symmetrize forward.links reverse.links")
def symmetrize(
    forward: LinkFile,
    reverse: LinkFile,
    heuristic: Annotated[
        choices.Heuristic, typer.Option(help="As in atools.")
    ] = "grow-diag-final-and",
    swap_reverse: Annotated[
        bool, typer.Option("--swap-reverse", help="The reverse links have the target first.")
    ] = False,
    base: Base = None,
    output: Annotated[Path, typer.Option("--output", "-o", help="Write here.")] = Path("-"),
) -> None:
    """Combine the links of two directions. The result counts from 0."""
    check_outputs([output], [forward, reverse])
    import translation

    first, second = (translation.read_links(path, base).possible for path in (forward, reverse))
    second = second.swapped() if swap_reverse else second
    if second.looks_swapped(first):
        warn(f"{reverse} agrees better with its two sides swapped; see --swap-reverse")
    translation.write_links(translation.symmetrize(first, second, heuristic), output)


@app.command(epilog="Example: latentfit links score corpus.links gold.links --json")
def score(
    links: LinkFile,
    gold: Annotated[Path, typer.Argument(help="Sure (0-1) and possible (0p1, 0?1) links.")],
    base: Base = None,
    gold_base: GoldBase = None,
    swap_gold: SwapGold = False,
    as_json: options.Json = False,
) -> None:
    """Alignment error rate, precision and recall, in percent, on the first lines of LINKS."""
    from translation import evaluate, read_links

    found, truth = read_links(links, base).possible, read_links(gold, gold_base)
    truth = truth.swapped() if swap_gold else truth
    if len(truth.sure) != len(found):  # so blank lines at its end are not pairs without links
        count = int(truth.possible.pairs.max(initial=-1)) + 1
        truth = truth.first(count)
    if truth.possible.looks_swapped(found):
        warn(f"{gold} agrees better with its two sides swapped; see --swap-gold")
    percentages = {name: 100 * value for name, value in evaluate(found, *truth)._asdict().items()}
    if as_json:
        print_json(percentages | {"pairs": len(truth.sure)})
        return
    aer, precision, recall = percentages.values()
    print(
        f"AER {aer:.2f}  precision {precision:.2f}  recall {recall:.2f}  "
        f"(the first {len(truth.sure):,} of {len(found):,} pairs)"
    )


@app.command(epilog="Example: latentfit links plot corpus.links corpus.de-en --line 2 -o pair.png")
def plot(
    links: LinkFile,
    corpus: Corpus,
    output: Annotated[Path, typer.Option("--output", "-o", help="A .png, .svg or .pdf file.")],
    target: Target = None,
    line: Annotated[int, typer.Option(min=1, help="Which pair, counting from 1.")] = 1,
    gold: Annotated[Path | None, typer.Option(help="Gold links to draw as well.")] = None,
    base: Base = None,
    gold_base: GoldBase = None,
    swap_gold: SwapGold = False,
) -> None:
    """Draw one pair's alignment matrix."""
    check_outputs([output], [links, corpus, target, gold])
    from latentfit.plotting import save_figure
    from translation import plot_alignment, read_bitext, read_links

    bitext, drawn = read_bitext(corpus, target), {"links": read_links(links, base).possible}
    if gold is not None:
        truth = read_links(gold, gold_base)
        drawn |= (truth.swapped() if swap_gold else truth)._asdict()
    counts = len(bitext), *map(len, drawn.values())
    for path, count in zip((corpus, links, gold), counts, strict=False):
        if line > count:
            raise InputError(f"{path} has {count:,} pairs, so there is no line {line:,}")
    marks = [found[line - 1] for found in drawn.values()]
    save_figure(plot_alignment(bitext.source[line - 1], bitext.target[line - 1], *marks), output)
