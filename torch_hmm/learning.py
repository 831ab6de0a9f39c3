"""A chain and its emissions as the fit loop sees them: likelihood, E-step and M-step."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, get_args

import torch
from torch import Tensor

from latentfit.ascent import ascend
from latentfit.distributed import world_size
from latentfit.errors import InputError, check_choice
from latentfit.model import LatentModel, Statistics
from latentfit.settings import Backend
from torch_hmm import ops
from torch_hmm.chain import Chain
from torch_hmm.emissions.base import Emissions
from torch_hmm.emissions.rows import Rows
from torch_hmm.inputs import StepError, Values
from torch_hmm.kernels import Fusable
from torch_hmm.labels import count_path
from torch_hmm.lookup import registered
from torch_hmm.parameters import loosen
from torch_hmm.priors import Priors
from torch_hmm.sequences import Sequences

BLOCK_VALUES = 1 << 22
"""How many scores [steps, K] exist at once on the CPU. Longer data runs in blocks of time."""


class Learner(LatentModel[Sequences]):
    chain: Chain = registered("chain")
    emissions: Emissions = registered("emissions")

    def __init__(self, chain: Chain, emissions: Emissions, backend: Backend = "auto") -> None:
        super().__init__()
        self.chain, self.emissions, self.backend = chain, emissions, backend
        self.n_states = chain.n_states

    @property
    def backend(self) -> Backend:
        return self._backend

    @backend.setter
    def backend(self, backend: Backend) -> None:
        check_choice("backend", backend, get_args(Backend))
        self._backend = backend
        for part in self.modules():
            if isinstance(part, Fusable):
                part.fused = backend != "torch"

    @property
    def dtype(self) -> torch.dtype:
        return self.chain.raw_transitions.logits.dtype

    @property
    def device(self) -> torch.device:
        return self.chain.raw_transitions.logits.device

    def estimates(self) -> dict[str, Tensor]:
        """Every parameter by its usual name; differentiable."""
        return self.chain.estimates() | self.emissions.estimates()

    def check_columns(self, values: Values) -> None:
        given, wanted = values.shape[1], self.emissions.n_columns
        if wanted and given != wanted:
            advice = "; for a batch [B, T], add the last axis, as in x[..., None]" * (wanted == 1)
            raise InputError(
                f"the model has {wanted} column{'s' * (wanted > 1)}, and the data {given}{advice}"
            )

    def prepare_rows(self, values: Values, offsets: Tensor | None) -> Rows:
        """Check packed steps [N, D]. They stay on their own device."""
        self.check_columns(values)
        return self.emissions.prepare(values, offsets, self.dtype)

    def problem(self, batch: Sequences) -> dict[str, Any]:
        """The arguments with which an op works on the batch."""
        start, transitions, end = self.chain.scores(batch.covariates)
        if batch.labels is None:
            scores, index = self.emissions.forward(batch.rows), batch.rows.index
        else:
            scores, index = self.step_scores(batch), None
        return {
            "start": start,
            "transitions": transitions,
            "emissions": scores,
            "offsets": batch.offsets,
            "end": end,
            "emission_index": index,
            "backend": self.backend,
        }

    def step_scores(self, batch: Sequences) -> Tensor:
        """The emission scores [N, K], with -inf for the states that a label rules out."""
        scores = batch.rows.per_step(self.emissions.forward(batch.rows))
        if batch.labels is None:
            return scores
        states = torch.arange(scores.shape[1], device=scores.device) % self.n_states
        labels = batch.labels[:, None]
        return scores.masked_fill((labels != states) & (labels >= 0), -torch.inf)

    def _block_steps(self, batch: Sequences) -> int:
        """A table of scores, with an index into it, needs no blocks."""
        if batch.rows.index is not None and batch.labels is None and batch.covariates is None:
            return batch.n_steps
        width = self.n_states ** (1 if batch.covariates is None else 2)
        return max(BLOCK_VALUES * (1 if batch.rows.values.is_cpu else 64) // width, 1)

    def sequence_likelihoods(self, batch: Sequences) -> Tensor:
        """Each sequence's log-likelihood, [B]."""
        size = self._block_steps(batch)
        if batch.n_steps <= size:
            return ops.log_likelihood(**self.problem(batch))
        found = [
            self._likelihood_in_blocks(piece, size)
            if piece.n_steps > size and not torch.is_grad_enabled()
            else ops.log_likelihood(**self.problem(piece))
            for piece in batch.pieces(size)
        ]
        return found[0] if len(found) == 1 else torch.cat(found)

    def _likelihood_in_blocks(self, sequence: Sequences, size: int) -> Tensor:
        total, last = torch.zeros(1, dtype=torch.float64, device=self.device), None
        for at in range(0, sequence.n_steps, size):
            problem = continued(self.problem(sequence.take(slice(at, at + size))), last)
            message = ops.forward_message(**problem)
            total, last = total + message.log_scales, message.log_probs[0]
        if problem["end"] is not None:
            total += (last + problem["end"]).logsumexp(0)
        return total.to(self.dtype)

    def log_likelihood(self, batch: Sequences) -> Tensor:
        return self.sequence_likelihoods(batch).sum(dtype=torch.float64)

    def log_prior(self) -> Tensor | float:
        of_states = self.emissions.log_prior()
        if isinstance(of_states, Tensor):
            of_states = of_states.view(self.chain.raw_transitions.logits.shape[:-1]).sum(-1)
        return self.chain.log_prior() + of_states

    def e_step(self, batch: Sequences, totals: Statistics) -> Tensor:
        if batch.all_labelled and batch.rows.index is not None and batch.covariates is None:
            counts = count_path(batch, self.problem(replace(batch, labels=None)))
            self.collect(batch, counts, totals, per_step=False)
            return counts.log_likelihood.sum(dtype=torch.float64)
        found, size = [], self._block_steps(batch)
        for piece in batch.pieces(size):
            if piece.n_steps > size and piece.covariates is None:
                found += self._e_step_in_blocks(piece, totals, size)
                continue
            counts = ops.expected_counts(**self.problem(piece))
            self.collect(piece, counts, totals, per_step=piece.labels is not None)
            found.append(counts.log_likelihood)
        return (found[0] if len(found) == 1 else torch.cat(found)).sum(dtype=torch.float64)

    def _e_step_in_blocks(self, sequence: Sequences, totals: Statistics, size: int) -> list[Tensor]:
        start, transitions, end = self.chain.scores()
        found = []
        for steps, counts in ops.counts_in_blocks(
            start,
            transitions,
            lambda steps: self.step_scores(sequence.take(steps)),
            sequence.n_steps,
            block_steps=size,
            end=end,
            backend=self.backend,
        ):
            self.collect(sequence.take(steps), counts, totals, per_step=True)
            found.append(counts.log_likelihood)
        return found

    def collect(
        self, batch: Sequences, counts: ops.Counts, totals: Statistics, per_step: bool
    ) -> None:
        """Add up counts whose `emissions` has a row for each step, or else for each of the rows."""
        weights = batch.rows.per_row(counts.emissions) if per_step else counts.emissions
        for name, value in self.emissions.statistics(batch.rows, weights).items():
            totals.add(name, value)
        totals.add("start", counts.start)
        if batch.covariates is not None:
            totals.kept.append(
                lambda: weighted_sum(self.chain.scores(batch.covariates)[1], counts.transitions)
            )
        elif self.chain.has_end:
            totals.add("transitions", torch.cat([counts.transitions, counts.end[..., None]], -1))
        else:
            totals.add("transitions", counts.transitions)
        if any(True for _ in self.emissions.without_closed_form()):
            totals.kept.append(lambda: weighted_sum(self.emissions.forward(batch.rows), weights))

    def m_step(self, totals: Statistics) -> None:
        self.chain.m_step(totals)
        self.emissions.m_step(totals)
        if climbed := [*self.chain.without_closed_form(), *self.emissions.without_closed_form()]:
            zero = torch.zeros((), dtype=torch.float64, device=self.device)
            ascend(
                climbed,
                lambda: sum(
                    (term() for term in totals.kept), zero + self.log_prior() / world_size()
                ),
            )

    def degenerate(self) -> Sequence[bool]:
        collapsed = self.emissions.collapsed()
        return () if collapsed is None else collapsed.reshape(-1, self.n_states).any(1).tolist()

    @torch.no_grad()
    def adapt(self, data: Sequences) -> None:
        """Take centres, units and floors from the data. The likelihood stays as it is."""
        self.emissions.adapt(data.rows)
        if data.covariates is not None:
            self.chain.adapt(data.covariates)

    @contextmanager
    def with_priors(self, priors: Priors | None, data: Sequences) -> Iterator[None]:
        """Put the priors into the objective."""
        if priors is None:
            yield
            return
        try:
            self.chain.set_prior(priors)
            self.emissions.set_prior(data.rows, priors.emissions)
            loosen(self)
            yield
        finally:
            self.chain.set_prior(None)
            self.emissions.set_prior(None)

    def require_possible(self, data: Sequences, evidence: Tensor | None = None) -> None:
        """Raise for the first sequence that the model cannot produce, naming the step.

        `evidence` saves a pass: any scores of the data that are finite where there is none.
        """
        if (
            evidence is not None
            and (evidence if evidence.numel() == 1 else evidence.min()).item() > -torch.inf
        ):
            return
        with torch.no_grad():
            failed = (~(self.sequence_likelihoods(data.to(self.device)) > -torch.inf)).nonzero()
            if len(failed):
                self._explain_failure(data, int(failed[0]))

    def _explain_failure(self, data: Sequences, number: int) -> None:
        sequence = data.select(slice(number, number + 1), self.device)
        broken = (~(ops.forward(**self.problem(sequence)).log_scales > -torch.inf)).nonzero()
        step = int(broken[0]) if len(broken) else sequence.n_steps - 1
        scores = self.step_scores(sequence.take(slice(step, step + 1)))
        if scores.isnan().any():
            problem = "the emission scores are NaN"
        elif not len(broken):
            problem = "the model cannot end a sequence here"
        elif scores.isinf().all():
            state = "the labelled state cannot" if data.labels is not None else "no state can"
            problem = f"{state} emit this observation"
        else:
            problem = "no state that can emit this observation can be reached"
        raise StepError(
            f"impossible under the model: {problem}", int(data.bounds[number]) + step, data.offsets
        )


def continued(problem: dict[str, Any], last: Tensor | None) -> dict[str, Any]:
    """The problem of one sequence, as it follows a step whose log filter was `last` [K]."""
    if last is None:
        return problem
    transitions = problem["transitions"]
    return problem | {
        "start": ops.advance(last, transitions[0] if transitions.ndim == 3 else transitions)
    }


def weighted_sum(scores: Tensor, counts: Tensor) -> Tensor:
    """Σ counts · scores, in which 0 × -inf is 0."""
    return (scores.where(counts > 0, 0) * counts).sum(dtype=torch.float64)
