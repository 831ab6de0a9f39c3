"""Beam search over the ways to cover a sentence with phrases, as a Numba kernel.

Stack k holds hypotheses that have translated k source words. Two are recombined when they have
the same coverage, last position and language-model state, and a stack keeps the `beam` with the
best score plus estimate for the rest. A coverage is the first untranslated position and a bit
mask of the positions from there on, so time and memory are linear in the sentence's length.
"""

import heapq

import numpy as np

from latentfit.cpu import kernel
from translation.decoding.lattice import NO_ARC, Arc, best_paths
from translation.decoding.lm_table import advance
from translation.lm.symbols import END

MAX_WINDOW = 20

_CONTEXT_GAIN = 2.0
"""Nats by which context is assumed, at most, to raise an option's language-model estimate."""


@kernel
def search(
    spans: np.ndarray,
    options: np.ndarray,
    slots: np.ndarray,
    states: np.ndarray,
    start_state: int,
    jump_weight: float,
    beam: int,
    window: int,
    n_best: int,
) -> np.ndarray:
    """The `n_best` best different translations of one sentence, as `best_paths` gives them.

    `spans[start, width - 1]` is the range of `options` for those source words, best first. A
    phrase may be taken out of order if it ends within `window` words of the first untranslated.
    """
    length, max_width = spans.shape[:2]
    gaps, tails = _estimates(spans, options, window)
    # A node: score, estimate for the rest, first untranslated, mask, end, state, latest arc.
    nodes = [(0.0, 0.0, 0, 0, 0, start_state, NO_ARC)]
    arcs = [Arc(0, 0, 0, 0.0, 0.0, NO_ARC)][:0]
    stacks = np.zeros((length + 1, beam), np.int64)
    sizes = np.ones(length + 1, np.int64)

    for covered in range(1, length + 1):
        opened = len(nodes)
        node_of = {-1: -1}
        leaders = [-np.inf] * beam  # A heap of the best priorities; its root is the threshold.
        for rank in range(beam):
            for width in range(1, min(max_width, covered) + 1):
                if rank >= sizes[covered - width]:
                    continue
                parent = stacks[covered - width, rank]
                score, _, first, mask, end, state, _ = nodes[parent]
                for start in range(first, min(first + max(window - width, 0), length - width) + 1):
                    low, high = spans[start, width - 1, 0], spans[start, width - 1, 1]
                    bits = ((1 << width) - 1) << (start - first)
                    if low == high or mask & bits:
                        continue
                    new_first, new_mask, new_end = first, mask | bits, start + width
                    while new_mask & 1:
                        new_first, new_mask = new_first + 1, new_mask >> 1
                    jump = start - end
                    move = jump_weight * abs(jump)
                    rest = _rest(gaps, tails, new_first, new_mask)
                    if covered < length:
                        rest += jump_weight * abs(new_first - new_end)
                    place = new_mask << 6 | (new_end - new_first + MAX_WINDOW)

                    for index in range(low, high):
                        option = options[index]
                        if score + move + option["estimate"] + rest + _CONTEXT_GAIN < leaders[0]:
                            break
                        lm, new_state = 0.0, state
                        for k in range(option["length"]):
                            word = np.int64(option["lm_words"][k])
                            log_prob, new_state = advance(slots, states, new_state, word)
                            lm += log_prob
                        key = place << 32 | new_state
                        if covered == length:
                            lm += advance(slots, states, new_state, np.int64(END))[0]
                            key = 0
                        gain = move + option["score"] + option["turns"][np.sign(jump) + 1] + lm
                        if score + gain + rest < leaders[0]:
                            continue
                        node = node_of.setdefault(key, len(nodes))
                        best, earlier = score + gain, NO_ARC
                        if node == len(nodes):
                            heapq.heapreplace(leaders, best + rest)
                            nodes.append(nodes[0])
                        else:
                            best, earlier = max(best, nodes[node][0]), nodes[node][6]
                        nodes[node] = best, rest, new_first, new_mask, new_end, new_state, len(arcs)
                        arcs.append(Arc(parent, index, jump, gain, lm, earlier))

        ranked = [(-nodes[node][0] - nodes[node][1], node) for node in range(opened, len(nodes))]
        heapq.heapify(ranked)
        sizes[covered] = min(beam, len(ranked))
        for rank in range(sizes[covered]):
            stacks[covered, rank] = heapq.heappop(ranked)[1]
    return best_paths(nodes, arcs, options, n_best)


@kernel
def _estimates(spans: np.ndarray, options: np.ndarray, window: int) -> tuple[np.ndarray, ...]:
    """The best estimate for each run of up to `window` words, and for each end of the sentence."""
    length, max_width = spans.shape[:2]
    gaps = np.zeros((length + 1, window + 1))
    tails = np.zeros(length + 1)
    for start in range(length - 1, -1, -1):
        tails[start] = -np.inf
        for size in range(1, window + 1):
            gaps[start, size] = -np.inf
        for width in range(1, min(max_width, length - start) + 1):
            if spans[start, width - 1, 0] < spans[start, width - 1, 1]:
                best = options[spans[start, width - 1, 0]]["estimate"]
                tails[start] = max(tails[start], best + tails[start + width])
                for size in range(width, window + 1):
                    joined = best + gaps[start + width, size - width]
                    gaps[start, size] = max(gaps[start, size], joined)
    return gaps, tails


@kernel
def _rest(gaps: np.ndarray, tails: np.ndarray, first: int, mask: int) -> float:
    """The estimate for all the words that a coverage leaves untranslated."""
    total, run = 0.0, 0
    while mask:
        if mask & 1:
            total, run = total + gaps[first - run, run], 0
        else:
            run += 1
        first, mask = first + 1, mask >> 1
    return total + tails[first]
