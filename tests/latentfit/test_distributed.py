import json

import pytest

from tests.latentfit import two_ranks


def test_two_ranks_give_the_result_of_one(ranks, monkeypatch, request):
    monkeypatch.chdir(request.config.rootpath)
    found = json.loads(ranks("-m", two_ranks.__name__))
    assert found["items"] == {"equal": [20, 20], "unequal": [1, 39], "empty": [1, 0]}
    for name, alone in two_ranks.fits().items():
        assert found["fits"][name] == pytest.approx(alone, rel=1e-9)
    assert "different data" in found["refusal"]
