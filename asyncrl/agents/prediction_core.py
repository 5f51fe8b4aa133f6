"""What linear prediction learners share: features, two policies, step sizes and traces."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from asyncrl import exact, policies, validation
from asyncrl.agents import given_policy, linear
from asyncrl.agents.core import EVERYWHERE, TOLERANCE, Core, StepReader, copy_into, first_zero
from asyncrl.agents.encoding import Encoding
from asyncrl.agents.off_policy import OffPolicy, Pace
from asyncrl.aliases import Arrays, Element, Features, Matrix, Policy
from asyncrl.exact.errors import PredictionErrors
from asyncrl.mdp import FiniteMDP
from asyncrl.schedules import PowerLaw
from asyncrl.trajectory.log import MISSING_PROBABILITIES

_TARGET, _BEHAVIOR = "target_policy", "behavior_policy"
_FIELDS = ("cumulative", "behavior", "target", "visits")


class PredictionCore(Core):
    """Built in three stages, since default steps need the problem, and the rule the features."""

    emphatic = False
    lam: float

    def set_features(self, features: Features, balance: bool) -> None:
        if features is None and (problem := self.world.problem):
            features = problem.features
            if callable(features):
                features = features(np.random.default_rng(self.seeds[3]))
        self.encoding = Encoding(features, self.world, balance, self._describe)
        self.observations = self.encoding.observations

    def set_policies(self, target: Policy, behavior: Policy) -> None:
        if problem := self.world.problem:
            target = problem.target_policy if target is None else target
            behavior = problem.behavior_policy if behavior is None else behavior
        if target is None:
            raise ValueError("target_policy is required: it is the policy whose value is learned")
        self.given = {_TARGET: target, _BEHAVIOR: behavior}
        self.knows_behavior = behavior is not None
        self._make_table()
        known = {name: policy for name, policy in self.given.items() if policy is not None}
        if self.is_finite:
            self._tabulate(known)
        else:
            self._functions = {
                name: given_policy.as_function(name, policy, self.actions, name == _BEHAVIOR)
                for name, policy in known.items()
            }

    def build(self, rule: Any, theta0: ArrayLike | None) -> None:
        encoding, problem = self.encoding, self.world.problem
        if theta0 is None and problem and _is_same(encoding.matrix, problem.features):
            theta0 = problem.theta0
        theta0 = 0 if theta0 is None else theta0
        self.theta0 = validation.finite("theta0", theta0, encoding.units.shape).copy()
        rule.theta[: encoding.n_features] = self.theta0 / encoding.units
        memory = self.gamma * (1.0 if self.emphatic else self.lam)
        maxima = encoding.norms.max(), self.max_rho
        pace = linear.make_pace(self.steps, *maxima, memory, self.world.n_envs)
        traces = linear.make_traces(encoding, self.world.n_envs, self.lam)
        parts = (encoding.rows, encoding.norms, self.table, traces, pace)
        self.learner = OffPolicy(rule, *parts, self.gamma, self.lam, acts_on_target=False)

    @cached_property
    def time_limit(self) -> int | None:
        return self.world.horizon(self.behavior)

    @property
    def max_rho(self) -> float:
        """The largest importance weight in the policies' tables."""
        return float((self.target / np.where(self.behavior > 0, self.behavior, 1)).max(initial=1))

    @property
    def n_parameters(self) -> int:
        return self.encoding.n_features

    def checked_masks(self, states: Any, masks: Any) -> tuple[np.ndarray, np.ndarray]:
        states, masks = super().checked_masks(states, masks)
        for name, table in self.tables.items():
            if self.given[name] is not None:
                policies.check_legality(name, table[states], masks, states)
        return states, masks

    def apply_masks(self, states: np.ndarray) -> None:
        if not self.knows_behavior:
            self._set_behavior(states, policies.uniform(self.legal[states]))

    def check_choices(self, states: Any, actions: Any, weighted: bool) -> None:
        super().check_choices(states, actions, weighted)
        if weighted:
            return
        if not self.knows_behavior:
            raise ValueError(MISSING_PROBABILITIES)
        if unknown := first_zero(self.behavior, states, actions):
            state, action = unknown
            raise ValueError(f"behavior_policy never takes action {action} in state {state}")

    def probabilities(
        self, observations: Element, exploring: bool, allowed: Any = None
    ) -> np.ndarray:
        if self.is_finite:
            states = self.observations.indices(observations)
            table, legal = (self.behavior if exploring else self.target)[states], self.legal[states]
        else:
            batch, batch_shape = self.observations.as_batch(observations)
            table = self._policy_at(_BEHAVIOR if exploring else _TARGET, batch)
            table, legal = table.reshape(*batch_shape, self.actions.size), True
        if allowed is None:
            return table.copy()
        return policies.restricted(table, np.broadcast_to(legal & allowed, table.shape))

    def parameters(self, states: Any = EVERYWHERE) -> Arrays:
        rule = self.learner.rule
        current = rule._current() if hasattr(rule, "_current") else rule._asdict()
        names = (name for name in ("theta", "w") if name in current)
        return {name: self.encoding.to_user(current[name]) for name in names}

    def values_of(self, parameters: Arrays, states: Any) -> np.ndarray:
        matrix = self.encoding.matrix if states is EVERYWHERE else self.encoding.matrix[states]
        values = matrix @ parameters["theta"]
        return values if self.mdp is None else np.where(self.mdp.terminal[states], 0.0, values)

    def visits(self, states: Any = EVERYWHERE) -> np.ndarray:
        return self._visits[states].astype(np.int64)

    def effective_steps(self) -> dict[str, PowerLaw]:
        return linear.unscaled(self.steps, self.learner.pace)

    def step_sizes(self) -> StepReader:
        return linear.step_sizes(self.steps, self.learner.pace)

    def greedy_learner(self) -> Any:
        return self.learner._replace(acts_on_target=True)

    def policy(self, parameters: Arrays) -> np.ndarray:
        return self.target

    def find_truth(self, mdp: FiniteMDP) -> PredictionErrors:
        problem = (mdp, self.encoding.matrix, self.target)
        point = exact.td_fixed_point(
            *problem, self.behavior, self.time_limit, lam=self.lam, emphatic=self.emphatic
        )
        return PredictionErrors(*problem, point, self.theta0)

    def errors(self, parameters: Arrays) -> dict[str, Any]:
        return self.truth(parameters["theta"])

    def error_curves(self, history: list[Arrays]) -> Arrays:
        return self.truth(np.array([parameters["theta"] for parameters in history]))

    def judge(self) -> tuple[bool, str]:
        errors = self.errors(self.parameters())
        return errors["relative_distance"] <= TOLERANCE, (
            f"the values are {errors['relative_distance']:.2%} from the fixed point's "
            f"(RMSPBE {errors['rmspbe']:.3g}; RMSVE {errors['rmsve']:.3g} from the true values)"
        )

    def arrays(self) -> Arrays:
        tables = {"visits": self._visits, "legal": self.legal} if self.is_finite else {}
        return tables | linear.arrays(*self._parts())

    def restore(self, arrays: Arrays) -> None:
        if self.is_finite:
            copy_into(self._visits, "visits", arrays)
            self.restrict(np.arange(len(self.legal)), arrays["legal"])
        linear.restore(arrays, *self._parts())

    def _parts(self) -> tuple[Any, Pace, Any, Encoding]:
        return self.learner.rule, self.learner.pace, self.learner.traces, self.encoding

    def _make_table(self) -> None:
        columns = self.start_table(self.observations.size, _FIELDS)
        self._cumulative, self.behavior, self.target, self._visits = columns.values()
        self.tables = {_TARGET: self.target, _BEHAVIOR: self.behavior}
        self.table["cumulative"] = 1
        self._set_behavior(EVERYWHERE, policies.uniform(self.legal))

    def _tabulate(self, known: dict[str, Policy]) -> None:
        ignored = self.mdp is not None and self.mdp.terminal
        setting = (self.observations, self.actions, self.legal, ignored)
        for name, policy in known.items():
            self.tables[name][:] = given_policy.as_table(name, policy, *setting, name == _BEHAVIOR)
        policies.check_coverage(self.target, self.behavior)
        self._set_behavior(EVERYWHERE, self.behavior)

    def _policy_at(self, name: str, batch: np.ndarray) -> np.ndarray:
        shape = (len(batch), self.actions.size)
        if name not in self._functions or not len(batch):
            return np.full(shape, 1 / self.actions.size)
        return validation.shaped("the policy's probabilities", self._functions[name](batch), shape)

    def _describe(self, rows: slice, observations: np.ndarray) -> None:
        """Fill in the policies for rows of the ring."""
        self.target[rows] = target = behavior = self._policy_at(_TARGET, observations)
        if not (self.knows_behavior or self.is_masked):
            return  # every row is still uniform
        policy = self.given[_TARGET]
        if policy is not self.given[_BEHAVIOR] or not given_policy.is_plain_function(policy):
            behavior = self._policy_at(_BEHAVIOR, observations)
            policies.check_coverage(target, behavior, observations)
        self.legal[rows] = True
        self._set_behavior(rows, behavior)

    def _set_behavior(self, states: Any, behavior: np.ndarray) -> None:
        self.behavior[states], self._cumulative[states] = behavior, policies.cumulative(behavior)


def _is_same(matrix: Matrix, features: Features) -> bool:
    return not callable(features) and np.array_equal(matrix, features)
