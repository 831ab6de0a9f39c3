"""What the Python interface takes as data: an `Expression`, a DataFrame, an array or a tensor."""

from dataclasses import replace
from typing import Any

import numpy as np

from gp_cluster.expression import Expression, as_array
from gp_cluster.kernels import Numbers
from latentfit.errors import InputError

Data = Expression | Numbers | Any


def as_expression(data: Data, times: Numbers | None) -> Expression:
    """`times` are needed for an array, and replace those that a table's header gives."""
    given = None if times is None else as_array(times, "times")
    if isinstance(data, Expression):
        return data if given is None else replace(data, times=given, replicates=())
    if hasattr(data, "columns"):
        from gp_cluster.reading.frames import from_frame

        return from_frame(data, given)
    if isinstance(data, str) or hasattr(data, "__fspath__"):
        raise InputError("to fit a file, read it first: read_expression(path)")
    if given is None:
        raise InputError("an array needs times=, with a time for each column")
    return Expression(np.atleast_2d(as_array(data, "the data")), given)
