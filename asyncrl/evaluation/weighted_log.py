"""A log as least squares sees it: numbered observations, importance weights and a start."""

from typing import Any

import numpy as np
from scipy import sparse

from asyncrl import features as feature_maps
from asyncrl import policies, spaces, validation
from asyncrl.agents import given_policy
from asyncrl.aliases import Element, Environment, Features, Matrix, Policy
from asyncrl.integrations import sb3
from asyncrl.loops.world import World
from asyncrl.spaces import Numbering
from asyncrl.trajectory import Trajectory
from asyncrl.trajectory.log import MISSING_PROBABILITIES
from asyncrl.trajectory.sources import flatten

_BLOCK = 2**16  # observations per call of a policy


class WeightedLog:
    """`places` are the observations that occur; `here`, `there` and `starts` index into them."""

    def __init__(
        self, log: Trajectory, target: Policy, behavior: Policy, start: Element, env: Environment
    ) -> None:
        self.log, self.is_discrete = log, log.obs.dtype.kind == "i"
        self.states, self.actions = _numberings(log, target, env)
        first, self.start_weights = self._read_start(start)
        self._number(first)
        self.action = self.actions.indices(log.action).reshape(-1) if self.actions else log.action
        self.target = self._table("target_policy", target, exploring=False)
        validation.indices("action", self.action, self.target.shape[1])
        if behavior is not None:
            table = self._table("behavior_policy", behavior, exploring=True)
            validation.indices("action", self.action, table.shape[1])
            self.chances = table[self.here, self.action]
            if not self.chances.all():
                row = int(np.argmin(self.chances))
                raise ValueError(f"behavior_policy never takes the action logged in row {row}")
        elif log.behavior_prob is not None:
            self.chances = log.behavior_prob
        else:
            raise ValueError(MISSING_PROBABILITIES)
        self.rho = self.target[self.here, self.action] / self.chances

    def feature_rows(self, features: Features) -> Matrix:
        if callable(features):
            return feature_maps.evaluate(features, self._as_observations(self.places))
        n_rows = features.shape[0] if sparse.issparse(features) else len(features)
        if self.states is None and self.places.ndim == 1 and self.is_discrete:
            self.states = Numbering.up_to(n_rows, "obs")
        if self.states is None:
            raise ValueError("a feature matrix needs numbered states: pass a function, or env")
        return feature_maps.as_matrix(features, self.states.size)[self.states.indices(self.places)]

    def _read_start(self, start: Element) -> tuple[np.ndarray, np.ndarray]:
        log = self.log
        self.start_is_sampled = start is None
        if start is None:
            if not log.episode_start.any():
                raise ValueError("the log holds no episode start: pass start")
            first = log.obs[log.episode_start]
            return first, np.full(len(first), 1 / len(first))
        start = flatten(start) if isinstance(start, tuple | dict) else start
        given = validation.finite("start", start)
        if self.states and given.shape == (self.states.size,) != log.obs.shape[1:]:
            weights = validation.distributions("start", given, given.shape)
            chosen = self.states.elements(np.flatnonzero(weights))
            first = spaces.coordinates(self.states.space, chosen).reshape(-1, *log.obs.shape[1:])
            return first, weights[weights > 0]
        if log.obs.shape[1:] not in (given.shape, given.shape[1:]) or not given.size:
            raise ValueError("start must be an observation, several, or a distribution over states")
        first = given.reshape(-1, *log.obs.shape[1:])
        if self.is_discrete:
            first = validation.indices("start", first, 2**54, -(2**53)) - 2**53
        return first, np.full(len(first), 1 / len(first))

    def _number(self, first: np.ndarray) -> None:
        log, n = self.log, len(self.log)
        [fresh] = np.nonzero(log.stream_start)
        self.places = np.concatenate([log.next_obs, log.obs[fresh], first])
        numbers = np.arange(len(self.places))
        if self.is_discrete:
            keys = self.states.indices(self.places).ravel() if self.states else self.places
            axis = 0 if keys.ndim > 1 else None
            _, examples, numbers = np.unique(keys, True, True, axis=axis)
            self.places, numbers = self.places[examples], numbers.ravel()
        self.there, self.starts = numbers[:n], numbers[n + len(fresh) :]
        self.here = np.roll(self.there, 1)
        self.here[fresh] = numbers[n : n + len(fresh)]

    def _table(self, name: str, policy: Policy, exploring: bool) -> np.ndarray:
        """A row per place, which is 0 where no action was ever taken."""
        acted = np.bincount(self.here, minlength=len(self.places)) > 0
        if given_policy.is_plain_function(policy):
            rows = self._call(name, policy, self._as_observations(self.places[acted]))
        elif self.states is not None:
            assert self.actions is not None
            legal = np.ones((self.states.size, self.actions.size), bool)
            needed = self.states.indices(self.places[acted]).ravel()
            ignored = np.bincount(needed, minlength=len(legal)) == 0
            setting = (self.states, self.actions, legal, ignored, exploring)
            rows = given_policy.as_table(name, policy, *setting)[needed]
        else:
            function = given_policy.as_function(name, policy, self.actions, exploring)
            blocks = np.array_split(self.places[acted], -(-acted.sum() // _BLOCK))
            rows = np.concatenate([function(block) for block in blocks])
        table = np.zeros((len(acted), rows.shape[1]))
        table[acted] = rows
        return table

    def _call(self, name: str, policy: Policy, observations: Any) -> np.ndarray:
        answers, actions = [np.array(policy(obs)) for obs in observations], self.actions
        if actions is None:  # as many as the log and the policy between them show
            named = int(max(np.max(answers), self.action.max())) + 1 if not answers[0].ndim else 0
            actions = Numbering.up_to(named or answers[0].size, "action")
        return policies.tabulate(name, lambda answer: answer, answers, actions)

    def _as_observations(self, places: np.ndarray) -> Any:
        if self.states is not None:
            return [self.states.elements(number) for number in self.states.indices(places).ravel()]
        if not self.is_discrete:
            return places
        return [tuple(place) for place in places.tolist()] if places.ndim == 2 else places


def _numberings(log: Trajectory, target: Policy, env: Environment) -> tuple[Any, Any]:
    """Of states and actions, or None: from `env`, else from the target unless it is a function."""
    if env is not None or hasattr(target, "action_probabilities") or sb3.is_policy(target):
        owner = target if env is None else World(env)
        space = owner.observation_space
        states = Numbering(space, "obs") if spaces.is_finite(space) else None
        return states, Numbering(owner.action_space, "action")
    if not callable(target):
        return _numberings_of_table(log, validation.floats("target_policy", target))
    if log.action.ndim > 1:
        raise ValueError("these actions have several parts: pass env, which numbers them")
    return None, None


def _numberings_of_table(log: Trajectory, table: np.ndarray) -> tuple[Numbering, Numbering]:
    states_are_numbers = log.obs.size == len(log) and log.obs.dtype.kind == "i"
    if table.ndim not in (1, 2) or not table.size or not states_are_numbers:
        raise ValueError(
            "a table as target_policy needs a row per state, and states that are numbers: "
            "pass env, which says how to number them, or a function"
        )
    n_actions = table.shape[1] if table.ndim == 2 else int(max(table.max(), log.action.max())) + 1
    return Numbering.up_to(len(table), "obs"), Numbering.up_to(n_actions, "action")
