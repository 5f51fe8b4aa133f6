"""A softmax actor on the slow timescale and a TD(λ) critic on the fast one, both linear.

With π(b | s) ∝ exp(θ[b]ᵀφ) over the legal actions, and δ = r + γwᵀφ′ − wᵀφ after action a:

    z[b] = γλz[b] + (1[b = a] − π(b | s))·φ        θ[b] += actor_step  · δz[b]
    e    = γλe    + φ                              w    += critic_step · δe

The two timescales are those of Konda and Tsitsiklis (2003). With λ = 0 this is the first algorithm
of Bhatnagar, Sutton, Ghavamzadeh and Lee (2009), with discounting in place of average reward.

For a fixed θ the critic converges, as on-policy TD(λ) does. If the features can represent V^π, θ's
mean update is then Σ d(s)·∇π(a | s)·Q^π(s, a), where d is how often π meets each state. At γ = 1
that is the gradient of an episode's return. With γ < 1 it is that of Σ d(s)·V^π(s) with d held
fixed. The papers prove, for bounded iterates and actor_step/critic_step → 0, that θ comes near a
stationary point of the average reward, as near as the critic's error allows. Nothing guarantees the
best policy, and their proofs cover neither this discounting nor a log of another policy.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from asyncrl import validation
from asyncrl.aliases import Element, Environment, Features
from asyncrl.files import PathLike
from asyncrl.frames.linear.decision import Decision
from asyncrl.frames.linear.softmax import SoftmaxFrame
from asyncrl.jit import Records, compiled
from asyncrl.objectives import OptimalPolicy
from asyncrl.problem import Problem
from asyncrl.schedules import ScaledPowerLaw, Step, as_schedule
from asyncrl.training.agent import Agent, parameter


@compiled
class LinearActorCriticRule(NamedTuple):
    weights: Records  # a column for each θ[b], and then one for w; the traces are laid out alike

    def update(self, x: Decision) -> None:
        for b in range(x.n_actions):
            x.score[b], x.gains[b] = (b == x.action) - x.pi[b], x.actor_step * x.delta
        x.score[x.n_actions], x.gains[x.n_actions] = 1.0, x.critic_step * x.delta
        x.traces.follow(
            x.stream, x.rho * x.decay, x.phi.times(x.rho), x.score, x.gains, self.weights
        )


class LinearActorCritic(Agent):
    """Control on a Box or a finite space, which explores by sampling its own policy."""

    frame: SoftmaxFrame
    lam: float
    objective_class = OptimalPolicy
    timescales = ("actor_step", "critic_step")

    theta = parameter("theta", "A copy of the actor's weights, of shape (actions, features).")
    w = parameter("w", "A copy of the critic's weights.")
    pi = parameter("pi", "The softmax policy, on a finite space.")

    def __init__(
        self,
        env: Environment,
        features: Features = None,
        gamma: float | None = None,
        actor_step: Step | None = None,
        critic_step: Step | None = None,
        lam: float = 0.9,
        theta0: ArrayLike | None = None,
        seed: int | None = None,
        tensorboard_log: PathLike | None = None,
        engine: str = "auto",
        verbose: int = 0,
        device: object = "auto",
    ) -> None:
        """
        Args:
            features: a matrix with a row per state, or a function of the observation. By default
                hashed tiles on a Box, and one-hot on a finite space.
            actor_step, critic_step: a number or a PowerLaw, used as given. The defaults adapt to
                the scale of the features and of the rewards.
            lam: the λ of both traces.

        The rest is as for ActorCritic.
        """
        lam = validation.number("lam", lam, 0, 1)
        steps = {
            "actor_step": as_schedule("actor_step", actor_step, ScaledPowerLaw(0.15, 0.9, 1e5)),
            "critic_step": as_schedule("critic_step", critic_step, ScaledPowerLaw(0.15, 0.6, 1e5)),
        }
        frame = SoftmaxFrame(
            Problem.of(env, gamma), features, lambda state: LinearActorCriticRule(state["weights"]),
            steps, lam, theta0, seed,
        )  # fmt: skip
        settings = {"seed": seed, **steps, "lam": lam}
        settings["features"] = frame.encoding.function or frame.encoding.matrix
        super().__init__(frame, settings, tensorboard_log, engine, verbose)

    def value_of(self, obs: Element) -> float | np.ndarray:
        """The critic's wᵀφ(obs), for one observation or a batch."""
        return self.frame.outputs(obs)[..., -1][()]
