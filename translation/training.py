"""Training an aligner from nothing, each model starting from a simpler one."""

from dataclasses import replace
from typing import Unpack, get_args

import torch

from latentfit import loop
from latentfit.devices import Device, resolve_device
from latentfit.errors import InputError, check_choice
from latentfit.interruption import interruption
from latentfit.settings import Backend, FitOptions
from translation.aligner import Aligner, check_dtype, require_pairs, settings_from
from translation.bitext import Bitext
from translation.choices import MAX_PAIRS, Directions, Model, Regularizer, Start
from translation.distortions import DiagonalPull, Distortion, JumpWidths, LengthTable, Uniform
from translation.distortions.jumps import FREQUENT_WORDS
from translation.distortions.lengths import shapes_in
from translation.tables import BackoffTable, Coverage, PlainTable

WARM_UP_ITERATIONS = {"ibm2": 5, "hmm": 3}


def fit(
    bitext: Bitext,
    model: Model = "hmm",
    *,
    direction: Directions = "both",
    null: bool = True,
    agreement: bool | None = None,
    start: Start | None = None,
    regularizer: Regularizer | None = None,
    strength: float = 1.0,
    max_pairs: int = MAX_PAIRS,
    dtype: torch.dtype = torch.float32,
    device: Device = "cpu",
    backend: Backend = "auto",
    **options: Unpack[FitOptions],
) -> Aligner:
    """Train a word aligner. `options` apply to its last stage; the earlier ones are EM.

    direction: forward is P(target | source). Agreement trains both, whichever is asked for.
    null: whether a word may come from NULL, and so stay unlinked.
    agreement: train the directions together; the default for diagonal and hmm. Gradient ascent
        trains them apart, and takes the counts of the usual fit by agreement as its prior.
    start, regularizer, strength: ibm2's starting point (ibm1 by default), and what its D is
        pulled towards, by `strength` imaginary words in each row.
    max_pairs: about the most word pairs in the table, which is what bounds the memory.
    """
    settings = settings_from(options, model)
    _check_options(model, agreement, start, regularizer)
    check_dtype(dtype)
    require_pairs(bitext)
    positions = _positions_for(bitext, model, null, regularizer, strength)
    agrees = model in ("diagonal", "hmm") and agreement is not False
    first: Distortion | None = None
    if model == "ibm2" and start in (None, "ibm1"):
        first = Uniform(null)
    elif model == "hmm":
        first = DiagonalPull(null)

    coverage = Coverage.of(bitext, resolve_device(device), backend, max_pairs)
    table = (BackoffTable if agrees else PlainTable)(coverage, dtype, backend)
    aligner = Aligner(table, first or positions, direction, backend)
    batches = aligner.batches(bitext)
    warm_up = replace(settings, method="em", batch_size=None)

    with interruption:
        if first:
            iterations = WARM_UP_ITERATIONS[model]
            loop.run(
                aligner, batches, replace(warm_up, max_iter=iterations), description=first.model
            )
            if interruption.pending:
                return aligner
            aligner.positions = positions.to(table.roots)
            if isinstance(first, DiagonalPull):
                positions.tension.detach().copy_(first.tension.detach())
        if isinstance(positions, LengthTable):
            if first:
                positions.start_at_diagonal()
            elif start == "first-word":
                positions.start_at_first_word()
            if regularizer == "pooled":
                loop.run(aligner, batches, replace(warm_up, max_iter=1), description="pooling")
            positions.regularize()
        if agrees and settings.method == "gradient":
            agreeing = replace(warm_up, max_iter=settings_from({}, model).max_iter)
            loop.run(aligner, batches, agreeing, description="agreeing")
            aligner.table = PlainTable(coverage, dtype, backend)
            aligner.table.take_over(table, keep_counts=True)
        loop.run(aligner, batches, settings, description=model)
    return aligner


def _positions_for(
    bitext: Bitext, model: Model, null: bool, regularizer: Regularizer | None, strength: float
) -> Distortion:
    if model == "ibm2":
        return LengthTable(null, shapes_in(bitext.lengths), regularizer, strength)
    if model == "hmm":
        words = max(len(side.vocabulary) for side in bitext.sides)
        return JumpWidths(null, min(words, FREQUENT_WORDS))
    return (Uniform if model == "ibm1" else DiagonalPull)(null)


def _check_options(
    model: Model,
    agreement: bool | None,
    start: Start | None,
    regularizer: Regularizer | None,
) -> None:
    check_choice("model", model, get_args(Model))
    if start is not None:
        check_choice("start", start, get_args(Start))
    if model != "ibm2" and (start or regularizer):
        raise InputError(f"a start and a regularizer are options of ibm2, not of {model}")
    if agreement and model in ("ibm1", "ibm2"):
        raise InputError("only diagonal and hmm train by agreement")
