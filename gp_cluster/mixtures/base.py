"""What every mixture shares: the likelihood, and the E-step as its gradient."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from gp_cluster.genes import Batch, Genes
from gp_cluster.grid import Grid, Points
from gp_cluster.ops.linalg import LOG_2PI, Products
from latentfit.model import LatentModel, Statistics

_TINY = 1e-300
NOISE_FLOOR = 1e-6


class Components(NamedTuple):
    """The classes, in D coordinates. C is 1 where they share a covariance, else K."""

    log_weights: Tensor  # [R, K]
    means: Tensor  # [R, K, D]
    spreads: Tensor  # [R, K]: what uncertainty about a mean adds to a squared distance
    precisions: Tensor  # [R, C, D, D]
    log_dets: Tensor  # [R, C], of the covariances
    noise_precisions: Tensor  # [R, C], on knots
    log_noises: Tensor  # [R, C]


class Readout(NamedTuple):
    """Values at T points, in each of G classes: mean + rows · (x - its mean), and a variance."""

    means: Tensor  # [G, T]
    rows: Tensor  # [G, T, P]
    variances: Tensor  # [G, T]


def contrasts(size: int, device: torch.device) -> Tensor:
    """An orthonormal basis [size - 1, size] of the vectors that sum to zero (Helmert's)."""
    counts = torch.arange(1, size, dtype=torch.float64, device=device)[:, None]
    places = torch.arange(size, device=device)
    rows = (places < counts).double() - counts * (places == counts)
    return rows / (counts * (counts + 1)).sqrt()


class Mixture(LatentModel[Batch]):
    """A subclass gives its classes through `components`, and fits them in `m_step`.

    `centred` models see a gene only through contrasts, which integrates its level out and leaves
    it one value fewer. On knots, noise is apart from the covariance. With `hard`, the objective
    takes each gene's best class in place of the sum over classes.
    """

    centred = False
    pseudo_count = 1.0
    basis: Tensor

    def __init__(
        self, grid: Grid, starts: int, classes: int, tied: bool, device: torch.device
    ) -> None:
        super().__init__()
        self.grid, self.hard = grid, False
        unit = torch.eye(len(grid), dtype=torch.float64, device=device)
        basis = contrasts(len(grid), device) if self.centred else unit
        self.register_buffer("basis", basis, persistent=False)
        self.logits = nn.Parameter(unit.new_zeros(starts, classes))
        log_noise = unit.new_zeros(starts, 1 if tied else classes)
        self.log_noise = nn.Parameter(log_noise, requires_grad=grid.knots)

    @property
    def load(self) -> tuple[int, int]:
        """How many covariances and means an E-step goes through."""
        return self.log_noise.numel(), self.logits.numel()

    @property
    def noise(self) -> Tensor:
        """The variance of the noise around values interpolated from knots, [R, C]."""
        return NOISE_FLOOR + self.log_noise.exp()

    def components(self) -> Components:
        raise NotImplementedError

    def _components(
        self, means: Tensor, precisions: Tensor, log_dets: Tensor, spreads: Tensor | None = None
    ) -> Components:
        spreads = torch.zeros_like(self.logits) if spreads is None else spreads
        weights, noise = self.logits.log_softmax(-1), self.noise
        return Components(weights, means, spreads, precisions, log_dets, 1 / noise, noise.log())

    def _density(self, found: Products, freedom: Tensor) -> Tensor:
        """The log-density [R, K, N] without its determinant; Gaussian unless overridden."""
        shared = found.own + LOG_2PI * freedom
        return torch.add(found.cross, found.centre + shared, alpha=-0.5)

    def _lifted(self, classes: Components) -> tuple[Tensor, Tensor, Tensor]:
        """Means [G, J, P], precisions [G, P, P] and noise [G] as the ops take them."""
        precisions = (self.basis.mT @ classes.precisions @ self.basis).flatten(0, 1)
        means = (classes.means @ self.basis).reshape(len(precisions), -1, len(self.grid))
        return means, precisions, classes.noise_precisions.flatten()

    def products(self, batch: Batch, classes: Components) -> Products:
        """Each term shaped [R, K or C, N or 1], with the whole log-determinant."""
        own, cross, centre, log_det = (
            term.reshape(len(self.logits), -1, term.shape[-1])
            for term in batch.products(*self._lifted(classes))
        )
        log_det = log_det + classes.log_dets[..., None]
        if self.grid.knots:
            log_det = log_det + classes.log_noises[..., None] * batch.observed
        if self.centred:
            log_det = log_det + math.log(len(self.grid)) - batch.observed.log()
        return Products(own, cross, centre + classes.spreads[..., None], log_det)

    def freedom(self, batch: Batch) -> Tensor:
        """How many numbers the model sees of each gene, [N]."""
        return batch.observed - int(self.centred)

    def log_joint(self, batch: Batch, classes: Components) -> tuple[Tensor, Products]:
        """log P(class, gene), shaped [R, K, N], and the products that it comes from."""
        found = self.products(batch, classes)
        density = self._density(found, self.freedom(batch))
        return density + classes.log_weights[..., None] - 0.5 * found.log_det, found

    def _total(self, batch: Batch, classes: Components) -> Tensor:
        joint, _ = self.log_joint(batch, classes)
        return (joint.max(1).values if self.hard else joint.logsumexp(1)).sum(-1)

    def log_likelihood(self, batch: Batch) -> Tensor:
        return self._total(batch, self.components())

    def log_prior(self) -> Tensor:
        return self.pseudo_count * self.logits.log_softmax(-1).sum(-1)

    def e_step(self, batch: Batch, totals: Statistics) -> Tensor:
        """By Fisher's identity, the expected statistics are the likelihood's gradient.

        counts: genes in each class. weights: the same, as they bear on its mean. pulls: the
        precision times the summed residuals. scatter: their summed outer products. On knots,
        errors and observations: the summed squared noise, and the number of its terms.
        """
        classes = Components(*(term.detach().requires_grad_() for term in self.components()))
        with torch.enable_grad():
            total = self._total(batch, classes)
            slopes = Components(*torch.autograd.grad(total.sum(), classes, materialize_grads=True))
        totals.add("counts", slopes.log_weights)
        totals.add("weights", -2 * slopes.spreads)
        totals.add("pulls", slopes.means)
        totals.add("scatter", -(slopes.precisions + slopes.precisions.mT))
        if self.grid.knots:
            totals.add("errors", -2 * slopes.noise_precisions)
            totals.add("observations", -2 * slopes.log_noises)
        return total.detach()

    def m_step(self, totals: Statistics) -> None:
        """Update the weights and the noise."""
        self.logits.copy_((totals["counts"] + self.pseudo_count + _TINY).log())
        if self.grid.knots:
            seen = totals["observations"]
            noise = (totals["errors"] / seen - NOISE_FLOOR).clamp(min=1e-3 * NOISE_FLOOR)
            self.log_noise.copy_(torch.where(seen > 1e-6, noise.log(), self.log_noise))

    def statistics(self, genes: Genes) -> Statistics:
        """One E-step's statistics of all these genes, on every rank."""
        totals = Statistics()
        for batch in genes.batches(self.load, shard=False):
            self.e_step(batch, totals)
        return totals

    def memberships(self, genes: Genes) -> Tensor:
        """P(class | gene) under the first start, [N, K]."""
        classes = self.components()
        return genes.map(lambda b: [self.log_joint(b, classes)[0][0].softmax(0).mT], self.load)[0]

    def keep(self, starts: Sequence[int]) -> None:
        for name, parameter in list(self.named_parameters()):
            kept = parameter.detach()[list(starts)]
            setattr(self, name, nn.Parameter(kept, requires_grad=parameter.requires_grad))

    def reorder(self, order: Tensor) -> None:
        """Put the classes in this order; those that it leaves out are dropped."""
        classes = self.logits.shape[1]
        for name, parameter in list(self.named_parameters()):
            if parameter.shape[1] == classes:
                kept = parameter.detach()[:, order]
                setattr(self, name, nn.Parameter(kept, requires_grad=parameter.requires_grad))

    def to_json(self) -> dict[str, Any]:
        """What `state_dict` does not hold."""
        return {"hard": self.hard}

    def restore(self, saved: dict[str, Any]) -> None:
        self.hard = bool(saved["hard"])


class Predictor(Mixture):
    """A mixture with a covariance for each class, which predicts genes' values."""

    def _between_samples(self, points: Points, noise: bool) -> Readout:
        raise NotImplementedError

    def _variance_scales(self, found: Products, freedom: Tensor) -> Tensor | float:
        """By how much each gene's conditional variances exceed its class's, [R, K, N]."""
        return 1.0

    def readout(self, points: Points | None, noise: bool = True) -> Readout:
        """For new points, or for the grid's own samples."""
        means = self.components().means.flatten(0, 1)
        if points is None:
            return Readout(means, self.basis.expand(len(means), -1, -1), torch.zeros_like(means))
        if not self.grid.knots:
            return self._between_samples(points, noise)
        rows = self.grid.interpolation(points.times, points.conditions, means.device)
        variances = (self.noise.reshape(-1, 1) * noise).expand(-1, len(rows))
        return Readout(means @ rows.mT, rows.expand(len(means), -1, -1), variances)

    def predict(self, batch: Batch, readout: Readout) -> tuple[Tensor, Tensor]:
        """Each gene's means and variances [N, T], over classes and averaged over starts."""
        classes = self.components()
        joint, found = self.log_joint(batch, classes)
        shares = joint.softmax(1) / len(joint)
        scaled = (shares * self._variance_scales(found, self.freedom(batch))).flatten(0, 1)
        means, precisions, noise = self._lifted(classes)
        shifts, variances = batch.project(means[:, 0], precisions, noise, readout.rows)
        values, shares = shifts + readout.means[:, None], shares.flatten(0, 1)[..., None]
        mean = (shares * values).sum(0)
        within = (scaled[..., None] * variances).sum(0) + scaled.mT @ readout.variances
        return mean, within + (shares * (values - mean).square()).sum(0)
