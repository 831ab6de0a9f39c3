"""Letting the evidence choose a kernel: its family, time axis, length scale and variances."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from gp_cluster.grid import Axis, Grid, Points, even_axis
from gp_cluster.kernels import matern, periodic, squared_exponential
from gp_cluster.ops.linalg import diagonal, identity, invert

# Replicates share a curve, while a mean has a value of its own in every sample.
Role = Literal["curves", "means", "deviations"]

_ROUNDS, _TRIAL_ROUNDS, _FINALISTS = 15, 6, 6
_POINTS_AT_ONCE = 128
_FLOOR, _NUGGET = 1e-6, 1e-8
_OF_A_MEASUREMENT = ("replicate", "noise")


class Shape(NamedTuple):
    """A correlation function. `length` is its length scale or period, as a share of the axis."""

    family: str
    logarithmic: bool
    length: float

    def correlation(self, lags: Tensor) -> Tensor:
        scaled = lags / self.length
        if self.family == "periodic":
            return periodic(scaled, 0.7) * squared_exponential(lags / 1.5)
        return matern(scaled) if self.family == "Matérn" else squared_exponential(scaled)


def candidate_shapes(grid: Grid) -> list[Shape]:
    count = len(grid.distinct)
    shapes = [
        Shape(family, logarithmic, length)
        for logarithmic in (False, True)
        for family in ("squared exponential", "Matérn")
        for length in np.geomspace(1 / count, 1, 7).tolist()
    ]
    cycles = np.geomspace(1.5, count / 4, 12).tolist() if count >= 8 else []
    return shapes + [Shape("periodic", False, 1 / number) for number in cycles]


def _terms(
    grid: Grid, shapes: list[Shape], role: Role, device: torch.device, more: Points | None = None
) -> dict[str, Tensor]:
    """Named correlation matrices [C, P, P], whose weighted sum is a covariance.

    The points of `more` follow those of the grid.
    """
    points = [grid] if more is None else [grid, more]
    times = np.concatenate([part.times for part in points])

    def lags(axis: Axis) -> Tensor:
        positions = torch.as_tensor(axis.position(times), device=device)
        return positions[:, None] - positions

    def same(name: str) -> Tensor:
        labels = np.concatenate([getattr(part, name) for part in points])
        return torch.as_tensor(labels[:, None] == labels, device=device).double()

    by_axis = [lags(Axis.over(grid.distinct, logarithmic)) for logarithmic in (False, True)]
    smooth = torch.stack([shape.correlation(by_axis[shape.logarithmic]) for shape in shapes])
    # Without the nugget, a sum of smooth terms at close times would have no inverse.
    smooth = smooth + _NUGGET * identity(len(times), smooth)
    together = same("conditions")
    terms = {"smooth": smooth * together, "level": torch.ones_like(together)}
    if len(grid.names) > 1:
        terms |= {"all conditions": smooth, "condition": together}
    if role != "deviations" or grid.replicated:
        between_neighbours = lags(even_axis(grid.distinct)) * len(grid.distinct)
        terms["rough"] = matern(between_neighbours / 0.7) * together
    if role == "deviations" and grid.replicated:
        terms["replicate"] = smooth * together * same("replicates")
    if role == "deviations" or (role == "means" and grid.replicated):
        terms["noise"] = identity(len(times), smooth)
    return {name: term.expand_as(smooth) for name, term in terms.items()}


@dataclass(frozen=True, eq=False)
class ChosenKernel:
    """A covariance on a grid: a shape, and variances [..., J] for the terms that it makes."""

    grid: Grid
    role: Role
    shape: Shape
    variances: np.ndarray

    def matrix(
        self, device: torch.device, more: Points | None = None, noise: bool = True
    ) -> Tensor:
        """[..., P, P] over the grid's points, then `more`'s. Without `noise`, of the curve."""
        terms = _terms(self.grid, [self.shape], self.role, device, more)
        used = np.array([noise or name not in _OF_A_MEASUREMENT for name in terms])
        variances = torch.as_tensor(self.variances * used, device=device)
        return torch.tensordot(variances, torch.cat(list(terms.values())), 1)

    def extension(self, more: Points, basis: Tensor, noise: bool = False) -> tuple[Tensor, Tensor]:
        """Regression of the curve at `more` on the coordinates basis [D, P] of the grid's values:
        coefficients [..., T, D] and residual variances [..., T].

        Where the basis leaves out the level, so does the curve.
        """
        blocks = [self._extend(block, basis, noise) for block in more.split(_POINTS_AT_ONCE)]
        coefficients, variances = zip(*blocks, strict=True)
        return torch.cat(coefficients, -2), torch.cat(variances, -1)

    def _extend(self, more: Points, basis: Tensor, noise: bool) -> tuple[Tensor, Tensor]:
        size = len(self.grid)
        signal, whole = (self.matrix(basis.device, more, flag) for flag in (False, True))
        level = (1 - basis.sum(1) @ basis) / size
        rows = torch.cat([-level.expand(len(more), -1), identity(len(more), basis)], dim=1)
        between = (rows @ signal)[..., :size] @ basis.mT
        coefficients = between @ invert(basis @ whole[..., :size, :size] @ basis.mT)[0]
        prior = (rows @ (whole if noise else signal) * rows).sum(-1)
        return coefficients, prior - (coefficients * between).sum(-1)

    def __str__(self) -> str:
        family, logarithmic, length = self.shape
        measure = "period" if family == "periodic" else "length scale"
        if logarithmic:
            return f"{family} in log time, {measure} {length:.0%} of the axis"
        return f"{family} in linear time, {measure} {length * np.ptp(self.grid.times):.3g}"

    def to_json(self) -> dict[str, Any]:
        return {"role": self.role, "shape": self.shape, "variances": self.variances.tolist()}

    @classmethod
    def from_json(cls, grid: Grid, saved: dict[str, Any]) -> Self:
        return cls(grid, saved["role"], Shape(*saved["shape"]), np.array(saved["variances"]))


def _fit_variances(terms: Tensor, scatter: Tensor, rounds: int = _ROUNDS) -> tuple[Tensor, Tensor]:
    """Maximum-likelihood weights [C, J] of terms [C, J, D, D] for a scatter matrix, or one for
    each C, and the deviances [C]. The multiplicative update never lowers the likelihood."""
    scale = diagonal(scatter).mean(-1)[..., None] + 1e-12
    flat = terms.flatten(2)
    variances = (scale / terms.shape[1]).expand(terms.shape[:2])
    for _ in range(rounds):
        precisions, log_dets = invert((variances[:, None] @ flat).view_as(terms[:, 0]))
        both = torch.stack([precisions @ scatter @ precisions, precisions], dim=-1)
        wanted, had = (flat @ both.flatten(1, 2)).unbind(-1)
        # A term that the basis removes, as contrasts do the level, drops to the floor.
        ratios = torch.where(had * scale > 1e-9, wanted / had, 0.0)
        variances = torch.maximum(variances * ratios, _FLOOR * scale)
    return variances, (log_dets + (precisions * scatter).sum((-2, -1))).nan_to_num(torch.inf)


def _projected_terms(grid: Grid, shapes: list[Shape], role: Role, basis: Tensor) -> Tensor:
    terms = _terms(grid, shapes, role, basis.device)
    return torch.stack([basis @ term @ basis.mT for term in terms.values()], dim=1)


def choose_kernel(
    grid: Grid, role: Role, basis: Tensor, scatter: Tensor, shape: Shape | None = None
) -> ChosenKernel:
    """The kernel that best explains vectors whose mean outer product, in `basis`, is `scatter`.

    Given a `shape`, only the variances are chosen.
    """
    shapes = [shape] if shape else candidate_shapes(grid)
    terms = _projected_terms(grid, shapes, role, basis)
    if len(shapes) > _FINALISTS:
        finalists = _fit_variances(terms, scatter, _TRIAL_ROUNDS)[1].argsort()[:_FINALISTS]
        shapes, terms = [shapes[place] for place in finalists.tolist()], terms[finalists]
    variances, deviances = _fit_variances(terms, scatter)
    best = int(deviances.argmin())
    return ChosenKernel(grid, role, shapes[best], variances[best].numpy(force=True))


def refit_kernel(kernel: ChosenKernel, basis: Tensor, scatters: Tensor) -> ChosenKernel:
    """The same shape, with variances for each of scatters [G, D, D]."""
    terms = _projected_terms(kernel.grid, [kernel.shape], kernel.role, basis)
    variances, _ = _fit_variances(terms.expand(len(scatters), -1, -1, -1), scatters)
    return ChosenKernel(kernel.grid, kernel.role, kernel.shape, variances.numpy(force=True))


def explain_deviations(
    grid: Grid, basis: Tensor, scatter: Tensor, genes: int, shape: Shape | None = None
) -> tuple[ChosenKernel, Tensor]:
    """The deviations' kernel, and its matrix [D, D] plus the jagged directions in which they vary
    far more than it allows, as along a batch effect. Smooth ones are for clusters to explain."""
    neighbours = _terms(grid, [Shape("Matérn", False, 1)], "curves", basis.device)["rough"][0]
    smoothing = basis @ (neighbours / neighbours.sum(1, keepdim=True)) @ basis.mT
    threshold = 3 * (1 + (len(scatter) / genes) ** 0.5) ** 2
    excess = torch.zeros_like(scatter)
    for _ in range(3):
        kernel = choose_kernel(grid, "deviations", basis, scatter - excess, shape)
        matrix = basis @ kernel.matrix(basis.device) @ basis.mT
        factor = torch.linalg.cholesky(matrix)
        whitened = torch.linalg.solve(factor, torch.linalg.solve(factor, scatter).mT)
        ratios, directions = torch.linalg.eigh(whitened)
        directions = factor @ directions
        jagged = (smoothing @ directions).square().sum(0) < directions.square().sum(0) / 2
        artefacts = jagged & (ratios > threshold)
        excess = directions * torch.where(artefacts, ratios - 1, 0.0) @ directions.mT
        if not artefacts.any():
            break
    return kernel, matrix + excess
