"""The time and memory of `latentfit align` on generated corpora of up to two million pairs."""

from pathlib import Path
from tempfile import TemporaryDirectory

from align_corpora import write_generated
from harness import arguments, print_table, run_command

from translation import read_links


def align(pairs: int, scratch: Path) -> list[object]:
    corpus, path = write_generated(pairs, scratch), scratch / "generated.links"
    seconds, megabytes, _ = run_command("align", corpus.path, "--links", path, "--device", "cpu")
    error = corpus.error_rate(read_links(path).sure)
    return [corpus.name, seconds, 1e6 * seconds / pairs, megabytes / 1024, error]


def main() -> None:
    sizes = [20_000] if arguments(__doc__).parse_args().quick else [20_000, 200_000, 2_000_000]
    with TemporaryDirectory() as scratch:
        header = ["pairs", "command, s", "µs a pair", "peak GiB", "AER"]
        print_table("Generated corpora", header, (align(size, Path(scratch)) for size in sizes))


if __name__ == "__main__":
    main()
