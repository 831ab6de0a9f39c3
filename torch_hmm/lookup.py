"""Quick access to a module's parts."""

from typing import Any

from torch import nn


def registered(name: str, register: str = "_modules") -> Any:
    """A property that reads a submodule, or from "_parameters" a parameter.

    `nn.Module` finds these only after a failed lookup, and those add up to a fifth of the time of
    inference on a short sequence.
    """

    def read(module: nn.Module) -> Any:
        try:
            return module.__dict__[register][name]
        except KeyError:
            raise AttributeError(name) from None

    return property(read)
