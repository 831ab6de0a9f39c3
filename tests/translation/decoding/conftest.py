import pytest

from translation.decoding.training import fit_translator
from translation.demo import read_pairs


@pytest.fixture(scope="session")
def corpus():
    return read_pairs("train.txt")


@pytest.fixture(scope="session")
def phrase(corpus, device):
    return fit_translator(*corpus, device=device)


@pytest.fixture(scope="session")
def channel(corpus, device):
    return fit_translator(*corpus, model="ibm2", device=device)


@pytest.fixture(params=["phrase", "channel"])
def translator(request, phrase, channel):
    return {"phrase": phrase, "channel": channel}[request.param]
