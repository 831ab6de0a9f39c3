"""Reading an unknown German word as known ones: another inflection, or a compound's parts."""

import math
from collections.abc import Callable
from functools import cache

TITLES = frozenset(
    {"herr", "herrn", "frau", "dr.", "prof.", "familie", "kollege", "kollegen", "kollegin"}
    | {"kommissar", "kommissarin", "minister", "ministerin", "präsident", "präsidentin"}
)
"""The word after one of these is a name, however much it looks like a compound."""

_NOUN_ENDINGS = ("", "e", "en", "n", "s", "es")
_ENDINGS = (*_NOUN_ENDINGS, "er", "em", "t")
_JOINTS = ("", "s", "es", "n", "en", "e", "er")
_SHORTEST_STEM, _SHORTEST_PART, _LONGEST_WORD = 6, 3, 80
# Words that also are common syllables, and that nearly any long word or name could be cut at.
_SYLLABLES = frozenset(
    {"der", "die", "das", "den", "dem", "des", "ein", "ich", "sie", "ihr", "ihn", "uns", "wir"}
    | {"und", "ist", "hat", "war", "sei", "als", "man", "von", "vom", "bei", "bis", "ins", "gen"}
    | {"ver", "ent", "ten", "ter", "len", "sen", "ben", "ner", "ler", "ung", "ion", "ing", "per"}
    | {"nen", "ren", "her", "wer", "wie", "was", "sich", "sche", "chen", "lich", "isch", "innen"}
)
# Far more often the end of a surname or a town's name than of a compound.
_NAME_ENDINGS = (
    "mann",
    "meier",
    "meyer",
    "berg",
    "burg",
    "stein",
    "bach",
    "dorf",
    "heim",
    "hausen",
)

Count = Callable[[str], int]


def reinflect(word: str, count: Count, noun: bool) -> str | None:
    """The most frequent known word that differs from this one in its ending alone."""
    endings = _NOUN_ENDINGS if noun else _ENDINGS
    stems = [word.removesuffix(ending) for ending in endings]
    forms = [stem + ending for stem in stems if len(stem) >= _SHORTEST_STEM for ending in endings]
    return max(filter(count, forms), key=count, default=None)


def split_compound(word: str, count: Count) -> list[str] | None:
    """The fewest known words that make up this one; of equally few, the most frequent."""

    def cost(parts: tuple[str, ...]) -> tuple[int, float]:
        return len(parts), -sum(math.log(count(part)) for part in parts)

    def is_part(part: str) -> bool:
        return len(part) >= _SHORTEST_PART and part not in _SYLLABLES and count(part) > 0

    @cache
    def best(rest: str) -> tuple[str, ...] | None:
        if is_part(rest):
            return (rest,)
        splits = []
        for cut in range(_SHORTEST_PART, len(rest) - _SHORTEST_PART + 1):
            head = rest[:cut]
            forms = [*(head.removesuffix(joint) for joint in _JOINTS), head + "e"]  # Schul-buch
            heads = list(filter(is_part, dict.fromkeys(forms)))
            if heads and head not in _SYLLABLES and (tail := best(rest[cut:])):
                splits.append((max(heads, key=count), *tail))
        return min(splits, key=cost, default=None)

    if len(word) > _LONGEST_WORD or not word.isalpha() or word.endswith(_NAME_ENDINGS):
        return None
    parts = best(word)
    # Runs of short words spell a name by chance more often than they spell a compound.
    return list(parts) if parts and len(word) >= 4 * len(parts) - 1 else None
