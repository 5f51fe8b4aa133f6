"""Gymnasium spaces as JSON."""

from typing import Any

import numpy as np
from gymnasium import spaces

_ARGUMENTS = {
    "Discrete": ("n", "start"),
    "MultiDiscrete": ("nvec", "start"),
    "MultiBinary": ("n",),
    "Box": ("low", "high"),
}


def to_json(space: spaces.Space[Any]) -> dict[str, Any]:
    if isinstance(space, spaces.Tuple):
        return {"Tuple": [to_json(part) for part in space.spaces]}
    if isinstance(space, spaces.Dict):
        return {"Dict": {key: to_json(part) for key, part in space.spaces.items()}}
    kind = next((kind for kind in _ARGUMENTS if isinstance(space, getattr(spaces, kind))), "Text")
    content = {name: np.asarray(getattr(space, name)).tolist() for name in _ARGUMENTS.get(kind, ())}
    if kind != "MultiBinary" and space.dtype is not None and space.dtype.kind in "biuf":
        content["dtype"] = space.dtype.name
    return {kind: content}


def from_json(description: dict[str, Any]) -> spaces.Space[Any]:
    [(kind, content)] = description.items()
    if kind == "Tuple":
        return spaces.Tuple([from_json(part) for part in content])
    if kind == "Dict":
        return spaces.Dict({key: from_json(part) for key, part in content.items()})
    if kind == "Text":
        return spaces.Text(2**16)
    arguments = {name: content[name] for name in _ARGUMENTS[kind]}
    if kind == "Box":
        dtype = content.get("dtype", "float64")
        low, high = (np.array(bound, dtype) for bound in arguments.values())
        return spaces.Box(low, high, dtype=dtype)
    return getattr(spaces, kind)(**arguments, **{k: content[k] for k in content.keys() & {"dtype"}})


def is_same(description: Any, other: Any) -> bool:
    """Whether two results of `to_json` have the same elements, whatever their dtypes."""
    if isinstance(description, dict) and isinstance(other, dict):
        keys = description.keys() | other.keys()
        keys -= {key for key in keys & {"dtype"} if isinstance(other.get(key, ""), str)}
        return all(is_same(description.get(key), other.get(key)) for key in keys)
    if description == other or not (isinstance(description, list) and isinstance(other, list)):
        return description == other
    return len(description) == len(other) and all(map(is_same, description, other, strict=True))
