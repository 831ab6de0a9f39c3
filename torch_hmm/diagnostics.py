"""How well a model fits, and how sure its estimates are."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from latentfit.errors import check_limit, warn
from latentfit.progress import bar
from torch_hmm import ops
from torch_hmm.inputs import edges
from torch_hmm.learning import Learner
from torch_hmm.limits import MAX_PARAMETERS_WITH_ERRORS
from torch_hmm.parameters import count_free
from torch_hmm.sequences import Sequences

_STEP = 1e-4
_LEAST_INFORMATION = 1e-3


def pseudo_residuals(model: Learner, data: Sequences, given_others: bool) -> Tensor:
    """Φ⁻¹ of each cell's distribution function, given the earlier steps or all others; [N, D]."""
    problem = model.problem(data)
    filtered, scales = ops.forward(**problem)
    model.require_possible(data, scales)
    moves = problem["transitions"].exp()
    before = filtered.exp().roll(1, 0)
    predicted = (before @ moves if moves.ndim == 2 else (before[:, None] @ moves)[:, 0]).log()
    predicted[edges(data.offsets, data.n_steps)[:-1]] = problem["start"]
    if given_others:
        predicted += ops.backward(**problem).log_probs
    weights = predicted.double().softmax(1)
    below = (data.rows.per_step(model.emissions.cdf(data.rows)) * weights[:, :, None]).sum(1)
    return torch.special.ndtri(below.clamp(1e-16, 1 - 1e-16)).to(model.dtype)


def criteria(model: Learner, data: Sequences) -> dict[str, float]:
    """The log-likelihood, AIC and BIC, whose sample size is the steps that are not missing."""
    fit, size = model.log_likelihood(data).item(), count_free(model)
    penalty = math.log(max(int(data.rows.observed().sum()), 1))
    return {"log_likelihood": fit, "aic": 2 * size - 2 * fit, "bic": penalty * size - 2 * fit}


def standard_errors(model: Learner, data: Sequences) -> dict[str, Tensor]:
    """The delta method on the inverse of the observed information. Moves `model`'s raw values."""
    model.adapt(data)
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    size = sum(parameter.numel() for parameter in parameters)
    check_limit("parameters for standard errors", size, MAX_PARAMETERS_WITH_ERRORS)
    with torch.no_grad():
        estimates = model.estimates()
    if not parameters:
        return {name: torch.full_like(value, torch.nan) for name, value in estimates.items()}
    slopes = torch.stack(list(_slopes(model, data, parameters)))
    hessian, jacobian = slopes[:, :size], slopes[:, size:]
    information, directions = torch.linalg.eigh((hessian + hessian.T) / -2)
    least = _LEAST_INFORMATION + 1e-8 * information[-1]
    if information[0] < -100 * least:
        warn("the model is not at a maximum of this data's likelihood, so standard errors mislead")
    known, loads = information > least, (directions.T @ jacobian).square()
    errors = (loads[known] / information[known, None]).sum(0).sqrt()
    errors[loads[~known].sum(0) >= 1e-2 * loads.sum(0)] = torch.nan
    parts = errors.split([value.numel() for value in estimates.values()])
    return {
        name: part.view_as(estimates[name]) for name, part in zip(estimates, parts, strict=True)
    }


def _slopes(
    model: Learner, data: Sequences, parameters: list[torch.nn.Parameter]
) -> Iterator[Tensor]:
    """For each raw value, the derivative of the gradient and of the estimates, end to end."""

    def measure(cell: Tensor, value: Tensor) -> Tensor:
        cell.copy_(value)
        with torch.enable_grad():
            gradients = torch.autograd.grad(
                model.log_likelihood(data), parameters, materialize_grads=True
            )
        return torch.cat([t.detach().flatten() for t in (*gradients, *model.estimates().values())])

    cells = [cell for parameter in parameters for cell in parameter.detach().view(-1)]
    for cell in bar(cells, "standard errors", unit="parameter"):
        value = cell.clone()
        difference = measure(cell, value + _STEP) - measure(cell, value - _STEP)
        cell.copy_(value)
        yield difference / (2 * _STEP)
