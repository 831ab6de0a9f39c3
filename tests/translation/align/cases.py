"""Small random inputs for the ops, and a corpus whose true links are known."""

import numpy as np
import torch

from translation import Bitext, Links, ops

RAGGED = [(1, 1), (3, 5), (0, 4), (17, 2), (7, 0), (2, 19), (33, 31), (16, 16), (5, 3), (0, 0)]
PRIORS = ["grid", "diagonal", "jumps"]
# (directions, columns of counts): each direction alone, both apart, and both by agreement
MODES = [((0,), 2), ((1,), 2), ((0, 1), 2), ((0, 1), 1)]


def random_scores(shapes, prior, directions=(0, 1), dtype=torch.float64, device="cpu", reach=2):
    random = np.random.default_rng(0)
    layout = ops.Layout(np.array(shapes).T.copy(), torch.device(device))

    def uniform(*shape, high=1.0):
        return torch.tensor(random.uniform(0.02, high, shape), dtype=dtype, device=device)

    def integers(high, size):
        return torch.tensor(random.integers(high, size=size), dtype=torch.int32, device=device)

    null_shares = uniform(len(shapes), 2, high=0.3)
    if prior == "grid":
        sizes = np.array([(m * (1 + n), n * (1 + m)) for n, m in shapes])
        starts = torch.tensor(sizes.cumsum().reshape(-1, 2) - sizes, device=device)
        made = ops.Grid(uniform(sizes.sum()), starts)
    elif prior == "diagonal":
        made = ops.Diagonal(torch.tensor([5.0, -1.5], dtype=dtype, device=device), null_shares)
    else:
        made = ops.Jumps(uniform(2, 3, 2 * reach + 1), null_shares, integers(2, layout.n_tokens))
    entries = integers(11, layout.n_cells)
    null_entries = integers(7, layout.n_tokens)
    return layout, ops.Scores(uniform(11, 2), entries, uniform(7), null_entries, made, directions)


def random_table(columns, dtype=torch.float64, device="cpu"):
    """The totals and the probabilities of random counts, as a function of the back end."""
    random = np.random.default_rng(0)
    keys = np.sort(random.choice(40 * 50, 1100, replace=False))
    pairs = ops.PairIndex.from_keys(torch.tensor(keys, device=device), (41, 50))

    def uniform(*shape):
        return torch.tensor(random.uniform(0, 1, shape), dtype=dtype, device=device)

    roots, sharing, pooled = uniform(columns, 1100), None, None
    terms = [ops.Terms(uniform(n), *uniform(3, n) * (columns == 1)) for n in pairs.shape]
    roots[:, 0] = 0
    if columns == 1:
        sharing, pooled = ops.Sharing(uniform(1100), pairs.targets // 3, 17), uniform(17)
    return lambda backend: (
        ops.probabilities(pairs, roots, terms, sharing, pooled, backend),
        *ops.totals(pairs, roots, sharing, backend),
    )


def all_counts(layout, scores, columns, backend):
    """Everything that an E-step gives, with a different weight for each pair counted apart."""
    table = scores.table.new_zeros((len(scores.table), columns))
    weights = None
    if columns == 2:
        weights = torch.linspace(-1, 2, 2 * len(layout), device=table.device).to(table).view(-1, 2)
    return table, *ops.expected_counts(layout, scores, table, weights, backend)


def assert_same(found, expected):
    tolerance = 1e-9 if expected[0].dtype == torch.float64 else 2e-4
    torch.testing.assert_close(tuple(found), tuple(expected), rtol=tolerance, atol=tolerance)


def toy_corpus(pairs=300, seed=0, words=60, first_word=0):
    """Word-for-word translations in which neighbours sometimes swap, and their true links."""
    random = np.random.default_rng(seed)
    source, target, links = [], [], []
    for _ in range(pairs):
        numbers = first_word + random.choice(words, random.integers(3, 10), replace=False)
        order = np.argsort(np.arange(len(numbers)) + random.normal(0, 0.5, len(numbers)))
        source.append([f"s{number}" for number in numbers])
        target.append([f"t{number}" for number in numbers[order]])
        links.append([(i, j) for j, i in enumerate(order)])
    return Bitext(source, target), Links.from_lists(links)
