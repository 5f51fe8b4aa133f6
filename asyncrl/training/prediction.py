"""The base class of linear prediction learners."""

import abc
import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from asyncrl import given_policy, validation
from asyncrl.aliases import Element, Environment, Features, Policy
from asyncrl.assumptions import Finding, trace_bound
from asyncrl.files import PathLike
from asyncrl.frames.fields import State, per_feature
from asyncrl.frames.linear.frame import LinearRule
from asyncrl.frames.prediction import default_steps
from asyncrl.frames.prediction.default_steps import Scales
from asyncrl.frames.prediction.frame import BEHAVIOR, TARGET, PredictionFrame
from asyncrl.frames.prediction.plan import Method
from asyncrl.objectives import Objective, TDFixedPoint
from asyncrl.problem import Problem
from asyncrl.schedules import PowerLaw, Step
from asyncrl.training.agent import Agent, parameter

_WEIGHTS = {"theta": per_feature(logged=True), "w": per_feature(logged=True)}
_STEPS = ("theta_step", "w_step")


class PredictionAgent(Agent, abc.ABC):
    """Learns θ such that θᵀφ is the value of `target_policy`, while acting by `behavior_policy`."""

    frame: PredictionFrame
    objective_class: ClassVar[type[Objective]] = TDFixedPoint
    likely_cause = "the step sizes are too large for these features and importance weights"
    step_names: ClassVar[tuple[str, ...]] = _STEPS
    is_emphatic: ClassVar[bool] = False
    is_quadratic: ClassVar[bool] = False  # in the features, so the default ones are few
    # These two let the defaults do more; see frames/prediction/plan.py.
    extends_td: ClassVar[bool] = False
    is_gradient: ClassVar[bool] = False
    lam: float

    theta = parameter("theta", "A copy of the value weights.")
    w = parameter("w", "A copy of the second, fast set of weights.")

    def __init__(
        self,
        env: Environment,
        features: Features = None,
        target_policy: Policy = None,
        behavior_policy: Policy = None,
        gamma: float | None = None,
        theta_step: Step | None = None,
        w_step: Step | None = None,
        theta0: ArrayLike | None = None,
        lam: float = 0.0,
        seed: int | None = None,
        tensorboard_log: PathLike | None = None,
        engine: str = "auto",
        verbose: int = 0,
        device: object = "auto",
    ) -> None:
        """
        Args:
            env: an id, an Env, a vector environment, a FiniteMDP, or anything with the two spaces.
            features: a dense or sparse matrix with a row per state, or a function of the
                observation. By default the benchmark problem's, or else one-hot.
            target_policy, behavior_policy: a table, a dict, a function of the observation that
                returns probabilities or an action, a Stable-Baselines3 model, or an agent. With no
                behaviour, `learn` acts uniformly, and logged transitions need `behavior_prob`.
            gamma: by default the model's own, or else 0.99.
            lam: the λ of the eligibility traces.
            engine: "compiled" simulates a known model, "python" steps the environment.
            device: accepted for Stable-Baselines3's sake; everything runs on the CPU.

        A step is a number or a PowerLaw, used as given. With no step given, the steps adapt to
        the features and the importance weights, and `theta` is an average over the run.
        """
        self.problem, self.lam = Problem.of(env, gamma), validation.number("lam", lam, 0, 1)
        steps = {"theta_step": theta_step, "w_step": w_step}
        for name in steps.keys() - self.step_names:
            if steps.pop(name) is not None:
                raise TypeError(f"{type(self).__name__} has no {name}")
        fields = _WEIGHTS | dict(self.fields)

        def make_rule(state: State) -> LinearRule:
            return self.make_rule(
                state["theta"], state["w"], **{k: state[k] for k in fields if k not in _WEIGHTS}
            )

        given = {TARGET: target_policy, BEHAVIOR: behavior_policy}
        traits = (self.is_emphatic, self.is_quadratic, self.extends_td, self.is_gradient)
        frame = PredictionFrame(
            self.problem, features, given, make_rule, fields, steps,
            Method(self.default_steps, *traits), theta0, self.lam, seed,
        )  # fmt: skip
        chosen = steps if frame.plan.is_default else frame.steps
        settings = {"seed": seed, **chosen, "theta0": frame.theta0, "lam": self.lam}
        super().__init__(frame, settings, tensorboard_log, engine, verbose)

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "make_rule" in vars(cls):  # what holds of the parent's rule need not hold of this one
            for trait in {"extends_td", "is_gradient"} - vars(cls).keys():
                setattr(cls, trait, False)
        if "__init__" not in vars(cls) and (unused := set(_STEPS).difference(cls.step_names)):
            cls.__init__ = _without(cls.__init__, unused)  # type: ignore[method-assign]

    @abc.abstractmethod
    def make_rule(self, *arrays: Any, **fields: Any) -> LinearRule:
        """A compiled NamedTuple with a field `theta` and a method `update(sample)`.

        It is given two zero vectors, θ and w, and each of the declared `fields` by name.
        """

    def default_steps(self, scales: Scales) -> Mapping[str, PowerLaw]:
        """A schedule for each of `step_names`."""
        return default_steps.for_gradient_methods(scales)

    def gain(self, A: np.ndarray, C: np.ndarray) -> np.ndarray | None:
        """G in the averaged ODE θ̇ = G·(b − Aθ), if the rule has one."""
        return None

    @property
    def features(self) -> Features:
        """The matrix with a row per state, or for a Box the function."""
        encoding = self.frame.encoding
        return encoding.matrix.copy() if self.frame.has_states else encoding.function

    @property
    def target_policy(self) -> Policy:
        """A copy of its table, or for a Box what was given."""
        return self.frame.target.copy() if self.frame.has_states else self.frame.given[TARGET]

    @property
    def behavior_policy(self) -> Policy:
        return self.frame.behavior.copy() if self.frame.has_states else self.frame.given[BEHAVIOR]

    def value_of(self, obs: Element) -> float | np.ndarray:
        """θᵀφ(obs), for one observation or a batch."""
        return self.frame.encoding.predict(self.theta, obs)[()]

    def assumptions(self) -> list[Finding]:
        traces = [trace_bound(self.lam, self.gamma, self.frame.max_rho)] if self.lam else []
        found = super().assumptions() + traces
        if self.frame.holds_w:
            figure = f"0 until the values settle, and then {self.step_sizes['w_step']}"
            return [Finding("w_step", True, figure) if f.name == "w_step" else f for f in found]
        return found

    def arguments(self) -> dict[str, Any]:
        own = {"features": self.frame.encoding.function or self.frame.encoding.matrix}
        for name, given in self.frame.given.items():
            is_kept = given is None or given_policy.is_plain_function(given)
            own[name] = given if is_kept else getattr(self, name)
        return super().arguments() | own

    @classmethod
    def argument_names(cls) -> set[str]:
        return super().argument_names() - set(_STEPS).difference(cls.step_names)


def _without(constructor: Callable[..., None], unused: set[str]) -> Callable[..., None]:
    """The same constructor, with a signature that shows only the steps that it accepts."""

    @functools.wraps(constructor)
    def narrowed(*arguments: Any, **keywords: Any) -> None:
        constructor(*arguments, **keywords)

    signature = inspect.signature(constructor)
    parameters = list(signature.parameters.values())
    cut = next((i for i, each in enumerate(parameters) if each.name in unused), len(parameters))
    later = [p.replace(kind=p.KEYWORD_ONLY) for p in parameters[cut:] if p.name not in unused]
    vars(narrowed)["__signature__"] = signature.replace(parameters=parameters[:cut] + later)
    return narrowed
