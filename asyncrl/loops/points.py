"""Stepping a Box in one compiled call: the check, the features, the update and the next action."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from asyncrl.aliases import Element
from asyncrl.frames.base import Frame
from asyncrl.frames.linear.encoded import Encoded
from asyncrl.frames.recent import NEW, RecentObservations
from asyncrl.frames.run import Run
from asyncrl.jit import Kernel
from asyncrl.loops import kernels
from asyncrl.validation import MAX_MAGNITUDE

REFUSED = kernels.DIVERGED - 1
_FLOATS = (np.dtype(np.float32), np.dtype(np.float64))


class Shortcut(NamedTuple):
    """`observe` checks no types: call it only with arrays of this dtype and shape."""

    dtype: np.dtype | None
    shape: tuple[int, ...]
    rounds: bool  # to float32, as the space has it
    observe: Callable[..., int]
    listeners: Sequence[Callable[[slice, np.ndarray], None]] = ()  # to be told of the row first

    @classmethod
    def of(cls, frame: Frame, example: Element) -> Shortcut:
        """For observations like `example`. Without a `dtype`, there is none."""
        ring, learner = frame.observations, frame.learner
        if isinstance(ring, RecentObservations) and isinstance(learner, Encoded):
            space, is_array = ring.space, type(example) is np.ndarray and example.ndim == 1
            if (
                is_array
                and example.dtype in _FLOATS
                and space.dtype in _FLOATS
                and (example.dtype == space.dtype or not ring.listeners)
            ):
                strided = np.zeros(4, example.dtype)[::2]  # so that any layout will do
                move = (0, 0, 0.0, 0, False, False)
                observe = _observe_point.bind(learner, frame.run, strided, False, *move)
                return cls(
                    example.dtype, space.shape, space.dtype == np.float32, observe, ring.listeners
                )
        return cls(None, (), False, _observe_point)


@Kernel
def _observe_point(
    learner: Encoded,
    run: Run,
    obs: np.ndarray,
    rounds: bool,
    state: int,
    action: int,
    reward: float,
    row: int,
    terminated: bool,
    truncated: bool,
) -> int:
    """`kernels.observe`, once `obs` is put in a free `row`; or REFUSED if it is not finite."""
    for axis in range(len(obs)):
        value = np.float64(np.float32(obs[axis])) if rounds else np.float64(obs[axis])
        if not abs(value) <= MAX_MAGNITUDE:
            return REFUSED
        learner.points[row, axis] = value
    learner.versions[row] = NEW
    return kernels.learn_and_choose(
        learner, run, 0, state, action, reward, row, terminated, truncated, 0.0
    )
