"""The driver for a known model."""

from typing import NamedTuple

import numpy as np

from asyncrl.jit import compiled
from asyncrl.loops import kernels
from asyncrl.loops.driver import Driver
from asyncrl.loops.kernels import Learner, Run, Transition
from asyncrl.mdp import FiniteMDP


class Simulator(Driver):
    def __init__(self, learner: Learner, run: Run, mdp: FiniteMDP, time_limit: int | None) -> None:
        self.width = len(run.streams)
        self._arguments = (learner, run, mdp.sampler, time_limit or kernels.NO_LIMIT)
        self._simulate = kernels.simulate.bind(*self._arguments, 0)

    def advance(self, n_steps: int) -> bool:
        return self._simulate(*self._arguments, n_steps)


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
    Simulator(_Frozen(learner), run, mdp, time_limit).advance(max(n_steps, time_limit))
    return float(kernels.recent_episodes(run.tally[0])[0].mean())
