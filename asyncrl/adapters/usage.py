"""Numbers that a reset or a step is all but sure to change: counters, states and generators.

They show that someone else has used an environment, after which its episode is not ours.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

_OF_A_LAYER = ("_elapsed_steps", "total_steps", "s", "state", "_np_random")
OF_A_WORKER = ("_elapsed_steps", "np_random")  # another process can always send these


def of_layers(layers: Iterable[object]) -> list[object]:
    # Not through `vars`, which would slow every later step of the environment by a tenth.
    return comparable(getattr(layer, name, None) for layer in layers for name in _OF_A_LAYER)


def comparable(values: Iterable[object]) -> list[object]:
    return [_comparable(value) for value in values if value is not None]


def _comparable(value: Any) -> object:
    if isinstance(value, np.random.Generator):
        return repr(value.bit_generator.state)
    if isinstance(value, np.ndarray):
        return value.tobytes()
    return value if np.isscalar(value) else None


class Identity:
    """Equal only for the very same object, which it keeps alive."""

    def __init__(self, value: object) -> None:
        self._value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Identity) and self._value is other._value
