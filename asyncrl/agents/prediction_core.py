"""What linear prediction learners share: features, two policies, step sizes and traces."""

from functools import cached_property
from typing import Any

import numpy as np

from asyncrl import exact, policies, validation
from asyncrl.agents import given_policy, linear
from asyncrl.agents.core import EVERYWHERE, TOLERANCE, Arrays, Core, StepReader, copy_into
from asyncrl.agents.encoding import Encoding
from asyncrl.agents.off_policy import OffPolicy
from asyncrl.exact.errors import PredictionErrors
from asyncrl.jit import aligned_zeros
from asyncrl.jit.lanes import padded
from asyncrl.mdp import FiniteMDP
from asyncrl.schedules import PowerLaw
from asyncrl.trajectory.log import MISSING_PROBABILITIES

_FIELDS = ("cumulative", "behavior", "target", "visits")


class PredictionCore(Core):
    """Built in three stages, since default steps need the problem, and the rule the features."""

    emphatic = False
    lam: float

    def set_features(self, features: Any, balance: bool) -> None:
        if features is None and (problem := self.world.problem):
            drawn = callable(problem.features)
            random = np.random.default_rng(self.seeds[3]) if drawn else None
            features = problem.features(random) if drawn else problem.features  # type: ignore
        self.encoding = Encoding(features, self.world, balance, self._describe)
        self.observations = self.encoding.observations

    def set_policies(self, target: Any, behavior: Any) -> None:
        if problem := self.world.problem:
            target = problem.target_policy if target is None else target
            behavior = problem.behavior_policy if behavior is None else behavior
        if target is None:
            raise ValueError("target_policy is required: it is the policy whose value is learned")
        self.given = {"target_policy": target, "behavior_policy": behavior}
        self.knows_behavior = behavior is not None
        n_rows, width = self.observations.size, padded(self.actions.size)
        validation.fits_in_memory(f"policies for {n_rows:,} states", 32 * n_rows * width)
        row = np.dtype([(name, np.float64, width) for name in _FIELDS], align=True)
        self.table = aligned_zeros((n_rows,), row)
        self._cumulative, self.behavior, self.target, self._visits = (
            self.table[f][:, : self.actions.size] for f in _FIELDS
        )
        self.start_legal(n_rows)
        self.table["cumulative"] = 1
        self._set_behavior(EVERYWHERE, policies.uniform(self.legal))
        roles = [("target_policy", target, False), ("behavior_policy", behavior, True)]
        if not self.is_finite:
            self._functions = [
                None
                if policy is None
                else given_policy.as_function(name, policy, self.actions, role)
                for name, policy, role in roles
            ]
            return
        setting = (
            self.observations,
            self.actions,
            self.legal,
            self.mdp is not None and self.mdp.terminal,
        )
        for table, (name, policy, exploring) in zip(
            (self.target, self.behavior), roles, strict=True
        ):
            if policy is not None:
                table[:] = given_policy.as_table(name, policy, *setting, exploring)
        policies.check_coverage(self.target, self.behavior)
        self._set_behavior(EVERYWHERE, self.behavior)

    def build(self, rule: Any, theta0: Any) -> None:
        encoding, problem = self.encoding, self.world.problem
        if (
            theta0 is None
            and problem
            and np.array_equal(encoding.matrix, np.asarray(problem.features))
        ):
            theta0 = problem.theta0
        self.theta0 = validation.finite(
            "theta0", 0 if theta0 is None else theta0, encoding.units.shape
        )
        self.theta0 = self.theta0.copy()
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
        tables = {"target_policy": self.target, "behavior_policy": self.behavior}
        for name, table in list(tables.items())[: 1 + self.knows_behavior]:
            if (bad := (table[states] > 0) & ~masks).any():
                row, action = validation.first(bad)
                raise ValueError(
                    f"{name} takes action {action} in state {states[row]}, where it is illegal"
                )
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
        chances = self.behavior[states, actions]
        if not (chances if type(states) is int else chances.all()):
            state, action = (np.ravel(column)[np.argmin(chances)] for column in (states, actions))
            raise ValueError(f"behavior_policy never takes action {action} in state {state}")

    def probabilities(self, observations: Any, exploring: bool, allowed: Any = None) -> np.ndarray:
        if self.is_finite:
            states = self.observations.indices(observations)
            table, legal = (self.behavior if exploring else self.target)[states], self.legal[states]
        else:
            array, shape = self.observations.checked(observations), self.observations.space.shape
            table = self._policy_at(array.reshape(-1, *shape), exploring)
            table, legal = table[0] if array.shape == shape else table, True
        if allowed is None:
            return table.copy()
        return policies.restricted(table, np.broadcast_to(legal & allowed, table.shape))

    def parameters(self, states: Any = EVERYWHERE) -> Arrays:
        rule = self.learner.rule
        current = rule._current() if hasattr(rule, "_current") else rule._asdict()
        return {
            name: self.encoding.to_user(current[name]) for name in ("theta", "w") if name in current
        }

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
        return tables | linear.arrays(
            self.learner.rule, self.learner.pace, self.learner.traces, self.encoding
        )

    def restore(self, arrays: Arrays) -> None:
        if self.is_finite:
            copy_into(self._visits, "visits", arrays)
            self.restrict(np.arange(len(self.legal)), arrays["legal"])
        linear.restore(
            arrays, self.learner.rule, self.learner.pace, self.learner.traces, self.encoding
        )

    def _policy_at(self, batch: np.ndarray, exploring: bool) -> np.ndarray:
        function, shape = self._functions[exploring], (len(batch), self.actions.size)
        if function is None or not len(batch):
            return np.full(shape, 1 / self.actions.size)
        return validation.shaped("the policy's probabilities", function(batch), shape)

    def _describe(self, rows: slice, observations: np.ndarray) -> None:
        target = behavior = self._policy_at(observations, exploring=False)
        policy, other = self.given.values()
        if other is not policy or not given_policy.is_plain_function(policy):
            behavior = self._policy_at(observations, exploring=True)
            if self.knows_behavior:
                policies.check_coverage(target, behavior, observations)
        self.target[rows] = target
        if self.knows_behavior or self.is_masked:  # otherwise every row is still uniform
            self.legal[rows] = True
            self._set_behavior(rows, behavior)

    def _set_behavior(self, states: Any, behavior: np.ndarray) -> None:
        self.behavior[states], self._cumulative[states] = behavior, policies.cumulative(behavior)
