"""What is to be learned: the spaces, their numbering and labels, γ, and any known model."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import gymnasium as gym
import numpy as np

from asyncrl import validation, wrappers
from asyncrl.adapters import Adapter, adapt
from asyncrl.adapters.base import Model
from asyncrl.aliases import Environment
from asyncrl.envs import PredictionProblem
from asyncrl.exact.chains import is_irreducible
from asyncrl.mdp import FiniteMDP
from asyncrl.spaces import Numbering, is_finite

type Labels = Sequence[Hashable] | None
MOST_LISTED = 10**7  # states; without a model, a larger space gets a row for each state seen
LONGEST_HORIZON = 1000.0


@dataclass(frozen=True, eq=False)
class Problem:
    adapter: Adapter
    model: Model
    states: Numbering | None  # None if they cannot be listed
    actions: Numbering
    gamma: float
    mdp: FiniteMDP | None  # the model, under this γ
    benchmark: PredictionProblem | None  # brings defaults for a prediction learner

    @classmethod
    def of(cls, env: Environment, gamma: float | None = None) -> Problem:
        """`gamma=None` means the model's own, or else 0.99. `env` may be a Problem already."""
        if isinstance(env, Problem):
            return env.refreshed() if gamma is None else env.refreshed().with_gamma(gamma)
        adapter = adapt(env)
        model, gammas = adapter.model(), set(adapter.attribute("default_gamma"))
        if gamma is None and len(gammas) > 1:
            raise ValueError(f"the vector's models have the discounts {sorted(gammas)}: pass gamma")
        state_labels, action_labels = _labels(adapter)
        actions = Numbering(adapter.action_space, "action", action_labels)
        validation.count("the number of actions", actions.size, 1, 10**6)
        space = adapter.observation_space
        states = Numbering(space, "obs", state_labels) if is_finite(space) else None
        if states and model.mdp is None and states.size > MOST_LISTED:
            states = None
        benchmark = adapter.attribute("problem")[0] if gammas else None
        problem = cls(adapter, model, states, actions, 0.0, None, benchmark)
        return problem.with_gamma(next(iter(gammas), 0.99) if gamma is None else gamma)

    def with_gamma(self, gamma: float) -> Problem:
        gamma, mdp = validation.number("gamma", gamma, 0, 1), self.model.mdp
        return replace(self, gamma=gamma, mdp=mdp and mdp.with_gamma(gamma))

    def refreshed(self) -> Problem:
        """Itself, unless the user has changed the environment since."""
        if self.adapter.model() is self.model:
            return self
        return replace(self, model=self.adapter.model()).with_gamma(self.gamma)

    @property
    def observation_space(self) -> gym.Space[object]:
        return self.adapter.observation_space

    @property
    def action_space(self) -> gym.Space[object]:
        return self.adapter.action_space

    @property
    def horizon(self) -> float:
        """1/(1 − γ), capped as γ → 1, and a guess at 1, for steps that do not measure it."""
        return 10.0 if self.gamma == 1 else min(1 / (1 - self.gamma), LONGEST_HORIZON)

    def episode_limit(self, behavior: np.ndarray | None = None) -> int | None:
        """The time limit. A model that has none, but has traps, is given one."""
        if self.model.time_limit or self.mdp is None or is_irreducible(self.mdp, behavior):
            return self.model.time_limit
        return max(100, 4 * self.mdp.n_states)


def _labels(adapter: Adapter) -> tuple[Labels, Labels]:
    """The model's, also under wrappers that change only rewards or time."""
    layers = wrappers.layers(adapter.copies[0]) if adapter.copies else [None]
    mdp = getattr(layers[-1], "mdp", None)
    renumbers = any(isinstance(each, gym.ObservationWrapper | gym.ActionWrapper) for each in layers)
    if not isinstance(mdp, FiniteMDP) or renumbers:
        return None, None
    spaces = gym.spaces.Discrete(mdp.n_states), gym.spaces.Discrete(mdp.n_actions)
    fits = (adapter.observation_space, adapter.action_space) == spaces
    return (mdp.state_labels, mdp.action_labels) if fits else (None, None)
