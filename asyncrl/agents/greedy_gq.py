"""Greedy-GQ (Maei et al. 2010): TDC for the greedy policy, with a weight vector per action.

With a* the best action in s′, δ = r + γθ[a*]ᵀφ′ − θ[a]ᵀφ, and the old θ and w on the right:

    θ[a]  += theta_step · δφ
    θ[a*] −= theta_step · γ(w[a]ᵀφ)φ′
    w[a]  += w_step     · (δ − w[a]ᵀφ)φ

Under a fixed behaviour (`epsilon=1`) θ converges to a stationary point of the MSPBE, which need
not be a good policy. With `epsilon` < 1 the behaviour follows θ, which the proof does not cover.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from asyncrl.agents.control import ControlAgent
from asyncrl.agents.linear_control_core import LinearControlCore
from asyncrl.agents.off_policy import Pace
from asyncrl.aliases import Element, Environment, Features
from asyncrl.files import PathLike
from asyncrl.jit import Records, compiled, inline, rows
from asyncrl.loops.kernels import Transition
from asyncrl.schedules import ScaledPowerLaw, Step, as_schedule


@compiled
class GreedyGQRule(NamedTuple):
    theta: np.ndarray
    w: np.ndarray
    features: Any
    norms: np.ndarray
    table: Records  # each row's legal actions and visits, and room for its Q and π
    pace: Pace
    gamma: float
    epsilon: float

    def act(self, state: int, u: float) -> int:
        row = _with_current_values(self, state)
        rows.set_to_best_response(row.pi, row.Q, row.uniform)
        return rows.sample(row.pi, self.epsilon, row.uniform, u)

    def update(self, step: Transition) -> float:
        s, a, theta, w = step.state, step.action, self.theta, self.w
        phi, next_phi = self.features.vector(s), self.features.vector(step.next_state)
        alpha, beta = self.pace.tick(max(self.norms[s], self.norms[step.next_state]), 1.0, step)
        there = _with_current_values(self, step.next_state)
        discount = 0.0 if step.terminated else self.gamma
        best = rows.best_action(there.Q, there.uniform)
        delta, predicted = step.reward + discount * there.Q[best] - phi.dot(theta[a]), phi.dot(w[a])
        phi.times(alpha * delta).add_to(theta[a])
        next_phi.times(-alpha * discount * predicted).add_to(theta[best])
        phi.times(beta * (delta - predicted)).add_to(w[a])
        self.table[s].visits[a] += 1
        return delta


@inline
def _with_current_values(rule: GreedyGQRule, state: int) -> Records:
    row, phi = rule.table[state], rule.features.vector(state)
    for action in range(len(rule.theta)):
        row.Q[action] = phi.dot(rule.theta[action])
    return row


class GreedyGQ(ControlAgent):
    """Control with linear features, on a finite space or a Box.

    `features`, the steps and `theta0` are as for TDC, with θ and w of shape (actions, features).
    The rest is as for ActorCritic.
    """

    core: LinearControlCore
    timescales = ("theta_step", "w_step")

    def __init__(
        self,
        env: Environment,
        features: Features = None,
        gamma: float | None = None,
        epsilon: float = 0.6,
        theta_step: Step | None = None,
        w_step: Step | None = None,
        theta0: ArrayLike | None = None,
        seed: int | None = None,
        tensorboard_log: PathLike | None = None,
        engine: str = "auto",
        verbose: int = 0,
        device: Any = "auto",
    ) -> None:
        core = LinearControlCore(env, gamma, seed, epsilon)
        slow = ScaledPowerLaw(0.2, 0.9, 1e4 * core.effective_horizon)
        steps = {
            "theta_step": as_schedule("theta_step", theta_step, slow),
            "w_step": as_schedule("w_step", w_step, ScaledPowerLaw(0.002, 0.6, 1e4)),
        }
        core.build_linear(GreedyGQRule, features, steps, theta0)
        super().__init__(core, tensorboard_log, engine, verbose, device)

    @property
    def theta(self) -> np.ndarray:
        return self._parameters()["theta"]

    @property
    def w(self) -> np.ndarray:
        return self._parameters()["w"]

    def value_of(self, obs: Element) -> Any:
        """max Q(obs, ·), for one observation or a batch."""
        Q, legal = self.core.action_values(obs)
        return np.where(legal, Q, -np.inf).max(axis=-1)

    def arguments(self) -> dict[str, Any]:
        encoding = self.core.encoding
        return super().arguments() | {"features": encoding.function or encoding.matrix}
