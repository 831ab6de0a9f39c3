"""Beam search over the ways to cover a sentence with phrases, as a Numba kernel.

Stack k holds hypotheses that have translated k source words. Two are recombined when they have
the same coverage, last position and language-model state, and a stack keeps the `beam` with the
best score plus estimate for the rest. A coverage is the first untranslated position and a bit
mask of the positions from there on, so time and memory are linear in the sentence's length.
"""

import numpy as np

from latentfit.cpu import kernel
from translation.decoding import heap
from translation.decoding.lattice import ARC, ENDING, FULL, NO_ARC, NODE, best_paths, bucket
from translation.decoding.lm_table import LmTable, advance
from translation.lm.symbols import END

MAX_WINDOW = 20

_FIRST_ROOM = 8
"""Arcs for each place in a stack. A search that needs more starts again with twice the room."""
_CONTEXT_GAIN = 2.0
"""Nats by which context is assumed, at most, to raise an option's language-model estimate."""


def search(
    spans: np.ndarray,
    reach: np.ndarray,
    movable: np.ndarray,
    options: np.ndarray,
    lm: LmTable,
    jump_weight: float,
    beam: int,
    n_best: int,
) -> np.ndarray:
    """The `ARC`s of one sentence's `n_best` best different translations, each in output order.

    `spans[start, width - 1]` is the range of `options` for those source words, best first.
    While `first` is untranslated, a later phrase may be taken if it ends by `reach[first]` and by
    `movable[start]`.
    """
    length = len(spans)
    gaps, tails = np.full((length + 1, MAX_WINDOW + 1), -np.inf), np.full(length + 1, -np.inf)
    _estimate(spans, options, gaps, tails)
    sentence = spans, reach, movable, options, gaps, tails
    stacks, leaders = np.zeros((length + 1, beam), np.int64), np.empty(beam, heap.ENTRY)

    n_nodes, room = FULL, _power_of_two(_FIRST_ROOM * beam)
    while n_nodes == FULL:
        nodes, arcs = np.empty(room * length, NODE), np.empty(room * length, ARC)
        nodes[0] = 0, 0, 0, 0, 0, 0, lm.start, NO_ARC
        scratch = stacks, leaders, np.zeros(4 * room, np.int64)
        n_nodes = _fill_stacks(*sentence, *lm[:2], jump_weight, nodes, arcs, *scratch)
        room *= 2

    n_steps, room = FULL, _power_of_two(_FIRST_ROOM * (2 * n_best * length + 8 * beam))
    while n_steps == FULL:
        steps = np.empty(room, np.int64)
        endings, queue = np.empty(room, ENDING), np.empty(room, heap.ENTRY)
        seen = np.zeros(2 * room, np.int64)
        n_steps = best_paths(nodes[:n_nodes], arcs, options, n_best, endings, queue, seen, steps)
        room *= 2
    return arcs[steps[:n_steps]]


def _power_of_two(size: int) -> int:
    return 1 << size.bit_length()


