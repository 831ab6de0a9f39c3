"""The largest sizes that are accepted. Past one, input is refused before anything is allocated."""

from latentfit.errors import InputError, check_limit

MAX_STATES = 10_000
MAX_RESTARTS = 10_000
MAX_COMPONENTS = 500
MAX_LAGS = 1_000
MAX_SYMBOLS = 1_000_000
MAX_SYMBOL_CHARACTERS = 15_000_000
MAX_PARAMETERS = 200_000_000
MAX_DRAWN_VALUES = 500_000_000
MAX_FORECAST_STEPS = 100_000
MAX_PARAMETERS_WITH_ERRORS = 2_000


_STATES_FOR_ANY_DATA = 100


def check_states_for(n_states: int, n_steps: int) -> None:
    """Refuse to fit more states from nothing than so many steps could possibly show."""
    check_count("states", n_states, MAX_STATES)
    check_limit(f"states for {n_steps:,} steps", n_states, max(n_steps, _STATES_FOR_ANY_DATA))


def check_count(what: str, count: int, limit: int) -> None:
    """Refuse a number of things that is below 1 or above `limit`."""
    if isinstance(count, bool) or not hasattr(count, "__index__") or count < 1:
        raise InputError(f"the number of {what} must be a whole number from 1 up, not {count!r}")
    check_limit(what, count, limit)
