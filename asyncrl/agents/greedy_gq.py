"""Greedy-GQ (Maei et al. 2010): TDC for the greedy policy, with a weight vector per action.

With a* the best action in s′, δ = r + γθ[a*]ᵀφ′ − θ[a]ᵀφ, and the old θ and w on the right:

    θ[a]  += theta_step · δφ
    θ[a*] −= theta_step · γ(w[a]ᵀφ)φ′
    w[a]  += w_step     · (δ − w[a]ᵀφ)φ

Under a fixed behaviour (`epsilon=1`) θ converges to a stationary point of the MSPBE, which need
not be a good policy. With `epsilon` < 1 the behaviour follows θ, which the proof does not cover.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from asyncrl import validation
from asyncrl.aliases import Element, Environment, Features
from asyncrl.assumptions import Finding, exploration
from asyncrl.files import PathLike
from asyncrl.frames.base import recommended
from asyncrl.frames.fields import Field
from asyncrl.frames.linear.greedy import Choice, LinearControlFrame
from asyncrl.jit import compiled
from asyncrl.objectives import OptimalPolicy
from asyncrl.problem import Problem
from asyncrl.schedules import ScaledPowerLaw, Step, as_schedule
from asyncrl.training.agent import Agent, parameter


@compiled
class GreedyGQRule(NamedTuple):
    theta: np.ndarray
    w: np.ndarray

    def update(self, x: Choice) -> None:
        a, alpha, predicted = x.action, x.theta_step, x.phi.dot(self.w[x.action])
        x.phi.times(alpha * x.delta).add_to(self.theta[a])
        x.next_phi.times(-alpha * x.discount * predicted).add_to(self.theta[x.best_action])
        x.phi.times(x.w_step * (x.delta - predicted)).add_to(self.w[a])


class GreedyGQ(Agent):
    """Control with linear features, on a finite space or a Box.

    `features`, the steps and `theta0` are as for TDC, with θ and w of shape (actions, features).
    The rest is as for ActorCritic.
    """

    frame: LinearControlFrame
    epsilon: float
    fields = dict.fromkeys(("theta", "w"), Field(("action", "feature"), logged=True))
    objective_class = OptimalPolicy
    timescales = ("theta_step", "w_step")

    Q = parameter("Q", "θᵀφ of each state and action, on a finite space.")
    pi = parameter("pi", "The greedy policy, on a finite space.")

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
        device: object = "auto",
    ) -> None:
        problem, epsilon = Problem.of(env, gamma), validation.number("epsilon", epsilon, 0, 1)
        slow = ScaledPowerLaw(0.2, 0.9, 1e4 * problem.horizon)
        steps = {
            "theta_step": as_schedule("theta_step", theta_step, slow),
            "w_step": as_schedule("w_step", w_step, ScaledPowerLaw(0.002, 0.6, 1e4)),
        }
        frame = LinearControlFrame(
            problem, features, lambda state: GreedyGQRule(state["theta"], state["w"]), self.fields,
            steps, epsilon, theta0, seed,
        )  # fmt: skip
        settings = {"seed": seed, **steps, "epsilon": epsilon}
        settings["features"] = frame.encoding.function or frame.encoding.matrix
        super().__init__(frame, settings, tensorboard_log, engine, verbose)

    def value_of(self, obs: Element) -> float | np.ndarray:
        """max Q(obs, ·), for one observation or a batch."""
        Q, legal, tried = self.frame.action_values(obs)
        return (recommended(np.zeros(Q.shape), Q, legal, tried) * Q).sum(axis=-1)

    def assumptions(self) -> list[Finding]:
        return [*super().assumptions(), exploration(self.epsilon)]
