"""Clustering a simulated experiment whose truth is known."""

from copy import deepcopy
from pathlib import Path

import numpy as np
import torch

from gp_cluster.genes import Genes
from gp_cluster.grid import Grid
from gp_cluster.plots import plot_clusters
from gp_cluster.preprocessing import standardise
from gp_cluster.simulation import adjusted_rand_index, simulate
from gp_cluster.stages import start_shared
from gp_cluster.training import fit
from latentfit import loop
from latentfit.plotting import save_figure
from latentfit.report import Report
from latentfit.settings import Settings

_TIMES = np.linspace(0, 24, 13)


def run(folder: Path, device: torch.device, seed: int) -> None:
    table, labels, curves = simulate(600, 6, _TIMES, missing=0.1, seed=seed)
    table.unit = "h"
    # So small a table is clustered sooner than a kernel is compiled.
    clustering = fit(table, device=device, backend="torch", seed=seed)
    found, gaps = clustering.assign(table), np.isnan(table.values)
    band = clustering.gene_curves(table, at=_TIMES)
    error = np.sqrt(np.mean((band.mean - curves)[gaps] ** 2))
    inside = ((band.lower < curves) & (curves < band.upper)).mean()
    print(f"{len(table)} simulated genes at {len(_TIMES)} times, {gaps.mean():.0%} missing")
    print(f"  clusters found: {clustering.k} (true: {labels.max() + 1})")
    print(f"  sizes found: {clustering.description.sizes}")
    print(f"  true sizes:  {sorted(np.bincount(labels).tolist(), reverse=True)}")
    print(f"  adjusted Rand index: {adjusted_rand_index(labels, found.labels):.3f} (perfect: 1)")
    print(f"  error of the genes' curves in the gaps: {error:.2f} (the noise is 0.30)")
    print(f"  true values inside the 95% bands: {inside:.0%}")
    save_figure(plot_clusters(clustering, table, assignments=found), folder / "clusters.png")


def compare_methods() -> dict[str, Report]:
    """EM and gradient ascent from one start, on four overlapping clusters."""
    table = simulate(200, 4, _TIMES[::2], deviation=0.5, noise=0.5, missing=0.1).table
    genes = standardise(Genes.place(table, Grid.of(table), torch.device("cpu"), "torch"))
    with torch.no_grad():
        start = start_shared(genes, 4, 1, Settings(progress=False), np.random.default_rng(0))
        start.means.mul_(0.3)
    return {
        method: loop.run(deepcopy(start), genes.batches(start.load), Settings(method, tol=1e-6))
        for method in ("em", "gradient")
    }
