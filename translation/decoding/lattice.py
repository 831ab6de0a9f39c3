"""The best different word sequences in the lattice that a phrase search leaves behind."""

import heapq
from typing import NamedTuple

import numpy as np

from latentfit.cpu import kernel

NO_ARC = -1
STEP = np.dtype([("path", np.int32), ("option", np.int32), ("jump", np.int32), ("lm", np.float64)])
"""One phrase of a path. Paths are numbered from the best, and their steps come in output order."""

_HASH_MULTIPLIER = 0x5851F42D4C957F2D


class Arc(NamedTuple):
    """A way into a node. `earlier` is the node's previous way in, or NO_ARC."""

    parent: int
    option: int
    jump: int
    gain: float
    lm: float
    earlier: int


@kernel
def best_paths(nodes: list, arcs: list[Arc], options: np.ndarray, n_best: int) -> np.ndarray:
    """The `STEP`s of the best paths from the first node to the last that spell different words.

    An A* search from the end, guided by each node's exact best score from the start. Of the
    endings that spell the same words from the same node, only the first found can matter.
    """
    # An ending: its node, its score, a hash of its words, its first arc, the ending after that.
    endings = [(len(nodes) - 1, 0.0, 1, NO_ARC, 0)]
    queue = [(0.0, 0)]
    seen = {-1: -1}
    steps = [(0, 0)][:0]
    found = 0
    while queue and found < n_best:
        ending = heapq.heappop(queue)[1]
        node, score, spelling, _, _ = endings[ending]
        if seen.setdefault(spelling * _HASH_MULTIPLIER + node, ending) != ending:
            continue
        if node == 0:
            while ending:
                steps.append((found, endings[ending][3]))
                ending = endings[ending][4]
            found += 1
        way_in = nodes[node][6]
        while way_in != NO_ARC:
            arc = arcs[way_in]
            option, longer = options[arc.option], spelling
            for k in range(option["length"] - 1, -1, -1):
                longer = (longer ^ longer >> 29) * _HASH_MULTIPLIER + option["words"][k] + 1
            heapq.heappush(queue, (-(nodes[arc.parent][0] + arc.gain + score), len(endings)))
            endings.append((arc.parent, arc.gain + score, longer, way_in, ending))
            way_in = arc.earlier

    result = np.empty(len(steps), STEP)
    for place, (path, index) in enumerate(steps):
        step, arc = result[place], arcs[index]
        step["path"], step["option"], step["jump"], step["lm"] = path, arc.option, arc.jump, arc.lm
    return result
