"""The forms of x, and arguments that make no sense."""

import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose

import torch_hmm as th
from latentfit.errors import InputError
from tests.torch_hmm.cases import PROBS, START, TRANSITIONS, draw, model_of, numpy

LENGTHS = [4, 1, 3]


@pytest.mark.parametrize("convert", [np.asarray, torch.as_tensor])
@pytest.mark.parametrize("family", ["categorical", "diagonal", "autoregressive"])
def test_every_form_gives_the_same_results_in_its_own_shape(family, convert, device):
    model = model_of(family, device)
    joined = draw(model, 8)
    batch = np.split(joined, [4, 5])
    padded = np.full((3, 5, joined.shape[1]), -np.inf)
    for row, sequence in zip(padded, batch, strict=True):
        row[: len(sequence)] = sequence
    joined, padded, batch = convert(joined), convert(padded), [convert(s) for s in batch]
    alone = torch.stack([model.log_prob(sequence) for sequence in batch])
    for form in ((joined, LENGTHS), (batch,), (padded, LENGTHS)):
        assert_allclose(numpy(model.log_prob(*form)), numpy(alone), atol=1e-12)
    for call, fill in (
        (model.posteriors, 0),
        (model.filter, 0),
        (lambda *x: model.viterbi(*x)[0], -1),
    ):
        each = [call(sequence) for sequence in batch]
        torch.testing.assert_close(call(batch), each)
        torch.testing.assert_close(call(joined, LENGTHS), torch.cat(each))
        wide = torch.nn.utils.rnn.pad_sequence(each, batch_first=True, padding_value=fill)
        torch.testing.assert_close(call(padded, LENGTHS)[:, :4], wide)
    assert [len(pairs) for pairs in model.pair_posteriors(batch)] == [3, 0, 2]
    assert model.sample_paths(padded, 7, LENGTHS).shape == (7, 3, 5)
    assert [paths.shape for paths in model.sample_paths(batch, 7)] == [(7, n) for n in LENGTHS]
    each = torch.stack([model.forecast(sequence, 2).states for sequence in batch])
    torch.testing.assert_close(model.forecast(batch, 2).states, each)


def test_labels_take_the_form_of_x():
    model = model_of("categorical")
    x, labels = np.array([[0, 1, 2], [2, 2, 0]]), np.array([[0, -1, 1], [1, 1, -1]])
    expected = model.log_prob(x.ravel(), [3, 3], labels=labels.ravel())
    for form in (x[..., None], list(x)):
        for states in (labels, list(labels), labels.tolist(), labels[..., None]):
            assert torch.equal(model.log_prob(form, labels=states), expected)


@pytest.mark.parametrize(
    "x",
    [
        [2, None, 0],
        (2.0, float("nan"), 0.0),
        np.array([0, np.nan, 2], ">f4")[::-1],
        np.ma.array([2, 1, 0], mask=[0, 1, 0]),
        pd.Series([2, pd.NA, 0], dtype="Int64"),
        pd.DataFrame({"x": ["c", None, "a"]}),
        ["c", float("nan"), "a"],
        [None, "c", None, "a"][1:],
        np.broadcast_to(np.array([2, np.nan, 0]), (3,)),
    ],
    ids=lambda x: type(x).__name__,
)
def test_containers_and_spellings_of_missing(x):
    model = th.HMM(START, TRANSITIONS, th.Categorical(PROBS, list("abc")))
    expected = np.array(START) * PROBS[:, 2] @ TRANSITIONS @ TRANSITIONS @ PROBS[:, 0]
    assert model.log_prob(x).exp().item() == pytest.approx(expected)


def test_lists_of_strings_are_a_batch_even_when_equal_in_length():
    model = th.HMM(START, TRANSITIONS, th.Categorical(PROBS, list("abc")))
    assert torch.equal(
        model.log_prob([["a", "b"], ["c", "a"]]), model.log_prob([0, 1, 2, 0], [2, 2])
    )


def test_a_data_frame_of_mixed_columns():
    x = draw(model_of("columns"), 200)
    frame = pd.DataFrame({"size": x[:, 0], "colour": np.array(list("rgb"))[x[:, 2].astype(int)]})
    model = th.fit(frame, 2)
    numbered = th.fit(x[:, [0, 2]], 2, ["gaussian", "categorical"])
    assert model.report.log_likelihood == pytest.approx(numbered.report.log_likelihood, abs=1e-3)
    assert "colour" in model.summary()
    assert model.log_prob(model.sample(5, seed=0)[0]).isfinite()


