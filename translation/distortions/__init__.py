"""Where a word's translation is likely to stand: one distribution for each aligner."""

from translation.distortions.base import Distortion
from translation.distortions.diagonal import DiagonalPull, Uniform
from translation.distortions.jumps import JumpWidths
from translation.distortions.lengths import LengthTable

KINDS: dict[str, type[Distortion]] = {
    kind.model: kind for kind in (Uniform, LengthTable, DiagonalPull, JumpWidths)
}

__all__ = ["KINDS", "DiagonalPull", "Distortion", "JumpWidths", "LengthTable", "Uniform"]
