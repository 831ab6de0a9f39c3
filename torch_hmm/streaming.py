"""Filtering a sequence that arrives a chunk at a time."""

import numpy as np
import torch
from torch import Tensor

from latentfit.errors import InputError
from torch_hmm import ops
from torch_hmm.forecasts import Forecast, recent_steps
from torch_hmm.inputs import Observations, StepError, Values, pack
from torch_hmm.learning import Learner, continued
from torch_hmm.sequences import Sequences


class Stream:
    """A filter whose memory does not grow. A chunk that is refused leaves it as it was.

    `log_likelihood` is that of the `n_steps` steps so far, without any end probability.
    """

    def __init__(self, model: Learner) -> None:
        self._model = model
        self._last: Tensor | None = None
        self._recent: Values | None = None
        self.n_steps, self.log_likelihood = 0, 0.0

    @torch.no_grad()
    def update(self, chunk: Observations, covariates: Observations = None) -> Tensor:
        """P(state | all steps so far) at each step of `chunk`, [T] or [T, D]; shaped [T, K]."""
        model = self._model
        values, layout = pack(chunk, None, "chunk")
        if layout.offsets is not None:
            raise InputError("a stream follows one sequence; give a chunk shaped [T] or [T, D]")
        model.check_columns(values)
        known = 0 if self._recent is None else len(self._recent)
        if self._recent is not None:
            values = pack(np.array(self._recent.tolist() + values.tolist(), object), None)[0]
        packed = None if covariates is None else layout.pack(covariates, "covariates")
        try:
            rows = model.prepare_rows(values, None).take(slice(known, None))
        except StepError as error:
            raise StepError(error.problem, self.n_steps + error.position - known, None) from None
        batch = Sequences(rows, covariates=model.chain.prepare(packed, None)).to(model.device)
        log_probs, log_scales = ops.forward(**continued(model.problem(batch), self._last))
        if not (gain := log_scales.sum(dtype=torch.float64).item()) > -torch.inf:
            step = self.n_steps + int((~log_scales.isfinite()).nonzero()[0])
            raise StepError("impossible under the model", step, None)
        self._last = log_probs[-1].clone()
        if memory := model.emissions.memory:
            self._recent = np.array(values[-memory:].tolist(), object)
        self.n_steps += layout.n_steps
        self.log_likelihood += gain
        return log_probs.exp()

    def forecast(self, steps: int, covariates: Observations = None) -> Forecast:
        """The next `steps` steps, with their `covariates` [steps, C] where the model has them."""
        past = None if self._recent is None else recent_steps(self._model, self._recent, None)
        return Forecast(self._model, self._last, steps, covariates, past)
