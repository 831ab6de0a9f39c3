"""Fitting a model from nothing but the data."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import fields, replace
from typing import Any, Unpack, cast

import numpy as np
import torch
from torch import Tensor, nn

from latentfit.devices import Device, resolve_device
from latentfit.errors import FitError, InputError, warn
from latentfit.interruption import interruption
from latentfit.report import Report, Step, Stop
from latentfit.settings import Backend, FitOptions, Settings
from latentfit.solvers import make_solver
from torch_hmm.chain import Chain
from torch_hmm.emissions import catalogue
from torch_hmm.emissions.base import Emissions
from torch_hmm.emissions.categorical import Categorical
from torch_hmm.emissions.columns import parts_of
from torch_hmm.emissions.gaussian import Gaussian
from torch_hmm.emissions.mixture import GaussianMixture
from torch_hmm.emissions.scales import find_pile
from torch_hmm.inputs import Layout, Lengths, Observations, Values, pack
from torch_hmm.labels import encode_labels, name_states
from torch_hmm.learning import Learner
from torch_hmm.limits import MAX_RESTARTS, check_count, check_states_for
from torch_hmm.model import HMM
from torch_hmm.momentum import MomentumEM
from torch_hmm.parameters import loosen
from torch_hmm.priors import Priors
from torch_hmm.search import best_start, excerpt
from torch_hmm.sequences import Sequences

# Where iterations are cheap, EM goes on until the five digits of a summary are all right.
_FEW_STEPS, _FINE_TOL, _FINE_ITERATIONS = 2_000, 1e-8, 12
# On long data, the last thousandth of a nat is slow to gain and changes nothing.
_TOL_FOR_A_STEP = 1e-9
# Tagged text never shows every move, and new text that makes one must not be impossible.
_FOR_NEW_TEXT = Priors(start=0.1, transitions=0.1)


class Options(FitOptions, total=False):
    """The keywords of `fit`, with those of every fit in latentfit.

    labels: the state at each step, in the form of x: numbers or names; -1, NaN or None if unknown.
    covariates: C numbers for each step, on which the move into that step depends.
    allowed: a [K, K] matrix that is 0 for forbidden transitions, or "left-to-right".
    stationary: start in the chain's stationary distribution.
    end: give each state a probability of ending the sequence.
    restarts: how many to race; by default from 6 to 64, fewer for more data.
    device: by default, that of x.
    covariance: "diagonal" (the default), "full", "tied" or "spherical".
    min_variance: a floor on Gaussians' variances, above the one that the data sets.
    components: the Gaussians in each state's mixture, 2 by default.
    order: the lags of autoregressive emissions, 1 by default.
    rare: symbols seen at most this often become the unknown symbol.
    n_symbols: how many numbered symbols there are, where the data may not show them all.
    """

    lengths: Lengths | None
    labels: Observations
    covariates: Observations
    allowed: Any
    stationary: bool
    end: bool
    priors: Priors | None
    restarts: int | None
    device: Device | None
    backend: Backend
    covariance: str
    min_variance: float
    components: int
    order: int
    rare: int | None
    n_symbols: int | None


Families = str | Sequence[str] | nn.Module | None


def fit(
    x: Observations,
    n_states: int | None = None,
    emissions: Families = None,
    **options: Unpack[Options],
) -> HMM:
    """The best model found from many starts, which are raced by EM; `method` finishes the winner.

    `emissions` names a family, or one for each column; by default text is categorical and numbers
    are Gaussian. It may also be a module, which is copied. Labels imply `n_states`. Without labels
    or a structure, the states are in the order of their first column's mean.
    """
    recipe = Recipe(x, emissions, options)
    model, data = recipe.blank(n_states)
    recipe.train(model, data, options.get("priors"))
    model.warn_of_faults(budgeted="max_iter" in options)
    warn_of_piles(model, data)
    return model


class Recipe:
    """The arguments of `fit`, from which models of any number of states are made."""

    def __init__(self, x: Observations, families: Families, options: Options) -> None:
        if unknown := options.keys() - Options.__annotations__.keys():
            raise TypeError(f"fit() got an unexpected keyword argument {min(unknown)!r}")
        self.families, self.options = families, options
        self.settings = Settings(**self._given(field.name for field in fields(Settings)))
        self.columns = [str(name) for name in getattr(x, "columns", ())]
        self.values, self.layout = pack(x, options.get("lengths"))
        self.labels, self.covariates = (
            self._per_step(name, self.layout) for name in ("labels", "covariates")
        )
        if (restarts := options.get("restarts")) is not None:
            check_count("restarts", restarts, MAX_RESTARTS)

    def _given(self, names: Any) -> dict[str, Any]:
        options = cast(dict[str, Any], self.options)
        return {name: options[name] for name in names if options.get(name) is not None}

    def _per_step(self, name: str, layout: Layout) -> Values | None:
        given = self.options.get(name)
        return None if given is None else layout.pack(given, name)

    def blank(self, n_states: int | None) -> tuple[HMM, Sequences]:
        """A model whose states are all alike, and the data as it reads them."""
        values, names, states = self.values, None, None
        if self.labels is not None:
            n_states, names = name_states(self.labels, n_states)
            states = encode_labels(self.labels, self.layout.offsets, n_states, names)
        if n_states is None:
            n_states = getattr(self.families, "n_states", None)
        if n_states is None:
            raise InputError("give n_states, or labels that imply it")
        width = 0 if self.covariates is None else self.covariates.shape[1]
        check_states_for(n_states, self.layout.n_steps)
        shape = self._given(
            ["covariance", "min_variance", "components", "order", "rare", "n_symbols"]
        )
        if not isinstance(self.families, nn.Module):
            emissions: nn.Module = catalogue.for_data(
                self.families, n_states, values, self.layout.offsets, states, shape
            )
        elif shape:
            raise InputError(f"{min(shape)!r} is an option of named emissions, not of a module")
        else:
            emissions = deepcopy(self.families)
        structure = self._given(["allowed", "stationary", "end"])
        chain = Chain.blank(n_states, **structure, n_covariates=width)
        model = HMM.from_parts(chain, emissions, names, self.options.get("backend", "auto"))
        device = self.options.get("device") or (
            values.device if isinstance(values, Tensor) else "cpu"
        )
        if self.columns:
            model.metadata["columns"] = self.columns
        narrow = values.dtype in (torch.float32, torch.float16, torch.bfloat16)
        model.to(resolve_device(device), torch.float32 if narrow else torch.float64)
        with torch.no_grad():
            return model, model.prepare(values, self.layout, self.labels, self.covariates)

    def train(self, model: HMM, data: Sequences, priors: Priors | None) -> None:
        """Fit a blank model in place."""
        if not data.rows.observed().any():
            raise InputError("there is nothing to fit: no step has an observation that can be used")
        model.adapt(data)
        if priors is None and data.labels is not None and _has_unknown_symbol(model):
            priors = _FOR_NEW_TEXT
        settings, by_em = self.settings, self.settings.method == "em"
        if "tol" not in self.options:
            settings = replace(settings, tol=max(settings.tol, _TOL_FOR_A_STEP * data.n_steps))
        with interruption:
            earlier = self._start(model, data, priors)
            model.fit_sequences(
                data, settings, priors, earlier, MomentumEM if by_em else make_solver
            )
            if by_em and "tol" not in self.options and data.n_steps <= _FEW_STEPS:
                self._polish(model, data, priors)
        free = self.labels is None and bool(model.chain.raw_transitions.allowed.all())
        if free and not isinstance(self.families, nn.Module):
            _sort_states(model)

    def _polish(self, model: HMM, data: Sequences, priors: Priors | None) -> None:
        """Take a converged fit a little further."""
        if not (report := model.report) or not report.converged:
            return
        limit = min(report.iterations + _FINE_ITERATIONS, self.settings.max_iter)
        fine = replace(self.settings, tol=_FINE_TOL, max_iter=limit)
        model.fit_sequences(data, fine, priors, report.history[:-1], MomentumEM)
        if model.report.stop is Stop.OUT_OF_ITERATIONS:
            model.report.stop = Stop.CONVERGED

    def _start(self, model: HMM, data: Sequences, priors: Priors | None) -> Sequence[Step]:
        """Move the model to the best of many starts. Returns the history that the fit goes on."""
        settings, random = self.settings, np.random.default_rng(self.settings.seed)
        allowed, restarts = self.options.get("allowed"), self.options.get("restarts")
        known = model.n_states == 1 or data.all_labelled
        mixed = any(isinstance(part, GaussianMixture) for part in model.emissions.modules())
        if known and model.emissions.discrete:
            return ()
        if known and not mixed and restarts is None:
            restarts, settings = 1, replace(settings, max_iter=1)
        some = excerpt(model, data, allowed is not None or model.chain.has_end, random)
        chain = model.chain
        if data.covariates is not None:
            some = replace(some, covariates=None)
            chain = Chain.blank(model.n_states, allowed).to(model.device, model.dtype)
        blank = Learner(chain, model.emissions, model.backend)
        try:
            winner = best_start(blank, some, settings, priors, restarts, random)
        except FitError:
            model.require_possible(data)
            raise
        model.emissions = winner.emissions
        model.chain.load_state_dict(winner.chain.state_dict(), strict=False)
        if winner.report and some is data and settings.method == "em":
            return _ascent(winner.report)[: self.settings.max_iter - 1]
        loosen(model)
        return ()


def warn_of_piles(model: HMM, data: Sequences) -> None:
    """The search shuns a state of one repeated value, which may be just what the data has."""
    if model.n_states == 1 or data.labels is not None or any(model.degenerate()):
        return
    for (part, _), rows in zip(
        parts_of(model.emissions), data.rows.parts or [data.rows], strict=True
    ):
        if (
            isinstance(part, Gaussian)
            and not part.raw_covariances.least
            and (pile := find_pile(rows))
        ):
            warn(
                f"the value {pile[0]:g} fills {pile[1]:.0%} of a column; to let a state hold it "
                "alone, set a floor with min_variance (--min-variance)"
            )


def _ascent(report: Report) -> list[Step]:
    """A race's history, without the steps in which a start that later collapsed was ahead."""
    kept, ceiling = [], report.objectives[0]
    for step in reversed(report.history):
        if step.objective <= ceiling:
            kept.append(step)
            ceiling = step.objective
    return [step._replace(iteration=number) for number, step in enumerate(reversed(kept))]


def _has_unknown_symbol(model: HMM) -> bool:
    return any(isinstance(part, Categorical) and part.unknown for part in model.modules())


@torch.no_grad()
def _sort_states(model: HMM) -> None:
    """Order the states by their means, the first column first."""
    emissions: Emissions = model.emissions
    order = np.lexsort(emissions.expected().cpu().numpy().T[::-1])
    states = torch.from_numpy(order).to(model.device)
    emissions.take(states)
    model.chain.reorder(states)
