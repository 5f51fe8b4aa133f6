"""Numbers that a reset or a step is all but sure to change: counters, states and generators.

They show that someone else has used an environment, after which its episode is not ours.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

_OF_A_LAYER = ("_elapsed_steps", "s", "state", "_np_random")
OF_A_COPY = ("_elapsed_steps", "np_random")  # a worker process can always send these


def of_layers(layers: list[Any]) -> list[Any]:
    return comparable(vars(layer).get(name) for layer in layers for name in _OF_A_LAYER)


def comparable(values: Iterable[Any]) -> list[Any]:
    return [_comparable(value) for value in values if value is not None]


def _comparable(value: Any) -> Any:
    if isinstance(value, np.random.Generator):
        return repr(value.bit_generator.state)
    if isinstance(value, np.ndarray):
        return value.tobytes()
    return value if np.isscalar(value) else None
