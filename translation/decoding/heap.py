"""A binary heap in an array, the lowest priority first, for the search kernels.

`heapq` takes Numba seconds to compile for each kind of entry.
"""

import numpy as np

from latentfit.cpu import kernel

ENTRY = np.dtype([("priority", np.float64), ("item", np.int64)])


@kernel(allocates=False)
def push(heap: np.ndarray, size: int, priority: float, item: int) -> None:
    """Add an entry to a heap that has `size` of them."""
    place = size
    while place and priority < heap[(place - 1) >> 1]["priority"]:
        heap[place] = heap[(place - 1) >> 1]
        place = (place - 1) >> 1
    heap[place]["priority"], heap[place]["item"] = priority, item


@kernel(allocates=False)
def replace_lowest(heap: np.ndarray, size: int, priority: float, item: int) -> None:
    """Put a new entry in place of the lowest."""
    place, child = 0, 1
    while child < size:
        child += child + 1 < size and heap[child + 1]["priority"] < heap[child]["priority"]
        if heap[child]["priority"] >= priority:
            break
        heap[place] = heap[child]
        place, child = child, 2 * child + 1
    heap[place]["priority"], heap[place]["item"] = priority, item


@kernel(allocates=False)
def pop(heap: np.ndarray, size: int) -> int:
    """Take the lowest item out of a heap that has `size` of them."""
    item = heap[0]["item"]
    replace_lowest(heap, size - 1, heap[size - 1]["priority"], heap[size - 1]["item"])
    return item


@kernel(allocates=False)
def keep_highest(heap: np.ndarray, size: int, room: int, priority: float, item: int) -> int:
    """Offer an entry to a heap that keeps the `room` highest, and return its new size."""
    if size < room:
        push(heap, size, priority, item)
        return size + 1
    if priority > heap[0]["priority"]:
        replace_lowest(heap, size, priority, item)
    return size


@kernel(allocates=False)
def drain(heap: np.ndarray, size: int, items: np.ndarray) -> None:
    """Empty a heap into `items`, the highest first."""
    for left in range(size, 0, -1):
        items[left - 1] = pop(heap, left)
