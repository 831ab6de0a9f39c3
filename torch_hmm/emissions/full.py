"""Gaussian noise with a full covariance matrix.

It is held as a chain of regressions: column j given the columns before it has variance d[j], and
row j of the unit lower-triangular U turns the columns into that residual. So the inverse
covariance is Uᵀ diag(1 / d) U, a floor on d bounds the likelihood, and the M-step under that
floor is exact.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from latentfit.errors import InputError
from torch_hmm.emissions.base import Sums
from torch_hmm.emissions.noise import LOG_2PI, Noise, per_state
from torch_hmm.emissions.quadratics import product_sums, whitened_scores, with_ones
from torch_hmm.emissions.regression import regress
from torch_hmm.emissions.rows import Rows
from torch_hmm.parameters import UNVISITED, Scaled, assign


class _Completed(NamedTuple):
    """Rows with their missing cells at their expected values, given the rest and the state."""

    residuals: Tensor  # [K, n, D]
    covariances: Tensor  # of the missing cells, for each pattern of them, [P, K, D, D]
    log_volumes: Tensor  # log of the integral over them, relative to the peak, [P, K]
    patterns: Tensor  # [n]


class FullNoise(Noise):
    """`covariances` is [K, D, D], or with `tied` [G, D, D] for G equal runs of states."""

    def __init__(self, covariances: Tensor, tied: bool = False) -> None:
        wide = covariances.double()
        factor, failed = torch.linalg.cholesky_ex(wide)
        sizes = wide.diagonal(dim1=1, dim2=2).abs().sqrt()
        lopsided = (wide - wide.mT).abs() > 1e-5 * sizes[:, :, None] * sizes[:, None]
        if len(wrong := ((failed > 0) | lopsided.flatten(1).any(1)).nonzero()):
            raise InputError(f"covariance {int(wrong[0])} is not symmetric and positive definite")
        roots = factor.diagonal(dim1=1, dim2=2)
        super().__init__(roots.square().to(covariances.dtype))
        self.form = "tied" if tied else "full"
        self.regressions = Scaled(_invert(factor / roots[:, None]).tril(-1).to(covariances.dtype))

    def n_free(self) -> int:
        count, width = self.logs.shape
        return count * width * (width + 1) // 2 if self.logs.requires_grad else 0

    def adapt(self, spread: Tensor) -> None:
        super().adapt(spread)
        deviations = (self.log_variances() / 2).exp()
        unit = deviations[:, :, None] / self.variances().sqrt()[:, None]
        self.regressions.rebase(self.regressions.value(), unit)

    def _whitening(self) -> Tensor:
        """W, with Wᵀ W the inverse covariance, [K, D, D] in float64."""
        lower = self.regressions.value().double().tril(-1)
        identity = torch.eye(lower.shape[1], dtype=lower.dtype, device=lower.device)
        return (lower + identity) * (self.log_variances().double() / -2).exp()[:, :, None]

    def matrices(self) -> Tensor:
        factor = _invert(self._whitening())
        return (factor @ factor.mT).to(self.logs.dtype)

    def variances(self) -> Tensor:
        return self.matrices().diagonal(dim1=1, dim2=2)

    def _heights(self) -> Tensor:
        return (self.log_variances().double() + LOG_2PI).sum(1) / -2

    def log_density_after(self, rows: Rows, to_noise: Tensor, centre: Tensor) -> Tensor:
        """The log-density [V, K] of the noise `to_noise` @ (1, row - centre), for whole rows."""
        whitening, heights = (
            per_state(t, len(to_noise)) for t in (self._whitening(), self._heights())
        )
        return whitened_scores(rows, whitening @ to_noise, heights, centre, self.fused)

    def log_density(self, rows: Rows, means: Tensor, centre: Tensor) -> Tensor:
        shifts = centre - means.double()
        to_noise = torch.cat([shifts[:, :, None], torch.diag_embed(torch.ones_like(shifts))], 2)
        scores = self.log_density_after(rows, to_noise, centre)
        if rows.present is None:
            return scores
        whitening, heights = (
            per_state(t, len(means)) for t in (self._whitening(), self._heights())
        )
        partial = self._partial(rows.present)
        some = Rows(rows.values, rows.present).take(partial)

        def marginal(block: Rows) -> Tensor:
            assert block.present is not None
            completed = self._complete(block.values.double() - means[:, None], block.present)
            squares = (completed.residuals @ whitening.mT).square().sum(2).T
            volumes = completed.log_volumes[completed.patterns]
            return (heights + volumes - squares / 2).to(scores.dtype)

        width = means.numel() * means.shape[1]
        return scores.index_copy(0, partial, some.map_blocks(marginal, width))

    def _may_search(self, present: Tensor) -> bool:
        """Finding the rows with gaps, and their patterns, saves work but would stall a GPU."""
        return self.fused and present.is_cpu

    def _partial(self, present: Tensor) -> Tensor:
        """Rows that include all those with a missing cell."""
        if self._may_search(present):
            return (~present).any(1).nonzero()[:, 0]
        return torch.arange(len(present), device=present.device)

    def _complete(self, residuals: Tensor, present: Tensor) -> _Completed:
        whitening = per_state(self._whitening(), len(residuals))
        precision = whitening.mT @ whitening
        seen, patterns = present, torch.arange(len(present), device=present.device)
        if self._may_search(present):
            seen, patterns = _distinct_rows(present)
        both = (~seen[:, :, None] & ~seen[:, None])[:, None]
        factor = torch.linalg.cholesky_ex(precision * both + torch.diag_embed(seen)[:, None])[0]
        inverse = _invert(factor)
        covariances = inverse.mT @ inverse * both
        log_volumes = (~seen).sum(1, keepdim=True).double() * LOG_2PI / 2
        log_volumes = log_volumes - factor.diagonal(dim1=2, dim2=3).log().sum(2)
        known = residuals * present
        pulls = (known @ precision).transpose(0, 1)[:, :, None]
        filled = known - (covariances[patterns] * pulls).sum(3).transpose(0, 1)
        return _Completed(filled, covariances, log_volumes, patterns)

    def moments(
        self, rows: Rows, weights: Tensor, means: Tensor, centre: Tensor
    ) -> dict[str, Tensor]:
        width = means.shape[1] + 1
        sums: Tensor | float = 0.0
        if rows.present is not None:
            partial = self._partial(rows.present)

            def expected(block: Rows, shares: Tensor) -> Tensor:
                assert block.present is not None
                shares = shares * block.present.any(1, keepdim=True)
                completed = self._complete(block.values.double() - means[:, None], block.present)
                cells = with_ones(completed.residuals + (means.double() - centre)[:, None])
                doubt = torch.einsum(
                    "nk,nkij->kij", shares, completed.covariances[completed.patterns]
                )
                products = (cells * shares.T[:, :, None]).mT @ cells
                return products + torch.nn.functional.pad(doubt, (1, 0, 1, 0))

            some = Rows(rows.values, rows.present).take(partial)
            sums = some.sum_blocks(expected, weights[partial], len(means) * width * width)
            weights = weights.index_fill(0, partial, 0)
        products = sums + product_sums(rows, weights, centre, self.fused)
        return {
            "mass": products[:, 0, :1],
            "first": products[:, 0, 1:],
            "second": products[:, 1:, 1:],
        }

    def fit(self, sums: Sums, means: Tensor) -> None:
        mass, second = sums["mass"], sums["second"]
        cross = (sums["first"] - means * mass / 2)[:, :, None] * means[:, None]
        self.fit_scatter(second - cross - cross.mT, mass, second.diagonal(dim1=1, dim2=2))

    def fit_scatter(self, scatter: Tensor, mass: Tensor, sizes: Tensor) -> None:
        """Fit the sums of products of residuals; `sizes` is as for `regress`."""
        if self.form == "tied":
            scatter, mass, sizes = (
                t.unflatten(0, (len(self.logs), -1)).sum(1) for t in (scatter, mass, sizes)
            )
        lower, left = regress(scatter, sizes, scatter.shape[1])
        visited = mass > UNVISITED
        assign(self.logs, self.floored(left.diagonal(dim1=1, dim2=2) / mass), visited)
        self.regressions.assign(lower.tril(-1), visited[:, :, None])

    def colour(self, white: Tensor, states: Tensor) -> Tensor:
        factors = _invert(self._whitening()).to(white.dtype)
        if len(factors) == 1:
            return white @ factors[0].T
        return torch.stack([(row[states] * white).sum(1) for row in factors.unbind(1)], 1)


def _distinct_rows(present: Tensor) -> tuple[Tensor, Tensor]:
    """As `unique(dim=0, return_inverse=True)`, which is far slower."""
    packed = np.packbits(present.numpy(), 1)
    keys = np.ascontiguousarray(packed).view(f"V{packed.shape[1]}")[:, 0]
    _, firsts, patterns = np.unique(keys, return_index=True, return_inverse=True)
    return present[torch.from_numpy(firsts)], torch.from_numpy(patterns)


def _invert(lower: Tensor) -> Tensor:
    identity = torch.eye(lower.shape[-1], dtype=lower.dtype, device=lower.device)
    return torch.linalg.solve_triangular(lower, identity, upper=False)
