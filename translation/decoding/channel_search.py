"""Beam search for the noisy channel, as a Numba kernel.

For one output length it maximises log P(e) + Σ_j max_i log [T(g_j | e_i) D(i | j)], writing e from
left to right. Any word may stand at any position, so reordering needs no moves of its own. A
hypothesis carries, for each source word j, the best term that its words so far (or NULL) offer.
"""

from typing import NamedTuple

import numpy as np

from latentfit.cpu import kernel
from translation.decoding import heap
from translation.decoding.lm_table import LmTable, advance
from translation.lm.symbols import END

_CACHED = 4096
_HYPOTHESIS = np.dtype(
    [("lm", np.float64), ("state", np.int64), ("parent", np.int32), ("word", np.int32)]
)


class Outputs(NamedTuple):
    """Sentences as candidate numbers [n, I], their log P(e) [n], and the sum of their terms [n]."""

    words: np.ndarray
    lm: np.ndarray
    best_alignment: np.ndarray


class Prices(NamedTuple):
    """A cache of log P(candidate | state), a row for each of the `states` met last."""

    lm_words: np.ndarray
    states: np.ndarray
    rows: np.ndarray

    @classmethod
    def of(cls, lm_words: np.ndarray) -> "Prices":
        return cls(lm_words, np.full(_CACHED, -1), np.empty((_CACHED, len(lm_words))))


def search(
    log_t: np.ndarray,
    log_d: np.ndarray,
    null_terms: np.ndarray,
    hopes: np.ndarray,
    ceilings: np.ndarray,
    prices: Prices,
    lm: LmTable,
    beam: int,
    n_best: int,
) -> Outputs:
    """The `n_best` best outputs of one length.

    `log_t` is [J, candidates], `log_d` [I, J] and `null_terms` [J]. `ceilings` [I, J] bounds the
    term that any position after i can offer word j, and `hopes` [I, J] estimates it, with the
    language model's price: the future cost by which hypotheses are ranked.
    """
    length, room = len(log_d), max(beam, n_best)
    stacks, terms = np.zeros((length + 1, room), _HYPOTHESIS), np.empty((2, room, len(log_t)))
    stacks["state"][0, 0], terms[0, 0] = lm.start, null_terms
    # Twice the room, since recombination will remove some.
    scratch = np.empty(2 * room, heap.ENTRY), np.empty(2 * room, np.int64), np.empty(log_t.shape[1])
    words = np.empty((n_best, length), np.int64)
    size = _fill_stacks(
        log_t, log_d, hopes, ceilings, *prices, *lm[:2], beam, stacks, terms, *scratch, words
    )
    return Outputs(words[:size], stacks["lm"][length, :size], terms[length % 2, :size].sum(1))


@kernel(fastmath=True, allocates=False)
def _fill_stacks(
    log_t: np.ndarray,
    log_d: np.ndarray,
    hopes: np.ndarray,
    ceilings: np.ndarray,
    lm_words: np.ndarray,
    priced_states: np.ndarray,
    prices: np.ndarray,
    slots: np.ndarray,
    states: np.ndarray,
    beam: int,
    stacks: np.ndarray,
    terms: np.ndarray,
    leaders: np.ndarray,
    ranked: np.ndarray,
    outlooks: np.ndarray,
    words: np.ndarray,
) -> int:
    """Grow the hypotheses from `stacks[0, 0]`, spell the best in `words`, and return how many."""
    length, width = log_d.shape
    n_candidates, n_best, size = len(lm_words), len(words), 1
    for i in range(length):
        old, new, is_last = i % 2, 1 - i % 2, i == length - 1
        room, n_leaders = n_best if is_last else beam, np.int64(0)
        for parent in range(size):
            state, lm = stacks[i, parent]["state"], stacks[i, parent]["lm"]
            row = state % _CACHED
            if priced_states[row] != state:
                priced_states[row] = state
                for word in range(n_candidates):
                    prices[row, word] = advance(slots, states, state, lm_words[word])[0]
            for word in range(n_candidates):
                outlooks[word] = lm + prices[row, word]
            for j in range(width):
                secured, position = max(terms[old, parent, j], hopes[i, j]), log_d[i, j]
                for word in range(n_candidates):
                    outlooks[word] += max(secured, log_t[j, word] + position)
            for word in range(n_candidates):
                priority, choice = outlooks[word], parent * n_candidates + word
                if n_leaders == 2 * room and priority <= leaders[0]["priority"]:
                    continue
                if is_last:
                    priority += _step(slots, states, state, lm_words[word], is_last)[0]
                    priority -= prices[row, word]
                n_leaders = heap.keep_highest(leaders, n_leaders, 2 * room, priority, choice)
        heap.drain(leaders, n_leaders, ranked)

        size = 0
        for place in range(n_leaders):
            if size == room:
                break
            parent, word = ranked[place] // n_candidates, ranked[place] % n_candidates
            before, after = stacks[i, parent], stacks[i + 1, size]
            gain, after["state"] = _step(slots, states, before["state"], lm_words[word], is_last)
            after["lm"], after["parent"], after["word"] = before["lm"] + gain, parent, word
            for j in range(width):
                terms[new, size, j] = max(terms[old, parent, j], log_t[j, word] + log_d[i, j])
            # Recombination: n_best rivals that win however the sentence goes on make it useless.
            winners = 0
            for rival in range(size):
                if stacks[i + 1, rival]["state"] == after["state"]:
                    lead = stacks[i + 1, rival]["lm"] - after["lm"]
                    for j in range(width):
                        theirs, ours, top = (
                            terms[new, rival, j],
                            terms[new, size, j],
                            ceilings[i, j],
                        )
                        lead += min(theirs - ours, max(theirs, top) - max(ours, top))
                    winners += lead >= 0
            size += winners < n_best

    for rank in range(size):
        place = rank
        for i in range(length, 0, -1):
            words[rank, i - 1], place = stacks[i, place]["word"], stacks[i, place]["parent"]
    return size


@kernel(allocates=False)
def _step(
    slots: np.ndarray, states: np.ndarray, state: int, word: int, is_last: bool
) -> tuple[float, int]:
    """`advance`, and past the end of the sentence too after its last word."""
    log_prob, state = advance(slots, states, state, word)
    if is_last:
        log_prob += advance(slots, states, state, np.int64(END))[0]
    return log_prob, state
