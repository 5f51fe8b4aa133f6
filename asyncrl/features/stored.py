"""Built-in feature maps as JSON and plain arrays, for checkpoints."""

from typing import Any, TypeGuard

import numpy as np
from gymnasium import spaces

from asyncrl import validation
from asyncrl.aliases import Arrays, Features
from asyncrl.features.bounded import Fourier, RandomFourier, TileCoding
from asyncrl.features.box import BoxFeatures
from asyncrl.features.hashed import HashedTiles

_KINDS = {kind.__name__: kind for kind in (HashedTiles, TileCoding, Fourier, RandomFourier)}
_PREFIX = "feature_map."
_LARGEST_SHIFT = 1 - 2.0**-17  # past that of the most tilings, but never rounded up to a tile


def is_built_in(features: Features) -> TypeGuard[BoxFeatures]:
    """False for a user's subclass, whose Python methods may differ from its encoder."""
    return type(features) in _KINDS.values()


def describe(features: BoxFeatures) -> tuple[dict[str, Any], Arrays]:
    """What `rebuild` needs. The arrays are the map's own, not copies."""
    header = {"kind": type(features).__name__, "n_axes": features.n_axes, **features.settings}
    return header, {_PREFIX + name: array for name, array in _arrays(features).items()}


def rebuild(header: dict[str, Any], arrays: Arrays) -> BoxFeatures:
    """The inverse of `describe`."""
    settings = dict(header)
    kind, n_axes = _KINDS[settings.pop("kind")], settings.pop("n_axes")
    features = kind(spaces.Box(0, 1, (validation.count("n_axes", n_axes, 1, 2**20),)), **settings)
    for name, target in describe(features)[1].items():
        target[...] = validation.shaped(name, arrays[name], target.shape)
    check(features)
    return features


def check(features: BoxFeatures) -> None:
    """Raise if arrays that came from a file could lead compiled code astray."""
    arrays = _arrays(features)
    for name, array in arrays.items():
        if not np.isfinite(array).all():
            raise ValueError(f"the feature map's {name} must be finite")
    validation.indices(
        "an entry of the tilings' axes", arrays.get("tilings.axes", 0), features.n_axes
    )
    shifts = arrays.get("shifts", np.zeros(1))
    if not 0 <= shifts.min() <= shifts.max() <= _LARGEST_SHIFT:
        raise ValueError("the feature map's shifts must be fractions of a tile")


def _arrays(features: BoxFeatures) -> Arrays:
    found: Arrays = {}
    for name, part in features.encoder._asdict().items():
        if isinstance(part, np.ndarray):
            columns = part.dtype.names or ()
            found |= {f"{name}.{column}": part[column] for column in columns} or {name: part}
    return found
