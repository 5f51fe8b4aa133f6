"""Built-in feature maps, computed inside the compiled call that learns from them."""

from typing import NamedTuple

import numpy as np

from asyncrl.features.box import Encoder
from asyncrl.frames.run import Learner, Transition
from asyncrl.jit import compiled, inline


@compiled
class Encoded(NamedTuple):
    """Wraps a learner whose states are rows of recent observations.

    The map takes its scale only from transitions as they are learned. So the result does not
    depend on how far ahead a driver numbers observations, and a refused one leaves no mark.
    """

    learner: Learner
    encoder: Encoder
    points: np.ndarray  # each row's observation
    versions: np.ndarray  # of the scale, when each row's features were computed
    version: np.ndarray
    scratch: np.ndarray
    indices: np.ndarray  # this and the rest are the learner's own, a row for each point
    values: np.ndarray
    norms: np.ndarray

    def act(self, state: int, u: float) -> int:
        _encode(self, state)
        return self.learner.act(state, u)

    def update(self, step: Transition) -> float:
        if step.first:
            self.version[0] += self.encoder.notice(self.points[step.state])
        self.version[0] += self.encoder.notice(self.points[step.next_state])
        _encode(self, step.state)
        _encode(self, step.next_state)
        return self.learner.update(step)


@inline
def _encode(own: Encoded, row: int) -> None:
    if own.versions[row] == own.version[0]:
        return
    for axis in range(len(own.scratch)):
        own.scratch[axis] = own.points[row, axis]
    own.encoder.write(own.scratch, own.indices[row], own.values[row])
    norm = float(own.indices.shape[1])
    for value in own.values[row]:
        norm += value * value
    own.norms[row], own.versions[row] = norm, own.version[0]
