"""What the two kinds of translator share: text in and out, n-best lists, and the model file."""

import heapq
import json
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, reduce
from itertools import chain, islice
from typing import Any, ClassVar, NamedTuple, Self, TypeVar, get_args

import numpy as np
from torch import Tensor

from latentfit import modelfile
from latentfit.cpu import run_threads, split_evenly, thread_count
from latentfit.errors import InputError, check_choice, check_limit
from latentfit.progress import bar
from latentfit.settings import FilePath
from translation.decoding.lm_table import LmTable, build_table
from translation.decoding.spelling import Prepared, Spelling
from translation.decoding.text import TextForm
from translation.lm.model import LanguageModel

MAX_BEAM = 10_000
MAX_N_BEST = 10_000
MAX_CHARACTERS = 100_000  # in a line
MAX_HYPOTHESES = 1_000_000
"""The beam times a sentence's tokens, which is what a search's memory follows."""

_KIND = "translator"
_BLOCK = 250  # sentences searched at one time

Result = TypeVar("Result")


class Translation(NamedTuple):
    """One candidate: its text, the `score` that ranked it, and each model's part in that."""

    text: str
    score: float
    scores: dict[str, float]


class Found(NamedTuple):
    """A `Translation` that is still in the model's own tokens."""

    words: list[str]
    score: float
    scores: dict[str, float]


