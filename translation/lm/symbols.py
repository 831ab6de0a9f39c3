"""The three symbols that a language model reserves, and text wrapped in them."""

import re
from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from translation.sentences import Sentences
from translation.vocabulary import Vocabulary

RESERVED = ("<unk>", "<s>", "</s>")
UNK, START, END = range(3)

_LOOKS_RESERVED = re.compile(r"\\*<(/?s|UNK)>")


def escape(word: str) -> str:
    """A word of the text as the model spells it: `<s>`, `</s>` and `<UNK>` gain a backslash."""
    return "\\" + word if word.endswith(">") and _LOOKS_RESERVED.fullmatch(word) else word


def model_vocabulary(words: Iterable[str]) -> Vocabulary:
    """The reserved symbols, then the words of a text."""
    return Vocabulary([*RESERVED, *map(escape, words)])


def encode(words: Iterable[str], vocabulary: Vocabulary) -> np.ndarray:
    """The model's number for each word of a text, and UNK for those it lacks."""
    return vocabulary.encode(map(escape, words)).clip(min=UNK).astype(np.int64)


def wrap(text: Sentences, vocabulary: Vocabulary, device: torch.device) -> tuple[Tensor, Tensor]:
    """The model's numbers [N + 2 S] with START and END around each sentence, and offsets."""
    offsets = text.offsets + 2 * np.arange(len(text) + 1)
    words, inside = np.empty(offsets[-1], np.int64), np.ones(offsets[-1], bool)
    for places, symbol in [(offsets[:-1], START), (offsets[1:] - 1, END)]:
        words[places], inside[places] = symbol, False
    words[inside] = encode(text.vocabulary.words, vocabulary).astype(np.int32).take(text.ids)
    return torch.as_tensor(words, device=device), torch.as_tensor(offsets, device=device)
