"""The average of θ over the run, which is what a learner with default steps reports."""

from typing import NamedTuple

import numpy as np

from asyncrl.frames.run import Transition
from asyncrl.jit import compiled, inline
from asyncrl.jit.primitives import as_float
from asyncrl.jit.vectors import Vector

_STEPS_PER_WEIGHT = 8  # between samples, so that sampling costs O(1) a step


@compiled
class LastIterate(NamedTuple):
    """No average, for steps that the user gave."""

    unused: int = 0

    def w_share(self) -> float:
        return 1.0

    def follow(self, theta: np.ndarray, n: int, phi: Vector, rho: float, step: Transition) -> None:
        pass


@compiled
class Average(NamedTuple):
    values: np.ndarray
    interval: int  # a power of two
    power: int  # the first n steps weigh n^power in all, so the start is forgotten

    def w_share(self) -> float:
        """What w's step is multiplied by."""
        return 1.0

    def follow(self, theta: np.ndarray, n: int, phi: Vector, rho: float, step: Transition) -> None:
        """Take note of the n-th update."""
        if is_due(self, n):
            share = 1 - (1 - self.interval / as_float(n)) ** self.power
            for i in range(len(theta)):
                self.values[i] += share * (theta[i] - self.values[i])


@inline
def is_due(average: Average, n: int) -> bool:
    return n & (average.interval - 1) == 0


def sampling_interval(n_weights: int) -> int:
    return 1 << (_STEPS_PER_WEIGHT * n_weights - 1).bit_length()


def up_to_date(average: Average, theta: np.ndarray, n: int) -> np.ndarray:
    """The average after n updates, in which `theta` stands for those since the last sample."""
    if n < average.interval:
        return theta
    with np.errstate(all="ignore"):  # a diverged θ is reported by whoever reads it
        return theta + (1 - n % average.interval / n) ** average.power * (average.values - theta)
