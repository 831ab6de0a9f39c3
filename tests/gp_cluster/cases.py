"""Small tables and independent answers that several tests share."""

import numpy as np
from scipy import linalg, stats

from gp_cluster import Expression, adjusted_rand_index, simulate

TIMES = np.linspace(0, 24, 9)


def with_gaps(genes=30, times=7, missing=0.25, seed=0):
    random = np.random.default_rng(seed)
    values = random.normal(size=(genes, times))
    values[random.random(values.shape) < missing] = np.nan
    return values


def dense(row, covariance, mean=0.0):
    """The Gaussian log-density of a row's observed values, by SciPy."""
    seen = ~np.isnan(row)
    if not seen.any():
        return 0.0
    return stats.multivariate_normal.logpdf((row - mean)[seen], cov=covariance[np.ix_(seen, seen)])


def class_densities(clustering, values):
    """Each row's log-density in each class, [N, K], from dense matrices of the fitted model."""
    mixture, scale = clustering.mixture, clustering.description.scale
    if clustering.model == "independent":
        times = clustering.grid.times / np.ptp(clustering.grid.times)
        signals = mixture.log_kernel[0].exp().tolist()
        matrices = [
            variance * np.exp(-0.5 * ((times[:, None] - times) / length) ** 2)
            + (noise + 1e-10 * variance) * np.eye(len(times))
            for (variance, length), noise in zip(signals, mixture.noise[0].tolist(), strict=True)
        ]
        return np.array([[dense(row, scale**2 * matrix) for matrix in matrices] for row in values])
    basis = mixture.basis.numpy(force=True)
    means = mixture.means[0].numpy(force=True) @ basis
    covariance = basis.T @ mixture.covariances()[0, 0].numpy(force=True) @ basis
    densities = []
    for row in values:
        seen = ~np.isnan(row)
        contrasts = linalg.null_space(np.ones((1, seen.sum()))).T @ np.eye(len(row))[seen]
        residuals = (np.nan_to_num(row) / row[seen].std(ddof=1) - means) @ contrasts.T
        matrix = contrasts @ covariance @ contrasts.T
        densities.append(stats.multivariate_normal.logpdf(residuals, cov=matrix))
    return np.array(densities)


def three_clusters(genes=90, **options):
    return simulate(genes, 3, TIMES, **{"missing": 0.1, "deviation": 0.2, "noise": 0.2} | options)


def own_times(genes=90, samples=12, seed=0):
    """Three waves, each gene measured at times of its own: the table, labels and the waves."""
    random = np.random.default_rng(seed)
    times, labels = np.sort(random.uniform(0, 10, (genes, samples))), np.arange(genes) % 3

    def waves(at):
        return np.sin(0.7 * at + 2.1 * labels[:, None])

    return Expression(waves(times) + random.normal(0, 0.1, times.shape), times), labels, waves


def agreement(clustering, table, labels):
    return adjusted_rand_index(labels, clustering.assign(table).labels)


def write_table(path, table, names=None):
    rows = [["gene", *table.headers]]
    rows += [
        [name, *("" if np.isnan(value) else repr(value) for value in row.tolist())]
        for name, row in zip(names or table.names, table.values, strict=True)
    ]
    path.write_text("".join("\t".join(row) + "\n" for row in rows), "utf-8")
    return path
