"""The average of θ over the run, which is what a learner with default steps reports.

A long average has the least noise, and a short one the least lag. Which matters more depends on
the model, so three are kept, and they are blended when θ is read.
"""

from typing import NamedTuple

import numpy as np

from asyncrl.frames.run import Transition
from asyncrl.jit import compiled, inline
from asyncrl.jit.primitives import as_float
from asyncrl.jit.vectors import Vector

POWERS = LONG, SHORT, _ = 2, 8, 32  # in each average, the first n steps weigh n^power in all
_STEPS_PER_WEIGHT = 16  # between samples, so that sampling costs O(1) a step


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
    values: np.ndarray  # a row for each of POWERS
    interval: int  # a power of two

    def w_share(self) -> float:
        """What w's step is multiplied by."""
        return 1.0

    def follow(self, theta: np.ndarray, n: int, phi: Vector, rho: float, step: Transition) -> None:
        """Take note of the n-th update."""
        if is_due(self, n):
            kept = (1 - self.interval / as_float(n)) ** LONG
            for row in range(len(POWERS)):
                for i in range(len(theta)):
                    self.values[row, i] += (1 - kept) * (theta[i] - self.values[row, i])
                kept *= kept
                kept *= kept


@inline
def is_due(average: Average, n: int) -> bool:
    return n & (average.interval - 1) == 0


def sampling_interval(n_weights: int) -> int:
    return 1 << (_STEPS_PER_WEIGHT * n_weights - 1).bit_length()


def blended(
    average: Average, theta: np.ndarray, n: int, visits: np.ndarray | float = 1.0
) -> np.ndarray:
    """The estimate after n updates, in which `theta` stands for those since the last sample.

    Noise parts the two shorter averages most, and a drift the two longer ones: the ratio of the
    squared gaps is 3.6 for white noise, and at most 1/16 for a θ that nears its limit like a power
    of n. So the ratio says how far to move from the short average to the long one.
    """
    if n < average.interval:
        return theta
    kept = (1 - n % average.interval / n) ** np.array(POWERS)[:, None]
    with np.errstate(all="ignore"):  # a diverged θ is reported by whoever reads it
        _, short, _ = averages = theta + kept * (average.values - theta)
        gaps = np.diff(averages, axis=0)
        drift, noise = np.sum(visits * (gaps / np.abs(gaps).max()) ** 2, axis=1)
        return short - (noise / (2 * drift) if noise < 2 * drift else 1.0) * gaps[0]
