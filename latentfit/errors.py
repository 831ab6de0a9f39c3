"""The errors and warnings that are addressed to users."""

import warnings
from collections.abc import Collection


class InputError(ValueError):
    """Data, a file or an argument cannot be used. The message names the cause and the place."""


class FitError(InputError):
    """A fit broke down from this starting point. A race drops the start and goes on."""


class LatentfitWarning(UserWarning):
    """Something was skipped, assumed or left unfinished."""


def warn(message: str) -> None:
    """Tell the user; the command prints it as one line on standard error."""
    warnings.warn(message, LatentfitWarning, stacklevel=3)


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    """Refuse an argument that is not one of `choices`."""
    if value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}")


def check_limit(what: str, count: int, limit: int) -> None:
    """Refuse a size past a stated limit. Call it before allocating."""
    if count > limit:
        raise InputError(f"too many {what}: {count:,}, and the limit is {limit:,}")
