"""Writing a model into latentfit's model file, and reading it back."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from torch import nn

from latentfit import modelfile
from latentfit.errors import InputError
from latentfit.report import Report
from latentfit.settings import FilePath
from torch_hmm.chain import Chain
from torch_hmm.emissions import catalogue
from torch_hmm.emissions.custom import as_emissions
from torch_hmm.learning import Learner

KIND = "hmm"


class Saved(NamedTuple):
    model: Learner
    state_names: Sequence[str] | None
    metadata: dict[str, Any]


def save(path: FilePath, saved: Saved) -> None:
    model = saved.model
    config = {
        "n_states": model.n_states,
        "chain": model.chain.options(),
        "emissions": catalogue.describe(model.emissions),
        "frozen": [name for name, p in model.named_parameters() if not p.requires_grad],
        "state_names": saved.state_names,
        "metadata": saved.metadata,
        "report": model.report and model.report.to_json(),
    }
    modelfile.save(path, KIND, config, model.state_dict())


def load(path: FilePath, module: nn.Module | None) -> Saved:
    """A model on the CPU. `module` stands in for emissions that the file cannot describe."""
    with modelfile.load(path, KIND) as (config, tensors):
        n_states, transitions = config["n_states"], tensors["chain.raw_transitions.logits"]
        declared = n_states * max(
            n_states * max(config["chain"]["n_covariates"], 1),
            catalogue.least_size(config["emissions"]),
        )
        if declared > sum(tensor.numel() for tensor in tensors.values()):
            raise ValueError("it declares more parameters than it holds")
        chain = Chain.blank(n_states, **config["chain"])
        if module is None:
            emissions = catalogue.from_description(config["emissions"], n_states)
        else:
            emissions = as_emissions(module, n_states)
        model = Learner(chain, emissions).to("cpu", transitions.dtype)
        try:
            model.load_state_dict(tensors)
        except RuntimeError as error:
            if module is None:
                raise
            detail = " ".join(str(error).split()[5:])
            raise InputError(
                f"{path} was saved with other emissions than these: {detail}"
            ) from None
        if any(tensor.isnan().any() for tensor in tensors.values()):
            raise ValueError("its parameters hold NaN")
        for name, parameter in model.named_parameters():
            parameter.requires_grad_(name not in config["frozen"])
        model.report = config["report"] and Report.from_json(config["report"])
        return Saved(model, config["state_names"], dict(config["metadata"]))
