"""The path that a linear learner's θ would take without noise, and with w caught up."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from asyncrl.aliases import Matrix
from asyncrl.exact.dense import least_squares
from asyncrl.exact.errors import PredictionErrors
from asyncrl.frames.prediction.average import LONG, SHORT
from asyncrl.frames.prediction.feature_clocks import slowed
from asyncrl.frames.prediction.frame import PredictionFrame
from asyncrl.frames.prediction.warm_start import COVERAGE
from asyncrl.mdp import FiniteMDP

type Gain = Callable[[np.ndarray, np.ndarray], Matrix]
_LEGS = (1 / 64, 1 / 8, 1 / 2, 1)  # of the way; each costs one factorisation
_STEPS_PER_LEG = 48


class Position(NamedTuple):
    """After `n` updates, in the working features and relative to the fixed point."""

    n: float
    theta: np.ndarray
    reported: np.ndarray
    counts: np.ndarray  # of the clock, or of each feature's


class MeanPath:
    """θ̇ = `gain`·(b − Aθ) in the working features, where time is the sum of a clock's steps."""

    def __init__(
        self, frame: PredictionFrame, mdp: FiniteMDP, truth: PredictionErrors, gain: Gain
    ) -> None:
        self.frame, self._mdp, self.truth, point = frame, mdp, truth, truth.point
        basis = frame.plan.basis
        self.to_user = T = basis.to_user if basis else sparse.diags_array(frame.working.units)
        self.A, self.b, C = T.T @ point.A @ T, T.T @ point.b, T.T @ point.C @ T
        self._goal, self._shares = frame.from_user(point.theta), np.diag(C)
        weights = np.ones(len(C))
        if frame.feature_clocks:  # each clock's time passes only while its feature is on
            np.divide(1, self._shares, out=weights, where=self._shares > 0)
        # TDRC's ridge is relative to a distribution, so the weights must make one of the shares.
        total = weights @ self._shares if frame.feature_clocks else 1.0
        scaled = weights[:, None] / total
        own = np.eye(len(C)) if frame.holds_w else gain(scaled * self.A, scaled * C)
        self.gain = own * weights

    @cached_property
    def rates(self) -> np.ndarray:
        return self.gain @ self.A

    def slowest_rate(self) -> float | None:
        """The least real part of an eigenvalue of `rates`, among those that are not 0."""
        rates = self.rates
        is_symmetric = np.abs(rates - rates.T).max() <= 1e-9 * np.abs(rates).max()
        spectrum = linalg.eigvalsh(rates) if is_symmetric else linalg.eigvals(rates).real
        spectrum = spectrum[np.abs(spectrum) > 1e-13 * np.abs(spectrum).max()]
        return float(spectrum.min()) if len(spectrum) else None

    def start(self) -> Position:
        theta = self.frame.from_user(self.frame.theta0) - self._goal
        return Position(0, theta, theta, np.zeros(len(theta) if self.frame.feature_clocks else 1))

    def now(self) -> Position:
        frame, size = self.frame, len(self._goal)
        last, reported = (rule.theta[:size] for rule in (frame.rule, frame.reported_rule()))
        clocks = frame.feature_clocks
        counts = clocks.dials["n"][:size] if clocks else frame.clock.dials["n"]
        return Position(frame.n_updates, last - self._goal, reported - self._goal, counts * 1.0)

    def error(self, position: Position) -> float:
        theta = self.truth.point.theta + self.to_user @ position.reported
        return float(self.truth(theta)["relative_distance"])

    def noise(self, n: float) -> float:
        """The usual error that n steps leave in an average: A⁻¹·Var(ρδφ)·A⁻ᵀ/n, as at λ = 0."""
        frame, mdp, point, V = self.frame, self._mdp, self.truth.point, self.truth.limit
        moves, rhos = mdp.transitions, frame.target / np.where(frame.behavior, frame.behavior, 1)
        pairs = np.arange(mdp.R.size).repeat(moves.counts)
        states = pairs // mdp.n_actions
        deltas = moves.rewards + mdp.gamma * V[moves.next_states] * ~moves.terminated - V[states]
        squares = deltas**2 + np.broadcast_to(mdp.reward_std, mdp.R.shape).ravel()[pairs] ** 2
        chances = (frame.target * rhos).ravel()[pairs] * moves.probabilities
        variances = np.bincount(states, chances * squares, len(V)) * point.distribution
        Phi, W = frame.encoding.matrix, point.whitening
        spread, A = W.T @ (Phi.T @ (sparse.diags_array(variances) @ Phi)) @ W, W.T @ point.A @ W
        variance = abs(np.trace(least_squares(A, least_squares(A, spread).T)))
        return float(np.sqrt(variance / n * LONG**2 / (2 * LONG - 1)) / self.truth.scale)

    def advance(self, position: Position, n: float) -> Position:
        """Where the path is after n updates in all."""
        if (jump := self._level_jump) and position.n < jump <= n:
            early = self._leg(position, jump)
            theta = early.theta + self.b.sum() / self.A.sum() - np.mean(early.theta + self._goal)
            position = early._replace(theta=theta, reported=theta)
        for share in _LEGS:
            if share * n > position.n:
                position = self._leg(position, share * n)
        return position

    def _leg(self, position: Position, n: float) -> Position:
        """By implicit Euler steps of equal time, which no spread of rates can upset."""
        before, theta, reported, counts = position
        later = counts + (n - before) * (self._shares if self.frame.feature_clocks else 1)
        time = (self._time(later, n) - self._time(counts, n)) / _STEPS_PER_LEG
        factors = linalg.lu_factor(np.eye(len(theta)) + time[:, None] * self.rates)
        plan, marks = self.frame.plan, np.linspace(before, n, _STEPS_PER_LEG + 1)
        # Without noise, the blend is the short average.
        for kept in (marks[:-1] / marks[1:]) ** SHORT * plan.is_default:
            theta = linalg.lu_solve(factors, theta, check_finite=False)
            reported = theta + kept * (reported - theta)
        return Position(n, theta, reported, later)

    def _time(self, counts: np.ndarray, n: float) -> np.ndarray:
        if not (clocks := self.frame.feature_clocks):
            return self.frame.effective_steps()["theta_step"].total(counts)
        episode = 1 / max(self._ending_chance, 1 / n)  # as the run would measure it
        step = slowed(self.frame.steps["theta_step"], clocks, episode)
        return step.total(counts / clocks.dials["max_rho"][: len(counts)])

    @cached_property
    def _level_jump(self) -> int:
        """When the warm start is expected to set the level, or 0 if it is not."""
        start = self.frame.warm_start
        if start is None or not self.frame.may_set_level:
            return 0
        n = start.average.interval
        n_visited = -np.expm1(-n / 2 * self._shares).sum()
        return n if n * self._ending_chance < 1 and n_visited >= COVERAGE * start.n_groups else 0

    @cached_property
    def _ending_chance(self) -> float:
        moves = self._mdp.transitions
        pairs = (self.truth.point.distribution[:, None] * self.frame.behavior).ravel()
        return float((pairs.repeat(moves.counts) * moves.probabilities) @ moves.terminated)
