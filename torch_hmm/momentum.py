"""EM with momentum, which needs about the square root of plain EM's iterations on a plateau."""

from typing import Any

import torch
from torch import Tensor

from latentfit.batches import Batches
from latentfit.settings import Settings
from latentfit.solvers import EM, Measurement
from torch_hmm.learning import Learner
from torch_hmm.parameters import Scaled, Simplex, constants
from torch_hmm.sequences import Sequences

# Momentum takes no log probability below this, from where EM would be slow to bring it back.
_LOWEST_PUSHED = -12.0


class MomentumEM(EM[Sequences]):
    """After each M-step, goes further along the last move, as in Nesterov's method.

    A start whose objective falls is put back and loses its momentum, so no history ever falls.
    """

    def __init__(self, model: Learner, batches: Batches[Sequences], settings: Settings) -> None:
        super().__init__(model, batches, settings)
        parts = list(model.modules())
        self._tensors: list[Tensor] = [p for p in model.parameters() if p.requires_grad]
        self._tensors += [part.anchor for part in parts if isinstance(part, Scaled)]
        self._starts = model.chain.raw_transitions.logits.shape[:-2].numel()
        self._widths = [tensor.numel() // self._starts for tensor in self._tensors]
        logits = {id(part.logits) for part in parts if isinstance(part, Simplex)}
        self._floors = self._join(
            [
                torch.full_like(t, _LOWEST_PUSHED if id(t) in logits else -torch.inf)
                for t in self._tensors
            ]
        )
        self._measured = self._updated = self._join(self._tensors)
        self._best: Measurement | None = None
        self._ages = [0] * self._starts  # M-steps since each start last lost its momentum

    def _join(self, tensors: list[Tensor]) -> Tensor:
        return torch.cat([tensor.reshape(self._starts, -1) for tensor in tensors], 1)

    def _place(self, position: Tensor) -> None:
        for tensor, part in zip(self._tensors, position.split(self._widths, 1), strict=True):
            tensor.copy_(part.reshape(tensor.shape))

    def measure(self) -> Measurement:
        found, best = super().measure(), self._best
        position = self._join(self._tensors)
        fallen = [
            best is not None and age > 1 and not found.objectives[start] >= best.objectives[start]
            for start, age in enumerate(self._ages)
        ]
        self._fallen = constants(fallen, position)[:, None] > 0 if any(fallen) else None
        if best is not None and self._fallen is not None:
            position = torch.where(self._fallen, self._measured, position)
            self._place(position)
            for start in (start for start, fell in enumerate(fallen) if fell):
                self._ages[start] = -1
                for values, earlier in zip(found, best, strict=True):
                    values[start] = earlier[start]
        self._measured, self._best = position, found
        return found

    def step(self, iteration: int) -> None:
        super().step(iteration)
        updated = self._join(self._tensors)
        if self._fallen is not None:
            updated = torch.where(self._fallen, self._updated, updated)
        move, self._updated = (updated - self._updated).nan_to_num_(0, 0, 0), updated
        # The last step of a run is never measured, so it must be a safe one.
        onward = iteration + 1 < self.settings.max_iter
        shares = [onward * max(age, 0) / (age + 3) for age in self._ages]
        self._ages = [age + 1 for age in self._ages]
        pushed = updated.addcmul(move, constants(shares, updated)[:, None])
        self._place(pushed.clamp_min_(updated.minimum(self._floors)))

    def state_dict(self) -> dict[str, Any]:
        best = self._best and tuple(self._best)
        return {"positions": [self._measured, self._updated], "best": best, "ages": self._ages}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._measured, self._updated = (p.to(self._floors.device) for p in state["positions"])
        self._best, self._ages = state["best"] and Measurement(*state["best"]), state["ages"]
