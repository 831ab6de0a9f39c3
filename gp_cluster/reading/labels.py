"""Reading a time, a condition and a replicate from the name of a sample, such as `wt_30min_r2`."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from typing import NamedTuple

from gp_cluster.units import UNITS, convert

_LONGEST = 300
_UNIT = "|".join(sorted(UNITS, key=len, reverse=True))
_TIME_WORDS = "time[ _]?point|time|tp|t|x"
_LEADING_UNITS = "|".join(word for word in UNITS if word == "d" or len(word) > 1)


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(text, re.IGNORECASE | re.ASCII)


_ANY_NUMBER = _pattern(r"^\.\d+|\d+(?:[.,]\d+)?(?:e[+-]\d+)?")
_CLOCK = _pattern(r"(?<![\d:])(\d+):(\d\d)(?::(\d\d))?(?![\d:])")
_DATE = _pattern(r"\d{4}-\d\d-\d\d(?:[t ]\d\d:\d\d(?::\d\d)?)?|\d\d?([/.])\d\d?\1\d{4}")
_WITH_UNIT = _pattern(
    rf"({_ANY_NUMBER.pattern})[ _]?({_UNIT})(?: ?(\d\d?) ?(?:min|m)|(?<=h)(\d\d))?(?![a-z\d])"
)
_AFTER_WORD = _pattern(
    rf"(?<![a-z])({_TIME_WORDS}|{_LEADING_UNITS})[ _:=.-]{{0,3}}({_ANY_NUMBER.pattern})"
)
_REPLICATE = _pattern(
    r"(?:(?:bio(?:logical)?|tech(?:nical)?)[ _.-]?)?"
    r"(?:rep(?:licate)?[ _.#-]?(\d+|[a-z](?![a-z]))"
    r"|(?<![a-z])(?:r|br|batch|mouse|animal|donor|subject|patient)[ _.#-]?(\d+))"
)
_NAME_DOT_TIME = _pattern(r"([a-z]{2,})(\d+)\.(?=\d)")
_SERIAL = _pattern(
    r"(unnamed|sample|s|gs[me]|[sed]r[rxs]|v|var|col|column|array|chip|lane|exp|pc)[ _:.-]*\d+"
)
_SERIAL_PART = _pattern(rf"(?<![a-z\d])(?:{_SERIAL.pattern})(?![a-z\d]|[.,]\d)")
_TIME_WORD = _pattern(rf"{_TIME_WORDS}|{_LEADING_UNITS}")
_TRAILING_REPLICATE = _pattern(r"[a-f]|0?\d")


class Sample(NamedTuple):
    """`explicit` says that a unit or a word marked the number as a time."""

    time: float
    unit: str
    condition: str
    replicate: str
    explicit: bool


class _Found(NamedTuple):
    """A time in a label. Its digits begin at `digits`, and its whole text is `start` to `end`."""

    time: float
    unit: str
    start: int
    digits: int
    end: int
    explicit: bool


def _number(text: str) -> float:
    return float(text.replace(",", "."))


def _split_names_from_times(labels: list[str]) -> list[str]:
    """In `cdc15.10, cdc15.30, cdc15.50` the 15 is part of a name, and the point no decimal mark."""
    matches = [_NAME_DOT_TIME.match(label) for label in labels]
    times: defaultdict[str, set[str]] = defaultdict(set)
    for match, label in zip(matches, labels, strict=True):
        if match and int(match[2]) and not _TIME_WORD.fullmatch(match[1]):
            times[match[0]].add(_ANY_NUMBER.findall(label[match.end() :])[0])
    # Beside `alpha1` or `alpha0.5`, `alpha1.5` is a decimal number after all.
    others = {
        match[0]
        for label, named in zip(labels, matches, strict=True)
        if not (named and len(times[named[0]]) > 1) and (match := re.match(r"\D+(?=\d)", label))
    }
    return [
        label.replace(".", "_", 1)
        if match and times[match[0]] and match[1] not in others
        else label
        for match, label in zip(matches, labels, strict=True)
    ]


def _explicit_time(label: str) -> _Found | None:
    if match := _CLOCK.search(label):
        hours = int(match[1]) + int(match[2]) / 60 + int(match[3] or 0) / 3600
        return _Found(hours, "h", match.start(), match.start(), match.end(), True)
    matches = list(_WITH_UNIT.finditer(label))
    if matches:
        match = matches[-1]
        unit = UNITS[match[2].lower()]
        time = _number(match[1]) + convert(int(match[3] or match[4] or 0), "min", unit)
        return _Found(time, unit, match.start(), match.start(), match.end(), True)
    if match := _AFTER_WORD.search(label):
        unit = UNITS.get(match[1].lower(), "")
        return _Found(_number(match[2]), unit, match.start(), match.start(2), match.end(), True)
    return None


def _plain_times(labels: list[str]) -> list[_Found | None]:
    """For labels that differ in their numbers alone: the one number that can be the time."""
    numbers = [list(_ANY_NUMBER.finditer(label)) for label in labels]
    places = list(range(len(numbers[0])))

    def values(place: int) -> set[float]:
        return {_number(found[place][0]) for found in numbers}

    def is_counter(place: int) -> bool:
        return values(place) == set(range(1, len(values(place)) + 1))

    def is_in_a_name(place: int) -> bool:
        return labels[0][: numbers[0][place].start()][-1:].isalpha()

    for unlikely in (lambda place: len(values(place)) == 1, is_counter, is_in_a_name):
        places = [place for place in places if not unlikely(place)] or places
    if len(places) != 1 or (
        labels[0][numbers[0][places[0]].end() :][:2].isalpha() and (is_in_a_name(places[0]))
    ):
        return [None] * len(labels)
    chosen = [found[places[0]] for found in numbers]
    return [_Found(_number(m[0]), "", m.start(), m.start(), m.end(), False) for m in chosen]


def _find_times(labels: list[str]) -> list[_Found | None]:
    found = [_explicit_time(label) for label in labels]
    alike: defaultdict[str, list[int]] = defaultdict(list)
    for place, label in enumerate(labels):
        if found[place] is None and not _SERIAL.fullmatch(label):
            alike[_ANY_NUMBER.sub("0", label.casefold())].append(place)
    for places in alike.values():
        for place, time in zip(places, _plain_times([labels[p] for p in places]), strict=True):
            found[place] = time
    return found


def _dates_as_days(labels: list[str]) -> list[str]:
    """`2024-03-01` as days since the earliest.

    A date is dropped if it stands beside a time such as `2h`, or if its order is unsure: 1/3/2024.
    """
    dates: dict[int, datetime] = {}
    rests = [_DATE.sub(" ", label, count=1) for label in labels]
    for place, label in enumerate(labels):
        if (match := _DATE.search(label)) and not _explicit_time(rests[place]):
            with suppress(ValueError):
                dates[place] = datetime.fromisoformat(match[0])
    first = min(dates.values(), default=datetime.min)
    return [
        f"{rest} {(dates[place] - first) / timedelta(days=1):.10f}d" if place in dates else rest
        for place, rest in enumerate(rests)
    ]


def _without_serials(labels: list[str]) -> list[str]:
    """Drop the `S1` of `S1_0h, S2_0h, S3_6h`: a number that each sample has to itself."""
    matches = [_SERIAL_PART.search(label) for label in labels]
    serials = [match[0] for match in matches if match]
    if len(set(serials)) < len(serials):
        return labels
    rests = (_SERIAL_PART.sub(" ", label, count=1) for label in labels)
    return [r if _explicit_time(r) else label for r, label in zip(rests, labels, strict=True)]


def parse_labels(labels: Sequence[str]) -> list[Sample | None]:
    """Each label's meaning, judged beside the others; None where it shows no single time."""
    texts = [label.replace("−", "-") if len(label) <= _LONGEST else "" for label in labels]
    texts = _without_serials(_dates_as_days(texts))
    marks = [_REPLICATE.search(text) for text in texts]
    texts = _split_names_from_times([_REPLICATE.sub(" ", text, count=1).strip() for text in texts])
    found = _find_times(texts)
    before = [text[: time.digits] for text, time in zip(texts, found, strict=True) if time]
    # In `wt-0, wt-10` the dash is a separator. In `t-10, t0, t10` it is a sign.
    dash_is_sign = not all(text.endswith("-") or not text for text in before)
    samples: list[Sample | None] = []
    for text, time, mark in zip(texts, found, marks, strict=True):
        if time is None:
            samples.append(None)
            continue
        lead = text[: time.digits]
        negative = lead == "-" or (lead.endswith("-") and dash_is_sign)
        words, trailing = (
            re.findall(r"[^\W_]+\+?", t) for t in (text[: time.start], text[time.end :])
        )
        replicate = (mark[1] or mark[2]) if mark else ""
        if not mark and trailing and _TRAILING_REPLICATE.fullmatch(trailing[-1]):
            replicate = trailing.pop()
        condition = "_".join(word for word in words + trailing if not _TIME_WORD.fullmatch(word))
        value = -time.time if negative and time.time else time.time
        samples.append(Sample(value, time.unit, condition, replicate.lower(), time.explicit))
    return samples
