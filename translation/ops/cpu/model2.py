"""The posteriors of one `Sentence` in which each word picks its position independently."""

import math

from numpy.typing import NDArray

from torch_hmm.ops.cpu.elementary import exp, log
from torch_hmm.ops.cpu.simd import (
    add_to,
    filled,
    first_lanes,
    if_below,
    lanes,
    load,
    maximum,
    minimum,
    multiply_add,
    read,
    spread,
    store,
    total,
)
from translation.ops.cpu.sentence import Sentence


def through_grid(prior: tuple, sentence: Sentence, scratch: tuple, statistics: NDArray) -> float:
    """The probabilities and the statistics are shaped [1, G]."""
    probabilities, starts = prior
    emissions, posteriors = sentence.emissions, sentence.posteriors
    n, null = sentence.n_given, sentence.null[sentence.direction]
    log_part, product = 0.0, 1.0
    for j in range(sentence.n_generated):
        row = starts[sentence.pair, sentence.direction] + j * (1 + n)
        joints = zeros = filled(null, 0)
        for i in range(0, n, lanes(null)):
            joint = load(emissions, j + 1, i) * read(probabilities, 0, row + 1 + i, zeros)
            store(posteriors, j + 1, i, joint)
            joints = joints + joint
        from_null = null[j] * probabilities[0, row]
        evidence = total(joints) + from_null
        scale = null.dtype.type(1) / evidence
        null[j] = from_null * scale
        statistics[0, row] += sentence.weight * null[j]
        for i in range(0, n, lanes(null)):
            posterior = load(posteriors, j + 1, i) * scale
            store(posteriors, j + 1, i, posterior)
            add_to(statistics, 0, row + 1 + i, posterior * sentence.weight)
        product *= evidence
        if product < 1e-200:
            log_part, product = log_part + math.log(product), 1.0
    return log_part + math.log(product)


def through_diagonal(
    prior: tuple, sentence: Sentence, scratch: tuple, statistics: NDArray
) -> float:
    """Each lane is one generated word, so no sum crosses lanes. And exp(-t·|x - y|) is a factor
    of x times a factor of y, so no cell needs an exp."""
    direction, n, m = sentence.direction, sentence.n_given, sentence.n_generated
    tension, null_share = prior[0][direction], prior[1][sentence.pair, direction]
    emissions, posteriors, null = sentence.emissions, sentence.posteriors, sentence.null
    zeros, ones = filled(null, 0), filled(null, 1)

    given = scratch[0]  # its rows become x, exp(t·x) and exp(-t·x)
    for i in range(0, n, lanes(null)):
        x = minimum((load(sentence.positions, 0, i) + 0.5) / n, ones)
        up = exp(x * tension)
        store(given, 0, i, x)
        store(given, 1, i, up)
        store(given, 2, i, ones / up)

    log_likelihoods = slopes = curvatures = zeros
    for j in range(0, m, lanes(null)):
        y = minimum((load(sentence.positions, 0, j) + 0.5) / m, ones)
        up = exp(y * tension)
        down = ones / up
        pulls = moments = second_moments = joints = joint_moments = zeros
        for i in range(n):
            x = spread(given, 0, i)
            pull = if_below(x, y, spread(given, 1, i) * down, spread(given, 2, i) * up)
            distance, joint = maximum(x - y, y - x), pull * load(emissions, i + 1, j)
            store(posteriors, i + 1, j, joint)
            pulls, joints, moments = pulls + pull, joints + joint, moments + pull * distance
            second_moments = multiply_add(pull * distance, distance, second_moments)
            joint_moments = multiply_add(joint, distance, joint_moments)
        linked, from_null = (ones - null_share) / pulls, load(null, direction, j) * null_share
        evidence = first_lanes(multiply_add(linked, joints, from_null), m - j, ones)
        scale = linked / evidence
        for i in range(n):
            store(posteriors, i + 1, j, load(posteriors, i + 1, j) * scale)
        store(null, direction, j, first_lanes(from_null / evidence, m - j, zeros))
        mean = moments / pulls
        slopes = slopes + scale * (joints * mean - joint_moments)
        curvatures = curvatures + scale * joints * (second_moments / pulls - mean * mean)
        log_likelihoods = log_likelihoods + log(evidence)
    statistics[0, direction] += sentence.weight * total(slopes)
    statistics[1, direction] += sentence.weight * total(curvatures)
    return total(log_likelihoods)
