"""Least-squares TD on a whole log, and what the log cannot tell."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from asyncrl.aliases import Matrix
from asyncrl.evaluation.weighted_log import WeightedLog
from asyncrl.exact import chains
from asyncrl.exact.fixed_point import MAX_FEATURES, solve_moments
from asyncrl.exact.linear import sum_of_powers
from asyncrl.features import dense

_NAMED_GAPS = 5


class Fit(NamedTuple):
    values: np.ndarray  # of each place; NaN where the log says nothing
    theta: np.ndarray | None
    sensitivity: np.ndarray  # of the estimate, to each row's TD error
    unsupported: float  # the (discounted) chance that the target meets a gap in the log
    gaps: list[str]


def tabular(sample: WeightedLog, gamma: float) -> Fit:
    """With one-hot features, LSTD solves the chain whose rows are the weighted frequencies."""
    log, size = sample.log, len(sample.places)
    totals = np.bincount(sample.here, sample.rho, size)
    weights = sample.rho / np.where(totals > 0, totals, 1)[sample.here]
    moves = _between(sample, weights * ~log.terminated)
    rewards = np.bincount(sample.here, weights * log.reward, size)
    blind = totals == 0
    if gamma == 1:  # a loop that the log never shows an exit from has no value either
        ends = np.bincount(sample.here, weights * log.terminated, size) > 0
        blind |= chains.closed_classes(chains.Chain(moves, rewards, ends)) >= 0
        moves, rewards = sparse.diags_array(~blind * 1.0) @ moves, rewards * ~blind
    values = sum_of_powers(gamma * moves, rewards)
    visits = sum_of_powers(gamma * moves.T, np.bincount(sample.starts, sample.start_weights, size))
    untried = _untried(sample)
    exposure = visits.clip(0) * np.where(blind, 1.0, untried.sum(axis=1))
    # A row pulls the fit toward itself, so its residual understates its noise.
    sensitivity = visits[sample.here] * weights / np.sqrt(np.maximum(1 - weights, 0.1))
    values = np.where(blind, np.nan, values)
    gaps = _name(sample, exposure, untried)
    return Fit(values, None, sensitivity, min(exposure.sum(), 1.0), gaps)


def linear(sample: WeightedLog, Phi: Matrix, gamma: float) -> Fit:
    if (n_features := Phi.shape[1]) > MAX_FEATURES:
        raise ValueError(f"least squares takes up to {MAX_FEATURES:,} features, not {n_features:,}")
    log, size = sample.log, len(sample.places)
    totals = np.bincount(sample.here, sample.rho, size)
    weighted = sparse.diags_array(totals) @ Phi
    moves = _between(sample, sample.rho * ~log.terminated)
    A, C = dense(Phi.T @ (weighted - gamma * (moves @ Phi))), dense(Phi.T @ weighted)
    b = Phi.T @ np.bincount(sample.here, sample.rho * log.reward, size)
    point = solve_moments(A, b, C, totals)
    W, start = point.whitening, np.bincount(sample.starts, sample.start_weights, size)
    leverage = Phi @ (W @ np.linalg.lstsq(W.T @ A.T @ W, W.T @ (Phi.T @ start))[0])

    # Features may generalise to a new state, but only within the span of those that were seen.
    sizes = np.maximum(dense(abs(Phi).max(axis=0)).ravel(), 1e-300)
    probe = np.random.default_rng(0).standard_normal(n_features) / sizes
    alien = np.abs(Phi @ (probe - W @ (W.T @ (C @ probe)))) > 1e-4
    share, horizon = np.bincount(sample.here, minlength=size) / len(log), _horizon(sample, gamma)
    exposure = alien * (start + horizon * moves.sum(axis=0) / len(log))
    untried = _untried(sample, only_if_excluded=True)
    exposure += horizon * share * untried.sum(axis=1)
    gaps, unsupported = _name(sample, exposure, untried), exposure.sum()
    shortfall = 1 - sample.rho.mean()  # the weights average 1 if the target is covered
    if not gaps and shortfall > 5 * sample.rho.std() / np.sqrt(len(log)) + 1e-6:
        gaps, unsupported = [f"{shortfall:.1%} of the target's actions"], horizon * shortfall
    values = np.where(alien, np.nan, Phi @ point.theta)
    return Fit(values, point.theta, leverage[sample.here] * sample.rho, min(unsupported, 1.0), gaps)


def _between(sample: WeightedLog, weights: np.ndarray) -> Matrix:
    used, size = weights > 0, len(sample.places)
    return sparse.csr_array((weights[used], (sample.here[used], sample.there[used])), (size, size))


def _horizon(sample: WeightedLog, gamma: float) -> float:
    """The target's discounted number of steps per episode, roughly."""
    ending = (sample.rho @ sample.log.terminated + 1) / (sample.rho.sum() + 1)
    return 1 / (1 - gamma * (1 - ending))


def _untried(sample: WeightedLog, only_if_excluded: bool = False) -> np.ndarray:
    """The target's probabilities of the actions that a place never shows.

    With `only_if_excluded`, just where those that it does show have all of the behaviour's.
    """
    shown = np.zeros(sample.target.shape)
    shown[sample.here, sample.action] = sample.chances
    untried = sample.target * (shown == 0)
    return untried * (shown.sum(axis=1, keepdims=True) > 1 - 1e-6) if only_if_excluded else untried


def _name(sample: WeightedLog, exposure: np.ndarray, untried: np.ndarray) -> list[str]:
    worst = np.argsort(-exposure)[:_NAMED_GAPS]
    return [
        f"action {untried[place].argmax()} in state {sample.places[place]}"
        if untried[place].any()
        else f"what follows state {sample.places[place]}"
        for place in worst[exposure[worst] > 1e-12]
    ]
