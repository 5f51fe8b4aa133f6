"""The two-timescale ε-greedy actor-critic of Perkins and Leslie (2012), section 5.

On a transition (s, a, r, s′), with every right-hand side taken from before the step:

    Q(s,a) += critic_step(visits(s,a)) · [r + γ·Σ π(s′,·)Q(s′,·) − Q(s,a)]
    π(s,·) += actor_step(visits(s))    · [best_response(Q(s,·)) − π(s,·)]

The critic is the fast iterate and tracks Q^π, so π follows the best-response dynamics. If the
chain is irreducible and aperiodic and actor_step/critic_step → 0, (Q, π) converges to an optimal
pair (their Corollary 5.7). Exploration leaves the limit alone, since the critic averages over π.

Under the default steps the actor responds to `mean_Q`, an average of Q. Otherwise that is Q itself.
"""

from typing import NamedTuple

from numpy.typing import ArrayLike

from asyncrl.aliases import Environment
from asyncrl.files import PathLike
from asyncrl.frames.tabular.visit import Visit
from asyncrl.jit import compiled
from asyncrl.jit.rows import dot, mix_in_best_response
from asyncrl.objectives import BestResponse
from asyncrl.schedules import Step, StepSizes
from asyncrl.training.control import ControlAgent


@compiled
class ActorCriticRule(NamedTuple):
    critic_step: StepSizes
    actor_step: StepSizes

    def update(self, x: Visit) -> float:
        Q, pi, a = x.here.Q, x.here.pi, x.action
        delta = x.reward + x.discount * dot(x.there.pi, x.there.Q) - Q[a]
        mix_in_best_response(pi, self.actor_step.at(x.state_visits), x.here.mean_Q, x.here.tried)
        x.set_Q(Q[a] + self.critic_step.at(x.pair_visits) * delta)
        return delta


class ActorCritic(ControlAgent):
    """Learns an optimal policy `pi` and its action values `Q`, on a finite space.

    Args:
        env: an id, an Env, a vector environment, a FiniteMDP, or anything with the two spaces.
        gamma: by default the model's own, or else 0.99.
        epsilon: the total probability of a uniform legal action: a number or a PowerLaw.
            By default 0.3, and a vanishing share of the steps seeks out little-tried actions.
        critic_step, actor_step: a number or a PowerLaw. The defaults follow the horizon.
        Q0, pi0: where to start; by default 0 and uniform.
        engine: "compiled" simulates a known model, "python" steps the environment.
        device: accepted for Stable-Baselines3's sake; everything runs on the CPU.
    """

    rule = ActorCriticRule
    averages_Q = True
    objective_class = BestResponse
    timescales = ("actor_step", "critic_step")
    needs_square_summable = False

    def __init__(
        self,
        env: Environment,
        gamma: float | None = None,
        epsilon: Step | None = None,
        critic_step: Step | None = None,
        actor_step: Step | None = None,
        Q0: ArrayLike | None = None,
        pi0: ArrayLike | None = None,
        seed: int | None = None,
        tensorboard_log: PathLike | None = None,
        engine: str = "auto",
        verbose: int = 0,
        device: object = "auto",
    ) -> None:
        steps = {"critic_step": critic_step, "actor_step": actor_step}
        super().__init__(
            env, gamma, epsilon, steps, Q0, pi0, seed, tensorboard_log, engine, verbose
        )
