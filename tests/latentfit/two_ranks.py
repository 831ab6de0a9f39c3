"""Fits that must come out the same alone and under torchrun. Prints them as JSON."""

import json

import latentfit
from latentfit import distributed
from latentfit.loop import run
from latentfit.settings import Settings
from tests.latentfit.mixture import Mixture, batches, points

SHARDS = {"equal": [8] * 40, "unequal": [1000] + [8] * 39, "empty": [8]}
METHODS = [{}, {"method": "gradient"}, {"method": "gradient", "batch_size": 7}]


def fits():
    results = {}
    for name, sizes in SHARDS.items():
        data = batches(points(count=len(sizes)), sizes=sizes)
        results[name] = []
        for options in METHODS:
            model = Mixture([-0.2, 0.3 + distributed.rank()], precision=2.0)
            report = run(model, data, Settings(max_iter=4, **options))
            results[name] += [*model.means.tolist(), report.objective]
    return results


def with_data_of_their_own():
    try:
        run(Mixture([0.0]), batches(points(seed=distributed.rank())), Settings())
    except latentfit.InputError as error:
        return str(error)


if __name__ == "__main__":
    with latentfit.launch("cpu"):
        items = {
            name: distributed.gather(sum(map(len, batches(points(count=len(sizes)), sizes=sizes))))
            for name, sizes in SHARDS.items()
        }
        found = {"fits": fits(), "items": items, "refusal": with_data_of_their_own()}
        if latentfit.leads():
            print(json.dumps(found))
