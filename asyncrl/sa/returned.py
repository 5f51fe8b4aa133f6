"""Reading what a user's function returns, alike in Python and in compiled code."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload


def entries(value: Any) -> Any:
    """A number or a vector as a sequence; anything else as an empty one."""
    array = np.atleast_1d(value)
    return array.tolist() if array.ndim == 1 and array.dtype.kind in "biuf" else ()


@overload(entries, strict=False)
def _compiled_entries(value: Any) -> Any:
    if isinstance(value, types.Number | types.Boolean):
        return lambda value: (value,)
    if isinstance(value, types.UniTuple | types.List) or getattr(value, "ndim", None) == 1:
        return lambda value: value
    if isinstance(value, types.Tuple):
        return lambda value: np.array(value, np.float64)
    return lambda value: np.zeros(0)


def components(value: Any, size: int) -> Any:
    """Indices, from one, several or a mask. What is none of these gives the index −1."""
    array = np.atleast_1d(value)
    if array.dtype == bool and array.shape == (size,):
        return np.flatnonzero(array).tolist()
    are_indices = array.ndim == 1 and (array.dtype.kind in "iu" or not array.size)
    return array.tolist() if are_indices else (-1,)


@overload(components, strict=False)
def _compiled_components(value: Any, size: Any) -> Any:
    kind = getattr(value, "dtype", value)
    if isinstance(kind, types.Boolean) and getattr(value, "ndim", 1) == 1:
        return lambda value, size: (
            np.flatnonzero(np.asarray(entries(value)))
            if len(entries(value)) == size
            else np.full(1, -1)
        )
    if isinstance(kind, types.Integer) and getattr(value, "ndim", 1) == 1:
        return lambda value, size: entries(value)
    return lambda value, size: (-1,)