def test_dtype_follows_the_parameters_or_the_data():
    narrow = [torch.tensor(values) for values in (START, TRANSITIONS)]
    model = th.HMM(*narrow, th.Poisson(torch.tensor([1.0, 5.0])))
    assert model.posteriors(np.array([1.0, 4.0])).dtype == torch.float32
    assert (
        th.HMM(START, TRANSITIONS, th.Poisson([1, 5])).log_prob(torch.ones(2)).dtype
        == torch.float64
    )
    x = np.arange(20) % 7
    for values, dtype in (
        (x, torch.float64),
        (x.astype("f"), torch.float32),
        (x.tolist(), torch.float64),
    ):
        assert th.fit(values, 2, "poisson", restarts=2, max_iter=5).log_prob(x).dtype == dtype


def test_the_gradient_reaches_the_observations():
    model = model_of("full")
    x = torch.tensor(draw(model, 4), requires_grad=True)
    assert torch.autograd.gradcheck(model.log_prob, x)


@pytest.mark.parametrize(
    ("x", "lengths", "message"),
    [
        (np.zeros((4, 5), int), None, "add the last axis"),
        ([], None, "is empty"),
        (np.zeros((1, 1, 1, 1)), None, r"must be \[T\]"),
        ([0, 1, 2], [1, 1], "add up to 2"),
        ([0, 1, 2], [3, 0], "sequence 1 .* has length 0"),
        ([0, 1, 2], [1.5, 1.5], "whole numbers"),
        ([np.zeros(2), np.zeros(0)], None, "sequence 1 .* has length 0"),
        ([np.zeros(2), np.zeros((2, 2))], None, "cannot be joined"),
        ([np.zeros(2)], [2], "its own lengths"),
        (np.zeros((2, 3, 1)), [4, 1], "each at most 3"),
        (["a"], None, "'a' is not a number"),
        (np.array([1j]), None, "numbers or strings"),
        (torch.tensor([1j]), None, "numbers or strings"),
        ([np.inf], None, "inf is not a symbol"),
        ([10**400], None, "too large"),
    ],
)
def test_bad_data_is_refused(x, lengths, message):
    with pytest.raises(InputError, match=message) as caught:
        model_of("categorical").log_prob(x, lengths)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: th.HMM([1], TRANSITIONS, th.Poisson([1, 2])), r"start must be \[2\]"),
        (lambda: th.HMM(START, TRANSITIONS, th.Poisson([1, 2, 3])), "3 states"),
        (lambda: th.HMM([1.5, -0.5], TRANSITIONS, th.Poisson([1, 2])), r"start\[1\] is -0.5"),
        (lambda: th.HMM(START, TRANSITIONS, "poisson"), "must be a module"),
        (lambda: th.HMM("stationary", np.eye(2), th.Poisson([1, 2])), "no single stationary"),
        (lambda: th.Gaussian([0, 1]), "either variances or covariances"),
        (lambda: th.Gaussian([0, 1], [1, 0]), "must be above 0"),
        (lambda: th.Gaussian([0, np.nan], [1, 1]), "NaN"),
        (lambda: th.Gaussian([[0, 1]], covariances=[[[1, 2], [2, 1]]]), "positive definite"),
        (lambda: th.Categorical(PROBS, ["a", "b", "a"]), "'a' is given twice"),
        (lambda: th.fit([1, 2], 0), "from 1 up"),
        (lambda: th.fit([1, 2]), "give n_states"),
        (lambda: th.fit([1, 2], 2, "normal"), "must be one of"),
        (lambda: th.fit([1, 2], 2, "poisson", covariance="full"), "no option 'covariance'"),
        (lambda: th.fit([np.nan, np.nan], 2), "nothing to fit"),
        (lambda: th.fit([1e200, -1e200], 2), "rescale"),
        (lambda: th.fit(np.zeros((3, 4), int), 2, "categorical"), "add the last axis"),
        (lambda: th.fit([1, 2], 2, labels=[0, 2]), "2 is not a state"),
        (lambda: th.fit([1, 2], 2, labels=[0]), "labels has 1"),
        (lambda: model_of("poisson").freeze("means"), "must be one of"),
        (lambda: th.fit([1, 2], 10**9), "too many states"),
        (lambda: th.fit([1, 10**12], 2, "categorical"), "0 to 999999"),
        (lambda: th.fit([1, 999_999] * 200, 300, "categorical"), "too many parameters"),
        (lambda: model_of("poisson").n_best([[1, 2]], 10**10), "too many steps"),
        (lambda: model_of("poisson").sample(10**12), "too many steps"),
        (lambda: model_of("poisson").state_probs(10**9), "too many steps"),
    ],
)
def test_bad_arguments_are_refused(make, message):
    with pytest.raises(InputError, match=message):
        make()
