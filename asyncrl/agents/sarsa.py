"""Sarsa(λ) (Rummery and Niranjan 1994; Sutton and Barto 2018, sections 6.4 and 12.7).

With a′ the action that is taken next, δ = r + γQ(s′,a′) − Q(s,a), and accumulating traces:

    e = γλe + 1 at (s,a)        Q += critic_step(visits) · δe        for every pair

So it learns from a transition once the next one has come, or the episode has ended. Q converges
to the values of the best policy that explores with probability ε, and to the optimal ones if ε
decays (Singh et al. 2000, for λ = 0). From a log, it learns the values of the logged behaviour.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from asyncrl import validation
from asyncrl.aliases import Environment
from asyncrl.files import PathLike
from asyncrl.frames.fields import Field
from asyncrl.frames.tabular.visit import Visit
from asyncrl.jit import compiled, flush
from asyncrl.jit.rows import set_to_best_response
from asyncrl.objectives import SoftOptimalPolicy
from asyncrl.problem import Problem
from asyncrl.schedules import Step, StepSizes
from asyncrl.training.control import ControlAgent

_FADED = 1e-12  # a trace this small is dropped
_LONGEST_TRACE = 10_000  # pairs


@compiled
class SarsaRule(NamedTuple):
    step: StepSizes
    lam: float
    traced_states: np.ndarray  # of each stream's live traces, oldest first
    traced_actions: np.ndarray
    traces: np.ndarray
    lengths: np.ndarray

    def update(self, x: Visit) -> float:
        delta = x.reward + x.discount * x.there.Q[x.next_action] - x.here.Q[x.action]
        states, actions = self.traced_states[x.stream], self.traced_actions[x.stream]
        e = self.traces[x.stream]
        n_old, n, own = 0 if x.first else self.lengths[x.stream], 0, 1.0
        for k in range(int(n_old >= len(e)), n_old):  # a full list loses its oldest
            trace = x.gamma * self.lam * e[k]
            if states[k] == x.state and actions[k] == x.action:
                own += trace
            elif trace > _FADED:
                states[n], actions[n], e[n], n = states[k], actions[k], trace, n + 1
        states[n], actions[n], e[n], self.lengths[x.stream] = x.state, x.action, own, n + 1
        for k in range(n + 1):
            row, a = x.table[states[k]], actions[k]
            row.Q[a] = flush(row.Q[a] + self.step.at(max(row.visits[a], 1.0)) * delta * e[k])
            set_to_best_response(row.pi, row.Q, row.tried)
        return delta


class Sarsa(ControlAgent):
    """On-policy control. `lam` is the λ of its traces, and `epsilon` is 0.1 by default.

    The other arguments are QLearning's.
    """

    rule = SarsaRule
    objective_class = SoftOptimalPolicy
    default_epsilon = 0.1
    uses_next_action = True

    def __init__(
        self,
        env: Environment,
        gamma: float | None = None,
        epsilon: Step | None = None,
        critic_step: Step | None = None,
        Q0: ArrayLike | None = None,
        seed: int | None = None,
        tensorboard_log: PathLike | None = None,
        engine: str = "auto",
        verbose: int = 0,
        device: object = "auto",
        *,
        lam: float = 0.0,
    ) -> None:
        super().__init__(
            env, gamma, epsilon, {"critic_step": critic_step}, Q0, None, seed, tensorboard_log,
            engine, verbose, {"lam": validation.number("lam", lam, 0, 1)},
        )  # fmt: skip

    def declare(self, problem: Problem, settings: Mapping[str, Any]) -> Mapping[str, Field]:
        """Room for as many pairs as can have a trace that has not faded."""
        decay = min(max(problem.gamma * settings["lam"], _FADED), 1 - 1e-9)
        room = min(2 + int(math.log(_FADED * (1 - decay), decay)), _LONGEST_TRACE)
        return {
            "traced_states": Field(("stream", room), dtype=np.int64, below="state"),
            "traced_actions": Field(("stream", room), dtype=np.int64, below="action"),
            "traces": Field(("stream", room)),
            "lengths": Field(("stream",), dtype=np.int64, below=room + 1),
            **self.fields,
        }
