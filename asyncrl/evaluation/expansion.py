"""How an estimate would change with each row of the log, to first order."""

from typing import NamedTuple

import numpy as np

from asyncrl.evaluation.numbered_log import NumberedLog
from asyncrl.evaluation.ranges import Range

_FEW_ROWS = 30


class Sensitivity(NamedTuple):
    influence: np.ndarray  # of each row's TD error on the estimate
    leverage: np.ndarray  # of each row on its own state's value
    absorbed: np.ndarray  # the variance that its error does not show, in units of a typical row's
    is_known: np.ndarray  # of each place: whether the log gives it a value


class Expansion(NamedTuple):
    """An estimate, and how it depends on each row. Those of two policies can be subtracted."""

    value: float
    terms: np.ndarray
    hidden: np.ndarray  # the deviation of the noise that the fit has absorbed
    surprises: np.ndarray  # the change from one more such row, with its worst or its best outcome
    curvature: float = 0.0  # the second-order change, one standard error along the gradient

    def minus(self, other: Expansion) -> Expansion:
        return Expansion(
            self.value - other.value,
            self.terms - other.terms,
            self.hidden - other.hidden,
            self.surprises - other.surprises,
            self.curvature - other.curvature,
        )


def outcomes(sample: NumberedLog, values: np.ndarray, gamma: float) -> np.ndarray:
    """r + γV(s′) of each row."""
    return sample.log.reward + gamma * values[sample.there] * ~sample.log.terminated


def expand(
    sample: NumberedLog,
    values: np.ndarray,
    errors: np.ndarray,
    gamma: float,
    extent: Range,
    sensitivity: Sensitivity,
) -> Expansion:
    influence, leverage, absorbed, is_known = sensitivity
    estimate, size = float(sample.initial @ values), np.abs(influence)
    # A row pulls the fit toward itself, so its error understates its noise; a lone row has none.
    slack = np.maximum(1 - leverage, 0.1)
    terms = influence * errors / np.sqrt(slack)
    freedom = size @ (1 - leverage)
    variance = size @ errors**2 / max(freedom, 1e-300)
    if np.count_nonzero(size) < _FEW_ROWS or freedom <= 0.1 * size.sum():
        variance = max(variance, errors.var())
    hidden = influence * np.sqrt(variance * absorbed)

    seen = outcomes(sample, np.where(is_known, values, estimate), gamma)
    extremes, rewards = np.array([seen.min(), seen.max()]), sample.log.reward
    if extent.is_known or not rewards.any():
        extremes += np.subtract(extent.rewards, (rewards.min(), rewards.max()))
    fitted = outcomes(sample, values, gamma) - errors
    surprises = influence / (1 + leverage) * (extremes[:, None] - fitted)
    if (rows := sample.start_rows) is not None and np.ptp(sample.starts):
        terms[rows] += sample.start_weights * (values[sample.starts] - estimate)
        others = np.append(values[is_known] - estimate, 0) / (len(rows) + 1)
        surprises = np.column_stack([surprises, [others.min(), others.max()]])
    # Normalising the weights by their sum biases the estimate toward the lighter rows.
    unbiased = estimate + (influence * errors) @ (leverage / slack)
    return Expansion(unbiased, terms, hidden, surprises)
