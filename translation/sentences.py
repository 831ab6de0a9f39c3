"""Tokenised sentences of one language, stored as word numbers end to end."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count, islice

import numpy as np
from numpy.typing import NDArray

from latentfit.errors import InputError
from translation.tokens import Tokens, number_tokens
from translation.vocabulary import Vocabulary

Text = Iterable[str] | Iterable[Sequence[str]]

_BLOCK, _BLOCK_BYTES = 20_000, 4_000_000  # sentences, or bytes, that are split at one time
_SMALL = 50_000  # characters that Python splits sooner than the kernel would have loaded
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
        sentences = iter(text)
        return cls._joined(map(_tokens_of, iter(lambda: list(islice(sentences, _BLOCK)), [])))

    @classmethod
    def from_bytes(cls, text: bytes) -> "Sentences":
        """`from_text` for UTF-8 in which line feeds end the lines; the last needs none."""
        if len(text) < _SMALL:
            lines = text.decode().split("\n")
            return cls.from_text(lines if lines[-1] else lines[:-1])
        return cls._joined(number_tokens(block, b"\n") for block in _blocks_of(text))

    @classmethod
    def from_ids(
        cls, words: list[str], ids: NDArray[np.int32], offsets: NDArray[np.int64]
    ) -> "Sentences":
        """The same sentences, with their words renumbered from the most frequent."""
        by_frequency = np.argsort(-np.bincount(ids, minlength=len(words)), kind="stable")
        vocabulary = Vocabulary(words[number] for number in by_frequency.tolist())
        return cls(vocabulary, np.argsort(by_frequency).astype(np.int32).take(ids), offsets)

    @classmethod
    def _joined(cls, blocks: Iterable[Tokens]) -> "Sentences":
        numbers: defaultdict[str, int] = defaultdict(count().__next__)
        ids, lengths = [np.empty(0, np.int32)], [np.empty(0, np.int64)]
        for block in blocks:
            ids.append(np.fromiter(map(numbers.__getitem__, block.words), np.int32).take(block.ids))
            lengths.append(np.diff(block.offsets))
        return cls.from_ids(list(numbers), np.concatenate(ids), offsets_of(np.concatenate(lengths)))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int) -> list[str]:
        index = range(len(self))[index]
        ids = self.ids[self.offsets[index] : self.offsets[index + 1]]
        return [self.vocabulary.words[number] for number in ids]

    @property
    def lengths(self) -> NDArray[np.int64]:
        return np.diff(self.offsets)


def _blocks_of(text: bytes) -> Iterator[bytes]:
    start = 0
    while start < len(text):
        stop = text.find(b"\n", start + _BLOCK_BYTES) + 1 or len(text)
        yield text[start:stop] if text.endswith(b"\n", 0, stop) else text[start:] + b"\n"
        start = stop


def _tokens_of(block: list) -> Tokens:
    if all(isinstance(sentence, str) for sentence in block):
        lines = [line.rstrip("\r\n") for line in block]
        if sum(map(len, lines)) >= _SMALL:
            encoded = [line.encode(errors="surrogatepass") for line in lines]
            return number_tokens(_LINE_END.join([*encoded, b""]), _LINE_END)
        block = list(map(split_tokens, lines))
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
