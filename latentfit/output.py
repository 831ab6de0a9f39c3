"""Writing results, so that a failure never costs the user a file."""

import csv
import io
import json
import math
import os
import re
import secrets
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any

from latentfit.errors import InputError
from latentfit.settings import FilePath

discard_files = False
"""Set by the command on every rank but the first."""

_FORMULA = re.compile(r"[=@\t\r]|[+-](?!$|[+-]*$|(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$)")


@contextmanager
def atomic_write(path: FilePath) -> Iterator[IO[bytes]]:
    """A binary file that replaces `path` only once it is complete. `-` is standard output."""
    target = Path(os.devnull if discard_files else path)
    if str(target) == "-":
        sys.stdout.flush()
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    if target.exists() and not target.is_file():
        with target.open("wb") as device:
            yield device
        return
    target = target.resolve()
    partial = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.partial")
    try:
        with partial.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, partial)
        partial.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def atomic_text(path: FilePath) -> Iterator[IO[str]]:
    """`atomic_write` for UTF-8 text, whose lines end in a line feed on every system."""
    with atomic_write(path) as file:
        text = io.TextIOWrapper(file, encoding="utf-8", newline="")
        yield text
        text.detach()


@contextmanager
def atomic_folder(folder: FilePath) -> Iterator[Path]:
    """A scratch folder whose files move into `folder` only once all of them are written."""
    target = Path(folder)
    if not discard_files:
        target.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(".partial", ".", None if discard_files else target) as scratch:
        yield Path(scratch)
        if not discard_files:
            for file in sorted(Path(scratch).iterdir()):
                file.replace(target / file.name)


def check_outputs(outputs: Iterable[FilePath | None], inputs: Iterable[FilePath | None]) -> None:
    """Before any work is done, refuse output files that would replace an input or cannot be made.

    Files inside a folder that `atomic_folder` will create need checking only if it exists.
    """
    sources = [Path(path) for path in inputs if path is not None and Path(path).is_file()]
    seen = set()
    for output in (Path(path) for path in outputs if path is not None and str(path) != "-"):
        if output.is_dir():
            raise InputError(f"cannot write {output}: it is a folder")
        if output.exists() and not output.is_file():
            continue
        if output.exists() and any(output.samefile(source) for source in sources):
            raise InputError(f"{output} is an input, and would be overwritten; name another output")
        resolved = output.resolve()
        if not resolved.parent.is_dir():
            raise InputError(f"cannot write {output}: there is no folder {output.parent}")
        if not os.access(resolved.parent, os.W_OK):
            raise InputError(f"cannot write {output}: its folder is read-only")
        if resolved in seen:
            raise InputError(f"{output} is named for two outputs")
        seen.add(resolved)


def as_text(cell: str) -> str:
    """The cell, after an apostrophe if a spreadsheet would otherwise run it as a formula."""
    return "'" + cell if _FORMULA.match(cell) else cell


def write_csv(
    path: FilePath, header: Sequence[str], rows: Iterable[Sequence[Any]], delimiter: str = ","
) -> None:
    """Write a table. Strings stay text; None and NaN become empty cells."""

    def cell(value: Any) -> Any:
        if isinstance(value, str):
            return as_text(value)
        return None if value != value else value

    with atomic_text(path) as file:
        writer = csv.writer(file, delimiter=delimiter, lineterminator="\n")
        writer.writerow(map(as_text, header))
        writer.writerows(map(cell, row) for row in rows)


def print_json(summary: dict[str, Any]) -> None:
    """Print strict JSON, in which a number that is not finite is null."""

    def strict(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: strict(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [strict(item) for item in value]
        return None if isinstance(value, float) and not math.isfinite(value) else value

    print(json.dumps(strict(summary), indent=2, ensure_ascii=False))
