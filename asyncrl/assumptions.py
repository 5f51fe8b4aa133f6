"""The papers' assumptions, as pure checks on schedules and models."""

import math
import os
import sys
import warnings
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from asyncrl import exact
from asyncrl.aliases import Policy
from asyncrl.exact import chains
from asyncrl.exact.dense import rank_and_least
from asyncrl.mdp import FiniteMDP
from asyncrl.schedules import PowerLaw, Step, as_schedule

_SINGULAR = 1e-12  # least singular value over the largest


class AssumptionWarning(UserWarning):
    """A run goes ahead although no theorem covers it."""


class Finding(NamedTuple):
    name: str
    holds: bool | None  # None if it cannot be checked here, or is only for information
    figure: str
    advice: str = ""

    @property
    def fails(self) -> bool:
        return self.holds is not None and not self.holds

    def __str__(self) -> str:
        mark = {True: "ok", False: "FAILS", None: "note"}[self.holds]
        advice = f"\n       -> {self.advice}" if self.fails else ""
        return f"{mark:<7}{self.name}: {self.figure}{advice}"


def warn_of(findings: Iterable[Finding]) -> None:
    if broken := [f"{f.name}: {f.figure}" for f in findings if f.fails]:
        message = f"convergence is not guaranteed ({'; '.join(broken)}): see asyncrl.check"
        package, level = os.path.dirname(__file__), 1
        while sys._getframe(level - 1).f_code.co_filename.startswith(package + os.sep):
            level += 1  # so that the warning points at the user's own line
        warnings.warn(message, AssumptionWarning, stacklevel=level)


def step_size(name: str, step: PowerLaw, square_summable: bool) -> Finding:
    """Steps must vanish, yet sum to infinity. Perkins and Leslie ask no more of bounded or
    Gaussian noise (A2, A5); Karmakar and Bhatnagar also ask that their squares sum (A4)."""
    least = 0.5 if square_summable else 0.0
    allowed = f"({least:g}, 1]"
    if step.initial == 0 or step.exponent > 1:
        problem = "has a finite sum, so learning stops short"
    elif step.exponent == 0:
        problem = "is constant, so the noise never dies down"
    elif step.exponent <= least:
        problem = "is not square summable"
    else:
        return Finding(name, True, f"{step} has an exponent in {allowed}")
    return Finding(name, False, f"{step} {problem}", f"use a PowerLaw with exponent in {allowed}")


def timescales(slow: tuple[str, PowerLaw], fast: tuple[str, PowerLaw]) -> Finding:
    gap = slow[1].exponent - fast[1].exponent
    figure = f"{slow[0]}/{fast[0]} goes like n^{-gap + 0.0:.3g}, and must go to 0"
    return Finding("timescale order", gap > 0, figure, f"give {slow[0]} the larger exponent")


def exploration(epsilon: Step) -> Finding:
    """Every action is tried for ever if a state's chances of exploring sum to infinity."""
    schedule = as_schedule("epsilon", epsilon)
    figure = f"epsilon is {schedule}, and must be positive, with an infinite sum"
    holds = schedule.initial > 0 and schedule.exponent <= 1
    return Finding("exploration", holds, figure, "raise epsilon, or let it fall more slowly")


def trace_bound(lam: float, gamma: float, max_rho: float) -> Finding:
    """Karmakar and Bhatnagar's Remark 14, which keeps the traces bounded."""
    bound = 1 / (gamma * max_rho) if gamma else math.inf
    figure = f"lam = {lam:g}, and must be below 1/(gamma * max rho) = {bound:.3g}"
    advice = "lower lam, or bring the behaviour closer to the target"
    return Finding("bound on lam", lam < bound, figure, advice)


def irreducibility(mdp: FiniteMDP, policy: Policy, time_limit: int | None) -> Finding:
    classes = exact.communicating_classes(mdp, policy)
    figure = f"{sum(map(len, classes)):,} reachable states"
    if len(classes) == 1:
        return Finding("irreducible", True, f"all {figure} lead to each other")
    figure += f" form {len(classes):,} classes"
    if time_limit:
        figure += f", which the restart every {time_limit:,} steps joins"
    return Finding("irreducible", bool(time_limit), figure, "add a time limit")


def aperiodicity(mdp: FiniteMDP, policy: Policy, time_limit: int | None) -> Finding:
    period = math.gcd(exact.period(mdp, policy), time_limit or 0)
    advice = "let some action stay put with a small probability; in practice a period rarely hurts"
    return Finding("aperiodic", period == 1, f"the period is {period}", advice)


def update_share(
    mdp: FiniteMDP, behavior: np.ndarray, time_limit: int | None, planned: int
) -> Finding:
    """Perkins and Leslie's Lemma A.1: every pair must get a share of the updates.

    A share that would not come to one update in the `planned` steps is as good as none.
    """
    shares = exact.stationary_distribution(mdp, behavior, time_limit)[:, None] * behavior
    least, figure = _least_share(mdp, shares)
    advice = (
        f"{planned:,} steps are unlikely to try it: raise epsilon, lengthen the time limit, or "
        "start episodes in more states"
    )
    return Finding("least update share", least * planned >= 1, figure, advice)


def measured_update_share(
    mdp: FiniteMDP, visits: np.ndarray, time_limit: int | None, planned: int
) -> Finding:
    """`update_share` under the explorer, which has no fixed policy: so from the visits so far.

    Untried pairs fail if they lie beyond the time limit, or outnumber the planned steps to come.
    """
    n_steps, untried = visits.sum(), _needed(mdp) & (visits == 0)
    figure = _least_share(mdp, visits / max(n_steps, 1))[1]
    holds = untried.sum() <= max(planned - n_steps, 0)
    if untried.any():
        figure += f"; the explorer has {untried.sum():,} pairs still to try"
    if untried.any() and time_limit:
        from scipy.sparse.csgraph import dijkstra

        moves, starts = chains.of_table(mdp, mdp.uniform_policy).moves, np.flatnonzero(mdp.initial)
        depths = dijkstra(sparse.csr_array(moves), indices=starts, unweighted=True, min_only=True)
        holds &= not untried[depths >= time_limit].any()
    advice = "learn for longer, lengthen the time limit, or start episodes in more states"
    return Finding("least update share", bool(holds), figure, advice)


def _least_share(mdp: FiniteMDP, shares: np.ndarray) -> tuple[float, str]:
    state, action = divmod(int(np.where(_needed(mdp), shares, np.inf).argmin()), mdp.n_actions)
    return float(shares[state, action]), (
        f"{shares[state, action]:.2g} of the steps, for action {mdp.action_labels[action]!r} "
        f"in state {mdp.state_labels[state]!r}"
    )


def _needed(mdp: FiniteMDP) -> np.ndarray:
    return exact.reachable(mdp)[:, None] & mdp.action_mask


def nonsingular(point: exact.FixedPoint) -> list[Finding]:
    """On the features that are ever active, each in its own unit."""
    sizes = np.sqrt(np.diag(point.C))
    active = np.flatnonzero(sizes)
    if not len(active):
        return [Finding("C nonsingular", False, "every feature is 0", "use other features")]
    findings = []
    for name, matrix in (("A", point.A), ("C", point.C)):
        scaled = matrix[np.ix_(active, active)] / np.outer(sizes[active], sizes[active])
        rank, least = rank_and_least(scaled, _SINGULAR)
        figure = f"rank {rank} of {len(active)}, least singular value {least:.2g}"
        advice = "drop redundant features; until then theta has no one limit, so compare values"
        findings.append(Finding(f"{name} nonsingular", rank == len(active), figure, advice))
    return findings
