"""The HMM ops in JAX on a padded batch: dynamax's recursions, or else the same by `lax.scan`."""

import sys
from collections.abc import Callable
from importlib.util import find_spec
from types import SimpleNamespace
from typing import Any

import jax
import jax.numpy as jnp
import torch
from torch import Tensor

jax.config.update("jax_default_matmul_precision", "highest")  # No TF32, as for us.


def _scan_filter(start: Any, transitions: Any, scores: Any) -> Any:
    def step(predicted: Any, emitted: Any) -> Any:
        weights = predicted * jnp.exp(emitted - emitted.max())
        filtered = weights / weights.sum()
        return filtered @ transitions, (jnp.log(weights.sum()) + emitted.max(), filtered, predicted)

    _, (log_scales, filtered, predicted) = jax.lax.scan(step, start, scores)
    return SimpleNamespace(
        marginal_loglik=log_scales.sum(), filtered_probs=filtered, predicted_probs=predicted
    )


def _scan_smoother(start: Any, transitions: Any, scores: Any) -> Any:
    def step(later: Any, messages: Any) -> Any:
        smoothed = messages[0] * (transitions @ (later / messages[1]))
        return smoothed, smoothed

    found = _scan_filter(start, transitions, scores)
    last, messages = (
        found.filtered_probs[-1],
        (found.filtered_probs[:-1], found.predicted_probs[1:]),
    )
    found.smoothed_probs = jnp.vstack([jax.lax.scan(step, last, messages, reverse=True)[1], last])
    return found


def _scan_viterbi(start: Any, transitions: Any, scores: Any) -> Any:
    def step(best: Any, emitted: Any) -> Any:
        paths = best[:, None] + jnp.log(transitions)
        return paths.max(0) + emitted - best.max(), paths.argmax(0)

    best, pointers = jax.lax.scan(step, jnp.log(start) + scores[0], scores[1:])
    first, rest = jax.lax.scan(lambda s, back: (back[s], s), best.argmax(), pointers, reverse=True)
    return jnp.append(first, rest)


if find_spec("dynamax"):
    from dynamax.hidden_markov_model import hmm_filter, hmm_posterior_mode, hmm_smoother
else:
    hmm_filter, hmm_smoother, hmm_posterior_mode = _scan_filter, _scan_smoother, _scan_viterbi


def use_dtype(dtype: str) -> None:
    """Left at 64 bits, JAX would widen parts of a computation in float32."""
    jax.config.update("jax_enable_x64", dtype == "float64")


def peer_on(device: torch.device) -> str | None:
    """The peer's name, or None if JAX does not run on that kind of device."""
    if (jax.default_backend() == "cpu") != (device.type == "cpu"):
        print(f"JAX runs on {jax.default_backend()}, and is left out", file=sys.stderr)
        return None
    return "lax.scan" if hmm_filter is _scan_filter else "dynamax"


def smooth(start: Any, transitions: Any, scores: Any) -> tuple[Any, Any, Any]:
    """For a batch [B, T, K]: the posteriors, and the two factors [B, T - 1, K] of the pairs'."""

    def one(scores: Any) -> Any:
        found = hmm_smoother(start, transitions, scores)
        predicted, smoothed = found.predicted_probs[1:], found.smoothed_probs
        ratios = jnp.where(predicted > 0, smoothed[1:] / predicted, 0)
        return smoothed, found.filtered_probs[:-1], ratios

    return jax.vmap(one)(scores)


def log_likelihoods(start: Any, transitions: Any, scores: Any) -> Any:
    return jax.vmap(lambda one: hmm_filter(start, transitions, one).marginal_loglik)(scores)


def best_paths(start: Any, transitions: Any, scores: Any) -> Any:
    return jax.vmap(lambda one: hmm_posterior_mode(start, transitions, one))(scores)


def padded_task(name: str, *tensors: Tensor | None) -> Callable[[], Any]:
    """An op, compiled. The first thing that it returns is for checking.

    The tensors are start [K], transitions [K, K], any table of log scores [V, K], the symbols
    [B, T] or else log scores [B, T, K], and which steps are real [B, T].
    """

    @jax.jit
    def task(start: Any, transitions: Any, table: Any, padded: Any, real: Any) -> Any:
        real = real[..., None]
        scores = jnp.where(real, padded if table is None else table[padded], 0)
        if name == "likelihood":
            return [log_likelihoods(start, transitions, scores)]
        if name == "Viterbi":
            return [best_paths(start, transitions, scores)]
        posteriors, before, ratios = smooth(start, transitions, scores)
        posteriors *= real
        if name == "posteriors":
            return posteriors.sum((0, 1)), posteriors
        pairs = transitions * jnp.einsum("bti,btj->ij", before, ratios * real[:, 1:])
        emitted = posteriors if table is None else jnp.zeros_like(table).at[padded].add(posteriors)
        return pairs, posteriors[:, 0].sum(0), emitted

    arrays = [None if tensor is None else jnp.from_dlpack(tensor) for tensor in tensors]
    return lambda: jax.block_until_ready(task(*arrays))
