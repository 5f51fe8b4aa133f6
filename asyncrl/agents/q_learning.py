"""Q-learning (Watkins and Dayan 1992), with a clock for each state and action.

    Q(s,a) += critic_step(visits(s,a)) · [r + γ·max Q(s′,·) − Q(s,a)]

Q converges to the optimal values if every pair is visited for ever. π is greedy in Q.
"""

from typing import Any, NamedTuple

from numpy.typing import ArrayLike

from asyncrl.agents.control import ControlAgent
from asyncrl.agents.control_core import ControlCore, Visit
from asyncrl.aliases import Environment
from asyncrl.files import PathLike
from asyncrl.jit import compiled, flush
from asyncrl.jit.rows import best_value, set_to_best_response
from asyncrl.schedules import PowerLaw, Step, StepSizes, as_schedule, tabulate


@compiled
class QLearningRule(NamedTuple):
    step: StepSizes

    def update(self, x: Visit) -> float:
        Q, a = x.here.Q, x.action
        delta = x.reward + x.discount * best_value(x.there.Q, x.there.uniform) - Q[a]
        Q[a] = flush(Q[a] + self.step.at(x.pair_visits) * delta)
        set_to_best_response(x.here.pi, Q, x.here.uniform)
        return delta


class QLearning(ControlAgent):
    """The usual baseline for control. Its arguments are ActorCritic's, without the actor's."""

    rule: Any = QLearningRule
    default_epsilon = 0.6
    values_its_exploration = False

    def __init__(
        self,
        env: Environment,
        gamma: float | None = None,
        epsilon: float | None = None,
        critic_step: Step | None = None,
        Q0: ArrayLike | None = None,
        seed: int | None = None,
        tensorboard_log: PathLike | None = None,
        engine: str = "auto",
        verbose: int = 0,
        device: Any = "auto",
    ) -> None:
        core = ControlCore(env, gamma, seed, self.default_epsilon if epsilon is None else epsilon)
        step = as_schedule("critic_step", critic_step, PowerLaw(1, 0.8, core.default_offset))
        core.steps = {"critic_step": step}
        core.softness = core.epsilon * self.values_its_exploration
        core.build(self.rule(tabulate(step)), Q0)
        super().__init__(core, tensorboard_log, engine, verbose, device)
