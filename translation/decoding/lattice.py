"""The best different word sequences in the lattice that a phrase search leaves behind."""

import numpy as np

from latentfit.cpu import kernel
from translation.decoding import heap

NO_ARC = -1
FULL = -1
"""What a kernel returns when the arrays that it was given are too small."""

NODE = np.dtype(
    [
        ("score", np.float64),  # of the best path from the start
        ("rest", np.float64),  # the estimate for the words that are left
        ("key", np.int64),  # what two hypotheses must share to be recombined
        ("first", np.int32),  # the first untranslated position
        ("mask", np.int32),  # the translated positions from there on
        ("end", np.int32),  # where the last phrase ended
        ("state", np.int32),  # the language model's
        ("arc", np.int64),  # the latest way in
    ]
)
ARC = np.dtype(
    [
        ("gain", np.float64),
        ("lm", np.float64),
        ("parent", np.int32),
        ("option", np.int32),
        ("jump", np.int32),
        ("earlier", np.int32),  # the same node's previous way in, or NO_ARC
    ]
)
ENDING = np.dtype(
    [
        ("loss", np.float64),  # how far its best completion is behind the best path
        ("spelling", np.int64),  # a hash of its words
        ("node", np.int32),  # where it starts
        ("arc", np.int32),  # its first step
        ("next", np.int64),  # the ending after that step
    ]
)

_MULTIPLIER = 0x5851F42D4C957F2D
_HEAD_START = 1e-9  # for each step taken, so that of equally good paths one is finished first


@kernel(allocates=False)
def bucket(key: int, table: np.ndarray) -> int:
    """Where a key belongs in a hash table whose size is a power of 2."""
    return (key ^ key >> 29) * _MULTIPLIER >> 32 & len(table) - 1


@kernel(allocates=False)
def best_paths(
    nodes: np.ndarray,
    arcs: np.ndarray,
    options: np.ndarray,
    n_best: int,
    endings: np.ndarray,
    queue: np.ndarray,
    seen: np.ndarray,
    steps: np.ndarray,
) -> int:
    """Write the arcs of the best paths from the first node to the last that spell different
    words into `steps`, path after path, and return how many there are, or FULL.

    An A* search from the end, guided by each node's exact best score from the start. Of the
    endings that spell the same words from the same node, only the first found can matter:
    `seen`, a hash table of zeros with twice the room of `endings`, remembers it.
    """
    last = endings[0]
    last["loss"], last["spelling"], last["node"] = 0.0, 1, len(nodes) - 1
    queue[0]["item"] = 0
    n_endings, waiting, n_steps = np.int64(1), np.int64(1), 0
    while waiting and n_best:
        number = heap.pop(queue, waiting)
        waiting -= 1
        ending = endings[number]
        key = ending["spelling"] * _MULTIPLIER + ending["node"]
        place = bucket(key, seen)
        while seen[place] != 0 and seen[place] != key:
            place = place + 1 & len(seen) - 1
        if seen[place] == key:
            continue
        seen[place] = key

        if ending["node"] == 0:
            n_best -= 1
            step = number
            while step:
                if n_steps == len(steps):
                    return FULL
                steps[n_steps] = endings[step]["arc"]
                n_steps, step = n_steps + 1, endings[step]["next"]
        node = nodes[ending["node"]]
        way_in = node["arc"]
        while way_in != NO_ARC:
            if n_endings == len(endings):
                return FULL
            arc, longer = arcs[way_in], endings[n_endings]
            option, spelling = options[arc["option"]], ending["spelling"]
            for k in range(option["length"] - 1, -1, -1):
                spelling = (spelling ^ spelling >> 29) * _MULTIPLIER + option["words"][k] + 1
            loss = node["score"] - (nodes[arc["parent"]]["score"] + arc["gain"]) - _HEAD_START
            longer["loss"], longer["spelling"] = ending["loss"] + loss, spelling
            longer["node"], longer["arc"], longer["next"] = arc["parent"], way_in, number
            heap.push(queue, waiting, longer["loss"], n_endings)
            n_endings, waiting, way_in = n_endings + 1, waiting + 1, arc["earlier"]
    return n_steps
