"""The base class of tabular control learners."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from numpy.typing import ArrayLike

from asyncrl import validation
from asyncrl.aliases import Environment
from asyncrl.assumptions import Finding, exploration
from asyncrl.files import PathLike
from asyncrl.frames.fields import Field, State
from asyncrl.frames.tabular.exploration import Exploration
from asyncrl.frames.tabular.frame import TabularFrame
from asyncrl.frames.tabular.visit import TabularRule
from asyncrl.objectives import Objective, OptimalPolicy, SoftOptimalPolicy
from asyncrl.problem import Problem
from asyncrl.schedules import PowerLaw, Step, as_schedule, compile_schedule
from asyncrl.training import evidence
from asyncrl.training.agent import Agent, parameter

# For when the steps do not follow the measured horizon.
_DEFAULT_STEPS = {"critic_step": (1.0, 0.8), "actor_step": (0.5, 0.9)}  # size and exponent
# At γ = 1, standing still ties with making progress. This breaks the tie and changes nothing else.
_LARGEST_DISCOUNT = 1 - 1e-9


class ControlAgent(Agent):
    """Learns Q and π while acting by (1 − epsilon)·π + epsilon·uniform over the legal actions.

    Unless `epsilon` is given, a vanishing share of the steps explores on purpose or is greedy.
    `rule` is called with a compiled schedule for each step. Its further fields are filled by
    name, from the declared `fields`, the `settings`, and the attributes that a subclass has set.
    """

    frame: TabularFrame
    rule: ClassVar[Callable[..., TabularRule]]
    objective_class: ClassVar[type[Objective]] = OptimalPolicy
    default_epsilon: ClassVar[float] = 0.3
    uses_next_action: ClassVar[bool] = False  # the rule then runs one step late
    averages_Q: ClassVar[bool] = (
        False  # the rule then writes by `set_Q`, and π responds to `mean_Q`
    )

    Q = parameter("Q", "A copy of shape (S, A). An illegal action's entry means nothing.")
    pi = parameter("pi", "A copy of the learned policy, without exploration.")

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "rule" in vars(cls):  # a new rule need not keep the average that its parent's did
            cls.averages_Q = vars(cls).get("averages_Q", False)

    def __init__(
        self,
        env: Environment,
        gamma: float | None,
        epsilon: Step | None,
        steps: dict[str, Step | None],
        Q0: ArrayLike | None,
        pi0: ArrayLike | None,
        seed: int | None,
        tensorboard_log: PathLike | None,
        engine: str,
        verbose: int,
        settings: Mapping[str, Any] = {},
    ) -> None:
        self.problem = problem = Problem.of(env, gamma)
        # Longer lets values grow on a continuing task; shorter quells an episodic one's noise.
        offset = max(1.0, round(problem.horizon / 3, 1))
        schedules = {
            name: as_schedule(name, step, PowerLaw(*_DEFAULT_STEPS[name], offset))
            for name, step in steps.items()
        }
        if "actor_step" in schedules and (actor := schedules["actor_step"]).initial > 1:
            raise ValueError(
                f"actor_step must be at most 1, or pi would leave the simplex: {actor}"
            )
        explorer = None
        if epsilon is None:
            are_default = all(step is None for step in steps.values())
            averages = are_default and self.averages_Q
            may_explore = not self.uses_next_action
            explorer = Exploration(problem, may_explore, tuple(steps) * are_default, averages)
        following = explorer.compiled_steps() if explorer else {}
        schedules |= explorer.steps() if explorer else {}

        def make_rule(state: State) -> TabularRule:
            named = getattr(self.rule, "_fields", ())[len(steps) :]
            known = vars(self) | state.arrays | dict(settings)
            parts = {name: known[name] for name in named if name in known}
            if lacking := set(named).difference(parts, getattr(self.rule, "_field_defaults", ())):
                raise TypeError(
                    f"the rule's field {min(lacking)} is neither in {type(self).__name__}.fields "
                    "nor an attribute set before super().__init__"
                )
            tables = {name: compile_schedule(step) for name, step in schedules.items()} | following
            return self.rule(*tables.values(), **parts)

        is_as_published = steps["critic_step"] is not None
        frame = TabularFrame(
            problem, make_rule, self.declare(problem, settings), schedules,
            _checked(self.default_epsilon if epsilon is None else epsilon), Q0, pi0, seed,
            discount=problem.gamma if is_as_published else min(problem.gamma, _LARGEST_DISCOUNT),
            has_actor="actor_step" in steps,
            is_on_policy=issubclass(self.objective_class, SoftOptimalPolicy),
            uses_next_action=self.uses_next_action,
            trusts_first_Q=is_as_published or any(x is not None for x in (epsilon, Q0, pi0)),
            exploration=explorer,
        )  # fmt: skip
        given: dict[str, Any] = {
            k: None if step is None else schedules[k] for k, step in steps.items()
        }
        given |= {"epsilon": None if epsilon is None else frame.epsilon}
        super().__init__(
            frame, {**given, "seed": seed, **settings}, tensorboard_log, engine, verbose
        )

    def declare(self, problem: Problem, settings: Mapping[str, Any]) -> Mapping[str, Field]:
        """`fields`. Override it where their sizes depend on the problem or the settings."""
        return self.fields

    @property
    def epsilon(self) -> Step:
        return self.frame.epsilon

    def summary(self) -> str:
        """Without a model, also the greedy return, whether the policy has settled, and coverage."""
        verdict = super().summary()
        return verdict if self.problem.mdp else "\n".join([verdict, *evidence.describe(self.frame)])

    def assumptions(self) -> list[Finding]:
        return [*super().assumptions(), exploration(self.epsilon)]


def _checked(epsilon: Step) -> Step:
    if isinstance(epsilon, PowerLaw):
        validation.number("the first epsilon", epsilon.initial, 0, 1)
        return epsilon if epsilon.exponent else epsilon.initial
    return validation.number("epsilon", epsilon, 0, 1)
