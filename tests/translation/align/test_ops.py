import itertools
import math
from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.translation.align.cases import (
    MODES,
    PRIORS,
    RAGGED,
    all_counts,
    assert_same,
    random_scores,
    random_table,
)
from translation import ops
from translation.ops.cpu import threads


def path_probability(prior, layout, direction, path):
    """P(alignment) in a layout of one pair, from the definitions. None stands for NULL."""
    n, m = layout.lengths[direction, 0], len(path)
    if isinstance(prior, ops.Grid):
        matrix = prior.probabilities[prior.starts[0, direction] :][: m * (1 + n)].view(m, -1)
        return math.prod(matrix[j, 0 if i is None else i + 1].item() for j, i in enumerate(path))
    null = prior.null[0, direction].item()
    shares = math.prod(null if i is None else 1 - null for i in path)
    if isinstance(prior, ops.Diagonal):
        x, y = (np.arange(n) + 0.5) / n, (np.arange(m) + 0.5) / m
        pull = np.exp(-prior.tension[direction].item() * abs(x - y[:, None]))
        return shares * math.prod(
            pull[j, i] / pull[j].sum() for j, i in enumerate(path) if i is not None
        )

    classes = [*prior.classes[layout.side(direction)].tolist(), -1]
    reach = prior.weights.shape[2] // 2

    def move(origin, to):
        widths = np.clip(np.arange(n) - origin, -reach, reach)
        weights = prior.weights[direction, classes[origin]].numpy()[widths + reach]
        weights = weights / np.array([(widths == width).sum() for width in widths])
        return weights[to] / weights.sum()

    def from_first(first):
        positions = [-1, first, *(i for i in path[1:] if i is not None)]
        return math.prod(move(*step) for step in itertools.pairwise(positions))

    return shares * sum(map(from_first, range(n) if path[0] is None else path[:1]))


@pytest.mark.parametrize("prior", PRIORS)
@pytest.mark.parametrize("direction", [0, 1])
@pytest.mark.parametrize("shape", [(5, 3), (1, 2)])
def test_inference_equals_enumeration(prior, direction, shape):
    layout, scores = random_scores([shape], prior, (direction,))
    table = scores.table[scores.entries, direction].view(shape).numpy()
    table = table.T if direction else table
    null = scores.null[scores.null_entries[layout.side(1 - direction)]].numpy()
    marginals, total = np.zeros_like(table), 0.0
    for path in itertools.product([None, *range(len(table))], repeat=len(null)):
        joint = path_probability(scores.prior, layout, direction, path)
        joint *= math.prod(null[j] if i is None else table[i, j] for j, i in enumerate(path))
        total += joint
        for j, i in enumerate(path):
            if i is not None:
                marginals[i, j] += joint

    posteriors = ops.pair_posteriors(layout, scores).numpy()
    np.testing.assert_allclose(posteriors.T if direction else posteriors, marginals / total)
    best = np.vstack([total - marginals.sum(0), marginals]).argmax(0) - 1
    for backend in ("torch", "numba"):
        decisions = ops.decide(layout, scores, best=True, backend=backend)
        assert decisions.log_likelihood[0, direction] == pytest.approx(math.log(total))
        assert decisions.best[layout.side(1 - direction)].tolist() == best.tolist()


def test_agreement_counts_the_product_of_the_posteriors():
    layout, scores = random_scores([(4, 6)], "jumps")
    forward, reverse = (
        ops.pair_posteriors(layout, scores._replace(directions=(d,))) for d in (0, 1)
    )
    table, _, null, _ = all_counts(layout, scores, 1, "torch")
    product = forward * reverse
    torch.testing.assert_close(table[:, 0], scores.entries.bincount(product.flatten(), 11))
    left = 1 - torch.cat([product.sum(1), product.sum(0)])
    torch.testing.assert_close(null, scores.null_entries.bincount(left, 7))


@pytest.mark.parametrize("prior", PRIORS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(("directions", "columns"), MODES)
def test_the_fused_kernels_equal_the_tensor_ops(
    device, monkeypatch, prior, dtype, directions, columns
):
    monkeypatch.setattr(threads, "thread_count", lambda: 3)
    monkeypatch.setattr(threads, "_CELLS_PER_THREAD", 1)
    layout, scores = random_scores(RAGGED, prior, directions, dtype, device)
    assert_same(*(all_counts(layout, scores, columns, backend) for backend in ("auto", "torch")))
    if dtype == torch.float64 and prior != "diagonal":  # the diagonal has exact ties
        wanted = True, 0.2 * (len(directions) == 2)
        assert_same(*(ops.decide(layout, scores, *wanted, name) for name in ("auto", "torch")))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("columns", [1, 2])
def test_the_fused_table_equals_the_tensor_ops(device, dtype, columns):
    assert_same(*map(random_table(columns, dtype, device), ("auto", "torch")))


@pytest.mark.parametrize("prior", PRIORS)
@pytest.mark.parametrize("backend", ["torch", "auto"])
def test_gradients_equal_finite_differences(device, prior, backend):
    layout, scores = random_scores([(2, 3), (0, 1), (5, 2)], prior, device=device)

    def log_likelihood(table, null, parameters):
        changed = type(scores.prior)(parameters, *scores.prior[1:])
        return ops.log_likelihood(
            layout, scores._replace(table=table, null=null, prior=changed), backend
        )

    inputs = [tensor.requires_grad_() for tensor in (scores.table, scores.null, scores.prior[0])]
    assert torch.autograd.gradcheck(log_likelihood, inputs, fast_mode=True, nondet_tol=1e-12)


sides = st.lists(st.integers(0, 6), max_size=9)
corpora = st.lists(st.tuples(sides, sides), min_size=1, max_size=6)


def laid_out(corpus, device):
    layout = ops.Layout(np.array([[len(pair[side]) for pair in corpus] for side in (0, 1)]), device)
    words = [word for side in (0, 1) for pair in corpus for word in pair[side]]
    return layout, torch.tensor(words, dtype=torch.int32, device=device)


@pytest.mark.parametrize("backend", ["torch", "auto"])
@given(corpus=corpora, other=corpora)
def test_the_index_lists_and_finds_each_pair(device, backend, corpus, other):
    together = Counter(cell for pair in corpus for cell in itertools.product(*pair))
    pairs, counts = ops.count_pairs(*laid_out(corpus, device), (7, 7), backend)
    listed = list(zip(pairs.sources.tolist(), pairs.targets.tolist(), strict=True))
    assert list(zip(listed, counts.tolist(), strict=True)) == sorted(together.items())

    other = [[[word - 1 for word in side] for side in pair] for pair in other]  # -1 is unknown
    cells = [cell for pair in other for cell in itertools.product(*pair)]
    expected = [listed.index(cell) if cell in listed else len(listed) for cell in cells]
    assert ops.locate(*laid_out(other, device), pairs, backend).tolist() == expected

    rows = torch.arange(7, dtype=torch.int32, device=device) % 2, pairs.starts.diff()
    merged, entries = ops.distinct_pairs(*rows, pairs.targets // 3, (2, 3), backend)
    assert merged.size == len({(s % 2, t // 3) for s, t in listed})
    assert torch.equal(merged.sources[entries], pairs.sources % 2)
    assert torch.equal(merged.targets[entries], pairs.targets // 3)
