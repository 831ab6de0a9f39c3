"""The families by name: blank emissions for a fit from nothing, and for a model file."""

import math
from collections.abc import Sequence
from inspect import signature
from itertools import groupby
from typing import Any

from torch import Tensor

from latentfit.errors import InputError, check_choice
from torch_hmm.emissions.autoregressive import Autoregressive
from torch_hmm.emissions.base import Emissions
from torch_hmm.emissions.bernoulli import Bernoulli
from torch_hmm.emissions.categorical import Categorical
from torch_hmm.emissions.columns import Columns
from torch_hmm.emissions.family import Family
from torch_hmm.emissions.gaussian import Gaussian
from torch_hmm.emissions.mixture import GaussianMixture
from torch_hmm.emissions.multinomial import Multinomial
from torch_hmm.emissions.negative_binomial import NegativeBinomial
from torch_hmm.emissions.poisson import Poisson
from torch_hmm.emissions.student import StudentT
from torch_hmm.emissions.symbols import find_symbols
from torch_hmm.inputs import Values, has_text

FAMILIES: dict[str, type[Emissions]] = {
    family.kind: family
    for family in (
        Categorical,
        Gaussian,
        Poisson,
        Bernoulli,
        Multinomial,
        NegativeBinomial,
        StudentT,
        GaussianMixture,
        Autoregressive,
    )
}


def for_data(
    kinds: str | Sequence[str] | None,
    n_states: int,
    values: Values,
    offsets: Tensor | None,
    labels: Tensor | None,
    options: dict[str, Any],
) -> Emissions:
    """Blank emissions for packed steps [N, D], from one family's name or a name for each column.

    With no name, text is categorical and numbers are Gaussian. Neighbouring columns of one family
    are modelled together. Each of `options` goes to the families that take it.
    """
    width = values.shape[1]
    if kinds is None:
        kinds = ["categorical" if has_text(values[:, c]) else "gaussian" for c in range(width)]
    elif kinds == "categorical" and width > 1:
        raise InputError(
            f"x has {width} columns, and categorical emissions take one. For a batch [B, T] add "
            "the last axis, as in x[..., None]; for several columns name a family for each"
        )
    names = [kinds] * width if isinstance(kinds, str) else list(kinds)
    if len(names) != width:
        raise InputError(f"{len(names)} families of emissions are named for {width} columns")
    parts: list[Emissions] = []
    unused = set(options)
    for name, run in groupby(range(width), names.__getitem__):
        check_choice("emissions", name, FAMILIES)
        columns = list(run)
        if name == Categorical.kind:
            unused -= {"rare", "n_symbols"}
            rare, n_symbols = options.get("rare"), options.get("n_symbols")
            for c in columns:
                found = find_symbols(values[:, c : c + 1], offsets, labels, rare, n_symbols)
                parts.append(symbols := Categorical.blank(n_states, 1, **found.options))
                symbols.expect_unknown(found.rare_labels)
        else:
            blank = FAMILIES[name].blank
            taken = {key: options[key] for key in signature(blank).parameters if key in options}
            unused -= taken.keys()
            parts.append(blank(n_states, len(columns), **taken))
    if unused:
        raise InputError(
            f"{', '.join(dict.fromkeys(names))} emissions have no option {min(unused)!r}"
        )
    return parts[0] if len(parts) == 1 else Columns(*parts)


def describe(emissions: Emissions) -> dict[str, Any]:
    """What `from_description` needs, as JSON."""
    if isinstance(emissions, Columns):
        return {"kind": Columns.kind, "parts": [describe(part) for part in emissions.parts]}
    known = type(emissions) in (*FAMILIES.values(), Family)
    kind, options = (emissions.kind, emissions.options()) if known else (Emissions.kind, {})
    return {"kind": kind, "n_columns": emissions.n_columns, "options": options}


def least_size(description: dict[str, Any]) -> int:
    """How many parameters a state has at the least, found without making any."""
    if description["kind"] == Columns.kind:
        return sum(map(least_size, description["parts"]))
    if description["kind"] == Emissions.kind:
        return 0
    options, width = description["options"], description["n_columns"]
    square = options.get("covariance") == "full" or "order" in options
    factors = [options.get(name, 1) for name in ("n_symbols", "components", "order")]
    return math.prod(map(int, [width, width if square else 1, *factors]))


def from_description(description: dict[str, Any], n_states: int) -> Emissions:
    """Blank emissions of the shape that `describe` recorded."""
    kind = description["kind"]
    if kind == Columns.kind:
        return Columns(*(from_description(part, n_states) for part in description["parts"]))
    if kind == Emissions.kind:
        raise InputError("the model has custom emissions; pass the module as `emissions=`")
    family = Family if kind == Family.kind else FAMILIES[kind]
    return family.blank(n_states, description["n_columns"], **description["options"])
