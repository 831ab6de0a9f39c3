"""A fitted clustering, in the input's units: assignments, curves and filled values."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from gp_cluster.bands import Band
from gp_cluster.choice import Candidate
from gp_cluster.expression import MAX_CELLS, Expression, as_array
from gp_cluster.genes import Batch, Genes
from gp_cluster.grid import Grid, Points
from gp_cluster.inputs import Data, as_expression
from gp_cluster.kernels import Numbers
from gp_cluster.mixtures.base import Predictor
from gp_cluster.mixtures.independent import IndependentMixture
from gp_cluster.mixtures.shared import SharedMixture
from gp_cluster.mixtures.smoother import Smoother
from gp_cluster.preprocessing import Transform, looks_linear, reasons_to_skip, rescale, standardise
from latentfit import modelfile
from latentfit.devices import Device, resolve_device
from latentfit.errors import InputError, check_limit, warn
from latentfit.report import Report
from latentfit.settings import Backend, FilePath

Model = Literal["shared", "independent"]

MAX_CLUSTERS = 200
MAX_CURVE_TIMES = 10_000
OUTLIER_LEVEL = 1e-3
_KIND = "clustering"


class Assignments(NamedTuple):
    """A gene that is not clustered has the label -1, NaN probabilities and a reason."""

    names: Sequence[str]
    labels: np.ndarray  # [N], from 0
    probabilities: np.ndarray  # [N, K]
    outliers: np.ndarray  # [N]: whether the gene fits no cluster
    reasons: np.ndarray  # [N]


@dataclass
class Description:
    """What a clustering knows of the table that it was fitted to.

    level, scale: what was subtracted from all transformed values, and divided out, for the
    predictor. sizes, levels, scales: each cluster's genes, and their mean level and scale.
    """

    unit: str
    steps: list[str]
    level: float
    scale: float
    sizes: list[int]
    levels: list[float]
    scales: list[float]


class Clustering(nn.Module):
    """Made by `fit` or `load`. Clusters are numbered from 0, the largest first.

    `data` is an `Expression`, a DataFrame, or values [N, S] with their `times`.
    """

    def __init__(
        self,
        mixture: SharedMixture | IndependentMixture,
        smoother: Smoother | None,
        transform: Transform,
        description: Description,
        comparison: list[Candidate],
        backend: Backend = "auto",
    ) -> None:
        super().__init__()
        self.mixture, self.smoother = mixture, smoother
        self.transform, self.description, self.comparison = transform, description, comparison
        self.backend = backend

    @property
    def model(self) -> Model:
        return "shared" if isinstance(self.mixture, SharedMixture) else "independent"

    @property
    def k(self) -> int:
        return self.mixture.logits.shape[1]

    @property
    def grid(self) -> Grid:
        return self.mixture.grid

    @property
    def report(self) -> Report:
        """The fit to all genes: its history, and why it stopped."""
        assert self.mixture.report is not None
        return self.mixture.report

    @property
    def kernels(self) -> dict[str, str]:
        """The fitted kernels, in words."""
        if isinstance(self.mixture, SharedMixture):
            return {role: str(kernel) for role, kernel in self.mixture.kernels.items()}
        scale, span = self.description.scale, np.ptp(self.grid.times)
        kernels = zip(*self.mixture.log_kernel[0].exp().mT, self.mixture.noise[0], strict=True)
        return {
            f"cluster {number}": f"σ_f {scale * variance**0.5:.3g}, ρ {span * rho:.3g}, "
            f"σ_n {scale * noise**0.5:.3g}"
            for number, (variance, rho, noise) in enumerate(kernels, 1)
        }

    def transformed(self, data: Expression) -> tuple[Genes, np.ndarray]:
        """The genes on the grid after any logarithm, and the reasons to skip some."""
        data = data.in_unit(self.description.unit)
        genes = Genes.place(data, self.grid, self.mixture.basis.device, self.backend)
        return self.transform.apply(genes), reasons_to_skip(genes.values)

    def for_mixture(self, genes: Genes) -> Genes:
        """Transformed genes as the mixture sees them."""
        if self.model == "shared":
            return standardise(genes)
        return rescale(genes, self.description.level, self.description.scale)

    def log_prob(self, data: Data, times: Numbers | None = None) -> Tensor:
        """Each gene's log-density, [N]; differentiable. 0 for a gene that is not clustered.

        For `shared` it is the density of the standardised row's contrasts, with the curves at
        their posterior means; for `independent`, of the transformed values.
        """
        genes, reasons = self.transformed(as_expression(data, times))
        usable, classes = np.flatnonzero(reasons == ""), self.mixture.components()
        classes = classes._replace(spreads=torch.zeros_like(classes.spreads))
        log_scale = 0.0 if self.model == "shared" else np.log(self.description.scale)

        def of_batch(batch: Batch) -> list[Tensor]:
            joint, _ = self.mixture.log_joint(batch, classes)
            return [joint[0].logsumexp(0) - log_scale * batch.observed]

        result = classes.means.new_zeros(len(genes))
        if len(usable):
            (result[usable],) = self.for_mixture(genes.take(usable)).map(
                of_batch, self.mixture.load
            )
        return result

    @torch.no_grad()
    def assign(self, data: Data, times: Numbers | None = None) -> Assignments:
        """Each gene's cluster.

        An outlier is farther from every cluster than all but one in a thousand of its own genes
        should be. Under `shared`, white noise must also explain it better than any cluster does.
        """
        table = as_expression(data, times)
        genes, reasons = self.transformed(table)
        fitted_to_logarithms = not self.transform.logarithmic and abs(self.description.level) < 20
        if fitted_to_logarithms and (genes.values > 100).any() and looks_linear(genes.values):
            warn("these values look like raw counts, but the model was fitted to logarithms")
        usable, classes = np.flatnonzero(reasons == ""), self.mixture.components()

        def of_batch(batch: Batch) -> list[Tensor]:
            joint, found = self.mixture.log_joint(batch, classes)
            distances = (found.own - 2 * found.cross + found.centre)[0].amin(0).clamp(min=0)
            freedom = self.mixture.freedom(batch)
            outlying = torch.special.gammaincc(freedom / 2, distances / 2) < OUTLIER_LEVEL
            if self.model == "shared":
                outlying &= distances + found.log_det[0, 0] > freedom
            return [joint[0].softmax(0).mT, outlying]

        probabilities = np.full((len(genes), self.k), np.nan)
        labels, outliers = np.full(len(genes), -1), np.zeros(len(genes), dtype=bool)
        if len(usable):
            found = self.for_mixture(genes.take(usable)).map(of_batch, self.mixture.load)
            probabilities[usable], outliers[usable] = (part.numpy(force=True) for part in found)
            labels[usable] = probabilities[usable].argmax(1)
        return Assignments(table.names, labels, probabilities, outliers, reasons)

    def _points(self, at: Numbers, condition: str | None) -> Points:
        times = np.atleast_1d(as_array(at, "the times"))
        if times.ndim != 1 or not len(times) or not np.isfinite(times).all():
            raise InputError("the times of a curve must be a list of finite numbers")
        check_limit("times of a curve", len(times), MAX_CURVE_TIMES)
        return self.grid.at(times, self.grid.condition(condition))

    @torch.no_grad()
    def curves(self, at: Numbers, *, condition: str | None = None) -> Band:
        """Each cluster's curve at the times `at`, [K, T], at its genes' mean level and scale.

        For `independent` the curve is zero, and the band holds the curves of the class's genes.
        """
        levels, scales = (np.c_[x] for x in (self.description.levels, self.description.scales))
        band = Band.around(*self.mixture.curves(self._points(at, condition)))
        return band.map(lambda values: self.transform.undo(levels + scales * values))

    def gene_curves(
        self,
        data: Data,
        times: Numbers | None = None,
        *,
        at: Numbers,
        condition: str | None = None,
        noise: bool = False,
    ) -> Band:
        """Each gene's curve at the times `at`, [N, T]; NaN for a gene without values.

        With `noise` the band is for a new measurement.
        """
        points = self._points(at, condition)
        return self._predict(as_expression(data, times), points, noise).map(self.transform.undo)

    def impute(self, data: Data, times: Numbers | None = None) -> Band:
        """The table [N, S] with its gaps filled, and bands that include the noise.

        Measured values are kept, with bands of no width. A gene without values stays empty.
        """
        table = as_expression(data, times).in_unit(self.description.unit)
        if table.times.ndim == 2:
            raise InputError("genes with their own times have no table to fill; use gene_curves")
        columns = self.grid.columns(table)
        if self.grid.knots:
            points = Points(table.times, columns, np.zeros_like(columns))
            band = self._predict(table, points, noise=True).map(self.transform.undo)
        else:
            band = self._predict(table, None, noise=True)
            band = band.map(lambda values: self.transform.undo(values, of_samples=True)[:, columns])
        return band.map(lambda filled: np.where(np.isnan(table.values), filled, table.values))

    @torch.no_grad()
    def _predict(self, table: Expression, points: Points | None, noise: bool) -> Band:
        predictor = self.smoother or self.mixture
        assert isinstance(predictor, Predictor)
        genes, _ = self.transformed(table)
        missing, width = np.isnan(genes.values), len(points or self.grid)
        check_limit("values to predict", len(genes) * width, MAX_CELLS)
        wanted = np.flatnonzero(~missing.all(1) & (points is not None or missing.any(1)))
        band = Band(*np.full((3, len(genes), width), np.nan))
        if len(wanted):
            level, scale = self.description.level, self.description.scale
            readout, classes = predictor.readout(points, noise), predictor.load[1]
            # The tensor ops do this on every device, and their chunks are sized for that.
            genes = replace(rescale(genes.take(wanted), level, scale), backend="torch")
            load = (classes * (2 + 2 * width // len(self.grid)), classes)
            found = Band.around(*genes.map(lambda batch: predictor.predict(batch, readout), load))
            for whole, part in zip(band, found, strict=True):
                whole[wanted] = level + scale * part
        return band

    def save(self, path: FilePath) -> None:
        config = {
            "model": self.model,
            "grid": self.grid.to_json(),
            "transform": self.transform.to_json(),
            "description": asdict(self.description),
            "comparison": self.comparison,
            "report": self.report.to_json(),
            "mixture": self.mixture.to_json(),
            "smoother": self.smoother and self.smoother.to_json(),
        }
        modelfile.save(path, _KIND, config, self.state_dict())

    @classmethod
    def load(cls, path: FilePath, *, device: Device = "cpu", backend: Backend = "auto") -> Self:
        target = resolve_device(device)
        with modelfile.load(path, _KIND) as (config, tensors):
            mixture, smoother = _empty_mixtures(config, tensors, target)
            mixture.restore(config["mixture"])
            mixture.report = Report.from_json(config["report"])
            if smoother:
                smoother.restore(config["smoother"])
            transform = Transform(**config["transform"])
            description = Description(**config["description"])
            comparison = [Candidate(*candidate) for candidate in config["comparison"]]
            clustering = cls(mixture, smoother, transform, description, comparison, backend)
            clustering.load_state_dict(tensors)
        return clustering


def _empty_mixtures(
    config: dict[str, Any], tensors: dict[str, Tensor], device: torch.device
) -> tuple[SharedMixture | IndependentMixture, Smoother | None]:
    grid, k = Grid.from_json(config["grid"]), tensors["mixture.logits"].shape[1]
    check_limit("clusters", k, MAX_CLUSTERS)
    if config["model"] == "independent":
        return IndependentMixture(grid, 1, k, device), None
    starts, classes = tensors["smoother.logits"].shape
    check_limit("classes of the smoother", starts * classes, MAX_CLUSTERS)
    smoother = Smoother(grid, starts, classes, device).requires_grad_(False)
    return SharedMixture(grid, 1, k, device), smoother
