"""The language model beside KenLM, whose `lmplz` is used where it is on the PATH."""

import math
import shutil
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import harness

from latentfit.text import read_lines
from translation import LanguageModel


def enlarged(lines: list[str], times: int) -> list[str]:
    """Copies of a text, each with its own spelling of all but the 100 commonest words."""
    counts = Counter(word for line in lines for word in line.split(" "))
    common = {word for word, _ in counts.most_common(100)}
    return [
        " ".join(w if w in common else w + "_" * copy for w in line.split(" "))
        for copy in range(times)
        for line in lines
    ]


def rows(name: str, lines: list[str], order: int, test: Path, folder: Path) -> Iterator[list]:
    text, ours, theirs = folder / "text", folder / "ours.arpa", folder / "theirs.arpa"
    text.write_text("\n".join(lines) + "\n", encoding="utf-8")
    held_out = read_lines(test)

    fit = harness.measure(lambda: LanguageModel.fit(read_lines(text), order).save(ours), warm=False)
    load = harness.measure(lambda: LanguageModel.load(ours), warm=False)
    score = harness.measure(lambda: load.result.log_prob(lines), warm=False)
    peer_fit = peer_load = peer_score = None
    if shutil.which("lmplz"):
        options = ["-o", order, "-S", "1G", "-T", folder, "--discount_fallback"]
        peer_fit = harness.run_process("lmplz", *options, "--text", text, "--arpa", theirs).seconds
    if harness.installed("kenlm"):
        import kenlm

        path = str(theirs if peer_fit else ours)
        peer_load, peer = harness.measure(lambda: kenlm.Model(path), warm=False)
        peer_score = harness.measure(lambda: list(map(peer.score, lines)), warm=False).seconds
        expected = math.log(10) * sum(map(peer.score, held_out))
        assert math.isclose(load.result.log_prob(held_out).sum(), expected, rel_tol=1e-4)

    fitted = harness.run_command("lm", "fit", text, "--order", order, "-o", ours)
    scored = harness.run_command("lm", "score", ours, test)
    yield [name, "estimate and write", fit.seconds, peer_fit, fitted.seconds, fitted.peak_megabytes]
    yield [name, "read the file", load.seconds, peer_load, scored.seconds, scored.peak_megabytes]
    yield [name, "score the training text", score.seconds, peer_score, None, None]


def main() -> None:
    quick = harness.arguments(__doc__).parse_args().quick
    data = harness.data_folder() / "bitext/europarl"
    lines = read_lines(data / "train.en")
    cases = [("Europarl, order 3", lines, 3)]
    if not quick:
        cases += [("Europarl, order 5", lines, 5), ("× 10, order 3", enlarged(lines, 10), 3)]
    with TemporaryDirectory() as folder:
        harness.print_table(
            "Language model",
            ["text", "job", "ours, s", "KenLM, s", "whole command, s", "its peak, MB"],
            (row for case in cases for row in rows(*case, data / "test.en", Path(folder))),
        )


if __name__ == "__main__":
    main()
