"""The same tasks in hmmlearn and in dynamax, each by its fastest route.

Every task returns what it is checked by: the total log-likelihood, the posteriors [N, K], the best
states [N], the transitions after an EM step, or the gradient by the transitions' logits.
"""

import logging
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from harness import measure
from hmm_workloads import Workload

Tasks = dict[str, Callable[[], Any]]


def hmmlearn_tasks(workload: Workload) -> Tasks:
    """Always in float64. Its faster mode is found on a small part of the work."""
    if workload.missing:
        return {}
    trial = replace(workload, sequences=min(workload.sequences, 8), steps=min(workload.steps, 200))
    modes = {mode: _hmmlearn_mode(trial, mode)["EM step"] for mode in ("scaling", "log")}
    fastest = min(modes, key=lambda mode: measure(modes[mode], budget=0.02).seconds)
    return _hmmlearn_mode(workload, fastest)


def _hmmlearn_mode(workload: Workload, mode: str) -> Tasks:
    from hmmlearn import hmm

    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    given, x, lengths = workload.parameters, workload.data, workload.lengths
    options = {"n_iter": 1, "init_params": "", "implementation": mode}

    def build() -> Any:
        if workload.symbols:
            model = hmm.CategoricalHMM(workload.states, n_features=workload.symbols, **options)
            model.emissionprob_ = given["probs"]
        else:
            model = hmm.GaussianHMM(workload.states, "full" if workload.full else "diag", **options)
            model.means_ = given["means"]
            model.covars_ = given["covariances" if workload.full else "variances"]
        model.startprob_, model.transmat_ = given["start"], given["transitions"]
        return model

    model = build()
    return {
        "likelihood": lambda: model.score(x, lengths),
        "posteriors": lambda: model.predict_proba(x, lengths),
        "Viterbi": lambda: model.predict(x, lengths),
        "EM step": lambda: build().fit(x, lengths).transmat_,
    }


def dynamax_tasks(workload: Workload, dtype: str) -> Tasks:
    """Its low-level functions under jit and vmap, on scores and statistics written by hand.

    It has no ragged batches, so sequences go in a few groups of similar length, and one more state
    emits the padding. The data is grouped and put on the device beforehand, and results stay
    grouped until `ungroup`; none of that is timed.
    """
    import jax
    import jax.numpy as jnp
    from hmm_jax import best_paths, log_likelihoods, smooth, use_dtype

    use_dtype(dtype)
    given = {name: jnp.asarray(value, dtype) for name, value in workload.parameters.items()}
    data, states = workload.data_as(dtype), workload.states
    groups = [(jnp.asarray(data[steps]), jnp.asarray(steps >= 0)) for steps in _groups(workload)]

    def infer(function: Any, given: dict[str, Any], group: Any) -> Any:
        start, transitions = given["start"], given["transitions"]
        scores, real = _scores(workload, given, group[0]), group[1][..., None]
        if workload.shortest:
            start, transitions = (
                jnp.pad(start, (0, 1)),
                jnp.pad(transitions, (0, 1)).at[:, -1].set(1),
            )
            scores = jnp.pad(scores, ((0, 0), (0, 0), (0, 1)))
            scores = jnp.where(real == (jnp.arange(states + 1) < states), scores, -jnp.inf)
        return function(start, transitions, scores)

    def smoothed_by(given: dict[str, Any], group: Any) -> list[Any]:
        return [part[..., :states] for part in infer(smooth, given, group)]

    def likelihood(given: dict[str, Any], x: Any) -> Any:
        return infer(log_likelihoods, given, x).sum()

    def e_step(given: dict[str, Any], x: Any) -> Any:
        smoothed, before, ratios = smoothed_by(given, x)
        pairs = jnp.einsum("bti,btj->ij", before, ratios)
        return smoothed[:, 0].sum(0), pairs * given["transitions"], smoothed

    def em_step(given: dict[str, Any], groups: list[Any]) -> Any:
        starts, pairs, posteriors = zip(*(e_step(given, x) for x in groups), strict=True)
        x, weights = (
            jnp.vstack([part.reshape(-1, part.shape[2]) for part in parts])
            for parts in ([x for x, _ in groups], posteriors)
        )
        rows = (counts / counts.sum(-1, keepdims=True) for counts in (sum(pairs), sum(starts)))
        return *rows, _estimates(workload, x, weights)

    def gradient(given: dict[str, Any], groups: list[Any]) -> Any:
        def total(given: dict[str, Any]) -> Any:
            rows = given["transitions"] / given["transitions"].sum(1, keepdims=True)
            return sum(likelihood(given | {"transitions": rows}, x) for x in groups)

        found = jax.grad(total)(given)
        return found["transitions"] * given["transitions"], found

    functions = {
        "likelihood": lambda given, xs: [sum(likelihood(given, x) for x in xs)],
        "posteriors": lambda given, xs: [[smoothed_by(given, x)[0] for x in xs]],
        "Viterbi": lambda given, xs: [[infer(best_paths, given, x) for x in xs]],
        "EM step": em_step,
        "gradient": gradient,
    }

    def task(compiled: Any) -> Callable[[], Any]:
        return lambda: jax.block_until_ready(compiled(given, groups))[0]

    return {name: task(jax.jit(function)) for name, function in functions.items()}


