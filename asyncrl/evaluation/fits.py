"""Least-squares TD on a whole log, and what the log cannot tell."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from asyncrl.aliases import Matrix
from asyncrl.evaluation.expansion import Expansion, Sensitivity, expand, outcomes
from asyncrl.evaluation.numbered_log import NumberedLog
from asyncrl.evaluation.ranges import Range
from asyncrl.evaluation.weights import Weights
from asyncrl.exact import chains
from asyncrl.exact.fixed_point import MAX_FEATURES, solve_moments
from asyncrl.exact.linear import sum_of_powers
from asyncrl.features import dense

MAX_UNSUPPORTED = 0.01
_NAMED_GAPS = 5
_FEW_ROWS = 30


class Fit(NamedTuple):
    estimate: float
    values: np.ndarray  # of each place; NaN where the log says nothing
    theta: np.ndarray | None
    worst: Expansion  # with the least possible value behind every gap
    best: Expansion
    unsupported: float  # the (discounted) chance that the target meets a gap in the log
    gaps: list[str]
    edge: str | None = None  # a state that the target lives in, and the log barely reaches


def tabular(
    sample: NumberedLog,
    weights: Weights,
    gamma: float,
    extent: Range,
    unmeasured: np.ndarray | None = None,
) -> Fit:
    """With one-hot features, LSTD solves the chain whose rows are the weighted frequencies.

    In the `unmeasured` places the rows only stand in for the policy, so they count as one.
    """
    log, here, size = sample.log, sample.here, len(sample.places)
    totals = np.bincount(here, weights.rho, size)
    shares = weights.rho / np.where(totals > 0, totals, 1)[here]
    moves = _between(sample, shares * ~log.terminated)
    rewards = np.bincount(here, shares * log.reward, size)
    blind = totals == 0
    if gamma == 1:  # a loop that the log never shows an exit from has no value either
        ends = np.bincount(here, shares * log.terminated, size) > 0
        blind |= chains.closed_classes(chains.Chain(moves, rewards, ends)) >= 0

    def solve(lost: np.ndarray) -> tuple[Matrix, np.ndarray, np.ndarray]:
        """The chain that stops at gaps, its values, and its chance of meeting a gap."""
        chain = gamma * (sparse.diags_array(1 - lost) @ moves)
        paid, meets = sum_of_powers(chain, np.column_stack([(1 - lost) * rewards, lost])).T
        return chain, paid, meets

    lost = np.where(blind, 1.0, weights.missing)
    chain, paid, meets = solve(lost)
    visits = sum_of_powers(chain.T, sample.initial).clip(0)
    exposure, influence = visits * lost, (visits * (1 - lost))[here] * shares
    unsupported = float(min(exposure.sum(), 1.0))
    absorbed = (
        shares
        if unmeasured is None
        else np.where(unmeasured[here], 1 / shares.clip(1e-100), shares)
    )
    sensitivity = Sensitivity(influence, shares, absorbed, ~blind)

    def bound(behind_gaps: float, side: int) -> Expansion:
        is_unbounded = bool(unsupported and np.isinf(behind_gaps))
        values = paid + meets * (behind_gaps if unsupported and not is_unbounded else 0)
        ahead = outcomes(sample, values, gamma)
        errors = ahead - np.bincount(here, shares * ahead, size)[here]
        found = expand(sample, values, errors, gamma, extent, sensitivity)
        if is_unbounded:
            return found._replace(value=behind_gaps)
        return found._replace(
            curvature=_curvature(sample, sensitivity, 1 - lost, errors, gamma, side)
        )

    least, most = extent.values if unsupported > MAX_UNSUPPORTED else extent.likely_values
    worst, best = bound(least, -1), bound(most, 1)
    if (lost != blind).any():
        _, paid, meets = solve(blind * 1.0)
    # For the estimate, a state that the log says nothing about is worth what the others are.
    typical = (visits * ~blind) @ paid / max((visits * ~blind) @ (1 - meets), 1e-300)
    values = paid + meets * np.clip(typical, *extent.likely_values)
    estimate, gaps = float(sample.initial @ values), _name(sample, weights, exposure)
    values[blind] = np.nan
    edge = _edge(sample, visits, exposure, extent)
    return Fit(estimate, values, None, worst, best, unsupported, gaps, edge)


def linear(sample: NumberedLog, weights: Weights, gamma: float, extent: Range, Phi: Matrix) -> Fit:
    if (n_features := Phi.shape[1]) > MAX_FEATURES:
        raise ValueError(f"least squares takes up to {MAX_FEATURES:,} features, not {n_features:,}")
    log, size, rho = sample.log, len(sample.places), weights.rho
    totals = np.bincount(sample.here, rho, size)
    weighted = sparse.diags_array(totals) @ Phi
    moves = _between(sample, rho * ~log.terminated)
    A, C = dense(Phi.T @ (weighted - gamma * (moves @ Phi))), dense(Phi.T @ weighted)
    b = Phi.T @ np.bincount(sample.here, rho * log.reward, size)
    point = solve_moments(A, b, C, totals)
    W, start = point.whitening, sample.initial
    pull = Phi @ (W @ np.linalg.lstsq(W.T @ A.T @ W, W.T @ (Phi.T @ start))[0])

    # Features may generalise to a new state, but only within the span of those that were seen.
    sizes = np.maximum(dense(abs(Phi).max(axis=0)).ravel(), 1e-300)
    probes = np.random.default_rng(0).standard_normal((n_features, 9))
    probe = probes[:, 0] / sizes
    alien = np.abs(Phi @ (probe - W @ (W.T @ (C @ probe)))) > 1e-4
    ending = (rho @ log.terminated + 1) / (rho.sum() + 1)
    horizon = 1 / (1 - gamma * (1 - ending))  # the target's discounted steps per episode, roughly
    exposure = alien * (start + horizon * moves.sum(axis=0) / len(log))
    exposure += horizon * sample.n_rows / len(log) * weights.missing * weights.is_complete
    gaps, unsupported = _name(sample, weights, exposure), exposure.sum()
    shortfall = 1 - rho.mean()  # the weights average 1 if the target is covered
    if not gaps and shortfall > 5 * rho.std() / np.sqrt(len(log)) + 1e-6:
        gaps, unsupported = [f"{shortfall:.1%} of the target's actions"], horizon * shortfall

    values = np.where(alien, 0, Phi @ point.theta)
    # Random probes give each row's leverage, ρ·φᵀC⁻¹φ, without a product of the size of Phi.
    leverage = np.mean((Phi @ (W @ probes[: W.shape[1], 1:])) ** 2, axis=1)[sample.here]
    leverage = (rho * leverage).clip(0, 1)
    errors = outcomes(sample, values, gamma) - values[sample.here]
    sensitivity = Sensitivity(pull[sample.here] * rho, leverage, leverage, ~alien)
    found = expand(sample, values, errors, gamma, extent, sensitivity)
    estimate = float(start @ values)
    margin = unsupported * np.ptp([*extent.likely_values, 0]) if gaps else 0
    ends = (
        extent.values if unsupported > MAX_UNSUPPORTED else (estimate - margin, estimate + margin)
    )
    worst, best = (found._replace(value=end) for end in ends)
    values[alien] = np.nan
    return Fit(estimate, values, point.theta, worst, best, min(unsupported, 1.0), gaps)


def _curvature(
    sample: NumberedLog,
    sensitivity: Sensitivity,
    kept: np.ndarray,
    errors: np.ndarray,
    gamma: float,
    side: int,
) -> float:
    """Errors along a path compound. Tilt the rows by two standard errors to see how much."""
    here, size = sample.here, len(kept)
    if not (deviation := np.linalg.norm(terms := sensitivity.influence * errors)):
        return 0.0
    tilted = sensitivity.leverage * np.maximum(1 + 2 * side * terms / deviation, 0.1)
    tilted /= np.maximum(np.bincount(here, tilted, size), 1e-300)[here]
    lift = np.bincount(here, tilted * errors, size)
    moves = _between(sample, tilted * ~sample.log.terminated * gamma * kept[here])
    linear = np.bincount(here, sensitivity.influence, size) @ lift
    return float(sample.initial @ sum_of_powers(moves, kept * lift) - linear) / 4


def _between(sample: NumberedLog, weights: np.ndarray) -> Matrix:
    used, size = weights > 0, len(sample.places)
    return sparse.csr_array((weights[used], (sample.here[used], sample.there[used])), (size, size))


def _name(sample: NumberedLog, weights: Weights, exposure: np.ndarray) -> list[str]:
    worst = np.argsort(-exposure)[:_NAMED_GAPS]
    return [weights.gap(sample, place) for place in worst[exposure[worst] > 1e-12]]


def _edge(
    sample: NumberedLog, visits: np.ndarray, exposure: np.ndarray, extent: Range
) -> str | None:
    """Where the log thins out, there may be states and rewards that it has not found at all."""
    rows = sample.n_rows + 1
    is_thin, crowding = rows <= _FEW_ROWS, visits / rows
    usual = visits.sum() / rows.sum()
    if not extent.is_sparse:
        is_edge = (is_thin & (crowding > max(0.01, 5 * usual))).any()
    else:
        is_crowded = (is_thin & (crowding > max(0.001, 1.5 * usual))).any()
        is_edge = exposure @ is_thin > MAX_UNSUPPORTED or (is_crowded and not extent.has_prize)
    if not is_edge:
        return None
    [name] = sample.names(sample.places[[np.argmax(crowding * is_thin)]])
    return str(name)
