"""The words of one language, numbered."""

from collections.abc import Iterable
from itertools import repeat

import numpy as np
from numpy.typing import NDArray

UNKNOWN = -1


class Vocabulary:
    """Distinct words and their numbers. No word is reserved: `NULL` and `<s>` are ordinary."""

    def __init__(self, words: Iterable[str]) -> None:
        self.ids = {word: number for number, word in enumerate(dict.fromkeys(words))}
        self.words = list(self.ids)

    def __len__(self) -> int:
        return len(self.words)

    def __contains__(self, word: str) -> bool:
        return word in self.ids

    def encode(self, tokens: Iterable[str]) -> NDArray[np.int32]:
        """The number of each token, and `UNKNOWN` for a word that is not here."""
        return np.fromiter(map(self.ids.get, tokens, repeat(UNKNOWN)), dtype=np.int32)

    def extended(self, other: "Vocabulary") -> "Vocabulary":
        """These words under the same numbers, followed by the new ones of `other`."""
        return Vocabulary(self.words + other.words)
