"""The posteriors of one `Sentence` under the alignment HMM, by `torch_hmm`'s recursions."""

from numpy.typing import NDArray

from torch_hmm.ops.cpu import holding
from torch_hmm.ops.cpu.simd import filled, helper, inlined, lanes, load, padded, store, total
from translation.ops.cpu.sentence import Sentence


@inlined
def _near(origin: int, n: int, reach: int) -> tuple[int, int]:
    """The range of the positions that are less than `reach` from `origin`."""
    return max(origin - reach + 1, 0), min(origin + reach, n)


@helper
def _spread_weights(weights: NDArray, origin: int, n: int, moves: NDArray, row: int) -> float:
    """Fill a row of `moves` with P(position | origin), and return 1 / its normaliser."""
    reach = len(weights) // 2
    first, last = _near(origin, n, reach)
    store(moves, row, padded(n, moves) - lanes(moves), filled(moves, 0))
    normaliser = weights[0] * (first > 0) + weights[2 * reach] * (last < n)
    for k in range(first, last):
        normaliser += weights[k - origin + reach]
    scale = moves.dtype.type(1) / normaliser
    behind, ahead = scale * weights[0] / first, scale * weights[2 * reach] / (n - last)
    for k in range(first):
        moves[row, k] = behind
    for k in range(first, last):
        moves[row, k] = scale * weights[k - origin + reach]
    for k in range(last, n):
        moves[row, k] = ahead
    return scale


@helper
def _tally(
    counts: NDArray,
    origin: int,
    n: int,
    scale: float,
    weight: float,
    jumps: NDArray,
    exposure: NDArray,
) -> None:
    """Add the expected moves from `origin` to each position into the statistics of widths."""
    reach = len(jumps) // 2
    first, last = _near(origin, n, reach)
    behind = near = ahead = 0.0
    for k in range(first):
        behind += counts[k]
    for k in range(last, n):
        ahead += counts[k]
    for k in range(first, last):
        near += counts[k]
        jumps[k - origin + reach] += weight * counts[k]
    jumps[0] += weight * behind
    jumps[2 * reach] += weight * ahead
    exposed = weight * (behind + near + ahead) * scale
    for k in range(first - (first > 0), last + (last < n)):
        exposure[k - origin + reach] += exposed


def through_jumps(prior: tuple, sentence: Sentence, scratch: tuple, statistics: NDArray) -> float:
    emissions, posteriors, null = sentence.emissions, sentence.posteriors, sentence.null
    n, m, width = sentence.n_given, sentence.n_generated, lanes(null)
    weights, null_share = prior[0][sentence.direction], prior[1][sentence.pair, sentence.direction]
    classes, start_class = prior[2][sentence.first_given :], len(weights) - 1
    small, alphas, moves, transposed, counts = scratch
    scales, start_counts = small[0], small[1]

    start_scale = _spread_weights(weights[start_class], -1, n, alphas, 0)
    for i in range(n):
        scales[i] = _spread_weights(weights[classes[i]], i, n, moves, i)
        store(transposed, i, padded(n, null) - width, filled(null, 0))
        for k in range(0, n, width):
            store(counts, i, k, filled(null, 0))
    for i in range(n):
        for k in range(n):
            transposed[k, i] = moves[i, k]
    for j in range(m):
        null[j] *= null_share
        for k in range(0, n, width):
            store(emissions, j + 1, k, load(emissions, j + 1, k) * (1 - null_share))
    # The chain also takes its first position when the first word comes from NULL.
    for k in range(n):
        start_counts[k] = 1 + null[0] / emissions[1, k]

    log_likelihood = holding.forward(n, m, moves, emissions, null, alphas, posteriors)
    holding.backward(n, m, moves, transposed, emissions, null, alphas, posteriors, counts)

    for j in range(m):
        moved = filled(null, 0)
        for k in range(0, n, width):
            moved = moved + load(posteriors, j + 1, k)
        null[j] = max(1 - total(moved), 0)
    if sentence.weight:
        jumps, exposure = statistics[0, sentence.direction], statistics[1, sentence.direction]
        for k in range(n):
            start_counts[k] *= posteriors[1, k]
        for i in range(-1, n):
            kind = classes[i] if i >= 0 else start_class
            found, scale = (counts[i], scales[i]) if i >= 0 else (start_counts, start_scale)
            _tally(found, i, n, scale, sentence.weight, jumps[kind], exposure[kind])
    return log_likelihood
