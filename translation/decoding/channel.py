"""The plain noisy channel: IBM Model 2 and a language model, with no weights."""

import math
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np
from torch import Tensor

from translation.aligner import Aligner
from translation.decoding import channel_search
from translation.decoding.spelling import Spelling
from translation.decoding.text import digits_of
from translation.decoding.translator import Found, Translator, on_threads
from translation.lm import symbols
from translation.lm.model import LanguageModel
from translation.vocabulary import UNKNOWN

FLOOR = 1e-12
"""The least value of T and of D, so that every sentence has a translation."""

_RESCORED = 4  # outputs that are scored again, with the sum over alignments
_DOUBT = 1.6  # the power of D in the hope for a word left until later: its place may be taken


class _Problem(NamedTuple):
    """A sentence's candidate words, log T [J, candidates], and log T of NULL [J]."""

    words: list[str]
    log_t: np.ndarray
    log_null: np.ndarray


class NoisyChannel(Translator):
    """Maximises P(e) P(|g| given |e|) max over a of P(g, a | e), then ranks the best few outputs
    by P(e) P(|g| given |e|) P(g | e).

    |g| is Poisson with mean `length_ratio` × |e|. The search tries the lengths within
    `length_slack` of |g| / `length_ratio`, and sequences of the `words_per_token` likeliest
    translations of each source word and the `n_fillers` most frequent target words.
    """

    model = "ibm2"
    default_beam = 50
    max_tokens = 250

    words_per_token = 3
    n_fillers = 4
    length_slack = 2

    def __init__(
        self, spelling: Spelling, lm: LanguageModel, aligner: Aligner, length_ratio: float
    ) -> None:
        super().__init__(spelling, lm)
        self.aligner, self.length_ratio = aligner.cpu(), length_ratio
        self._lexicon = lexicon = self.aligner.lexicon("reverse")
        self._lm_words = symbols.encode(lexicon.given_vocabulary.words, lm.vocabulary)
        keys = lexicon.generated.astype(np.int64) * len(self._lm_words) + lexicon.given
        order = keys.argsort()
        self._keys, self._probs = keys[order], lexicon.probability[order].astype(np.float64)
        self._unigrams = self.lm.log_probs[1 : 1 + len(lm.vocabulary)].numpy().clip(min=-30)
        self._joint = self._probs * np.exp(self._unigrams[self._lm_words])[lexicon.given[order]]

    def candidate_lengths(self, n_tokens: int) -> range:
        expected = max(1, round(n_tokens / self.length_ratio))
        return range(max(1, expected - self.length_slack), expected + self.length_slack + 1)

    def candidate_words(self, tokens: list[str]) -> list[str]:
        """The words from which translations of these tokens are made."""
        targets = self._lexicon.given_vocabulary.words
        words = targets[: self.n_fillers]
        for token, number in zip(tokens, self._numbers(tokens).tolist(), strict=True):
            if number == UNKNOWN:
                words.append(token)
                continue
            first, stop = self._keys.searchsorted(np.array([number, number + 1]) * len(targets))
            joint = self._joint[first:stop].copy()
            for _ in range(min(self.words_per_token, len(joint))):
                best = joint.argmax()
                words.append(targets[self._keys[first + best] % len(targets)])
                joint[best] = -1
        return list(dict.fromkeys(words))

    def search(self, sentences: list[list[str]], n: int, beam: int) -> list[list[Found]]:
        lm_table, n_kept = self._lm_table, max(n, _RESCORED)
        log_distortion = cache(self._log_distortion)

        def search(sentence: int) -> list[Found]:
            problem, n_tokens = self._problem(sentences[sentence]), len(sentences[sentence])
            lm_words = symbols.encode(problem.words, self.lm.vocabulary)
            prices, unigrams = channel_search.Prices.of(lm_words), self._unigrams[lm_words]
            affordable = (problem.log_t + (unigrams - unigrams.max())).max(1)
            found = []
            for length in self.candidate_lengths(n_tokens):
                log_d, later = log_distortion(length, n_tokens)
                outputs = channel_search.search(
                    problem.log_t,
                    log_d[1:],
                    problem.log_null + log_d[0],
                    _DOUBT * later + affordable,
                    later + problem.log_t.max(1),
                    prices,
                    lm_table,
                    int(beam),
                    n_kept,
                )
                mean = self.length_ratio * length
                poisson = n_tokens * math.log(mean) - mean - math.lgamma(n_tokens + 1)
                for words, lm, best in zip(*(part.tolist() for part in outputs), strict=True):
                    found.append((words, {"lm": lm, "length": poisson, "best_alignment": best}))
            found.sort(key=lambda one: -search_objective(one[1]))
            rescored = [
                _rescored(problem, words, log_distortion(len(words), n_tokens)[0], scores)
                for words, scores in found[:n_kept]
            ]
            return sorted(rescored, key=lambda one: -one.score)[:n]

        return on_threads(search, [len(tokens) ** 2 for tokens in sentences])

    def _log_distortion(self, length: int, n_tokens: int) -> tuple[np.ndarray, np.ndarray]:
        """log D [1 + I, J] with NULL first, and its greatest value after each position [I, J]."""
        log_d = _log(self.aligner.distortion("reverse", length, n_tokens).numpy().T)
        later = np.full_like(log_d[1:], -np.inf)
        later[:-1] = np.maximum.accumulate(log_d[:1:-1])[::-1]
        return log_d, later

    def _problem(self, tokens: list[str]) -> _Problem:
        words, generated = self.candidate_words(tokens), self._numbers(tokens)
        given = self._lexicon.given_vocabulary.encode(words)[:, None]
        wanted = generated * len(self._lm_words) + given
        places = self._keys.searchsorted(wanted).clip(max=len(self._keys) - 1)
        probs = self._probs[places] * ((self._keys[places] == wanted) & (given != UNKNOWN))
        for j in np.flatnonzero(generated == UNKNOWN):
            probs[words.index(tokens[j]), j] = 1
        return _Problem(
            words, _log(probs.T), _log(self._lexicon.null[generated] * (generated != UNKNOWN))
        )

    def _numbers(self, tokens: list[str]) -> np.ndarray:
        """Each token's number in the lexicon; UNKNOWN for one that is copied, as numbers are."""
        numbers = self._lexicon.generated_vocabulary.encode(tokens).astype(np.int64)
        numbers[[bool(digits_of(token)) for token in tokens]] = UNKNOWN
        return numbers

    def _state(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        tensors, description = self.aligner.state()
        return {"aligner": description, "length_ratio": self.length_ratio}, tensors

    @classmethod
    def _from_state(
        cls,
        spelling: Spelling,
        lm: LanguageModel,
        config: dict[str, Any],
        tensors: dict[str, Tensor],
    ) -> Self:
        if not 1e-4 < config["length_ratio"] < 1e4:
            raise ValueError("its length ratio is out of range")
        return cls(
            spelling, lm, Aligner.from_state(tensors, config["aligner"]), config["length_ratio"]
        )


def search_objective(scores: dict[str, float]) -> float:
    """log P(e) P(|g| given |e|) max over a of P(g, a | e), from a translation's scores."""
    return scores["lm"] + scores["length"] + scores["best_alignment"]


def _rescored(
    problem: _Problem, words: list[int], log_d: np.ndarray, scores: dict[str, float]
) -> Found:
    """The output, scored with the sum over alignments."""
    terms = np.vstack([problem.log_null, problem.log_t[:, words].T]) + log_d
    channel = float(np.log(np.exp(terms).sum(0)).sum())
    total = scores["lm"] + scores["length"] + channel
    return Found([problem.words[word] for word in words], total, scores | {"channel": channel})


def _log(probs: np.ndarray) -> np.ndarray:
    return np.log(np.ascontiguousarray(probs, np.float64).clip(min=FLOOR))
