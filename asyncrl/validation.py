"""Checks on users' arguments. Each returns the value in the form that compiled code expects."""

import math
import numbers
import sys
from typing import Any

import numpy as np

MEMORY_LIMIT = 16 * 2**30  # bytes, for any one table
MAX_MAGNITUDE = 1e100  # of a reward, feature or initial value; leaves room to square it
SUM_TOLERANCE = 1e-5  # admits float32 and six printed digits
_ROUNDING = 1e-14
_FEW = 32  # entries, which plain Python checks sooner than NumPy begins to


def number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    """`value` as a finite float in [low, high]."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    is_huge = isinstance(value, int) and abs(value) > sys.float_info.max
    if is_huge or not (low <= float(value) <= high and math.isfinite(value)):
        raise ValueError(f"{name} must be a finite number in [{low:g}, {high:g}], not {value}")
    return float(value)


def positive(name: str, value: Any, high: float = math.inf) -> float:
    """`value` as a finite float in (0, high]."""
    if number(name, value, high=high) <= 0:
        raise ValueError(f"{name} must be positive, not {value}")
    return float(value)


def count(name: str, value: Any, low: int = 0, high: int = 2**62) -> int:
    """`value` as an int in [low, high]. Whole floats such as 1e7 pass."""
    if type(value) is int and low <= value <= high:
        return value
    if number(name, value) % 1 or not low <= value <= high:
        bounds = f"of at least {low}" if value < high == 2**62 else f"from {low} to {high}"
        raise ValueError(f"{name} must be a whole number {bounds}, not {value}")
    return int(value)


def reward(value: Any) -> float:
    """One reward as a float. An array of one number passes, as it does in a VecEnv."""
    try:
        number = float(value.item() if isinstance(value, np.ndarray) else value)
    except TypeError, ValueError, OverflowError:
        raise ValueError(f"a reward must be one number, not {value!r}") from None
    if not -MAX_MAGNITUDE <= number <= MAX_MAGNITUDE:
        raise ValueError(f"a reward must be finite and at most {MAX_MAGNITUDE:g}, not {value}")
    return number


def floats(name: str, values: Any) -> np.ndarray:
    """`values` as a float64 array, not always a copy."""
    if type(values) is np.ndarray and values.dtype.kind == "f":
        return values.astype(np.float64, copy=False)
    try:
        if np.iscomplexobj(values):
            raise TypeError("found complex numbers")
        return np.asarray(values, np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{name} must be a rectangular array of real numbers: {error}") from None


def finite(name: str, values: Any, shape: tuple[int, ...] | None = None) -> np.ndarray:
    """`values` as a float64 array with no NaN or huge entry. A scalar fills `shape`."""
    array = floats(name, values)
    if shape is not None:
        array = np.full(shape, array) if array.ndim == 0 else shaped(name, array, shape)
    if array.size <= _FEW and sum(map(abs, array.ravel().tolist())) <= MAX_MAGNITUDE:
        return array
    if not np.abs(array).max() <= MAX_MAGNITUDE:
        where = first(~(np.abs(array) <= MAX_MAGNITUDE))
        raise ValueError(
            f"{name} must be finite and at most {MAX_MAGNITUDE:g} in size, "
            f"but {name}{list(where) or ''} is {array[where]}"
        )
    return array


def shaped(name: str, array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    if array.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, not {array.shape}")
    return array


def flags(name: str, values: Any, shape: tuple[int, ...]) -> np.ndarray:
    """`values` as a boolean array; 0 and 1 pass."""
    array = shaped(name, np.asarray(values), shape)
    if array.dtype != bool and (bad := (array != 0) & (array != 1)).any():
        raise ValueError(f"{name} must hold only True and False, not {array[first(bad)]}")
    return array.astype(bool, copy=False)


def indices(name: str, values: Any, size: int, start: int = 0) -> np.ndarray:
    """`values` in [start, start + size), counted from 0 as int64."""
    array = np.asarray(values)
    if array.dtype.kind not in "iu":
        array = floats(name, array)
        if (bad := array != np.floor(array)).any():
            raise ValueError(f"{name} must be a whole number, not {array[first(bad)]}")
    extremes = array.ravel().tolist() if array.size <= _FEW else [array.min(), array.max()]
    if extremes and (min(extremes) < start or max(extremes) >= start + size):
        where = first((array < start) | (array >= start + size))
        place = f" (row {where[0]})" if array.size > 1 else ""
        raise ValueError(
            f"{name} {array[where]}{place} is out of range: expected {start} to {start + size - 1}"
        )
    array = array.astype(np.int64, copy=False)
    return array - start if start else array


def distributions(name: str, values: Any, shape: tuple[int, ...]) -> np.ndarray:
    """A copy of `values` whose last axis holds probabilities that sum to 1."""
    array = shaped(name, floats(name, values), shape)
    if not (array.min(initial=0) >= 0 and array.max(initial=0) <= 2):
        where = first(~((array >= 0) & (array <= 2)))
        raise ValueError(f"{name}{list(where)} is {array[where]}, which is not a probability")
    totals = array.sum(axis=-1)
    if np.abs(totals - 1).max(initial=0) <= _ROUNDING:
        return array.copy()
    if (bad := np.abs(totals - 1) > SUM_TOLERANCE).any():
        place = f" in state {first(bad)[0]}" if array.ndim > 1 else ""
        raise ValueError(f"{name} must sum to 1{place}, not {totals[first(bad)]:.6g}")
    return array / normalisers(totals)[..., None]


def normalisers(totals: np.ndarray) -> np.ndarray:
    """What to divide rows by. Rounding error is left alone, so that reloading changes no bit."""
    return np.where(np.abs(totals - 1) > _ROUNDING, totals, 1.0)


def first(found: np.ndarray) -> tuple[int, ...]:
    """The index of the first True."""
    return tuple(int(i) for i in np.unravel_index(np.argmax(found), np.shape(found)))


def fits_in_memory(what: str, n_bytes: float) -> None:
    if n_bytes > MEMORY_LIMIT:
        raise ValueError(
            f"{what} would need {n_bytes / 2**30:,.1f} GiB of memory; "
            f"the limit is {MEMORY_LIMIT / 2**30:g} GiB"
        )


def frozen(array: np.ndarray) -> np.ndarray:
    array.flags.writeable = False
    return array
