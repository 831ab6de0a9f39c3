"""Keeping the state of a running fit on disk, so that the same call can resume it."""

import hashlib
import pickle
from dataclasses import replace
from pathlib import Path
from time import monotonic
from typing import Any

import torch

from latentfit import distributed
from latentfit.errors import InputError
from latentfit.output import atomic_write
from latentfit.report import Step
from latentfit.settings import FilePath
from latentfit.solvers import Solver

SECONDS_BETWEEN_SAVES = 30.0


class Checkpoint:
    """The file of one run of the loop.

    Its name is a digest of where the run starts: the parameters, the settings and the objective
    on the data. A fit of many stages or starts replays its seeded steps and each run finds its
    own file, while a fit of other data finds none.
    """

    def __init__(self, folder: FilePath, solver: Solver[Any]) -> None:
        self._solver = solver
        settings = replace(solver.settings, max_iter=1, progress=False, checkpoint=None)
        objectives = [f"{objective:.10g}" for objective in solver.measure().objectives]
        digest = hashlib.sha256(repr((settings, objectives)).encode())
        for tensor in solver.model.state_dict().values():
            digest.update(tensor.cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data)
        self._path = Path(folder) / f"{digest.hexdigest()[:24]}.checkpoint"
        self._saved_at = monotonic()

    def restore(self) -> tuple[list[Step], list[list[float]]] | None:
        """Load the model and solver; return the history and the latest objectives, if saved."""
        saved = distributed.gather(self._read() if distributed.leads() else None)[0]
        if saved is None or len(saved["history"]) > self._solver.settings.max_iter:
            return None
        self._solver.model.load_state_dict(saved["model"])
        self._solver.load_state_dict(saved["solver"])
        return [Step(*step) for step in saved["history"]], saved["recent"]

    def _read(self) -> dict[str, Any] | None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        if not self._path.exists():
            return None
        try:
            return torch.load(self._path, map_location="cpu", weights_only=True)
        except (RuntimeError, EOFError, OSError, pickle.UnpicklingError):
            raise InputError(f"{self._path} is damaged; delete it to run that part again") from None

    def due(self) -> bool:
        return monotonic() - self._saved_at >= SECONDS_BETWEEN_SAVES

    def save(self, history: list[Step], recent: list[list[float]]) -> None:
        """Keep the state from which the iteration after `history` begins."""
        if distributed.leads():
            state = {
                "model": self._solver.model.state_dict(),
                "solver": self._solver.state_dict(),
                "history": [tuple(step) for step in history],
                "recent": recent,
            }
            with atomic_write(self._path) as file:
                torch.save(state, file)
        self._saved_at = monotonic()
