"""Run the benchmarks, and write their tables into the pages under docs/benchmarks/.

A page holds each benchmark's output between `<!-- scripts/benchmarks/NAME.py -->` and
`<!-- end -->`. A line `<!-- scripts/benchmarks/NAME.py, long -->` marks one that takes many
minutes or needs a GPU, and runs only when it is named.
"""

import argparse
import os
import platform
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

from latentfit.output import atomic_text

ROOT = Path(__file__).resolve().parent.parent
BLOCK = re.compile(
    r"^<!-- scripts/benchmarks/(?P<name>\w+)\.py(?P<long>, long)? -->\n"
    r"(?P<tables>.*?)^<!-- end -->",
    re.MULTILINE | re.DOTALL,
)


def machine() -> str:
    facts = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
    named = re.search(r"model name\s*: (.*)", facts)
    processor = named[1] if named else platform.processor()
    extension = " with AVX-512" if "avx512f" in facts else ""
    libraries = ", ".join(f"{name} {version(name)}" for name in ("torch", "numba"))
    return f"Measured on {os.cpu_count()} cores of {processor}{extension}; {libraries}."


def run(name: str, quick: bool) -> str | None:
    """A benchmark's output, shown as it comes; None if it failed."""
    command = [sys.executable, str(ROOT / "scripts/benchmarks" / f"{name}.py")]
    lines = []
    with subprocess.Popen(command + ["--quick"] * quick, stdout=subprocess.PIPE, text=True) as job:
        for line in job.stdout or ():
            print(line, end="", flush=True)
            lines.append(line)
    return None if job.returncode else "".join(lines).strip()


def rewrite(page: Path, name: str, tables: str) -> None:
    text = page.read_text("utf-8")
    start, end = next(b for b in BLOCK.finditer(text) if b["name"] == name).span("tables")
    with atomic_text(page) as file:
        file.write(f"{text[:start]}\n{tables}\n\n{machine()}\n\n{text[end:]}")


def main() -> None:
    blocks = {
        block["name"]: (page, block)
        for page in sorted(ROOT.glob("docs/benchmarks/*.md"))
        for block in BLOCK.finditer(page.read_text("utf-8"))
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"some of: {', '.join(blocks)}")
    parser.add_argument("--quick", action="store_true", help="small sizes; the docs are left alone")
    options = parser.parse_args()
    if unknown := set(options.names) - set(blocks):
        parser.error(f"no page has a block for {', '.join(sorted(unknown))}")
    failed = []
    for name in options.names or [name for name, (_, block) in blocks.items() if not block["long"]]:
        print(f"\n## {name}", flush=True)
        if (tables := run(name, options.quick)) is None:
            failed.append(name)
        elif not options.quick:
            rewrite(blocks[name][0], name, tables)
    if failed:
        sys.exit(f"failed, and left as they were in the docs: {', '.join(failed)}")


if __name__ == "__main__":
    main()
