"""Reading an unknown German word as known ones: another inflection, or a compound's parts."""

import math
import re
from collections.abc import Callable, Mapping

ADDRESSES = frozenset({"herr", "herrn", "frau", "dr.", "prof."})
"""The word after one of these is a name, unless it is an office: Herr Koch, Herr Präsident."""
TITLES = ADDRESSES | {"familie", "kollege", "kollegen", "kollegin", "kommissar", "kommissarin"}
TITLES |= {"minister", "ministerin", "präsident", "präsidentin"}
"""An unknown word after one of these is a name, however much it looks like a compound."""
DETERMINERS = frozenset(
    stem + ending
    for stem in ("d", "dies", "jed", "ein", "kein", "mein", "dein", "sein", "ihr", "unser")
    for ending in ("", "ie", "e", "er", "em", "en")
)
"""After one of these, Frau is a woman and Herr a gentleman."""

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
_NAME_ENDING = re.compile("(?:mann|meier|meyer|berg|burg|stein|bach|dorf|heim|hausen)$")


def looks_like_name(word: str) -> bool:
    return _NAME_ENDING.search(word) is not None


def with_umlauts(word: str) -> str:
    """A word typed without them, such as fuer, as it is usually spelled."""
    return word.replace("ae", "ä").replace("oe", "ö").replace("ue", "ü")


def reinflect(word: str, count: Callable[[str], int], noun: bool) -> str | None:
    """The most frequent known word that differs from this one in its ending alone."""
    endings = _NOUN_ENDINGS if noun else _ENDINGS
    stems = [word.removesuffix(ending) for ending in endings if word.endswith(ending)]
    forms = [stem + ending for stem in stems if len(stem) >= _SHORTEST_STEM for ending in endings]
    return max(filter(count, forms), key=count, default=None)


class Compounds:
    """Splits words into parts that are among the words of `counts`."""

    def __init__(self, counts: Mapping[str, int]) -> None:
        self._counts = counts
        parts = [word for word in counts if len(word) >= _SHORTEST_PART and word not in _SYLLABLES]
        parts.sort(key=counts.__getitem__)  # Where two share a form, the more frequent has it.
        # The forms that a word takes before another (Arbeit-s-markt, Schul-buch).
        self._heads = {
            form: word
            for word in parts
            for form in (word.removesuffix("e"), *(word + joint for joint in _JOINTS))
            if form not in _SYLLABLES
        }
        self._parts = frozenset(parts)

    def split(self, word: str) -> list[str] | None:
        """The fewest parts that make up this word; of equally few, the most frequent."""
        if len(word) > _LONGEST_WORD or not word.isalpha() or looks_like_name(word):
            return None
        parts = self._best(word, {})
        # Runs of short words spell a name by chance more often than they spell a compound.
        return parts if parts and len(word) >= 4 * len(parts) - 1 else None

    def _best(self, rest: str, solved: dict[str, list[str] | None]) -> list[str] | None:
        if rest in self._parts:
            return [rest]
        if rest not in solved:
            splits = [
                [head, *tail]
                for cut in range(_SHORTEST_PART, len(rest) - _SHORTEST_PART + 1)
                if (head := self._heads.get(rest[:cut]))
                and (tail := self._best(rest[cut:], solved) or self._inflected(rest[cut:]))
            ]
            solved[rest] = min(splits, key=self._cost, default=None)
        return solved[rest]

    def _inflected(self, rest: str) -> list[str] | None:
        word = self._heads.get(rest, "")
        return [word] if len(word) >= _SHORTEST_STEM and rest.startswith(word) else None

    def _cost(self, parts: list[str]) -> tuple[int, int]:
        return len(parts), -math.prod(self._counts[part] for part in parts)
