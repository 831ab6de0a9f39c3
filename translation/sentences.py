"""Tokenised sentences of one language, stored as word numbers end to end."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import count, islice

import numpy as np
from numpy.typing import NDArray

from latentfit.errors import InputError
from translation.tokens import Tokens, number_tokens
from translation.vocabulary import Vocabulary

Text = Iterable[str] | Iterable[Sequence[str]]

_BLOCK = 20_000  # sentences that are split at one time
_LINE_END = b"\xff"  # UTF-8 never has this byte


def split_tokens(line: str) -> list[str]:
    """Split at spaces and tabs alone, so a no-break space or U+2028 stays inside its token."""
    return [token for token in line.replace("\t", " ").split(" ") if token]


def offsets_of(lengths: NDArray[np.integer]) -> NDArray[np.int64]:
    """Where each of the runs of `lengths` [S] starts, and where the last ends: [S + 1]."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def positions_in(offsets: NDArray[np.int64], items: NDArray[np.integer]) -> NDArray[np.int64]:
    """The positions covered by the runs numbered `items`, joined in that order."""
    lengths = offsets[items + 1] - offsets[items]
    starts = offsets_of(lengths)
    return np.arange(starts[-1]) + np.repeat(offsets[items] - starts[:-1], lengths)


@dataclass(frozen=True, eq=False)
class Sentences:
    """Sentence k is `ids[offsets[k]:offsets[k + 1]]`; it may be empty."""

    vocabulary: Vocabulary
    ids: NDArray[np.int32]
    offsets: NDArray[np.int64]

    @classmethod
    def from_text(cls, text: Text) -> "Sentences":
        """Number the words of lines, or of lists of tokens, the most frequent first."""
        if isinstance(text, str):
            raise InputError("expected a list of sentences, not one string")
        numbers: defaultdict[str, int] = defaultdict(count().__next__)
        id_blocks, length_blocks = [np.empty(0, np.int32)], [np.empty(0, np.int64)]
        sentences = iter(text)
        while block := list(islice(sentences, _BLOCK)):
            tokens = _tokens_of(block)
            id_blocks.append(
                np.fromiter(map(numbers.__getitem__, tokens.words), np.int32)[tokens.ids]
            )
            length_blocks.append(np.diff(tokens.offsets))
        ids, words = np.concatenate(id_blocks), list(numbers)

        by_frequency = np.argsort(-np.bincount(ids, minlength=len(words)), kind="stable")
        vocabulary = Vocabulary(words[number] for number in by_frequency.tolist())
        ranks = np.argsort(by_frequency).astype(np.int32)
        return cls(vocabulary, ranks[ids], offsets_of(np.concatenate(length_blocks)))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int) -> list[str]:
        index = range(len(self))[index]
        ids = self.ids[self.offsets[index] : self.offsets[index + 1]]
        return [self.vocabulary.words[number] for number in ids]

    @property
    def lengths(self) -> NDArray[np.int64]:
        return np.diff(self.offsets)


def _tokens_of(block: list) -> Tokens:
    if all(isinstance(sentence, str) for sentence in block):
        lines = [line.rstrip("\r\n").encode(errors="surrogatepass") for line in block]
        return number_tokens(_LINE_END.join([*lines, b""]), _LINE_END)
    tokens: list[str] = []
    offsets = [0]
    for sentence in block:
        words = list(sentence) if isinstance(sentence, Iterable) else [sentence]
        if isinstance(sentence, str) or not all(word and isinstance(word, str) for word in words):
            raise InputError(
                "sentences must all be strings, or all lists of non-empty strings; "
                f"found {sentence!r:.60}"
            )
        tokens += words
        offsets.append(len(tokens))
    return Tokens(tokens, np.arange(len(tokens), dtype=np.int32), np.array(offsets))
