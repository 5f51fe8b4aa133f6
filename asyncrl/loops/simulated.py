"""The driver for a known model."""

from typing import NamedTuple

import numpy as np

from asyncrl.frames.base import Frame
from asyncrl.frames.run import Learner, Run, Transition
from asyncrl.jit import compiled
from asyncrl.loops import kernels
from asyncrl.loops.driver import Driver
from asyncrl.mdp import FiniteMDP
from asyncrl.mdp.sampler import FITS_OWN_CACHE


class Simulator(Driver):
    def __init__(self, frame: Frame, mdp: FiniteMDP) -> None:
        super().__init__(frame)
        self.width = len(frame.run.streams)
        is_large = _n_bytes((frame.learner, mdp.sampler)) > FITS_OWN_CACHE
        options = self.width if self.width > 1 else None, is_large or None
        limit = frame.episode_limit or kernels.NO_LIMIT
        self._arguments = (frame.run, mdp.sampler, limit, *options)
        self._simulate = kernels.simulate.bind(frame.learner, *self._arguments, 0)

    def advance(self, n_rounds: int) -> bool:
        return self._simulate(self.frame.learner, *self._arguments, n_rounds * self.width)


def _n_bytes(value: object) -> int:
    return sum(map(_n_bytes, value)) if isinstance(value, tuple) else getattr(value, "nbytes", 0)


@compiled
class _Frozen(NamedTuple):
    learner: Learner

    def act(self, state: int, u: float) -> int:
        return self.learner.act(state, u)

    def update(self, step: Transition) -> float:
        return 0.0


def sample_return(learner: Learner, mdp: FiniteMDP, time_limit: int, n_steps: int) -> float:
    """The mean return of some episodes in which `learner` acts and learns nothing."""
    run = Run.begin(1, np.uint64(0))  # the same luck each time makes a smoother curve
    n_steps = max(n_steps, time_limit)
    kernels.simulate(_Frozen(learner), run, mdp.sampler, time_limit, None, None, n_steps)
    return float(run.recent_episodes()[0].mean())
