"""The posteriors of one `Sentence` in which each word picks its position independently."""

import math

from numpy.typing import NDArray

from torch_hmm.ops.cpu.simd import (
    filled,
    if_below,
    inlined,
    lanes,
    load,
    maximum,
    padded,
    store,
    total,
)
from translation.ops.cpu.sentence import Sentence


@inlined
def _multiply(log_part: float, product: float, factor: float) -> tuple[float, float]:
    """Multiply exp(log_part) · product by a factor, taking a logarithm only before underflow."""
    product *= factor
    return (log_part + math.log(product), 1.0) if product < 1e-200 else (log_part, product)


def through_grid(prior: tuple, sentence: Sentence, scratch: tuple, statistics: NDArray) -> float:
    probabilities, starts = prior
    emissions, posteriors, null = sentence.emissions, sentence.posteriors, sentence.null
    n, real = sentence.n_given, null.dtype.type
    log_part, product = 0.0, 1.0
    for j in range(sentence.n_generated):
        first = starts[sentence.pair, sentence.direction] + j * (1 + n)
        row, counts = probabilities[first:], statistics[first:]
        evidence = null[j] = null[j] * row[0]
        for i in range(n):
            emissions[j + 1, i] *= row[1 + i]
        for i in range(0, n, lanes(null)):
            evidence += total(load(emissions, j + 1, i))
        scale = real(1) / evidence
        for i in range(0, n, lanes(null)):
            store(posteriors, j + 1, i, load(emissions, j + 1, i) * scale)
        null[j] *= scale
        counts[0] += sentence.weight * null[j]
        for i in range(n):
            counts[1 + i] += sentence.weight * posteriors[j + 1, i]
        log_part, product = _multiply(log_part, product, evidence)
    return log_part + math.log(product)


def through_diagonal(
    prior: tuple, sentence: Sentence, scratch: tuple, statistics: NDArray
) -> float:
    """exp(-t·|x - y|) is a factor of x times a factor of y, so no cell needs an exp."""
    tension = float(prior[0][sentence.direction])
    null_share = float(prior[1][sentence.pair, sentence.direction])
    emissions, posteriors, null = sentence.emissions, sentence.posteriors, sentence.null
    n, m = sentence.n_given, sentence.n_generated

    given = scratch[0]  # its rows become x, exp(t·x) and exp(-t·x)
    growth = math.exp(tension / n / 2)
    step = growth * growth
    for row in range(3):
        store(given, row, padded(n, null) - lanes(null), filled(null, 0))
    for i in range(n):
        given[0, i], given[1, i], given[2, i] = (i + 0.5) / n, growth, 1 / growth
        growth *= step

    growth = math.exp(tension / m / 2)
    step = growth * growth
    log_part, product, slope, curvature = 0.0, 1.0, 0.0, 0.0
    for j in range(m):
        y, up, down = filled(null, (j + 0.5) / m), filled(null, growth), filled(null, 1 / growth)
        growth *= step
        pulls = moments = second_moments = joints = joint_moments = filled(null, 0)
        for i in range(0, n, lanes(null)):
            x = load(given, 0, i)
            pull = if_below(x, y, load(given, 1, i) * down, load(given, 2, i) * up)
            distance, joint = maximum(x - y, y - x), pull * load(emissions, j + 1, i)
            store(posteriors, j + 1, i, joint)
            pulls, joints = pulls + pull, joints + joint
            moments = moments + pull * distance
            second_moments = second_moments + pull * distance * distance
            joint_moments = joint_moments + joint * distance
        per_pull, joint_total = 1 / total(pulls), total(joints)
        evidence = (1 - null_share) * per_pull * joint_total + null_share * null[j]
        scale = (1 - null_share) * per_pull / evidence
        for i in range(0, n, lanes(null)):
            store(posteriors, j + 1, i, load(posteriors, j + 1, i) * scale)
        null[j] *= null_share / evidence
        mean = total(moments) * per_pull
        slope += scale * (joint_total * mean - total(joint_moments))
        curvature += scale * joint_total * (total(second_moments) * per_pull - mean * mean)
        log_part, product = _multiply(log_part, product, evidence)
    statistics[0, sentence.direction] += sentence.weight * slope
    statistics[1, sentence.direction] += sentence.weight * curvature
    return log_part + math.log(product)
