"""The alignment HMM of a bucket, written out for `torch_hmm.ops`.

A sentence of up to n given words has 2n states: each position, and then its NULL twin, which
emits from NULL and remembers the position.
"""

import torch
from torch import Tensor

from latentfit.settings import Backend
from torch_hmm import ops as hmm_ops
from translation.ops.layout import Bucket
from translation.ops.scores import Jumps
from translation.sentences import offsets_of


class Chain:
    """One direction's chains. `steps` [T] are the real places in a padded [b × m] of tokens."""

    def __init__(self, bucket: Bucket, prior: Jumps, direction: int) -> None:
        self._direction, self._prior = direction, prior
        device, n = bucket.items.device, bucket.shape[direction]
        tokens, real = bucket.tokens(direction)
        n_classes, n_widths = prior.weights.shape[1:]
        reach = n_widths // 2

        # Row 0 jumps from position -1, and row i + 1 from position i.
        origins = torch.arange(-1, n, device=device)[:, None]
        widths = (torch.arange(n, device=device) - origins).clamp(-reach, reach)
        far_ahead = bucket.lengths[direction, :, None, None] - origins - reach
        sharing = torch.where(widths == reach, far_ahead, 1)
        sharing = torch.where(widths == -reach, origins - reach + 1, sharing)
        classes = torch.nn.functional.pad(prior.classes[tokens], (1, 0), value=n_classes - 1)
        self._slots = classes[:, :, None] * n_widths + widths + reach
        self._shares = real[:, None, :].to(prior.weights.dtype) / sharing.clamp(min=1)
        moves = prior.weights[direction].flatten()[self._slots] * self._shares
        self._normalisers = moves.sum(-1, keepdim=True)
        self._moves = moves / self._normalisers
        self._null = prior.null[bucket.items, direction][:, None, None]

        offsets, lengths = (
            offsets_of(bucket.host_lengths[1 - direction]),
            bucket.lengths[1 - direction],
        )
        self._offsets, self.first_steps = torch.from_numpy(offsets), lengths.cumsum(0) - lengths
        self._sentences = torch.repeat_interleave(lengths, output_size=int(offsets[-1]))
        self.steps = torch.arange(offsets[-1], device=device) - self.first_steps[self._sentences]
        self.steps += self._sentences * bucket.shape[1 - direction]

    def infer(self, log_emissions: Tensor, backend: Backend) -> tuple[Tensor, Tensor]:
        """The log-likelihoods [b] and posteriors [T, 2n], from log emissions [T, 2n]."""
        n = self._moves.shape[-1]
        stays = torch.eye(n, dtype=self._moves.dtype, device=self._moves.device) * self._null
        start = torch.cat([1 - self._null, self._null], 1) * self._moves[:, :1]
        transitions = torch.cat([self._moves[:, 1:] * (1 - self._null), stays], -1)
        self._counts = hmm_ops.expected_counts(
            start.flatten(1).log(),
            transitions.log().repeat(1, 2, 1),
            log_emissions,
            self._offsets,
            transition_index=self._sentences,
            backend=backend,
        )
        return self._counts.log_likelihood, self._counts.emissions

    def add_statistics(self, weights: Tensor, statistics: Tensor) -> None:
        """Add the jumps and the exposure that `infer` found, each pair times `weights` [b]."""
        n = self._moves.shape[-1]
        starts = self._counts.start.unflatten(1, (2, n)).sum(1, keepdim=True)
        moves = self._counts.transitions[:, :, :n].unflatten(1, (2, n)).sum(1)
        jumps = torch.cat([starts, moves], 1) * weights[:, None, None]
        exposure = jumps.sum(-1, keepdim=True) / self._normalisers * self._shares
        for total, values in zip(statistics[:, self._direction], (jumps, exposure), strict=True):
            total.view(-1).index_add_(0, self._slots.flatten(), values.flatten().double())
