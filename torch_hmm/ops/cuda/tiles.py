"""How much of a trellis one program holds. The sizes keep the compiled kernels in registers."""

from functools import cache
from typing import Literal, NamedTuple

# Wider kernels take long to compile, and the tensor ops' large products then do well.
MOST_STATES = 256
# Enough to give each of a large GPU's processors a program of many lanes.
MANY_RUNS = 2048

# What a step does with the transitions: multiply by them, add them all, or read one column.
Step = Literal["product", "log space", "column"]


class Tiles(NamedTuple):
    """A program's runs and padded states, and a block's columns in log space and in a product."""

    LANES: int
    WIDTH: int
    BLOCK: int
    PRODUCT_BLOCK: int
    num_warps: int


@cache
def tiles_for(states: int, itemsize: int, many_runs: bool, step: Step) -> Tiles:
    """Few runs get a program each, for a short step. Many share programs, for less work."""
    width = max(4, 1 << (states - 1).bit_length())
    warps = min(max(width // 16, 1), 8)
    if step == "column":
        return Tiles(max(1, 64 // width), width, 0, 0, 1)
    if width <= 8:
        return Tiles(8, width, width, width, width // 4)
    if many_runs and step == "product":
        return Tiles(16, width, 2 if width <= 64 else 1, 16, max(4, warps))
    if many_runs:
        return Tiles(4, width, 16, 0, warps)

    def columns(per_thread: int) -> int:
        return min(width, 32 * warps * per_thread // width)

    if step == "product":
        return Tiles(1, width, columns(16), columns(256 // itemsize), warps)
    return Tiles(1, width, columns(32), 0, warps)
