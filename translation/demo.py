"""The demonstration: align and translate a small German–English corpus."""

from importlib.resources import as_file, files
from pathlib import Path

import torch

from latentfit.plotting import save_figure
from latentfit.report import Report
from latentfit.settings import Method
from translation.bitext import Bitext
from translation.decoding.corpus import tokenize_corpus
from translation.decoding.text import Language
from translation.decoding.training import fit_translator
from translation.evaluation import evaluate
from translation.linkfiles import read_links
from translation.plots import plot_alignment
from translation.training import fit

_CORPUS = files("translation") / "demo_corpus"
_SHOWN = 1  # the pair whose links are printed and drawn


def read_pairs(name: str) -> tuple[list[str], list[str]]:
    """The German and the English lines of one of the corpus's files."""
    pairs = [line.split(" ||| ") for line in (_CORPUS / name).read_text("utf-8").splitlines()]
    return [german for german, _ in pairs], [english for _, english in pairs]


def run(folder: Path, device: torch.device, seed: int) -> None:
    """Print links and translations beside the true ones, and draw one alignment."""
    bitext = _tokenized()
    # On so little text, tensor operations finish before the kernels would have compiled.
    aligner = fit(bitext, device=device, backend="torch", seed=seed)
    links = aligner.align(bitext)
    with as_file(_CORPUS / "links.txt") as path:
        gold = read_links(path)
    error = evaluate(links, *gold).aer
    print(f"{len(bitext)} sentence pairs; alignment error {error:.1%} on {len(gold.sure)} of them")
    source, target = bitext.source[_SHOWN], bitext.target[_SHOWN]
    print(" ", *source, "|||", *target)
    for name, found in [("found", links), ("true", gold.sure)]:
        print(f"  {name:5}", *(f"{i}-{j}" for i, j in found[_SHOWN]))
    shown = (found[_SHOWN] for found in (links, *gold))
    posteriors = aligner.posteriors(source, target).cpu()
    drawing = plot_alignment(source, target, *shown, posteriors=posteriors)
    save_figure(drawing, folder / "alignment.png")

    translator = fit_translator(*read_pairs("train.txt"), device=device, backend="torch", seed=seed)
    sources, references = read_pairs("held_out.txt")
    print("Sentences that it has not seen:")
    for row in zip(sources, translator.translate(sources), references, strict=True):
        print("  {}\n    found {}\n    true  {}".format(*row))


def compare_methods() -> dict[str, Report]:
    """IBM Model 1 from its uniform start, by EM and by gradient ascent."""
    bitext = _tokenized()
    reports: dict[str, Report] = {}
    methods: list[Method] = ["em", "gradient"]
    for method in methods:
        aligner = fit(
            bitext, "ibm1", direction="reverse", dtype=torch.float64, method=method, max_iter=300
        )
        assert aligner.report is not None
        reports[method] = aligner.report
    return reports


def _tokenized() -> Bitext:
    sides = zip(read_pairs("train.txt"), (Language("de"), Language("en")), strict=True)
    return Bitext(*(map(str.lower, tokenize_corpus(*side, "raw")) for side in sides))
