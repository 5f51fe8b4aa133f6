"""The linear frame under a `Plan`: its basis, its clocks, the average and the warm start."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import sparse

from asyncrl import validation
from asyncrl.aliases import Arrays
from asyncrl.frames.base import Rows, Snapshot
from asyncrl.frames.fields import Field, State
from asyncrl.frames.linear.frame import LinearFrame, LinearRule
from asyncrl.frames.prediction.average import (
    POWERS,
    Average,
    LastIterate,
    blended,
    sampling_interval,
)
from asyncrl.frames.prediction.feature_clocks import DIALS, USUAL_HORIZON, FeatureClocks, slowed
from asyncrl.frames.prediction.plan import Plan
from asyncrl.frames.prediction.warm_start import PROGRESS, WarmStart
from asyncrl.jit import aligned_zeros
from asyncrl.jit.primitives import MAX_COUNT
from asyncrl.problem import Problem
from asyncrl.schedules import PowerLaw

_LAYOUT = "theta.layout"  # tells one plan's arrays from another's; empty if steps were given
# How the names begin of the arrays that mean nothing under another plan, weights aside.
_PLANNED = (
    "units",
    "average",
    "warm_start.",
    "feature_clocks.",
    "clock.max_norm",
    "Sparse",
    "Dense",
)


class PlannedFrame(LinearFrame):
    """Every plan saves the same names, so that a run can go on under another."""

    def __init__(
        self,
        problem: Problem,
        plan: Plan,
        make_rule: Callable[[State], LinearRule],
        fields: Mapping[str, Field],
        seed: int | None,
        lam: float,
        max_rho: float,
        memory: float,
    ) -> None:
        settings = (plan.steps, seed, lam, max_rho, memory, plan.working)
        super().__init__(problem, plan.encoding, make_rule, fields, *settings)
        self.plan, gamma, n_weights = plan, problem.gamma, len(self.rule.theta)
        values = aligned_zeros((len(POWERS), n_weights * plan.is_default))
        average = Average(values, sampling_interval(n_weights))
        self.average = average if plan.is_default else LastIterate()
        self._progress = aligned_zeros((1,), PROGRESS)
        self._dials = aligned_zeros(
            ((plan.working.n_features + 2) * plan.has_feature_clocks,), DIALS
        )
        self.state.hold("average", values.reshape(-1))
        self.state.hold_columns("warm_start", self._progress)
        self.state.hold_columns("feature_clocks", self._dials)
        self.warm_start = self.feature_clocks = None
        if plan.is_table:
            table = plan.working.matrix
            w = self.rule.w if plan.delays_w else np.zeros(0)
            n_groups = np.count_nonzero(np.bincount(table.indices))
            self.warm_start = WarmStart(average, self._progress, w, int(n_groups), gamma)
        if plan.has_feature_clocks:
            owners = np.full(table.shape[0], table.shape[1], np.uint32)
            owners[np.diff(table.indptr) > 0] = table.indices
            longest = np.inf if gamma == 1 else 1 / (1 - gamma) / USUAL_HORIZON
            self.feature_clocks = FeatureClocks(self.clock, self._dials, owners, longest)

    @property
    def holds_w(self) -> bool:
        """Whether w's step is 0 for now."""
        return self.plan.delays_w and not self._progress["w_share"][0]

    @property
    def may_set_level(self) -> bool:
        is_early = self.warm_start and self.n_updates < self.warm_start.average.interval
        return bool(is_early) and not self._progress["keeps_level"][0]

    @property
    def n_updates(self) -> int:
        return int(self.clock.dials["n"][0])

    def start(self, theta0: np.ndarray, max_rhos: np.ndarray) -> None:
        """`max_rhos` holds each state's largest importance weight."""
        weights = self.from_user(theta0)
        self.rule.theta[: len(weights)] = weights
        # What no state's value shows, learning never moves.
        self._unseen = theta0 - self.to_user(weights) if self.plan.basis else 0.0
        self._progress["keeps_level"] = theta0.any() or self.problem.gamma == 1
        self._progress["w_share"] = not self.plan.delays_w
        if self.feature_clocks:
            self._dials["max_rho"] = 1
            np.maximum.at(self._dials["max_rho"], self.feature_clocks.owners, max_rhos)

    def to_user(self, weights: np.ndarray) -> np.ndarray:
        weights, basis = super().to_user(weights), self.plan.basis
        with np.errstate(all="ignore"):  # a diverged θ is reported by whoever reads it
            return basis.to_user @ weights if basis else weights

    def from_user(self, weights: np.ndarray) -> np.ndarray:
        basis = self.plan.basis
        return basis.from_user @ weights if basis else weights / self.working.units

    def reported_rule(self) -> LinearRule:
        if isinstance(self.average, LastIterate):
            return self.rule
        theta, counts = self.rule.theta, self._dials["n"][:-2]
        visits = np.pad(counts, (0, len(theta) - len(counts))) if self.feature_clocks else 1.0
        return self.rule._replace(theta=blended(self.average, theta, self.n_updates, visits))

    def parameters(self, states: Rows) -> Arrays:
        found = super().parameters(states)
        return found | {"theta": found["theta"] + self._unseen}

    def effective_steps(self) -> dict[str, PowerLaw]:
        """With feature clocks, those of a feature that has the largest ρ, by its visits."""
        steps = super().effective_steps()
        if self.feature_clocks:
            max_rho = self.clock.dials["max_rho"][0]
            for name, step in steps.items():
                by_visits = replace(step, offset=step.offset * max_rho)
                steps[name] = slowed(by_visits, self.feature_clocks)
        return steps | ({"w_step": replace(steps["w_step"], initial=0)} if self.holds_w else {})

    def clocks(self, step_name: str, snapshot: Snapshot) -> np.ndarray:
        if not self.feature_clocks:
            return super().clocks(step_name, snapshot)
        counts = self._dials["n"][:-2]
        is_shared = self.plan.basis and not sparse.issparse(self.plan.basis.to_user)
        return np.array([counts.sum() // len(counts)]) if is_shared else counts.copy()

    def saved(self) -> Arrays:
        weights, is_default = self.reported_rule()._asdict(), self.plan.is_default
        portable = {
            f"{name}.portable": self.to_user(weights[name]) if is_default else np.zeros(0)
            for name in set(self._weights) & weights.keys()
        }
        portable["theta.portable"] += self._unseen if is_default else 0
        return super().saved() | portable | {_LAYOUT: self._layout}

    def restore(self, arrays: Arrays) -> None:
        layout, least_rhos = arrays.get(_LAYOUT, np.zeros(0)), self._dials["max_rho"].copy()
        size = 1e-9 * np.abs(self._layout).max(initial=0)
        fits = np.shape(arrays.get("average", ())) == self.state["average"].shape
        if (
            fits
            and layout.shape == self._layout.shape
            and np.allclose(layout, self._layout, 1e-9, size)
        ):
            super().restore(arrays)
        else:
            self._take_over(arrays, is_portable=len(layout) > 0)
        validation.indices("a feature's clock", self._dials["n"], MAX_COUNT)
        self._dials["max_rho"] = np.maximum(self._dials["max_rho"], least_rhos)

    @cached_property
    def _layout(self) -> np.ndarray:
        if not self.plan.is_default:
            return np.zeros(0)
        probe = self.to_user(np.linspace(1, 2, self.working.width))
        return np.concatenate([probe, np.zeros(self.plan.is_table + self.plan.has_feature_clocks)])

    def _take_over(self, arrays: Arrays, is_portable: bool) -> None:
        """Go on from another plan's weights and counts."""
        fields, n_features = self.state.fields, self.encoding.n_features
        kept = {
            name: array.copy()
            for name, array in self.state.saved(self.observations.size).items()
            if name.startswith(_PLANNED) or "feature" in fields[name].axes
        }
        for name in set(self._weights) & kept.keys():
            if is_portable:
                stored = arrays[f"{name}.portable"]
            else:
                stored = arrays[name][:n_features] * arrays["units"]
            weights = self.from_user(validation.finite(name, stored, (n_features,)))
            kept[name][: len(weights)] = weights
        super().restore(arrays | kept)
        if isinstance(self.average, Average):
            self.average.values[:] = self.rule.theta
        self._progress["keeps_level"], self._progress["strayed_at"] = 1, self.n_updates
        if self.feature_clocks:
            visits = self.state["visits"].sum(axis=1)
            self._dials["n"] = np.bincount(self.feature_clocks.owners, visits, len(self._dials))
