"""How many threads a piece of work is worth."""

from latentfit.cpu import thread_count

_CELLS_PER_THREAD = 20_000


def threads_for(cells: int) -> int:
    return max(1, min(thread_count(), cells // _CELLS_PER_THREAD))
