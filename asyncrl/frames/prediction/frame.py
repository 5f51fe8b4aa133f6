"""The linear frame for prediction: a target policy, and the behaviour that stands in for it."""

from collections.abc import Callable, Mapping
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from asyncrl import given_policy, policies, validation
from asyncrl.aliases import Arrays, Element, Features, Policy
from asyncrl.frames.base import Numbers, Rows, Snapshot, first_zero, split_seed
from asyncrl.frames.fields import Field, State, per_pair
from asyncrl.frames.linear.clock import are_scaled
from asyncrl.frames.linear.encoding import Encoding
from asyncrl.frames.linear.frame import LinearRule
from asyncrl.frames.prediction.answers import KnownAnswers
from asyncrl.frames.prediction.default_steps import Scales
from asyncrl.frames.prediction.plan import Method, make_plan
from asyncrl.frames.prediction.planned import PlannedFrame
from asyncrl.frames.prediction.sample import OffPolicy
from asyncrl.frames.run import Learner
from asyncrl.problem import Problem
from asyncrl.schedules import Step
from asyncrl.trajectory.log import MISSING_PROBABILITIES

TARGET, BEHAVIOR = "target_policy", "behavior_policy"
_COLUMNS = {TARGET: "target", BEHAVIOR: "behavior"}
_ROW = dict.fromkeys(("cumulative", "behavior", "target"), per_pair()._replace(saved=False))


