"""Beam search for the noisy channel, as a Numba kernel.

For one output length it maximises log P(e) + Σ_j max_i log [T(g_j | e_i) D(i | j)], writing e from
left to right. Any word may stand at any position, so reordering needs no moves of its own. A
hypothesis carries, for each source word j, the best term that its words so far (or NULL) offer.
"""

import heapq

import numpy as np

from latentfit.cpu import kernel
from translation.decoding.lm_table import advance
from translation.lm.symbols import END


@kernel(fastmath=True)
def search(
    log_t: np.ndarray,
    log_d: np.ndarray,
    null_terms: np.ndarray,
    hopes: np.ndarray,
    ceilings: np.ndarray,
    lm_words: np.ndarray,
    slots: np.ndarray,
    states: np.ndarray,
    start_state: int,
    beam: int,
    n_best: int,
) -> tuple[np.ndarray, np.ndarray]:
    """The `n_best` best outputs as candidate numbers [n, I], and their log P(e) [n].

    `log_t` is [candidates, J], `log_d` [I, J] and `null_terms` [J]. `ceilings` [I, J] bounds the
    term that any position after i can offer word j, and `hopes` [I, J] estimates it, with the
    language model's price: the future cost by which hypotheses are ranked.
    """
    length, width = log_d.shape
    n_candidates = len(log_t)
    lm, state = np.zeros((2, beam)), np.full((2, beam), start_state)
    terms = np.empty((2, beam, width))
    for j in range(width):
        terms[0, 0, j] = null_terms[j]
    history = np.empty((length, beam), np.int64)  # parent * n_candidates + candidate
    size = 1

    for i in range(length):
        old, new, is_last = i % 2, 1 - i % 2, i == length - 1
        room = n_best if is_last else beam
        leaders = [-np.inf] * (2 * room)  # Twice the room, since recombination will remove some.
        queue = [(0.0, 0, 0.0, 0)][:0]
        for parent in range(size):
            for candidate in range(n_candidates):
                outlook = lm[old, parent]
                for j in range(width):
                    offered = max(log_t[candidate, j] + log_d[i, j], hopes[i, j])
                    outlook += max(terms[old, parent, j], offered)
                if outlook < leaders[0]:
                    continue
                gain, after = advance(slots, states, state[old, parent], lm_words[candidate])
                if is_last:
                    gain += advance(slots, states, after, np.int64(END))[0]
                if outlook + gain >= leaders[0]:
                    heapq.heapreplace(leaders, outlook + gain)
                    choice = parent * n_candidates + candidate
                    heapq.heappush(queue, (-outlook - gain, choice, lm[old, parent] + gain, after))

        size = 0
        while queue and size < min(room, beam):
            _, history[i, size], lm[new, size], state[new, size] = heapq.heappop(queue)
            parent, candidate = divmod(history[i, size], n_candidates)
            for j in range(width):
                terms[new, size, j] = max(terms[old, parent, j], log_t[candidate, j] + log_d[i, j])
            # Recombination: n_best rivals that win however the sentence goes on make it useless.
            winners = 0
            for rival in range(size):
                if state[new, rival] == state[new, size]:
                    lead = lm[new, rival] - lm[new, size]
                    for j in range(width):
                        theirs, ours = terms[new, rival, j], terms[new, size, j]
                        lead += min(
                            theirs - ours, max(theirs, ceilings[i, j]) - max(ours, ceilings[i, j])
                        )
                    winners += lead >= 0
            size += winners < n_best

    outputs = np.empty((size, length), np.int64)
    for rank in range(size):
        place = rank
        for i in range(length - 1, -1, -1):
            place, outputs[rank, i] = divmod(history[i, place], n_candidates)
    return outputs, lm[length % 2, :size]
