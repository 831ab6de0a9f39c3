"""Other aligners, each run once. A peer's time leaves out start-up and symmetrising."""

import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
from align_corpora import Corpus
from harness import measure, run_process

from translation import Links, read_links, symmetrize


class Result(NamedTuple):
    seconds: float
    links: Links  # of at least the pairs that have gold links


def thot(corpus: Corpus) -> Result:
    """Five iterations of Model 1 and five of Model 2, forward; the time is training alone."""
    from thot.alignment import Ibm1AlignmentModel, Ibm2AlignmentModel

    source, target = ([line.split() for line in side] for side in corpus.sides())

    def trained(model: Ibm1AlignmentModel) -> Ibm1AlignmentModel:
        model.start_training()
        for _ in range(5):
            model.train()
        model.end_training()
        return model

    first = Ibm1AlignmentModel()
    for pair in zip(source, target, strict=True):
        first.add_sentence_pair(*pair)
    seconds, model = measure(
        lambda: trained(Ibm2AlignmentModel(trained(first))), budget=0, warm=False
    )
    count = len(corpus.gold.sure)
    matrices = [found for _, found in model.get_best_alignments(source[:count], target[:count])]
    return Result(seconds, Links.from_lists(np.argwhere(found.to_numpy()) for found in matrices))


# In a process of its own, because it reports on standard error.
_FAST_ALIGN = """
import sys, time, systran_align
began = time.perf_counter()
systran_align.generate_alignment_probabilities(
    *sys.argv[1:], favor_diagonal=True, optimize_tension=True, variational_bayes=True
)
print(time.perf_counter() - began)
"""


def fast_align(corpus: Corpus) -> Result:
    """`-d -o -v` in both directions; the time is reading, training and saving, without aligning."""
    import systran_align

    tables = [str(corpus.path.with_suffix(suffix)) for suffix in (".forward", ".reverse")]
    seconds = float(run_process(sys.executable, "-c", _FAST_ALIGN, corpus.path, *tables).out)
    sides = ([line.split() for line in side[: len(corpus.gold.sure)]] for side in corpus.sides())
    found = systran_align.Aligner(*tables).align_batch(*sides)
    return Result(seconds, Links.from_lists(pair["alignments"] for pair in found))


def eflomal(corpus: Corpus) -> Result:
    """Its defaults, in both directions, combined by whichever heuristic scores best."""
    from eflomal import Aligner

    paths: list[Path] = [corpus.path.with_suffix(suffix) for suffix in (".forward", ".reverse")]
    sides = corpus.sides()
    timing = measure(lambda: Aligner().align(*sides, *map(str, paths)), budget=0, warm=False)
    forward, reverse = (read_links(path).sure for path in paths)
    heuristics = ("intersect", "grow-diag", "grow-diag-final-and")
    best = min((symmetrize(forward, reverse, h) for h in heuristics), key=corpus.error_rate)
    return Result(timing.seconds, best)
