"""The language model beside KenLM, whose `lmplz` is used where it is on the PATH."""

import math
import shutil
import subprocess
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import harness

from latentfit.text import read_lines
from translation import LanguageModel

DATA = harness.data_folder() / "bitext/europarl"


def enlarged(lines: list[str], times: int) -> list[str]:
    """Copies of a text, each with its own spelling of all but the 100 commonest words."""
    counts = Counter(word for line in lines for word in line.split(" "))
    common = {word for word, _ in counts.most_common(100)}
    return [
        " ".join(word if word in common else word + mark for word in line.split(" "))
        for mark in ["", *"qwxzkjvhy"][:times]
        for line in lines
    ]


def lmplz(text: Path, order: int, model: Path) -> float | None:
    """Its best time. A large sorting buffer would slow it down."""
    if not shutil.which("lmplz"):
        return None
    memory = max(100, text.stat().st_size // 50_000)
    options = ["-o", order, "-S", f"{memory}M", "-T", model.parent, "--discount_fallback"]
    command = list(map(str, ["lmplz", *options, "--text", text, "--arpa", model]))
    timing = harness.measure(
        lambda: subprocess.run(command, check=True, capture_output=True), budget=1, warm=False
    )
    return timing.seconds


def load_kenlm(path: Path):
    import kenlm

    quiet = kenlm.Config()
    quiet.show_progress, quiet.arpa_complain = False, kenlm.ARPALoadComplain.NONE
    return kenlm.Model(str(path), quiet)


def rows(name: str, lines: list[str], order: int, folder: Path, checks: list) -> Iterator[list]:
    """Time each job, and add both programs' perplexities to `checks`."""
    text, ours, theirs = folder / "text", folder / "ours.arpa", folder / "theirs.arpa"
    text.write_text("\n".join(lines) + "\n", encoding="utf-8")
    held_out = read_lines(DATA / "test.en")

    def timed(function) -> harness.Timing:
        return harness.measure(function, budget=1, warm=False)

    fit = timed(lambda: LanguageModel.fit(read_lines(text), order).save(ours)).seconds
    load, model = timed(lambda: LanguageModel.load(ours))
    score = timed(lambda: model.log_prob(lines)).seconds
    evaluation = model.evaluate(held_out)
    peer_fit, peer_load, peer_score, perplexity = lmplz(text, order, theirs), None, None, None
    if harness.installed("kenlm"):
        peer_load, peer = timed(lambda: load_kenlm(theirs if peer_fit else ours))
        peer_score = timed(lambda: list(map(peer.score, lines))).seconds
        perplexity = 10 ** (-sum(map(peer.score, held_out)) / evaluation.tokens)
        assert math.isclose(evaluation.perplexity, perplexity, rel_tol=1e-3)
    checks.append([name, f"{evaluation.perplexity:.3f}", perplexity and f"{perplexity:.3f}"])

    fitted = harness.run_command("lm", "fit", text, "--order", order, "-o", ours)
    loaded = harness.run_command("lm", "score", ours, DATA / "test.en")
    for job, seconds, peer_seconds, command in [
        ("estimate and write", fit, peer_fit, fitted[:2]),
        ("read the file", load, peer_load, loaded[:2]),
        ("score the training text", score, peer_score, (None, None)),
    ]:
        yield [name, job, seconds, peer_seconds, peer_seconds and peer_seconds / seconds, *command]


def main() -> None:
    quick = harness.arguments(__doc__).parse_args().quick
    lines = read_lines(DATA / "train.en")
    cases = [("Europarl, order 3", lines, 3)]
    if not quick:
        cases.insert(0, ("its first 300 lines, order 3", lines[:300], 3))
        cases += [("Europarl, order 5", lines, 5), ("× 10, order 3", enlarged(lines, 10), 3)]
    checks: list[list] = []
    with TemporaryDirectory() as folder:
        harness.print_table(
            "Language model",
            ["text", "job", "ours, s", "KenLM, s", "×", "whole command, s", "its peak, MB"],
            (row for case in cases for row in rows(*case, Path(folder), checks)),
        )
    harness.print_table("Perplexity of `test.en`", ["text", "ours", "KenLM"], checks)


if __name__ == "__main__":
    main()
