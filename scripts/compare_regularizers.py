"""What Model 2's starting points and regularisers do to reordering and to alignment error.

python scripts/compare_regularizers.py corpus.de corpus.en --gold gold.links

The gold links are for the first pairs. The model is P(source | target), as in a noisy channel.
"""

import argparse
from typing import Any, get_args

import numpy as np

import translation
from translation.choices import Regularizer, Start


def reordering(links: translation.Links, bitext: translation.Bitext) -> tuple[float, float]:
    """The links' mean distance from the diagonal in target words, and the share of source words
    whose link lies before that of the linked word before them."""
    n, m = bitext.lengths[:, links.pairs]
    distances = np.abs((links.source + 0.5) * m / n - (links.target + 0.5))
    backwards = (np.diff(links.target) < 0)[np.diff(links.pairs) == 0]
    return distances.mean(), backwards.mean()


def main() -> None:
    parser = argparse.ArgumentParser(description="Compare Model 2's starts and regularisers.")
    parser.add_argument("corpus", help="`source ||| target` lines, or the source side")
    parser.add_argument("target", nargs="?", help="the target side")
    parser.add_argument("--gold", required=True)
    parser.add_argument("--strengths", nargs="+", type=float, default=[1, 10, 100])
    parser.add_argument("--device", default="auto")
    arguments = parser.parse_args()
    bitext = translation.read_bitext(arguments.corpus, arguments.target)
    gold = translation.read_links(arguments.gold)

    trials: dict[str, dict[str, Any]] = {f"start: {s}": {"start": s} for s in get_args(Start)}
    for regularizer in get_args(Regularizer):
        for strength in arguments.strengths:
            trials[f"{regularizer}, {strength:g}"] = {
                "regularizer": regularizer,
                "strength": strength,
            }
    print("| setting | log-likelihood a word | distance | backward steps, % | AER |")
    print("|---|---|---|---|---|")
    for name, options in trials.items():
        aligner = translation.fit(
            bitext, "ibm2", direction="reverse", device=arguments.device, **options
        )
        links = aligner.align(bitext)
        likelihood = aligner.report.log_likelihood / len(bitext.source.ids)
        distance, backwards = reordering(links, bitext)
        error = 100 * translation.evaluate(links, *gold).aer
        print(
            f"| {name} | {likelihood:.2f} | {distance:.2f} | {100 * backwards:.1f} | {error:.1f} |"
        )


if __name__ == "__main__":
    main()
