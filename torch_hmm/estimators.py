"""scikit-learn estimators with hmmlearn's names, so that its scripts need only a new import.

They keep their parameters as NumPy attributes, and `to_model()` makes an `HMM` of them.
"""

import pickle
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state
from torch import Tensor

from latentfit.errors import InputError, check_choice
from torch_hmm.emissions.base import Emissions
from torch_hmm.emissions.categorical import Categorical
from torch_hmm.emissions.gaussian import Gaussian
from torch_hmm.emissions.mixture import GaussianMixture
from torch_hmm.emissions.multinomial import Multinomial
from torch_hmm.emissions.poisson import Poisson
from torch_hmm.inputs import Lengths
from torch_hmm.model import HMM
from torch_hmm.priors import Priors
from torch_hmm.training import fit

_estimator = dataclass(eq=False, repr=False)
_LETTERS = "stmcwel"
_FORMS = {"diag": "diagonal", "full": "full", "spherical": "spherical", "tied": "tied"}


class Monitor(NamedTuple):
    """`converged` is false for a fit that ran out of iterations."""

    converged: bool
    iter: int
    history: list[float]
    n_iter: int
    tol: float


def _numpy(tensor: Tensor) -> np.ndarray:
    return tensor.detach().cpu().numpy().copy()


@_estimator
class _Estimator(BaseEstimator):
    n_components: int = 1
    _: KW_ONLY
    startprob_prior: Any = 1.0
    transmat_prior: Any = 1.0
    algorithm: str = "viterbi"
    random_state: Any = None
    n_iter: int = 1000
    tol: float = 1e-4
    verbose: bool = False
    params: str | None = None
    init_params: str | None = None
    implementation: str = "log"

    # For each of hmmlearn's letters, its attribute and our name; the emissions' location first.
    _PARTS: ClassVar[dict[str, tuple[str, str]]]
    _KIND: ClassVar[str]
    _kept = None  # type: tuple[bytes, HMM] | None

    def _emissions(self) -> Emissions:
        raise NotImplementedError

    def _shape(self) -> dict[str, Any]:
        """The keywords of `fit` for this family."""
        return {}

    def _parts(self) -> dict[str, tuple[str, str]]:
        return {"s": ("startprob_", "start"), "t": ("transmat_", "transitions")} | self._PARTS

    def _values(self, model: HMM) -> dict[str, np.ndarray]:
        return {
            attribute: _numpy(getattr(model if letter in "st" else model.emissions, name))
            for letter, (attribute, name) in self._parts().items()
        }

    def _letters(self, argument: str) -> str:
        letters = getattr(self, argument)
        if letters is not None and (strays := set(letters) - set(_LETTERS)):
            raise InputError(f"{argument} takes the letters {_LETTERS}, not {min(strays)!r}")
        return "".join(self._parts()) if letters is None else letters

    def _seed(self, random_state: Any = None) -> int:
        source = check_random_state(self.random_state if random_state is None else random_state)
        return int(source.randint(2**31))

    def _priors(self) -> Priors | None:
        concentrations = (
            self.startprob_prior,
            self.transmat_prior,
            getattr(self, "emissionprob_prior", 1.0),
        )
        counts: list[Any] = [np.asarray(value, float) - 1 for value in concentrations]
        if any((count < 0).any() for count in counts):
            raise InputError("a Dirichlet prior below 1 has no maximum, and is not supported")
        return Priors(*counts) if any(count.any() for count in counts) else None

    def to_model(self) -> HMM:
        """The `HMM` with the present attributes."""
        for attribute, _ in self._parts().values():
            if not hasattr(self, attribute):
                raise NotFittedError(f"{attribute} is not set; call fit, or set it")
        return HMM(self.startprob_, self.transmat_, self._emissions())

    def _model(self) -> HMM:
        """`to_model`, kept while the attributes stay as they are."""
        known = {
            n: v for n, v in vars(self).items() if n not in ("_kept", "monitor_", "random_state")
        }
        key = pickle.dumps(known)
        if self._kept is None or self._kept[0] != key:
            self._kept = key, self.to_model()
        return self._kept[1]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_kept"}

    def fit(self, X: Any, lengths: Lengths | None = None) -> Self:
        """Fit from many starts, or from the attributes that `init_params` leaves out."""
        check_choice("implementation", self.implementation, ("log", "scaling"))
        X, parts, frozen = self._data(X), self._parts(), self._frozen()
        kept = [
            c for c in parts if c not in self._letters("init_params") and hasattr(self, parts[c][0])
        ]
        options: Any = {"lengths": lengths, "priors": self._priors(), "seed": self._seed()}
        options |= {
            "max_iter": self.n_iter,
            "tol": max(self.tol, 0),
            "progress": bool(self.verbose),
        }
        model = self._initialise(X, kept, options)
        if model is None or kept or frozen:
            model = self.to_model().freeze(*frozen).fit(X, **options)
            self._set(self._values(model))
        report = model.report
        assert report is not None
        history = [step.log_likelihood for step in report.history]
        self.monitor_ = Monitor(report.converged, len(history), history, self.n_iter, self.tol)
        self.n_features_in_ = X.shape[1]
        self.n_features = getattr(model.emissions, "n_symbols", X.shape[1])
        return self

    def _initialise(self, X: np.ndarray, kept: Sequence[str], options: Any) -> HMM | None:
        """Set all attributes but those `kept`. Returns the model, if a full search made them."""
        parts, count = self._parts(), self.n_components
        if len(kept) == len(parts):
            return None
        model = None
        if next(iter(self._PARTS)) in kept:
            # The user's states come in an order of their own, so the rest must favour none.
            pooled = self._values(fit(X, 1, self._KIND, **self._shape(), seed=options["seed"]))
            values = {name: self._repeated(name, value) for name, value in pooled.items()}
            values |= {
                "startprob_": np.full(count, 1 / count),
                "transmat_": np.full((count, count), 1 / count),
            }
        else:
            sparse = "t" in kept and not np.all(self.transmat_)
            model = fit(
                X,
                count,
                self._KIND,
                allowed=self.transmat_ if sparse else None,
                **self._shape(),
                **options,
            )
            values = self._values(model)
        self._set({name: values[name] for letter, (name, _) in parts.items() if letter not in kept})
        return model

    def _repeated(self, attribute: str, value: np.ndarray) -> np.ndarray:
        return value.repeat(self.n_components, 0)

    def _set(self, values: dict[str, np.ndarray]) -> None:
        for attribute, value in values.items():
            setattr(self, attribute, value)

    @staticmethod
    def _data(X: Any) -> np.ndarray:
        data = np.asarray(X)
        data = data.astype(np.float64, copy=False) if data.dtype.kind == "f" else data
        return data[:, None] if data.ndim == 1 else data

    @torch.no_grad()
    def score(self, X: Any, lengths: Lengths | None = None) -> float:
        """The log-likelihood of all the sequences."""
        return self._model().log_prob(self._data(X), lengths).sum().item()

    def score_samples(self, X: Any, lengths: Lengths | None = None) -> tuple[float, np.ndarray]:
        return self.score(X, lengths), self.predict_proba(X, lengths)

    def predict_proba(self, X: Any, lengths: Lengths | None = None) -> np.ndarray:
        return self._model().posteriors(self._data(X), lengths).numpy()

    def decode(
        self, X: Any, lengths: Lengths | None = None, algorithm: str | None = None
    ) -> tuple[float, np.ndarray]:
        """A score and the states. As in hmmlearn, "map" scores the sum of their posteriors."""
        check_choice("algorithm", algorithm := algorithm or self.algorithm, ("viterbi", "map"))
        if algorithm == "map":
            probs = self.predict_proba(X, lengths)
            return float(probs.max(1).sum()), probs.argmax(1)
        states, scores = self._model().viterbi(self._data(X), lengths)
        return scores.sum().item(), states.numpy()

    def predict(self, X: Any, lengths: Lengths | None = None) -> np.ndarray:
        return self.decode(X, lengths)[1]

    def sample(
        self, n_samples: int = 1, random_state: Any = None, currstate: int | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        model = self._model()
        if currstate is not None:
            model = HMM(np.eye(model.n_states)[currstate], self.transmat_, model.emissions)
        values, states = model.sample(n_samples, seed=self._seed(random_state))
        values = values.long() if model.emissions.discrete else values
        return values.reshape(n_samples, -1).numpy(), states.numpy()

    def aic(self, X: Any, lengths: Lengths | None = None) -> float:
        return self._criteria(X, lengths)["aic"]

    def bic(self, X: Any, lengths: Lengths | None = None) -> float:
        return self._criteria(X, lengths)["bic"]

    def _criteria(self, X: Any, lengths: Lengths | None) -> dict[str, float]:
        model = self.to_model()
        # A probability that the fit brought to zero was still a free parameter.
        for name, buffer in model.named_buffers():
            if name.endswith(".allowed"):
                buffer.fill_(True)
        return model.freeze(*self._frozen()).criteria(self._data(X), lengths)

    def _frozen(self) -> list[str]:
        return [name for c, (_, name) in self._parts().items() if c not in self._letters("params")]

    def get_stationary_distribution(self) -> np.ndarray:
        return self.to_model().stationary().numpy()


@_estimator
class _Normal(_Estimator):
    """`min_covar` is a floor on the variances throughout a fit; by default the data sets one."""

    _: KW_ONLY
    min_covar: float = 0.0

    def _form(self) -> str:
        check_choice("covariance_type", self.covariance_type, _FORMS)
        return _FORMS[self.covariance_type]

    def _spread(self, covars: Any) -> dict[str, Any]:
        name = "covariances" if self._form() in ("full", "tied") else "variances"
        return {name: covars, "min_variance": self.min_covar}

    def _shape(self) -> dict[str, Any]:
        return {"covariance": self._form(), "min_variance": self.min_covar}

    def _compact(self, emissions: Any) -> np.ndarray:
        if self._form() in ("full", "tied"):
            return _numpy(
                emissions.covariances[..., 0, :, :]
                if self._form() == "tied"
                else emissions.covariances
            )
        return _numpy(
            emissions.variances[..., 0] if self._form() == "spherical" else emissions.variances
        )

    def _values(self, model: HMM) -> dict[str, np.ndarray]:
        return super()._values(model) | {"covars_": self._compact(model.emissions)}


@_estimator
class GaussianHMM(_Normal):
    """As in hmmlearn, `covars_` is set in the shape of `covariance_type` and read as [K, D, D]."""

    covariance_type: str = "diag"

    _KIND = Gaussian.kind
    _PARTS: ClassVar = {"m": ("means_", "means"), "c": ("covars_", "variances")}

    @property
    def covars_(self) -> np.ndarray:
        covars = self._covars_
        if not hasattr(self, "means_"):
            return covars
        return _numpy(Gaussian(self.means_, **self._spread(covars)).covariances)

    @covars_.setter
    def covars_(self, covars: Any) -> None:
        self._covars_ = np.array(covars, np.float64)

    def _emissions(self) -> Emissions:
        return Gaussian(self.means_, **self._spread(self._covars_))

    def _repeated(self, attribute: str, value: np.ndarray) -> np.ndarray:
        shared = attribute == "covars_" and self._form() == "tied"
        return value if shared else super()._repeated(attribute, value)


@_estimator
class GMMHMM(_Normal):
    n_mix: int = 1
    covariance_type: str = "diag"

    _KIND = GaussianMixture.kind
    _PARTS: ClassVar = {
        "m": ("means_", "means"),
        "c": ("covars_", "variances"),
        "w": ("weights_", "weights"),
    }

    def _emissions(self) -> Emissions:
        return GaussianMixture(self.weights_, self.means_, **self._spread(self.covars_))

    def _shape(self) -> dict[str, Any]:
        return super()._shape() | {"components": self.n_mix}


@_estimator
class CategoricalHMM(_Estimator):
    _: KW_ONLY
    emissionprob_prior: float = 1.0
    n_features: int | None = None

    _KIND = Categorical.kind
    _PARTS: ClassVar = {"e": ("emissionprob_", "probs")}

    def _emissions(self) -> Emissions:
        return Categorical(self.emissionprob_)

    def _shape(self) -> dict[str, Any]:
        return {"n_symbols": self.n_features}


@_estimator
class MultinomialHMM(_Estimator):
    """`n_trials` is used only to sample; each step of data has its own total."""

    n_trials: Any = None

    _KIND = Multinomial.kind
    _PARTS: ClassVar = {"e": ("emissionprob_", "probs")}

    def _emissions(self) -> Emissions:
        trials = getattr(self, "n_trials_", None) if self.n_trials is None else self.n_trials
        return Multinomial(self.emissionprob_, None if trials is None else int(np.median(trials)))

    def _values(self, model: HMM) -> dict[str, np.ndarray]:
        self.n_trials_ = model.emissions.trials
        return super()._values(model)


@_estimator
class PoissonHMM(_Estimator):
    _KIND = Poisson.kind
    _PARTS: ClassVar = {"l": ("lambdas_", "rates")}

    def _emissions(self) -> Emissions:
        return Poisson(self.lambdas_)
