"""From the input's units to a model's and back, and which genes have a shape to cluster."""

from dataclasses import asdict, dataclass, replace
from typing import Any, Literal, Self, get_args

import numpy as np

from gp_cluster.genes import Genes
from latentfit.errors import InputError, check_choice

TransformChoice = Literal["auto", "log", "none"]

MIN_VALUES = 3
_GENES_FOR_DEPTHS = 1000
_LARGEST_LOGARITHM = 50


def looks_linear(values: np.ndarray) -> bool:
    """Whether the values are counts or intensities, and not logarithms."""
    seen = values[~np.isnan(values)]
    if not len(seen) or seen.min() < 0:
        return False
    skewed = seen.max() > _LARGEST_LOGARITHM and seen.mean() > 1.2 * np.median(seen)
    return bool(skewed or (seen == seen.round()).all())


@dataclass(frozen=True)
class Transform:
    """Nothing, or log₂(value / depth + offset), with a sequencing depth for each sample."""

    logarithmic: bool = False
    offset: float = 0.0
    depths: list[float] | None = None

    @classmethod
    def choose(cls, genes: Genes, choice: TransformChoice) -> Self:
        check_choice("transform", choice, get_args(TransformChoice))
        values = genes.values
        if choice == "none" or (choice == "auto" and not looks_linear(values)):
            return cls()
        counts = bool(((values == values.round()) | np.isnan(values)).all())
        # Depths assume that most genes do not change, which a short list of chosen genes breaks.
        expressed = values[(values > 0).all(1)]
        depths = None
        if counts and not genes.grid.knots and len(expressed) >= _GENES_FOR_DEPTHS:
            logs = np.log(expressed)
            depths = np.exp(np.median(logs - logs.mean(1, keepdims=True), axis=0)).tolist()
        return cls(True, float(counts or (values == 0).any()), depths)

    def apply(self, genes: Genes) -> Genes:
        if not self.logarithmic:
            return genes
        if (genes.values < 0).any() or (not self.offset and (genes.values == 0).any()):
            raise InputError(f"cannot take the logarithm of the value {np.nanmin(genes.values):g}")
        return replace(genes, values=np.log2(genes.values / (self.depths or 1.0) + self.offset))

    def undo(self, values: np.ndarray, of_samples: bool = False) -> np.ndarray:
        """In the input's units: at a typical depth, or at each of the grid's samples' own."""
        if not self.logarithmic:
            return values
        linear = np.maximum(np.exp2(np.minimum(values, 1000)) - self.offset, 0)
        return linear * self.depths if of_samples and self.depths else linear

    def describe(self) -> list[str]:
        if not self.logarithmic:
            return ["values were taken to be on a log scale, and were not transformed"]
        formula = "log2(value + 1)" if self.offset else "log2(value)"
        steps = [f"values were taken as raw counts or intensities, and transformed to {formula}"]
        if self.depths:
            extremes = f"{min(self.depths):.2f} to {max(self.depths):.2f}"
            return [f"samples were divided by their depths (median of ratios, {extremes})", *steps]
        return [*steps, "samples were not corrected for sequencing depth"]

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def reasons_to_skip(values: np.ndarray) -> np.ndarray:
    """For each row, why it cannot be clustered; "" where it can."""
    counts = (~np.isnan(values)).sum(1)
    highest, lowest = np.fmax.reduce(values, axis=1), np.fmin.reduce(values, axis=1)
    flat = highest - lowest <= 1e-14 * np.abs(highest) + 1e-140
    reasons = np.array(["no values", "only one value", "only two values", "constant", ""], object)
    return reasons[np.where(counts < MIN_VALUES, counts, np.where(flat, 3, 4))]


def levels_and_scales(genes: Genes) -> tuple[np.ndarray, np.ndarray]:
    """The mean and standard deviation of each gene's observed values, [N, 1] each."""
    levels = np.nanmean(genes.values, axis=1, keepdims=True)
    scales = np.nanstd(genes.values, axis=1, ddof=1, keepdims=True)
    return levels, np.where(scales > 0, scales, 1.0)


def rescale(genes: Genes, level: np.ndarray | float, scale: np.ndarray | float) -> Genes:
    return replace(genes, values=(genes.values - level) / scale)


def standardise(genes: Genes) -> Genes:
    return rescale(genes, *levels_and_scales(genes))
