"""From n-gram counts to probabilities, in the back-off form that ARPA files hold.

Both estimators return, for each node, log P(last word | prefix) and the log of the weight that
multiplies the next lower order after that n-gram, when the next word was never seen there.
"""

import torch
from torch import Tensor

from translation.ngrams import ROOT, Ngrams

FALLBACK_DISCOUNTS = (0.0, 0.5, 1.0, 1.5)
"""For counts 0, 1, 2 and more, where a text is too small to estimate them."""


def maximum_likelihood(ngrams: Ngrams, nodes: Tensor, start: int) -> tuple[Tensor, Tensor]:
    """Relative frequencies: a word never seen after a known context has probability 0."""
    counts = _occurrences(ngrams, nodes, start).double()
    totals = _sum_by(ngrams.prefixes, counts, len(ngrams))
    backoffs = torch.zeros_like(totals).masked_fill_(totals > 0, -torch.inf)
    return (counts / totals[ngrams.prefixes]).log(), backoffs


def kneser_ney(ngrams: Ngrams, nodes: Tensor, start: int) -> tuple[Tensor, Tensor]:
    """Interpolated modified Kneser-Ney, down to a uniform distribution over the words."""
    suffixes = torch.zeros_like(ngrams.keys).scatter_(0, nodes[1:].flatten(), nodes[:-1].flatten())
    suffixes[ROOT] = ROOT
    # Below the top order an n-gram counts the different words that precede it. One that opens a
    # sentence has none, and keeps its number of occurrences.
    extensions = torch.bincount(suffixes, minlength=len(ngrams))
    counts = extensions.where(extensions > 0, _occurrences(ngrams, nodes, start))

    probs = torch.empty_like(counts, dtype=torch.float64)
    probs[ROOT] = 1 / (ngrams.n_words - 1)  # Every word but the start symbol.
    weights = torch.ones_like(probs)
    for level in ngrams.levels:
        prefixes, seen = ngrams.keys[level] // ngrams.n_words, counts[level].double()
        discounts = _discounts(counts[level]).take(counts[level].clamp(max=3))
        totals, spared = (_sum_by(prefixes, part, level.start) for part in (seen, discounts))
        weights[: level.start] *= (spared / totals).where(totals > 0, 1.0)
        seen.sub_(discounts).addcmul_(spared.take(prefixes), probs.take(suffixes[level]))
        probs[level] = seen.div_(totals.take(prefixes))
    return probs.log_(), weights.log_()


def _occurrences(ngrams: Ngrams, nodes: Tensor, start: int) -> Tensor:
    """[nodes]: how often each n-gram's last word was predicted; the start symbol never is."""
    counts = torch.bincount(nodes.flatten(), minlength=len(ngrams))
    counts[ROOT] = counts[start + 1] = 0
    return counts


def _sum_by(groups: Tensor, values: Tensor, size: int) -> Tensor:
    return values.new_zeros(size).index_add_(0, groups, values)


def _discounts(counts: Tensor) -> Tensor:
    """[4]: Chen and Goodman's discounts for counts 0, 1, 2 and more, from one order's counts."""
    n = torch.bincount(counts.clamp(max=5), minlength=6).double()
    k = torch.arange(4, device=counts.device)
    discounts = k - (k + 1) * n[1] / (n[1] + 2 * n[2]) * n[k + 1] / n[k]
    discounts[0] = 0
    return discounts if (discounts[1:] > 0).all() else n.new_tensor(FALLBACK_DISCOUNTS)