class Translator(ABC):
    """Turns lines of the source language into the target language. The search runs on the CPU."""

    model: ClassVar[str]
    default_beam: ClassVar[int]
    max_tokens: ClassVar[int]

    def __init__(self, spelling: Spelling, lm: LanguageModel) -> None:
        self.spelling = spelling
        self.lm = LanguageModel(lm.vocabulary, *(buffer.cpu() for buffer in lm.buffers()))

    def translate(
        self,
        lines: Iterable[str],
        *,
        beam: int | None = None,
        text: TextForm = "auto",
        progress: bool = True,
    ) -> list[str]:
        """The best translation of each line: raw for raw text, tokenised for tokenised."""
        lists = self.n_best(lines, 1, beam=beam, text=text, progress=progress)
        return [translations[0].text for translations in lists]

    def n_best(
        self,
        lines: Iterable[str],
        n: int,
        *,
        beam: int | None = None,
        text: TextForm = "auto",
        progress: bool = True,
    ) -> Iterator[list[Translation]]:
        """For each line in turn, up to `n` different translations, the best first."""
        beam = self.default_beam if beam is None else beam
        for name, value, limit in [("the beam", beam, MAX_BEAM), ("n", n, MAX_N_BEST)]:
            if not 1 <= value <= limit:
                raise InputError(f"{name} must be from 1 to {limit:,}, not {value}")
        return self._decode(self.prepare(lines, text, beam), n, beam, progress)

    def prepare(self, lines: Iterable[str], text: TextForm, beam: int) -> list[Prepared]:
        """The lines as the search will read them."""
        check_choice("text", text, get_args(TextForm))
        prepared = []
        limit = min(self.max_tokens, MAX_HYPOTHESES // beam)
        for number, line in enumerate(as_lines(lines), 1):
            check_limit(f"characters in line {number}", len(line), MAX_CHARACTERS)
            prepared.append(self.spelling.prepare(line, text))
            longest = max(map(len, prepared[-1].sentences), default=0)
            check_limit(f"tokens in a sentence of line {number}, at beam {beam}", longest, limit)
        return prepared

    def _decode(
        self, lines: list[Prepared], n: int, beam: int, progress: bool
    ) -> Iterator[list[Translation]]:
        sentences = [sentence for line in lines for sentence in line.sentences]
        # Candidates that differ only in their final marks become one as raw text.
        sought = 2 * n + 2 if n > 1 and any(line.raw for line in lines) else n
        step = max(1, min(_BLOCK, 100 * _BLOCK // sought))
        blocks = (sentences[start : start + step] for start in range(0, len(sentences), step))
        lists = chain.from_iterable(self.search(block, sought, beam) for block in blocks)
        for line in bar(lines, "translating", unit="line", show=progress):
            translations: dict[str, Translation] = {}
            for parts in _best_combinations(list(islice(lists, len(line.sentences))), sought):
                text = self.spelling.finish([part.words for part in parts], line)
                scores = reduce(_added, [part.scores for part in parts] or [{}])
                total = math.fsum(part.score for part in parts)
                translations.setdefault(text, Translation(text, total, scores))
                if len(translations) == n:
                    break
            yield list(translations.values())

    @abstractmethod
    def search(self, sentences: list[list[str]], n: int, beam: int) -> list[list[Found]]:
        """Up to `n` candidates for each non-empty list of prepared tokens, the best first."""

    @cached_property
    def _lm_table(self) -> LmTable:
        return build_table(self.lm)

    def save(self, path: FilePath) -> None:
        config, channel = self._state()
        tensors = {"spelling": modelfile.pack_strings([json.dumps(self.spelling.to_json())])}
        for prefix, state in [("lm.", self.lm.state()), ("channel.", channel)]:
            tensors |= {prefix + name: tensor for name, tensor in state.items()}
        modelfile.save(path, _KIND, {"model": self.model, **config}, tensors)

    @staticmethod
    def load(path: FilePath) -> "Translator":
        """A saved translator of either kind."""
        from translation.decoding.training import MODELS

        with modelfile.load(path, _KIND) as (config, tensors):
            spelling = json.loads(modelfile.unpack_strings(tensors["spelling"])[0])
            lm = LanguageModel.from_state(_under("lm.", tensors))
            return MODELS[config["model"]]._from_state(
                Spelling.from_json(spelling), lm, config, _under("channel.", tensors)
            )

    @abstractmethod
    def _state(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        """The config and tensors that `_from_state` needs."""

    @classmethod
    @abstractmethod
    def _from_state(
        cls,
        spelling: Spelling,
        lm: LanguageModel,
        config: dict[str, Any],
        tensors: dict[str, Tensor],
    ) -> Self: ...


def as_lines(lines: Iterable[str]) -> list[str]:
    listed = [] if isinstance(lines, str) else list(lines)
    if isinstance(lines, str) or not all(isinstance(line, str) for line in listed):
        raise InputError("expected a list of strings, one for each sentence")
    return listed


def on_threads(search: Callable[[int], Result], costs: Sequence[int]) -> list[Result]:
    """`search` of each sentence's number, with the sentences shared evenly among the threads."""
    numbers = range(len(costs))
    pieces = split_evenly(np.array(costs), min(thread_count(), len(costs)))
    return list(chain(*run_threads(lambda piece: list(map(search, numbers[piece])), pieces)))


def _best_combinations(lists: list[list[Found]], n: int) -> Iterator[list[Found]]:
    """The `n` best ways to take one candidate from each sentence's list, the best first."""
    if len(lists) == 1:
        yield from ([found] for found in lists[0])
        return
    # The loss, some ranks, and the one to raise. Earlier ones stay, so nothing is reached twice.
    queue = [(0.0, [0] * len(lists), -1)]
    for _ in range(n):
        if not queue:
            return
        loss, ranks, raised = heapq.heappop(queue)
        ranks = [rank + (place == raised) for place, rank in enumerate(ranks)]
        yield [found[rank] for found, rank in zip(lists, ranks, strict=True)]
        for place, (found, rank) in enumerate(zip(lists, ranks, strict=True)):
            if place >= raised and rank + 1 < len(found):
                step = found[rank].score - found[rank + 1].score
                heapq.heappush(queue, (loss + step, ranks, place))


def _added(first: dict[str, float], second: dict[str, float]) -> dict[str, float]:
    return {name: score + second[name] for name, score in first.items()}


def _under(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): t for name, t in tensors.items() if name.startswith(prefix)}
