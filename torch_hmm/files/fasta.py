"""FASTA files, in which each record is a sequence of letters."""

import re
from collections import Counter
from collections.abc import Container, Iterator
from typing import Any

import numpy as np

from latentfit.errors import InputError
from torch_hmm.files.recording import Recording

COLUMN = "symbol"

_BEGINNING = re.compile(r"(?:\s*[;#][^\n]*\n)*\s*>")
# Spaces and the position numbers of sequences pasted from a database page.
_IGNORED = str.maketrans("", "", " \t\r\f\v\u00a0\ufeff0123456789")
_STRAY = re.compile(r"[^A-Za-z.*-]")
_NUCLEOTIDES, _UNCERTAIN_NUCLEOTIDES, _UNCERTAIN = "ACGTU", "NRYSWKMBDHV", "X.*-"


def is_fasta(content: bytes) -> bool:
    """Whether the first line that is not a comment begins with `>`, in any encoding."""
    return bool(_BEGINNING.match(content[:100_000].replace(b"\0", b"").decode("ascii", "ignore")))


def read_fasta(text: str, source: str, known: Container[str] | None = None) -> Recording:
    """Letters in upper case. Gaps, X and, among nucleotides, N and its kin are missing.

    Where a model's symbols are `known`, they say whether the letters are nucleotides.
    """
    names, records = _records(text, source)
    lengths = np.array([len(record) for record in records])
    codes = np.frombuffer("".join(records).upper().encode(), np.uint8)
    counts = Counter({chr(code): int(n) for code, n in enumerate(np.bincount(codes)) if n})
    if known is None:
        plain = sum(counts[letter] for letter in _NUCLEOTIDES + "N" + _UNCERTAIN)
        nucleotides = plain >= 0.9 * len(codes)
    else:
        nucleotides = "N" not in known
    uncertain = sorted(set(_UNCERTAIN + _UNCERTAIN_NUCLEOTIDES * nucleotides) & counts.keys())
    uncertain = [letter for letter in uncertain if letter not in (known or ())]
    symbols = np.array([None if chr(code) in uncertain else chr(code) for code in range(128)])
    notes = []
    if uncertain:
        total = sum(counts[letter] for letter in uncertain)
        notes.append(f"{total} positions are taken as missing: {', '.join(uncertain)}")

    def rows() -> Iterator[tuple[Any, ...]]:
        for name, record in zip(names, records, strict=True):
            yield from ((name, position, letter) for position, letter in enumerate(record, 1))

    return Recording(
        source,
        values=symbols[codes][:, None],
        columns=[COLUMN],
        kinds=["categorical"],
        names=names,
        lengths=lengths,
        header=["sequence", "position", COLUMN],
        rows=rows,
        place=lambda step: source,
        sequence="sequence",
        notes=notes,
    )


def _records(text: str, source: str) -> tuple[list[str], list[str]]:
    """Each record's name, which is the first word of its title, and its letters."""
    names: list[str] = []
    records: list[list[str]] = []
    for number, line in enumerate(text.split("\n"), 1):
        line = line.lstrip("\ufeff").strip()
        if line.startswith(">"):
            names.append(next(iter(line[1:].split()), f"record {len(names) + 1}"))
            records.append([])
        elif line and not line.startswith((";", "#")) and line != "//":
            letters = line if line.isalpha() else line.translate(_IGNORED)
            if stray := _STRAY.search(letters):
                raise InputError(f"{source}, line {number}: {stray[0]!r} is not a sequence letter")
            if not records:
                raise InputError(f"{source}, line {number}: letters come before any > title")
            records[-1].append(letters)
    joined = ["".join(record) for record in records]
    if not joined or not all(joined):
        which = f"the record {names[joined.index('')]!r} has" if joined else "it has"
        raise InputError(f"{source}: {which} no letters")
    return names, joined
