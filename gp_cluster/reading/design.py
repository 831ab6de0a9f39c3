"""The design of an experiment: each sample's time, condition and replicate."""

import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple
from unicodedata import normalize

import numpy as np

from gp_cluster.expression import occurrences
from gp_cluster.reading.labels import Sample, parse_labels
from gp_cluster.units import in_one_unit
from latentfit.errors import InputError

GivenTimes = Sequence[float | str] | np.ndarray

HOW_TO_GIVE = (
    "give one for each sample, as --times 0,15min,1h or in Python times=[0, 0.25, 1], "
    "with a time repeated for its replicates"
)


class Times(NamedTuple):
    values: np.ndarray
    unit: str


def quoted(labels: Sequence[str], most: int = 4) -> str:
    return ", ".join(repr(label[:40]) for label in labels[:most]) + (", …" if labels[most:] else "")


def times_of(samples: Sequence[Sample], labels: Sequence[str], source: str) -> Times:
    """The samples' times in one unit. Among several units, only 0 may go without one."""
    bare = [
        label
        for sample, label in zip(samples, labels, strict=True)
        if sample.time and not sample.unit
    ]
    if bare and len({sample.unit for sample in samples} - {""}) > 1:
        raise InputError(f"{source}: the times have several units, and {quoted(bare)} has none")
    return Times(*in_one_unit([s.time for s in samples], [s.unit for s in samples]))


def parse_times(given: GivenTimes, source: str) -> Times:
    """Times that are numbers, or text such as `15min`."""
    if not any(isinstance(time, str) for time in given):
        return Times(np.asarray(given, dtype=np.float64), "")
    labels = [str(time).strip() for time in given]
    parsed = parse_labels(labels)
    unread = [label for label, sample in zip(labels, parsed, strict=True) if sample is None]
    samples = [sample for sample in parsed if sample]
    if unread or len({sample.condition.casefold() for sample in samples}) > 1:
        raise InputError(f"{source}: cannot read {quoted(unread or labels)} as times")
    return times_of(samples, labels, source)


def timed_samples(labels: Sequence[str]) -> dict[int, Sample]:
    """The labels, by their places, that belong to a time course.

    A plain number that no like label varies, as in `score2`, is no time.
    """
    parsed = {place: sample for place, sample in enumerate(parse_labels(labels)) if sample}
    times: defaultdict[str, set[tuple[float, str]]] = defaultdict(set)
    for sample in parsed.values():
        times[sample.condition.casefold()].add((sample.time, sample.unit))
    courses = {name for name, found in times.items() if len(found) > 1}
    if 2 * sum(sample.condition.casefold() in courses for sample in parsed.values()) <= len(parsed):
        return {}
    return {
        place: sample
        for place, sample in parsed.items()
        if sample.explicit or not sample.time or sample.condition.casefold() in courses
    }


def refuse_renamed_replicates(labels: Sequence[str], source: str) -> None:
    """pandas and R rename the columns `10, 10` to `10, 10.1`, which reads as another time."""
    known = set(labels)
    renamed = [label for label in labels if re.search(r"\d\.1$", label) and label[:-2] in known]
    if len(renamed) > 1 and all(re.search(r"(^|\D)\d+(\.\d)?$", label) for label in labels):
        raise InputError(
            f"{source}: {quoted(renamed)} may be times, or replicates that a program renamed; "
            + HOW_TO_GIVE
        )


def one_spelling(conditions: Sequence[str]) -> list[str]:
    """Names that differ only in case, encoding or a last full stop, as first written.

    Where all are the same, they become "".
    """
    spellings: dict[str, str] = {}
    names = {
        name: spellings.setdefault(normalize("NFKC", name).casefold().rstrip("."), name)
        for name in dict.fromkeys(conditions)
    }
    return [(names[name] or "unnamed") * (len(spellings) > 1) for name in conditions]


def number_replicates(
    conditions: Sequence[str], times: Sequence[float], marks: Sequence[Hashable]
) -> list[int]:
    """From 0, by their marks in order of appearance. Samples that look alike are told apart."""
    repeats = occurrences(zip(conditions, times, marks, strict=True))
    numbers: dict[Hashable, int] = {}
    return [numbers.setdefault(key, len(numbers)) for key in zip(marks, repeats, strict=True)]