class PredictionFrame(PlannedFrame):
    """What is not `given` comes from the benchmark problem, if the environment is one."""

    def __init__(
        self,
        problem: Problem,
        features: Features,
        given: dict[str, Policy],
        make_rule: Callable[[State], LinearRule],
        fields: Mapping[str, Field],
        steps: Mapping[str, Step | None],
        method: Method,
        theta0: ArrayLike | None,
        lam: float,
        seed: int | None,
    ) -> None:
        if benchmark := problem.benchmark:
            given = {k: getattr(benchmark, k) if v is None else v for k, v in given.items()}
            if features is None and callable(features := benchmark.features):
                features = features(np.random.default_rng(split_seed(seed)[3]))
        if given[TARGET] is None:
            raise ValueError("target_policy is required: it is the policy whose value is learned")
        balance = are_scaled(steps)
        encoding = Encoding(features, problem, balance, self._describe, method.is_quadratic)
        if theta0 is None and benchmark and _is_same(encoding.matrix, benchmark.features):
            theta0 = benchmark.theta0
        self.theta0 = validation.finite(
            "theta0", 0 if theta0 is None else theta0, encoding.units.shape
        ).copy()
        self.given, self.is_emphatic, self._functions = given, method.is_emphatic, {}
        self._tables: Arrays = {}  # as given, before any mask
        if encoding.matrix is not None:
            self._tables = _tabulate(problem, encoding, given)
        else:
            for name in (name for name, policy in given.items() if policy is not None):
                function = given_policy.as_function(
                    name, given[name], problem.actions, name == BEHAVIOR
                )
                self._functions[name] = function
        max_rho = _max_rho(*self._tables.values()) if self._tables else 1.0
        scales = Scales(encoding, problem.horizon, max_rho)
        memory = problem.gamma * (1.0 if method.is_emphatic else lam)
        plan = make_plan(method, steps, scales, problem, has_memory=memory > 0)
        super().__init__(problem, plan, make_rule, _ROW | dict(fields), seed, lam, max_rho, memory)
        self._answers = KnownAnswers(given[TARGET], given[BEHAVIOR], self.actions, self.state)
        self.target, self.behavior = self.state["target"], self.state["behavior"]
        self.target[:] = self._tables.get(TARGET, 0.0)
        self._set_behavior(slice(None), self._tables.get(BEHAVIOR, policies.uniform(self.legal)))
        # An agent or a maskable model plays its policy given that the action is legal.
        self._tables = {k: v for k, v in self._tables.items() if given_policy.heeds_masks(given[k])}
        self.adopt(problem)
        self.start(self.theta0, _max_rhos(self.target, self.behavior))
        self.learner = self.assemble()

    @cached_property
    def episode_limit(self) -> int | None:
        return self.problem.episode_limit(self.behavior)

    @property
    def max_rho(self) -> float:
        """The largest importance weight in the policies' tables."""
        return _max_rho(self.target, self.behavior)

    def assemble(self) -> Learner:
        return self.encoding.feeding(self._off_policy(acts_on_target=False), self.state)

    def greedy_learner(self) -> Learner:
        return self._off_policy(acts_on_target=True)

    def checked_masks(self, states: Numbers, masks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        states, masks = super().checked_masks(states, masks)
        for name, policy in self.given.items():
            if policy is not None and not given_policy.heeds_masks(policy):
                policies.check_legality(name, self.state[_COLUMNS[name]][states], masks, states)
        return states, masks

    def follow_masks(self, states: Rows) -> None:
        legal = self.legal[states]
        for name, policy in self.given.items():
            column = self.state[_COLUMNS[name]]
            if policy is None:
                column[states] = policies.uniform(legal)
            elif given_policy.heeds_masks(policy):
                column[states] = policies.restricted(self._tables.get(name, column)[states], legal)
        self._set_behavior(states, self.behavior[states])

    def check_choices(self, states: Numbers, actions: Numbers, weighted: bool) -> None:
        super().check_choices(states, actions, weighted)
        if weighted:
            return
        if self.given[BEHAVIOR] is None:
            raise ValueError(MISSING_PROBABILITIES)
        if unknown := first_zero(self.behavior, states, actions):
            state, action = unknown
            raise ValueError(f"behavior_policy never takes action {action} in state {state}")

    def restore(self, arrays: Arrays) -> None:
        known = self.legal.copy()
        super().restore(arrays)
        changed = np.flatnonzero((self.legal != known).any(axis=1))
        if self.problem.mdp is None:  # or else the model's masks are about to replace these
            self.checked_masks(changed, self.legal[changed])
        self.follow_masks(changed)

    def probabilities(
        self, observations: Element, exploring: bool, allowed: np.ndarray | None = None
    ) -> np.ndarray:
        if self.has_states:
            states = self.encoding.observations.indices(observations)
            table, legal = (self.behavior if exploring else self.target)[states], self.legal[states]
        else:
            batch, batch_shape = self.encoding.observations.as_batch(observations)
            table = self._policy_at(BEHAVIOR if exploring else TARGET, batch)
            table, legal = table.reshape(*batch_shape, self.actions.size), np.True_
        if allowed is None:
            return table.copy()
        return policies.restricted(table, np.broadcast_to(legal & allowed, table.shape))

    def policy(self, snapshot: Snapshot) -> np.ndarray:
        return self.target[snapshot.states]

    def values(self, snapshot: Snapshot) -> np.ndarray:
        values = self.encoding.matrix[snapshot.states] @ snapshot.parameters["theta"]
        mdp = self.problem.mdp
        return values if mdp is None else np.where(mdp.terminal[snapshot.states], 0.0, values)

    def _off_policy(self, acts_on_target: bool) -> OffPolicy:
        parts = (self.working.rows, self.working.norms, self.state.table, self.traces)
        timing = (self.feature_clocks or self.clock, self.warm_start or self.average)
        self.rule = self.state.refresh(self.rule)
        return OffPolicy(self.rule, *parts, *timing, self.problem.gamma, self.lam, acts_on_target)

    def _policy_at(self, name: str, batch: np.ndarray) -> np.ndarray:
        shape = (len(batch), self.actions.size)
        if name not in self._functions or not len(batch):
            return np.full(shape, 1 / self.actions.size)
        return validation.shaped("the policy's probabilities", self._functions[name](batch), shape)

    def _describe(self, rows: slice, observations: np.ndarray) -> None:
        """Fill in the policies for rows of the ring."""
        if len(observations) == 1 and self._answers.can_ask and not self.is_masked:
            self._answers.write(rows.start, observations[0])
            return
        self.target[rows] = target = behavior = self._policy_at(TARGET, observations)
        if self.given[BEHAVIOR] is None and not self.is_masked:
            return  # every row is still uniform
        policy = self.given[TARGET]
        if policy is not self.given[BEHAVIOR] or not given_policy.is_plain_function(policy):
            behavior = self._policy_at(BEHAVIOR, observations)
            policies.check_coverage(target, behavior, observations)
        self.legal[rows] = True
        self._set_behavior(rows, behavior)

    def _set_behavior(self, states: Rows, behavior: np.ndarray) -> None:
        self.behavior[states] = behavior
        self.state["cumulative"][states] = policies.cumulative(behavior)


def _tabulate(problem: Problem, encoding: Encoding, given: dict[str, Policy]) -> Arrays:
    states, mdp = encoding.observations, problem.mdp
    validation.fits_in_memory("the policies", 32 * states.size * problem.actions.size)
    legal = mdp.action_mask if mdp else np.ones((states.size, problem.actions.size), bool)
    setting = (states, problem.actions, legal, mdp is not None and mdp.terminal)
    tables = {
        name: policies.uniform(legal)
        if given[name] is None
        else given_policy.as_table(name, given[name], *setting, exploring=name == BEHAVIOR)
        for name in (TARGET, BEHAVIOR)
    }
    policies.check_coverage(*tables.values())
    return tables


def _max_rho(target: np.ndarray, behavior: np.ndarray) -> float:
    return float(_max_rhos(target, behavior).max())


def _max_rhos(target: np.ndarray, behavior: np.ndarray) -> np.ndarray:
    return (target / np.where(behavior > 0, behavior, 1)).max(axis=1, initial=1)


def _is_same(matrix: Features, features: Features) -> bool:
    return not callable(features) and np.array_equal(matrix, features)
