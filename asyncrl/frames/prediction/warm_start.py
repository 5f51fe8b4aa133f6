"""How a learner with default steps begins on one-hot features.

The level of the values is their slowest mode. So if the first steps went nearly everywhere and no
episode ended, the level is set once, to the mean reward over 1 − γ.

TDC's correction squares every slow rate, and on one-hot features TD is stable without it. So w's
step is 0, which leaves θ to move as in TD, until θ has stayed by its average for half of the run.
Should θ stray again, w returns to 0 and waits again.
"""

from typing import NamedTuple

import numpy as np

from asyncrl.frames.prediction.average import Average, is_due
from asyncrl.frames.run import Transition
from asyncrl.jit import Records, compiled, inline
from asyncrl.jit.vectors import Vector

COVERAGE = 0.9  # the share of the features that must have been visited for the level to be set
_SETTLED = 1e-3  # the largest gap between θ and its average, relative to the largest value
PROGRESS = np.dtype(
    [
        ("rewards", np.float64),  # weighted by ρ
        ("weights", np.float64),
        ("keeps_level", np.float64),  # 1 if θ's start was given, or an episode has ended
        ("w_share", np.float64),
        ("strayed_at", np.int64),
    ],
    align=True,
)


@compiled
class WarmStart(NamedTuple):
    """Stands in for its `average`."""

    average: Average
    progress: Records
    w: np.ndarray  # empty if the rule needs no wait
    n_groups: int
    gamma: float

    def w_share(self) -> float:
        return self.progress[0].w_share

    def follow(self, theta: np.ndarray, n: int, phi: Vector, rho: float, step: Transition) -> None:
        progress = self.progress[0]
        if n <= self.average.interval:
            if 2 * n > self.average.interval:  # a chain that only drifts does not come back
                phi.add_to(self.average.values[0])  # idle until the first sample: it counts visits
                progress.rewards += rho * step.reward
                progress.weights += rho
            if step.terminated:
                progress.keeps_level = 1.0
            if n == self.average.interval and not progress.keeps_level and progress.weights:
                _set_level(self, theta, progress.rewards / progress.weights / (1 - self.gamma))
        self.average.follow(theta, n, phi, rho, step)
        if len(self.w) and is_due(self.average, n):
            _hold_or_release_w(self, theta, n)


@inline
def _set_level(start: WarmStart, theta: np.ndarray, level: float) -> None:
    n_visited, total = 0, 0.0
    for i in range(len(theta)):
        n_visited, total = n_visited + (start.average.values[0, i] > 0), total + theta[i]
    if n_visited >= COVERAGE * start.n_groups:
        for i in range(len(theta)):
            theta[i] += level - total / start.n_groups


@inline
def _hold_or_release_w(start: WarmStart, theta: np.ndarray, n: int) -> None:
    progress, average, gap, size = start.progress[0], start.average, 0.0, 0.0
    for i in range(len(theta)):
        gap = max(gap, abs(theta[i] - average.values[1, i]))
        size = max(size, abs(average.values[1, i]))
    if gap >= _SETTLED * size or n == average.interval:
        progress.strayed_at, progress.w_share = n, 0.0
        for i in range(len(start.w)):
            start.w[i] = 0.0
    elif n >= 2 * progress.strayed_at:
        progress.w_share = 1.0
