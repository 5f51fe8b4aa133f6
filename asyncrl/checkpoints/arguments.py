"""A constructor's arguments as JSON, with their arrays kept beside it."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from asyncrl import validation
from asyncrl.aliases import Arrays
from asyncrl.features import stored
from asyncrl.schedules import PowerLaw, ScaledPowerLaw

FUNCTION = {"function": True}  # stands for what cannot be stored
_SCHEDULES = {kind.__name__: kind for kind in (PowerLaw, ScaledPowerLaw)}
_STORABLE = PowerLaw | Path | np.ndarray | np.generic | int | float | str | None
_SPARSE_PARTS = ("data", "indices", "indptr")


def can_store(value: object) -> bool:
    return isinstance(value, _STORABLE) or sparse.issparse(value) or stored.is_built_in(value)


def encode(name: str, value: Any, arrays: Arrays) -> Any:
    if isinstance(value, PowerLaw):
        return {type(value).__name__: dataclasses.astuple(value)}
    if sparse.issparse(value):
        arrays |= {f"{name}.{part}": getattr(value, part) for part in _SPARSE_PARTS}
        return {"sparse": value.shape}
    if stored.is_built_in(value):
        header, own = stored.describe(value)
        arrays |= own
        return {"feature_map": header}
    if isinstance(value, np.ndarray):
        arrays[name] = value
        return {"array": True}
    if isinstance(value, Path | np.generic):
        return str(value) if isinstance(value, Path) else value.item()
    return value if can_store(value) else FUNCTION


def decode(name: str, value: Any, arrays: Arrays) -> Any:
    if not isinstance(value, dict):
        return value
    [(kind, content)] = value.items()
    if kind == "feature_map":
        return stored.rebuild(content, arrays)
    if kind == "sparse":
        validation.shaped("units", arrays["units"], (content[1],))
        parts = tuple(arrays[f"{name}.{part}"] for part in _SPARSE_PARTS)
        return sparse.csr_array(parts, shape=tuple(content))
    return arrays[name] if kind == "array" else _SCHEDULES[kind](*content)
