"""The interval that `evaluate` and `improve` report, and when it must be left open."""

from typing import NamedTuple

import numpy as np

from asyncrl import validation
from asyncrl.evaluation import bootstrap, ranges
from asyncrl.evaluation.fits import MAX_UNSUPPORTED, Fit
from asyncrl.evaluation.numbered_log import NumberedLog
from asyncrl.trajectory import Trajectory


class Interval(NamedTuple):
    estimate: float
    low: float
    high: float

    def describe(self, confidence: float) -> str:
        return (
            f"{self.estimate:.6g}, {100 * confidence:g}% interval [{self.low:.6g}, {self.high:.6g}]"
        )


def checked(caller: str, log: Trajectory, gamma: float, confidence: float) -> tuple[float, float]:
    if not isinstance(log, Trajectory) or not len(log):
        raise ValueError(f"{caller} needs a Trajectory with at least one row")
    gamma = validation.number("gamma", gamma, 0, 1)
    return gamma, validation.positive("confidence", confidence, high=0.999)


def of_fits(
    sample: NumberedLog,
    fitted: list[Fit],
    extent: ranges.Range,
    confidence: float,
    random: np.random.Generator,
) -> Interval:
    """For one policy's value, or for the first of two less the second."""
    fit, *others = fitted
    estimate, worst, best, (least, most) = fit.estimate, fit.worst, fit.best, extent.values
    if is_open := edge_of(fitted, extent) is not None:
        # Of the rewards that the log has not found, at most the sign is assumed.
        rewards = sample.log.reward
        least, most = 0.0 if rewards.min() >= 0 < rewards.max() else -np.inf, np.inf
    for other in others:
        estimate -= other.estimate
        worst, best = worst.minus(other.best), best.minus(other.worst)
        least, most = least - most, most - least
    blocks = bootstrap.block_starts(sample.stream_start)
    if len(blocks) < bootstrap.TOO_FEW_BLOCKS:
        return Interval(estimate, -np.inf, np.inf)
    low, high = bootstrap.limits(worst, best, blocks, confidence, random)
    if is_open:
        low, high = low if np.isfinite(least) else -np.inf, np.inf
    if all(each.theta is None or each.unsupported > MAX_UNSUPPORTED for each in fitted):
        low, high = max(low, least), min(high, most)  # a TD fixed point may lie anywhere
    return Interval(estimate, float(min(low, estimate)), float(max(high, estimate)))


def edge_of(fitted: list[Fit], extent: ranges.Range) -> str | None:
    return None if extent.is_known else next((fit.edge for fit in fitted if fit.edge), None)


def edge_note(edge: str | None) -> list[str]:
    if edge is None:
        return []
    return [
        f"the log barely reaches state {edge}, where the policy goes, so there may be rewards that "
        "it has not found: log more, or give the reward range"
    ]
