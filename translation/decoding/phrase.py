"""The default translator: a weighted sum of scores over phrases, with the noisy channel in it."""

import math
from collections.abc import Callable, Mapping
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from latentfit.errors import InputError
from translation.decoding import options, phrase_search
from translation.decoding.phrase_table import PhraseTable
from translation.decoding.spelling import Spelling
from translation.decoding.text import PAIRED_MARKS, STOPS, digits_of
from translation.decoding.translator import Found, Translator, on_threads
from translation.lm import symbols
from translation.lm.model import LanguageModel
from translation.sentences import Sentences, offsets_of

FEATURES = ("lm", "jumps", "turns", *options.FEATURES)
DEFAULT_WEIGHTS = {
    "lm": 1.0,
    "jumps": -0.2,
    "turns": 1.2,
    "channel": 0.6,
    "direct": 1.6,
    "channel_words": 0.2,
    "direct_words": 0.1,
    "rarity": -2.2,
    "inserted": 0.5,
    "dropped": -2.4,
    "words": 2.3,
    "phrases": 0.1,
}
WALLS = STOPS | PAIRED_MARKS | set(";:–—")
"""Marks across which nothing moves."""


class Candidates(NamedTuple):
    """H translations, in order of their `sentence` [H] and then from the best.

    Translation h is `words[offsets[h]:offsets[h + 1]]`, numbered as the table's target words and
    then as `copied`. `features` is [H, len(FEATURES)].
    """

    sentence: np.ndarray
    words: np.ndarray
    offsets: np.ndarray
    features: np.ndarray
    copied: list[str]


class PhraseTranslator(Translator):
    """Finds the output with the highest Σ weight × feature. The language model's weight is 1.

    A phrase may be taken out of order if it has no number, and ends within `window` words of the
    first untranslated one and before the next of the `WALLS`. A window of 0 translates in order.
    """

    model = "phrase"
    default_beam = 50
    max_tokens = 10_000

    def __init__(
        self,
        spelling: Spelling,
        lm: LanguageModel,
        table: PhraseTable,
        weights: Mapping[str, float] = DEFAULT_WEIGHTS,
        window: int = 6,
    ) -> None:
        super().__init__(spelling, lm)
        self.table, self.weights, self.window = table, dict(weights), window

    def search(self, sentences: list[list[str]], n: int, beam: int) -> list[list[Found]]:
        lists = self._lists(sentences, n, beam)
        for number, found in enumerate(lists):
            if not all(one.words for one in found):  # To drop every word is no translation.
                longer = self._lists([sentences[number]], n + 1, beam)[0]
                lists[number] = [one for one in longer if one.words][:n] or found
        return lists

    def _lists(self, sentences: list[list[str]], n: int, beam: int) -> list[list[Found]]:
        found = self.candidates(sentences, n, beam)
        spelled = self.table.target_vocabulary.words + found.copied
        words = [spelled[word] for word in found.words.tolist()]
        scores = found.features @ [self.weights[name] for name in FEATURES]
        lists: list[list[Found]] = [[] for _ in sentences]
        edges = pairwise(found.offsets.tolist())
        for sentence, (start, stop), score, features in zip(
            found.sentence.tolist(), edges, scores.tolist(), found.features.tolist(), strict=True
        ):
            named = dict(zip(FEATURES, features, strict=True))
            lists[sentence].append(Found(words[start:stop], score, named))
        return lists

    def candidates(self, sentences: list[list[str]], n: int, beam: int) -> Candidates:
        """`search`, as arrays."""
        self._check_settings()
        text = Sentences.from_text(sentences)
        offered = options.gather_options(text, self.table, self.lm, self.lm_numbers, self.weights)
        settings = (self._lm_table, float(self.weights["jumps"]), int(beam), int(n))

        def search(sentence: int) -> np.ndarray:
            spans = offered.spans[text.offsets[sentence] : text.offsets[sentence + 1]]
            tokens = sentences[sentence]
            reach = _next(WALLS.__contains__, tokens).clip(max=np.arange(len(tokens)) + self.window)
            return phrase_search.search(
                spans, reach, _next(digits_of, tokens), offered.records, *settings
            )

        paths = on_threads(search, text.lengths.tolist())
        steps = np.concatenate(paths)
        sentence = np.repeat(np.arange(len(paths)), [len(path) for path in paths])
        firsts = np.flatnonzero(steps["parent"] == 0)
        used, jumps = steps["option"], steps["jump"]
        turns = offered.turns[used, np.sign(jumps) + 1]
        features = np.column_stack([steps["lm"], abs(jumps), turns, offered.features[used]])
        words = offered.records["words"][used]
        return Candidates(
            sentence[firsts],
            words[words >= 0],
            offsets_of(np.add.reduceat(offered.records["length"][used], firsts)),
            np.add.reduceat(features, firsts),
            offered.copied,
        )

    def _check_settings(self) -> None:
        if set(self.weights) != set(FEATURES) or self.weights["lm"] != 1:
            raise InputError(f"there must be a weight for each of {FEATURES}, and 1 for lm")
        if not all(math.isfinite(weight) and abs(weight) < 1e6 for weight in self.weights.values()):
            raise InputError(f"the weights must be numbers below a million: {self.weights}")
        if self.window not in range(phrase_search.MAX_WINDOW + 1):
            raise InputError(f"the window must be 0 to {phrase_search.MAX_WINDOW}: {self.window}")

    @cached_property
    def lm_numbers(self) -> Tensor:
        """The language model's number for each of the table's target words."""
        words = self.table.target_vocabulary.words
        return torch.from_numpy(symbols.encode(words, self.lm.vocabulary))

    def _state(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        return {"weights": self.weights, "window": self.window}, self.table.state()

    @classmethod
    def _from_state(
        cls,
        spelling: Spelling,
        lm: LanguageModel,
        config: dict[str, Any],
        tensors: dict[str, Tensor],
    ) -> Self:
        weights = {name: float(config["weights"][name]) for name in FEATURES}
        return cls(spelling, lm, PhraseTable.from_state(tensors), weights, int(config["window"]))


def _next(test: Callable[[str], object], tokens: list[str]) -> np.ndarray:
    """For each position, the first from there on whose token passes the test, or the end."""
    passing = np.array([*(place for place, token in enumerate(tokens) if test(token)), len(tokens)])
    return passing[passing.searchsorted(np.arange(len(tokens)))]
