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


def is_built_in(features: Features) -> TypeGuard[BoxFeatures]:
    """False for a user's subclass, whose Python methods may differ from its encoder."""
    return type(features) in _KINDS.values()


def describe(features: BoxFeatures) -> tuple[dict[str, Any], Arrays]:
    """What `rebuild` needs. The arrays are the map's own, not copies."""
    header = {"kind": type(features).__name__, "n_axes": features.n_axes, **features.settings}
    fields = features.encoder._asdict().items()
    return header, {_PREFIX + name: each for name, each in fields if isinstance(each, np.ndarray)}


def rebuild(header: dict[str, Any], arrays: Arrays) -> BoxFeatures:
    """The inverse of `describe`. It checks whatever compiled code would trust."""
    settings = dict(header)
    kind, n_axes = _KINDS[settings.pop("kind")], settings.pop("n_axes")
    features = kind(spaces.Box(0, 1, (validation.count("n_axes", n_axes, 1, 2**20),)), **settings)
    for name, target in describe(features)[1].items():
        stored = validation.shaped(name, arrays[name], target.shape)
        if not np.isfinite(stored).all():
            raise ValueError(f"{name} must be finite")
        if name == _PREFIX + "axes":
            validation.indices(name, stored, n_axes)
        if name == _PREFIX + "shifts" and not ((stored >= 0) & (stored <= 1 - 2.0**-17)).all():
            raise ValueError(f"{name} must be fractions of a tile")
        target[...] = stored
    return features