def ungroup(workload: Workload, result: Any) -> np.ndarray:
    """A peer's result as one array, with any steps in their original order."""
    if not isinstance(result, list):
        return np.asarray(result)
    steps = np.concatenate([group.ravel() for group in _groups(workload)])
    values = np.concatenate([np.asarray(part).reshape(-1, *part.shape[2:]) for part in result])
    return values[np.argsort(steps)[np.count_nonzero(steps < 0) :]]


def _groups(workload: Workload) -> list[np.ndarray]:
    """The steps [B, T] of the sequences in each group, with -1 for padding."""
    lengths, groups = workload.lengths, []
    firsts = np.cumsum(lengths) - lengths
    for members in np.array_split(np.argsort(lengths), 6 if workload.shortest else 1):
        times = np.arange(lengths[members].max())
        groups.append(np.where(times < lengths[members, None], firsts[members, None] + times, -1))
    return groups


def _scores(workload: Workload, given: dict[str, Any], x: Any) -> Any:
    import jax.numpy as jnp

    if workload.symbols:
        return jnp.log(given["probs"]).T[x[..., 0]]
    means = given["means"]
    if workload.full:
        whiten = jnp.linalg.inv(jnp.linalg.cholesky(given["covariances"]))
        white = jnp.einsum("ked,btd->btke", whiten, x) - jnp.einsum("ked,kd->ke", whiten, means)
        heights = jnp.log(jnp.diagonal(whiten, 0, 1, 2) / (2 * jnp.pi) ** 0.5).sum(1)
        return heights - (white**2).sum(3) / 2
    precisions = 1 / given["variances"]
    constants = jnp.log(precisions / (2 * jnp.pi)) - means**2 * precisions
    if workload.missing:
        x, constants = jnp.nan_to_num(x), ~jnp.isnan(x) @ constants.T
    else:
        constants = constants.sum(1)
    return (constants - x**2 @ precisions.T) / 2 + x @ (means * precisions).T


def _estimates(workload: Workload, x: Any, weights: Any) -> Any:
    import jax.numpy as jnp

    if workload.symbols:
        counts = jnp.zeros((workload.symbols, workload.states), weights.dtype)
        return counts.at[x[:, 0]].add(weights) / weights.sum(0)
    mass = weights.T @ ~jnp.isnan(x) if workload.missing else weights.sum(0)[:, None]
    x = jnp.nan_to_num(x) if workload.missing else x
    means = weights.T @ x / mass
    if workload.full:
        second = jnp.einsum("nk,nd,ne->kde", weights, x, x) / mass[..., None]
        return means, second - means[:, :, None] * means[:, None]
    return means, weights.T @ x**2 / mass - means**2
