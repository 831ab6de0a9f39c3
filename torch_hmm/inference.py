"""What a model says about sequences: their probability, and the states behind them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, TypedDict, Unpack

import torch
from torch import Tensor

from latentfit.errors import InputError, check_choice
from torch_hmm import diagnostics, ops
from torch_hmm.forecasts import Forecast, recent_steps
from torch_hmm.inputs import Layout, Lengths, Observations, PerStep, Values, pack
from torch_hmm.labels import encode_labels
from torch_hmm.learning import Learner
from torch_hmm.sampling import check_size, seeded
from torch_hmm.sequences import Sequences


class Given(TypedDict, total=False):
    """What else is known at each step, in the form of x.

    labels: the state, by number or name; -1, NaN or None where it is not known.
    covariates: C numbers, on which the move into that step depends.
    """

    labels: Observations
    covariates: Observations


class Inference(Learner):
    """The shape of `x` says what it is, and results come back in the same form.

    [T] or [T, D] is one sequence, or with `lengths` several joined end to end. A list of arrays,
    or of lists of strings, is a batch. [B, T, D] is a padded batch, with optional `lengths`.
    NaN and None are missing, and are marginalised.
    """

    state_names: Sequence[str] | None = None

    def prepare(
        self, values: Values, layout: Layout, labels: Values | None, covariates: Values | None
    ) -> Sequences:
        """Check packed data. It stays on its own device, from which a fit streams it."""
        offsets, n_states = layout.offsets, self.n_states
        rows = self.prepare_rows(values, offsets)
        states = (
            None if labels is None else encode_labels(labels, offsets, n_states, self.state_names)
        )
        inputs = self.chain.prepare(covariates, offsets)
        width = n_states * (1 if rows.index is not None else 3 if inputs is None else 3 * n_states)
        all_labelled = states is not None and bool((states >= 0).all())
        return Sequences(rows, offsets, states, inputs, 8 * (width + values.shape[1]), all_labelled)

    def read(
        self,
        x: Observations,
        lengths: Lengths | None = None,
        labels: Observations = None,
        covariates: Observations = None,
    ) -> tuple[Sequences, Layout]:
        """Pack and check data as users give it."""
        values, layout = pack(x, lengths)
        labels = None if labels is None else layout.pack(labels, "labels")
        covariates = None if covariates is None else layout.pack(covariates, "covariates")
        return self.prepare(values, layout, labels, covariates), layout

    def _on_device(
        self, x: Observations, lengths: Lengths | None, given: Given
    ) -> tuple[Sequences, Layout]:
        data, layout = self.read(x, lengths, **given)
        return data.to(self.device), layout

    def log_prob(
        self, x: Observations, lengths: Lengths | None = None, **given: Unpack[Given]
    ) -> Tensor:
        """log P(observations), [B] or [] for one sequence; with labels, of both. Differentiable."""
        data, layout = self._on_device(x, lengths, given)
        return layout.per_sequence(self.sequence_likelihoods(data))

    def forward(
        self, x: Observations, lengths: Lengths | None = None, **given: Unpack[Given]
    ) -> Tensor:
        """`log_prob`, for wrappers that call a module, such as DistributedDataParallel."""
        return self.log_prob(x, lengths, **given)

    @torch.no_grad()
    def log_alpha(
        self, x: Observations, lengths: Lengths | None = None, **given: Unpack[Given]
    ) -> PerStep:
        """log P(observations up to t, state at t), shaped [..., T, K]."""
        data, layout = self._on_device(x, lengths, given)
        return layout.per_step(ops.log_alpha(**self.problem(data)), -torch.inf)

    @torch.no_grad()
    def log_beta(
        self, x: Observations, lengths: Lengths | None = None, **given: Unpack[Given]
    ) -> PerStep:
        """log P(observations after t | state at t), shaped [..., T, K]."""
        data, layout = self._on_device(x, lengths, given)
        return layout.per_step(ops.log_beta(**self.problem(data)), -torch.inf)

    @torch.no_grad()
    def filter(
        self, x: Observations, lengths: Lengths | None = None, **given: Unpack[Given]
    ) -> PerStep:
        """P(state at t | observations up to t), shaped [..., T, K].

        Unlike `posteriors`, step t never sees later data, so it is safe to backtest on.
        """
        data, layout = self._on_device(x, lengths, given)
        log_probs, log_scales = ops.forward(**self.problem(data))
        self.require_possible(data, log_scales)
        return layout.per_step(log_probs.exp_())

    @torch.no_grad()
    def posteriors(
        self, x: Observations, lengths: Lengths | None = None, **given: Unpack[Given]
    ) -> PerStep:
        """P(state at t | the whole sequence), shaped [..., T, K]."""
        data, layout = self._on_device(x, lengths, given)
        probs, log_likelihoods = ops.posteriors(**self.problem(data))
        self.require_possible(data, log_likelihoods)
        return layout.per_step(probs)

    @torch.no_grad()
    def pair_posteriors(
        self, x: Observations, lengths: Lengths | None = None, **given: Unpack[Given]
    ) -> PerStep:
        """P(state i at t, state j at t + 1 | the whole sequence), shaped [..., T - 1, K, K]."""
        data, layout = self._on_device(x, lengths, given)
        self.require_possible(data)
        return layout.of_moves().per_step(ops.pair_posteriors(**self.problem(data)))

    @torch.no_grad()
    def viterbi(
        self, x: Observations, lengths: Lengths | None = None, **given: Unpack[Given]
    ) -> tuple[PerStep, Tensor]:
        """The most probable states [..., T], -1 in padding, and log P(states, observations)."""
        data, layout = self._on_device(x, lengths, given)
        states, scores = ops.viterbi(**self.problem(data))
        self.require_possible(data, scores)
        return layout.per_step(states, -1), layout.per_sequence(scores)

    @torch.no_grad()
    def n_best(
        self, x: Observations, n: int, lengths: Lengths | None = None, **given: Unpack[Given]
    ) -> list[tuple[PerStep, Tensor]]:
        """The `n` most probable paths, best first, each as `viterbi` gives it.

        Where a sequence has fewer possible paths, the rest have the log probability -inf.
        """
        data, layout = self._on_device(x, lengths, given)
        check_size(n * data.n_steps, self.n_states)
        paths, scores = ops.n_best(**self.problem(data), n=n)
        self.require_possible(data, scores[0])
        return [
            (layout.per_step(states, -1), layout.per_sequence(score))
            for states, score in zip(paths, scores, strict=True)
        ]

    @torch.no_grad()
    def sample_paths(
        self,
        x: Observations,
        n: int,
        lengths: Lengths | None = None,
        *,
        seed: int | None = None,
        **given: Unpack[Given],
    ) -> PerStep:
        """`n` paths drawn from P(states | observations): [n, ..., T], or a list of [n, T]."""
        data, layout = self._on_device(x, lengths, given)
        check_size(n * data.n_steps, 1)
        self.require_possible(data)
        with seeded(seed, self.device):
            paths = layout.per_step(ops.sample_paths(**self.problem(data), n=n).T, -1)
        return [path.T for path in paths] if isinstance(paths, list) else paths.movedim(-1, 0)

    def log_prob_of_states(
        self,
        states: Observations,
        x: Observations = None,
        lengths: Lengths | None = None,
        covariates: Observations = None,
    ) -> Tensor:
        """log P(states), or with `x` log P(states | observations). Differentiable."""
        if x is not None:
            data, layout = self._on_device(x, lengths, {"labels": states, "covariates": covariates})
            alone = self.sequence_likelihoods(replace(data, labels=None))
            self.require_possible(replace(data, labels=None), alone)
            return layout.per_sequence(self.sequence_likelihoods(data) - alone)
        values, layout = pack(states, lengths, "states")
        labels = encode_labels(values, layout.offsets, self.n_states, self.state_names)
        inputs = None if covariates is None else layout.pack(covariates, "covariates")
        start, transitions, end = self.chain.scores_at(inputs, layout.offsets)
        # Row k of the table allows state k alone, and the last row, for label -1, every state.
        table = torch.cat([torch.diag(torch.ones_like(start)).log(), torch.zeros_like(start)[None]])
        index = labels.to(self.device) % len(table)
        options: Any = {"end": end, "emission_index": index, "backend": self.backend}
        return layout.per_sequence(
            ops.log_likelihood(start, transitions, table, layout.offsets, **options)
        )

    def log_prob_given_states(
        self, x: Observations, states: Observations, lengths: Lengths | None = None
    ) -> Tensor:
        """log P(observations | states), with a state at every step. Differentiable."""
        values, layout = pack(x, lengths)
        rows = self.prepare_rows(values, layout.offsets).to(self.device)
        labels = encode_labels(
            layout.pack(states, "states"), layout.offsets, self.n_states, self.state_names
        )
        if (labels < 0).any():
            raise InputError("log_prob_given_states needs a state at every step")
        scores = rows.per_step(self.emissions.forward(rows)).gather(
            1, labels.to(self.device)[:, None]
        )
        lengths = layout.lengths.to(self.device)
        return layout.per_sequence(torch.segment_reduce(scores[:, 0], "sum", lengths=lengths))

    @torch.no_grad()
    def forecast(
        self,
        x: Observations,
        steps: int,
        lengths: Lengths | None = None,
        *,
        future_covariates: Observations = None,
        **given: Unpack[Given],
    ) -> Forecast:
        """The `steps` steps after each sequence. `future_covariates` [steps, C] serves them all."""
        data, layout = self._on_device(x, lengths, given)
        last, log_likelihoods = ops.forward_message(**self.problem(data))
        self.require_possible(data, log_likelihoods)
        past = (
            recent_steps(self, pack(x, lengths)[0], layout.offsets)
            if self.emissions.memory
            else None
        )
        return Forecast(self, layout.per_sequence(last), steps, future_covariates, past)

    @torch.no_grad()
    def pseudo_residuals(
        self,
        x: Observations,
        lengths: Lengths | None = None,
        *,
        kind: Literal["ordinary", "forecast"] = "ordinary",
        **given: Unpack[Given],
    ) -> PerStep:
        """Each cell's place in its predicted distribution, as a normal score, [..., T, D].

        "ordinary" predicts a step from all the others. "forecast" predicts it from those before,
        which under the model makes the scores independent. A count takes the middle of its step
        in the distribution function. Missing cells are NaN.
        """
        check_choice("kind", kind, ("ordinary", "forecast"))
        data, layout = self._on_device(x, lengths, given)
        return layout.per_step(
            diagnostics.pseudo_residuals(self, data, kind == "ordinary"), torch.nan
        )
