"""The base class of linear prediction learners."""

import abc
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from asyncrl import validation
from asyncrl.agents import default_steps, given_policy
from asyncrl.agents.base import Agent
from asyncrl.agents.prediction_core import PredictionCore
from asyncrl.aliases import Element, Environment, Features, Policy
from asyncrl.assumptions import Finding, trace_bound
from asyncrl.files import PathLike
from asyncrl.schedules import PowerLaw, ScaledPowerLaw, Step, as_schedule


class PredictionAgent(Agent, abc.ABC):
    """Learns θ such that θᵀφ is the value of `target_policy`, while acting by `behavior_policy`.

    Args:
        env: an id, an Env, a vector environment, a FiniteMDP, or anything with the two spaces.
        features: a dense or sparse matrix with a row per state, or a function of the
            observation. By default the benchmark problem's, or else one-hot.
        target_policy, behavior_policy: a table, a function of the observation that returns
            probabilities or an action, a Stable-Baselines3 model, or an agent. With no behaviour,
            `learn` acts uniformly, and logged transitions need their `behavior_prob`.
        gamma: by default the model's own, or else 0.99.
        theta_step, w_step: a number or a PowerLaw, used as given. The defaults adapt to the
            scale of the features and of the importance weights.
        lam: the λ of the eligibility traces.
        engine: "compiled" simulates a known model, "python" steps the environment.
        device: accepted for Stable-Baselines3's sake; everything runs on the CPU.
    """

    core: PredictionCore
    likely_cause = "the step sizes are too large for these features and importance weights"
    step_names: tuple[str, ...] = ("theta_step", "w_step")
    is_emphatic = False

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
        device: Any = "auto",
    ) -> None:
        self.core = core = PredictionCore(env, gamma, seed)
        core.lam = validation.number("lam", lam, 0, 1)
        core.likely_cause, core.emphatic = self.likely_cause, self.is_emphatic
        given = {"theta_step": theta_step, "w_step": w_step}
        for name in given.keys() - self.step_names:
            if given.pop(name) is not None:
                raise TypeError(f"{type(self).__name__} has no {name}")
        core.set_features(features, balance=default_steps.are_scaled(given))
        core.set_policies(target_policy, behavior_policy)
        defaults = self.default_steps() if None in given.values() else {}
        core.steps = {name: as_schedule(name, given[name], defaults.get(name)) for name in given}
        core.build(self.make_rule(core.encoding.zeros(), core.encoding.zeros()), theta0)
        super().__init__(core, tensorboard_log, engine, verbose, device)

    @abc.abstractmethod
    def make_rule(self, theta: np.ndarray, w: np.ndarray) -> Any:
        """A compiled NamedTuple with a field `theta` and a method `update(sample)`."""

    def default_steps(self) -> dict[str, PowerLaw]:
        """A schedule for each of `step_names`."""
        slow = self.default_theta_step(power=2)
        return {"theta_step": slow, "w_step": default_steps.w_step(slow)}

    def default_theta_step(self, power: int) -> ScaledPowerLaw:
        problem = (self.core.encoding, self.core.effective_horizon, self.core.max_rho)
        return default_steps.theta_step(*problem, power)

    @property
    def theta(self) -> np.ndarray:
        """A snapshot of the value weights."""
        return self._parameters()["theta"]

    @property
    def w(self) -> np.ndarray:
        """A snapshot of the second, fast set of weights."""
        if "w" not in self.core.learner.rule._fields:
            raise AttributeError(f"{type(self).__name__} has no w")
        return self._parameters()["w"]

    @property
    def features(self) -> Features:
        """The matrix with a row per state, or for a Box the function."""
        encoding = self.core.encoding
        return encoding.matrix.copy() if self.core.is_finite else encoding.function

    @property
    def target_policy(self) -> Policy:
        return self._policy("target_policy")

    @property
    def behavior_policy(self) -> Policy:
        return self._policy("behavior_policy")

    @property
    def lam(self) -> float:
        return self.core.lam

    @classmethod
    def argument_names(cls) -> set[str]:
        return super().argument_names() - {"theta_step", "w_step"}.difference(cls.step_names)

    def assumptions(self) -> list[Finding]:
        traces = [trace_bound(self.lam, self.gamma, self.core.max_rho)] if self.lam else []
        return super().assumptions() + traces

    def mean_gain(self) -> np.ndarray | None:
        """G in the averaged ODE θ̇ = G·(b − Aθ), if the rule has one. Needs a known model."""
        point, units = self.core.truth.point, np.outer(*[self.core.encoding.units] * 2)
        gain = self.gain(point.A * units, point.C * units)
        return None if gain is None else gain * units

    def gain(self, A: np.ndarray, C: np.ndarray) -> np.ndarray | None:
        """`mean_gain` in the rule's own units."""
        return None

    def value_of(self, obs: Element) -> Any:
        """θᵀφ(obs), for one observation or a batch."""
        return self.core.encoding.predict(self.theta, obs)[()]

    def arguments(self) -> dict[str, Any]:
        core = self.core
        features = core.encoding.function or core.encoding.matrix
        own = {"features": features, "theta0": core.theta0, "lam": core.lam}
        for name, given in core.given.items():
            is_kept = given is None or given_policy.is_plain_function(given)
            own[name] = given if is_kept else self._policy(name)
        return super().arguments() | own

    def _policy(self, name: str) -> Policy:
        """A copy of its table, or for a Box what was given."""
        return self.core.tables[name].copy() if self.core.is_finite else self.core.given[name]


class GradientAgent(PredictionAgent):
    """A rule whose slow θ descends the MSPBE, while a fast w tracks C⁻¹(b − Aθ)."""

    timescales = ("theta_step", "w_step")

    def gain(self, A: np.ndarray, C: np.ndarray) -> np.ndarray:
        return A.T @ np.linalg.pinv(C, rcond=1e-13, hermitian=True)
