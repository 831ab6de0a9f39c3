"""Many starts of one model, side by side, so that one call of an op serves them all."""

from collections.abc import Sequence
from typing import Any, Self

import torch
from torch import Tensor

from latentfit.model import Statistics
from torch_hmm import ops
from torch_hmm.inputs import edges
from torch_hmm.learning import Learner
from torch_hmm.parameters import replace_tensors
from torch_hmm.sequences import Sequences


class Field(Learner):
    """R starts: a chain whose tensors have a leading axis R, and emissions with R × K states.

    The ops see every sequence R times, once with each start's scores.
    """

    @classmethod
    def of(cls, model: Learner, count: int) -> Self:
        """The model's own parts, grown to hold it `count` times."""
        model.emissions.take(torch.arange(model.n_states, device=model.device).repeat(count))
        replace_tensors(model.chain, lambda tensor: tensor.expand(count, *tensor.shape).clone())
        return cls(model.chain, model.emissions, model.backend)

    def only_start(self) -> Learner:
        """The parts of a field of one, as an ordinary model."""
        replace_tensors(self.chain, lambda tensor: tensor[0].clone())
        model = Learner(self.chain, self.emissions, self.backend)
        model.report = self.report
        return model

    @property
    def n_starts(self) -> int:
        return self.emissions.n_states // self.n_states

    def problem(self, batch: Sequences) -> dict[str, Any]:
        problem = super().problem(batch)
        if self.n_starts not in batch.tiles:
            batch.tiles = {self.n_starts: self._tile(batch, problem["emission_index"])}
        for name in ("start", "end"):
            if len(batch) > 1 and problem[name] is not None:
                problem[name] = problem[name].repeat_interleave(len(batch), 0)
        problem["emissions"] = problem["emissions"].reshape(-1, self.n_states)
        return problem | batch.tiles[self.n_starts]

    def _tile(self, batch: Sequences, index: Tensor | None) -> dict[str, Tensor]:
        n_steps, count = batch.n_steps, self.n_starts
        starts = torch.arange(count, device=self.device)
        if index is None:
            index = torch.arange(n_steps, device=self.device)
        bounds = edges(batch.offsets, n_steps)
        ends = bounds[1:] + n_steps * torch.arange(count, device="cpu")[:, None]
        return {
            "offsets": torch.cat([bounds[:1], ends.flatten()]),
            "emission_index": (index * count + starts[:, None]).flatten(),
            "transition_index": starts[:, None].expand(count, n_steps).flatten(),
        }

    def _by_start(self, values: Tensor) -> Tensor:
        return values.unflatten(0, (self.n_starts, -1)).sum(1)

    def log_likelihood(self, batch: Sequences) -> Tensor:
        return self._by_start(ops.log_likelihood(**self.problem(batch)).double())

    def e_step(self, batch: Sequences, totals: Statistics) -> Tensor:
        counts = ops.expected_counts(**self.problem(batch))
        counts = counts._replace(
            start=self._by_start(counts.start),
            emissions=counts.emissions.reshape(-1, self.emissions.n_states),
            end=self._by_start(counts.end) if self.chain.has_end else counts.end,
        )
        self.collect(batch, counts, totals, per_step=batch.labels is not None)
        return self._by_start(counts.log_likelihood.double())

    def keep(self, starts: Sequence[int]) -> None:
        chosen = torch.tensor(starts, device=self.device)
        states = torch.arange(self.n_states, device=self.device)
        self.emissions.take((chosen[:, None] * self.n_states + states).flatten())
        replace_tensors(self.chain, lambda tensor: tensor[chosen])
