"""Q-learning (Watkins and Dayan 1992), with a clock for each state and action.

    Q(s,a) += critic_step(visits(s,a)) · [r + γ·max Q(s′,·) − Q(s,a)]

Q converges to the optimal values if every pair is visited for ever. π is greedy in `mean_Q`, which
under the default steps is an average of Q, and otherwise Q itself.
"""

from collections.abc import Callable
from typing import ClassVar, NamedTuple

from numpy.typing import ArrayLike

from asyncrl.aliases import Environment
from asyncrl.files import PathLike
from asyncrl.frames.tabular.visit import TabularRule, Visit
from asyncrl.jit import compiled
from asyncrl.jit.rows import best_value, set_to_best_response
from asyncrl.schedules import Step, StepSizes
from asyncrl.training.control import ControlAgent


@compiled
class QLearningRule(NamedTuple):
    step: StepSizes

    def update(self, x: Visit) -> float:
        Q, a = x.here.Q, x.action
        delta = x.reward + x.discount * best_value(x.there.Q, x.there.pi) - Q[a]  # π is greedy
        x.set_Q(Q[a] + self.step.at(x.pair_visits) * delta)
        set_to_best_response(x.here.pi, x.here.mean_Q, x.here.tried)
        return delta


class QLearning(ControlAgent):
    """The usual baseline for control. Its arguments are ActorCritic's, without the actor's."""

    rule: ClassVar[Callable[..., TabularRule]] = QLearningRule
    averages_Q = True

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
    ) -> None:
        steps = {"critic_step": critic_step}
        super().__init__(
            env, gamma, epsilon, steps, Q0, None, seed, tensorboard_log, engine, verbose
        )
