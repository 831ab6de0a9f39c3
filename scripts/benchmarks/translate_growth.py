"""`latentfit translate` on ten times Europarl, with ten times its rare words."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import harness
from lm import DATA, enlarged

from latentfit.text import read_lines


def rows(folder: Path, sizes: list[int]) -> Iterator[list]:
    model = folder / "model"
    harness.run_command("translate", "fit", DATA / "dev.de", DATA / "dev.en", "-o", model)
    harness.run_command("translate", "decode", model, DATA / "test.de")  # Compiles the kernels.
    for times in sizes:
        for language in ("de", "en"):
            lines = enlarged(read_lines(DATA / f"train.{language}"), times)
            (folder / language).write_text("\n".join(lines), encoding="utf-8")
        fitted = harness.run_command("translate", "fit", folder / "de", folder / "en", "-o", model)
        decoded = harness.run_command("translate", "decode", model, DATA / "test.de")
        yield [f"{len(lines):,}", *fitted[:2], model.stat().st_size / 2**20, *decoded[:2]]


def main() -> None:
    quick = harness.arguments(__doc__).parse_args().quick
    header = ["pairs", "`fit`, s", "peak, MB", "file, MB", "`decode` of 1,000 lines, s", "peak, MB"]
    with TemporaryDirectory() as folder:
        harness.print_table("Growth", header, rows(Path(folder), [1] if quick else [1, 10]))


if __name__ == "__main__":
    main()