@kernel(allocates=False)
def _fill_stacks(
    spans: np.ndarray,
    reach: np.ndarray,
    movable: np.ndarray,
    options: np.ndarray,
    gaps: np.ndarray,
    tails: np.ndarray,
    slots: np.ndarray,
    states: np.ndarray,
    jump_weight: float,
    nodes: np.ndarray,
    arcs: np.ndarray,
    stacks: np.ndarray,
    leaders: np.ndarray,
    node_at: np.ndarray,
) -> int:
    """Grow the lattice from `nodes[0]`, and return the number of nodes, or FULL.

    `leaders` is a heap of the open stack's best priorities, whose root is the threshold, and
    `node_at` a hash table of its nodes. A stack that is not full ends with a 0.
    """
    length, max_width, beam = spans.shape[0], spans.shape[1], len(leaders)
    n_nodes, n_arcs = np.int64(1), 0
    for covered in range(1, length + 1):
        opened = n_nodes
        for rank in range(beam):
            leaders[rank]["priority"] = -np.inf
        for rank in range(beam):
            for width in range(1, min(max_width, covered) + 1):
                parent = stacks[covered - width, rank]
                if parent == 0 and (rank or covered > width):
                    continue
                old = nodes[parent]
                first = np.int64(old["first"])
                for start in range(first, max(first, reach[first] - width) + 1):
                    low, high = spans[start, width - 1, 0], spans[start, width - 1, 1]
                    bits = ((1 << width) - 1) << (start - first)
                    if low == high or old["mask"] & bits:
                        continue
                    if start > first and start + width > movable[start]:
                        continue
                    new_first, mask, end = first, old["mask"] | bits, start + width
                    while mask & 1:
                        new_first, mask = new_first + 1, mask >> 1
                    jump = start - old["end"]
                    move, turn = jump_weight * abs(jump), (jump >= 0) + (jump > 0)
                    rest = _rest(gaps, tails, new_first, mask)
                    if covered < length:
                        rest += jump_weight * abs(new_first - end)
                    coverage = mask << 6 | (end - new_first + MAX_WINDOW)

                    for index in range(low, high):
                        option, needed = (
                            options[index],
                            leaders[0]["priority"] - old["score"] - rest,
                        )
                        if move + option["estimate"] + _CONTEXT_GAIN < needed:
                            break
                        lm, state = 0.0, np.int64(old["state"])
                        for k in range(option["length"] + (covered == length)):
                            word = option["lm_words"][k] if k < option["length"] else END
                            log_prob, state = advance(slots, states, state, word)
                            lm += log_prob
                        gain = move + option["score"] + option["turns"][turn] + lm
                        if gain < needed:
                            continue
                        if n_arcs + 1 >= len(arcs) or 2 * (n_nodes - opened) > len(node_at):
                            return FULL

                        key = 0 if covered == length else coverage << 32 | state
                        place = bucket(key, node_at)
                        while node_at[place] >= opened and nodes[node_at[place]]["key"] != key:
                            place = place + 1 & len(node_at) - 1
                        score = old["score"] + gain
                        if node_at[place] < opened:
                            node_at[place], new = n_nodes, nodes[n_nodes]
                            new["score"], new["rest"], new["key"] = score, rest, key
                            new["first"], new["mask"], new["end"] = new_first, mask, end
                            new["state"], new["arc"] = state, NO_ARC
                            heap.replace_lowest(leaders, beam, score + rest, n_nodes)
                            n_nodes += 1
                        new, arc = nodes[node_at[place]], arcs[n_arcs]
                        arc["gain"], arc["lm"], arc["earlier"] = gain, lm, new["arc"]
                        arc["parent"], arc["option"], arc["jump"] = parent, index, jump
                        new["score"], new["arc"] = max(new["score"], score), n_arcs
                        n_arcs += 1

        size = np.int64(0)
        for node in range(opened, n_nodes):
            priority = nodes[node]["score"] + nodes[node]["rest"]
            size = heap.keep_highest(leaders, size, beam, priority, node)
        heap.drain(leaders, size, stacks[covered])
    return int(n_nodes)


@kernel(allocates=False)
def _estimate(spans: np.ndarray, options: np.ndarray, gaps: np.ndarray, tails: np.ndarray) -> None:
    """Fill in the best estimate for each run of words [start, size], and each end [start]."""
    length = len(spans)
    gaps[length, 0] = tails[length] = 0
    for start in range(length - 1, -1, -1):
        gaps[start, 0] = 0
        for width in range(1, spans.shape[1] + 1):
            if spans[start, width - 1, 0] < spans[start, width - 1, 1]:
                best = options[spans[start, width - 1, 0]]["estimate"]
                tails[start] = max(tails[start], best + tails[start + width])
                for size in range(width, MAX_WINDOW + 1):
                    joined = best + gaps[start + width, size - width]
                    gaps[start, size] = max(gaps[start, size], joined)


@kernel(allocates=False)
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
