"""Reading text from a file, a gzip file or standard input."""

import gzip
import math
import sys
import zlib
from pathlib import Path

from latentfit.errors import InputError
from latentfit.settings import FilePath

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def source_name(path: FilePath) -> str:
    """What messages call this input."""
    return "standard input" if str(path) == "-" else str(path)


def read_bytes(path: FilePath) -> bytes:
    """The contents of a file, or of standard input for `-`, unpacked if they are gzip."""
    content = sys.stdin.buffer.read() if str(path) == "-" else Path(path).read_bytes()
    if not content.startswith(b"\x1f\x8b"):
        return content
    try:
        return gzip.decompress(content)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{source_name(path)} is a damaged gzip file: {error}") from None


def decode(content: bytes, source: str) -> str:
    """UTF-8, UTF-16 or Windows-1252 bytes as text in which every line ends with a line feed."""
    from charset_normalizer import from_bytes

    matches = from_bytes(content, cp_isolation=_ENCODINGS, threshold=math.inf)
    # Not `best()`, which reads valid UTF-8 as Windows-1252 where its characters are unusual.
    match = min(matches, key=lambda found: _ENCODINGS.index(found.encoding), default=None)
    if match is None or "\0" in (text := str(match)):
        raise InputError(f"{source} is not text in UTF-8, UTF-16 or Windows-1252")
    # A lone carriage return ends a line only where nothing else does, so no line ever shifts.
    return text.replace("\r\n", "\n") if "\n" in text else text.replace("\r", "\n")


def read_text(path: FilePath) -> str:
    return decode(read_bytes(path), source_name(path))


def read_lines(path: FilePath) -> list[str]:
    """Every line, empty ones included. U+2028, U+0085 and the like do not end a line."""
    lines = read_text(path).split("\n")
    return lines if lines[-1] else lines[:-1]
