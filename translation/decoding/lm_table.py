"""A language model as a finite-state machine in a hash table, for the search kernels.

A state is the longest n-gram that can still change a later probability, so hypotheses that differ
only in older words share a state and can be recombined.
"""

import math
from typing import NamedTuple

import numpy as np
import torch

from latentfit.cpu import kernel
from translation.lm.arpa import LOG_ZERO
from translation.lm.model import LanguageModel
from translation.lm.symbols import START
from translation.ngrams import ROOT

LOG_FLOOR = LOG_ZERO * math.log(10)
"""The least log-probability: finite, so that impossible sentences can still be ranked."""

_EMPTY = -1
_SLOT = np.dtype([("key", np.int64), ("log_prob", np.float32), ("state", np.int32)])
_STATE = np.dtype([("backoff", np.float32), ("shorter", np.int32)])
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class LmTable(NamedTuple):
    """`slots` holds each n-gram's score and the state after it; `states` how each backs off."""

    slots: np.ndarray
    states: np.ndarray
    start: int


def build_table(lm: LanguageModel) -> LmTable:
    ngrams, shorter = lm.ngrams, lm.ngrams.suffixes()
    matters = (torch.bincount(ngrams.prefixes, minlength=len(ngrams)) > 0) | (lm.backoffs != 0)
    matters[ngrams.levels[-1]] = False
    after = torch.arange(len(ngrams), device=shorter.device)
    for level in ngrams.levels:
        after[level] = after[level].where(matters[level], after[shorter[level]])

    states = np.empty(len(ngrams), _STATE)
    states["backoff"], states["shorter"] = lm.backoffs.clamp(min=LOG_FLOOR).cpu(), shorter.cpu()
    entries = np.empty(len(ngrams), _SLOT)
    entries["key"] = (ngrams.prefixes << 32 | ngrams.last_words).cpu()
    entries["log_prob"], entries["state"] = lm.log_probs.clamp(min=LOG_FLOOR).cpu(), after.cpu()
    return LmTable(_hashed(entries[1:]), states, int(after[START + 1]))


def _hashed(entries: np.ndarray) -> np.ndarray:
    """Linear probing, laid out at once. The last third is spare, so a probe never wraps."""
    size = 3 * len(entries) + 3
    homes = _home.py_func(entries["key"], size).astype(np.int64)
    order, ranks = np.argsort(homes), np.arange(len(entries))
    slots = np.zeros(size, _SLOT)
    slots["key"] = _EMPTY
    slots[np.maximum.accumulate(homes[order] - ranks) + ranks] = entries[order]
    return slots


@kernel(inline=True)
def _home(key: int, size: int) -> np.uint64:
    mixed = (np.uint64(key) * _MULTIPLIER) >> np.uint64(32)
    return (mixed * np.uint64(size // 3 * 2)) >> np.uint64(32)


@kernel(allocates=False)
def advance(
    slots: np.ndarray, states: np.ndarray, state: np.int64, word: int
) -> tuple[float, np.int64]:
    """log P(word | state), and the state after the word."""
    log_prob = 0.0
    while True:
        key = state << 32 | word
        place = np.int64(_home(key, len(slots)))
        while slots[place]["key"] != key and slots[place]["key"] != _EMPTY:
            place += 1
        if slots[place]["key"] == key or state == ROOT:
            return log_prob + slots[place]["log_prob"], np.int64(slots[place]["state"])
        log_prob += states[state]["backoff"]
        state = np.int64(states[state]["shorter"])
