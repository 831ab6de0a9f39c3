"""Fits that must come out the same alone and under torchrun. Prints them as JSON."""

import json

import numpy as np

import latentfit
from gp_cluster import Expression, fit
from tests.gp_cluster.cases import TIMES, own_times, three_clusters


def fits():
    table, gappy = three_clusters(41).table, three_clusters(41, missing=0).table
    gappy.values[30:, :5] = np.nan  # the tensor ops need more room for these, so the shards differ
    cases = {
        "auto": (table, {"max_k": 3}),
        "unequal": (gappy, {"k": 2, "backend": "torch", "method": "gradient"}),
        "empty": (Expression(table.values[:1], TIMES), {"k": 1}),
        "independent": (table, {"k": 2, "model": "independent"}),
        "knots": (own_times(15)[0], {"k": 2}),
    }
    results = {}
    for name, (data, options) in cases.items():
        clustering = fit(data, restarts=2, max_iter=4, **options)
        curves = clustering.gene_curves(data, at=[2.5]).mean
        results[name] = [
            clustering.report.objective,
            *clustering.log_prob(data).tolist(),
            *curves.flat,
        ]
    return results


if __name__ == "__main__":
    with latentfit.launch("cpu"):
        found = fits()
        if latentfit.leads():
            print(json.dumps(found))
