"""The hidden Markov model."""

import re
from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import Any, Self, Unpack

import torch
from torch import Tensor, nn

from latentfit.batches import Batches
from latentfit.devices import Device, resolve_device
from latentfit.errors import FitError, InputError, check_choice, warn
from latentfit.loop import run
from latentfit.report import Step, Stop
from latentfit.settings import Backend, FilePath, FitOptions, Settings
from latentfit.solvers import Solver, make_solver
from torch_hmm import diagnostics, stationary, storage
from torch_hmm.chain import Chain
from torch_hmm.emissions.custom import as_emissions
from torch_hmm.forecasts import Forecast
from torch_hmm.inference import Given, Inference
from torch_hmm.inputs import Lengths, Observations, PerStep, pack
from torch_hmm.parameters import count_free, unify
from torch_hmm.priors import Priors
from torch_hmm.sampling import sample
from torch_hmm.sequences import Sequences
from torch_hmm.streaming import Stream
from torch_hmm.summary import summarise


class HMM(Inference):
    """K hidden states that follow a Markov chain and emit an observation at each step.

    start: [K], or "stationary" to start in the chain's stationary distribution.
    transitions: [K, K], from row to column. Zeros here, or in `start`, stay zero in every fit.
    emissions: a family such as `Gaussian`, or any module from observations to log-probabilities.
    end: [K], the chance of ending after each state; it and the state's transitions sum to 1.
    slopes: [C, K, K]; covariates z add z @ slopes to the log transitions, which are renormalised.

    `metadata` is saved with the model, and holds anything that JSON can.
    """

    def __init__(
        self,
        start: Any,
        transitions: Any,
        emissions: nn.Module,
        *,
        end: Any = None,
        slopes: Any = None,
        state_names: Sequence[str] | None = None,
        backend: Backend = "auto",
    ) -> None:
        self._assemble(Chain(start, transitions, end, slopes), emissions, state_names, backend)

    @classmethod
    def from_parts(
        cls, chain: Chain, emissions: nn.Module, state_names: Sequence[str] | None, backend: Backend
    ) -> Self:
        model = cls.__new__(cls)
        model._assemble(chain, emissions, state_names, backend)
        return model

    def _assemble(
        self, chain: Chain, emissions: nn.Module, names: Sequence[str] | None, backend: Backend
    ) -> None:
        super().__init__(chain, as_emissions(emissions, chain.n_states), backend)
        self.state_names = None if names is None else [str(name) for name in names]
        if names is not None and not len(names) == len(set(names)) == self.n_states:
            raise InputError(f"state_names must be {self.n_states} different names")
        self.metadata: dict[str, Any] = {}
        unify(self)

    @property
    def start(self) -> Tensor:
        return self.chain.scores().start.exp()

    @property
    def transitions(self) -> Tensor:
        """[K, K]. With covariates, at 0, or after a fit at their means; see `transitions_at`."""
        return self.chain.scores().transitions.exp()

    @property
    def end(self) -> Tensor | None:
        return self.chain.estimates().get("end")

    @property
    def n_parameters(self) -> int:
        """How many are free: neither frozen, forbidden nor implied by the others."""
        return count_free(self)

    def transitions_at(self, covariates: Observations) -> Tensor:
        """The transitions [n, K, K] at n rows of covariates."""
        return self.chain.scores_at(pack(covariates, None, "covariates")[0]).transitions.exp()

    def state_probs(self, steps: int, covariates: Observations = None) -> Tensor:
        """P(state) at each of a sequence's first steps, with nothing observed, [steps, K]."""
        return Forecast(self, None, steps, covariates).states

    @torch.no_grad()
    def stationary(self) -> Tensor:
        """The long-run share of each state, [K]. A chain that ends is taken to start again."""
        transitions = self.transitions
        if (end := self.end) is not None:
            transitions = transitions + end[:, None] * self.start
        stationary.require_unique(transitions)
        return stationary.solve(transitions)

    @torch.no_grad()
    def dwell_times(self) -> Tensor:
        """The expected number of steps in a visit to each state, [K]."""
        return 1 / self.chain.raw_transitions.probs().fill_diagonal_(0).sum(1)

    def sample(
        self, steps: int | Lengths, *, covariates: Observations = None, seed: int | None = None
    ) -> tuple[PerStep, PerStep]:
        """Observations, [T] or [T, D], and their states; for a list of lengths, a list of each.

        Named symbols come as lists of strings. With end probabilities, `steps` is only the most.
        """
        return sample(self, steps, covariates, seed)

    def stream(self) -> Stream:
        """A filter that takes a sequence one chunk at a time."""
        return Stream(self)

    def freeze(self, *names: str) -> Self:
        """Keep these parameters out of fits, until `requires_grad_()`.

        A name is "start", "transitions", "slopes", "emissions", or one of the emissions' own, such
        as "means", "variances" or "rates".
        """
        found: dict[str, list[nn.Parameter]] = {"emissions": list(self.emissions.parameters())}
        for path, parameter in self.named_parameters():
            for name in re.findall(r"\braw_(\w+)", path):
                found.setdefault(name, []).append(parameter)
        if "covariances" in found:
            found["variances"] = found["covariances"]
        for name in names:
            check_choice("a parameter to freeze", name, found)
        for parameter in (parameter for name in names for parameter in found[name]):
            parameter.requires_grad_(False)
        return self

    def fit(
        self,
        x: Observations,
        lengths: Lengths | None = None,
        *,
        labels: Observations = None,
        covariates: Observations = None,
        priors: Priors | None = None,
        **options: Unpack[FitOptions],
    ) -> Self:
        """Fit from the present parameters. `report` then says how it went.

        With a label at every step, the first EM step gives the maximum-likelihood counts.
        """
        settings = Settings(**options)
        with torch.no_grad():
            data, _ = self.read(x, lengths, labels, covariates)
        self.fit_sequences(data, settings, priors)
        self.warn_of_faults(budgeted="max_iter" in options)
        return self

    def fit_sequences(
        self,
        data: Sequences,
        settings: Settings,
        priors: Priors | None,
        after: Sequence[Step] = (),
        solver: Callable[..., Solver[Sequences]] = make_solver,
    ) -> None:
        """`fit` on checked data, going on from the history `after`."""
        self.adapt(data)
        with self.with_priors(priors, data):
            try:
                run(self, Batches(data, self.device), settings, after=after, solver=solver)
            except FitError:
                self.require_possible(data)
                raise

    def warn_of_faults(self, budgeted: bool) -> None:
        """Warn of a collapsed state, and of running out of iterations that were not `budgeted`."""
        if not budgeted and self.report and self.report.stop is Stop.OUT_OF_ITERATIONS:
            warn(f"the fit has not converged after {self.report.iterations} iterations")
        if (collapsed := self.emissions.collapsed()) is not None and collapsed.any():
            warn(
                f"state {int(collapsed.nonzero()[0])} has shrunk to the smallest variance allowed, "
                "so the likelihood says little; try fewer states, or a prior on the emissions"
            )

    @torch.no_grad()
    def criteria(
        self, x: Observations, lengths: Lengths | None = None, **given: Unpack[Given]
    ) -> dict[str, float]:
        """The "log_likelihood" of all the data, and its "aic" and "bic", which are better low."""
        return diagnostics.criteria(self, self._on_device(x, lengths, given)[0])

    def standard_errors(
        self, x: Observations, lengths: Lengths | None = None, **given: Unpack[Given]
    ) -> dict[str, Tensor]:
        """The standard errors of `estimates()`, from the observed information in the fitted data.

        They are NaN for what is fixed, lies on a boundary or is not determined by the data.
        """
        wide = deepcopy(self).double()
        return diagnostics.standard_errors(wide, wide._on_device(x, lengths, given)[0])

    def summary(self, errors: dict[str, Tensor] | None = None) -> str:
        """The model as text, with any `standard_errors`."""
        return summarise(self, errors or {})

    def save(self, path: FilePath) -> None:
        storage.save(path, storage.Saved(self, self.state_names, self.metadata))

    @classmethod
    def load(
        cls,
        path: FilePath,
        emissions: nn.Module | None = None,
        *,
        device: Device = "cpu",
        backend: Backend = "auto",
    ) -> Self:
        """A saved model. Custom `emissions` are passed in, and get the saved parameters."""
        parts, state_names, metadata = storage.load(path, emissions)
        model = cls.from_parts(parts.chain, parts.emissions, state_names, backend)
        model.report, model.metadata = parts.report, metadata
        return model.to(resolve_device(device))
