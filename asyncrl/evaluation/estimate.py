"""The value of a policy from another policy's log."""

import warnings
from collections.abc import Hashable
from dataclasses import dataclass, field

import numpy as np

from asyncrl import validation
from asyncrl.aliases import Element, Environment, Features, Policy
from asyncrl.evaluation import fits, intervals, ranges, weights
from asyncrl.evaluation.fits import MAX_UNSUPPORTED
from asyncrl.evaluation.intervals import Interval
from asyncrl.evaluation.numbered_log import NumberedLog
from asyncrl.features import SmoothBasis, as_matrix
from asyncrl.trajectory import Trajectory


class CoverageWarning(UserWarning):
    """The target policy goes where the log does not."""


@dataclass(frozen=True, eq=False)
class Evaluation:
    """`estimate` is NaN unless `is_supported`. The interval holds either way."""

    estimate: float
    low: float
    high: float
    confidence: float
    effective_sample_size: float  # (Σρ)²/Σρ²
    n_steps: int
    unsupported: float  # the chance that the target meets one of the `gaps`
    gaps: list[str]
    value: np.ndarray | None = field(repr=False)  # per state, if they are numbered; NaN if unknown
    theta: np.ndarray | None = field(repr=False)
    values: dict[Hashable, float] = field(repr=False)  # by label, of the logged discrete states
    reward_range: tuple[float, float] = field(repr=False)  # assumed of what the log lacks
    edge: str | None = field(repr=False)  # a barely logged state that makes the interval infinite
    is_difference: bool = field(repr=False)

    @property
    def is_supported(self) -> bool:
        return self.unsupported <= MAX_UNSUPPORTED

    def __str__(self) -> str:
        what = "difference" if self.is_difference else "value"
        who = "a policy" if self.is_difference else "the target"
        size = f"effective sample size {self.effective_sample_size:,.0f} of {self.n_steps:,} steps"
        lack = (
            f"with probability about {self.unsupported:.2g} {who} reaches what the log lacks "
            f"({'; '.join(self.gaps)})"
        )
        if self.is_supported:
            answer = Interval(self.estimate, self.low, self.high).describe(self.confidence)
            lines = [f"{what} {answer}", size]
            lines += [f"the interval is widened, since {lack}"] * bool(self.gaps)
        else:
            bounds = f"{100 * self.confidence:g}% bounds [{self.low:.6g}, {self.high:.6g}]"
            if self.edge is None:
                bounds += ", if rewards lie in [{:.6g}, {:.6g}]".format(*self.reward_range)
            lines = [f"no estimate: {lack}", f"the {what} has the {bounds}", size]
        return "\n".join([*lines, *intervals.edge_note(self.edge)])


def evaluate(
    trajectory: Trajectory,
    target_policy: Policy,
    gamma: float,
    features: Features = None,
    start: Element = None,
    confidence: float = 0.95,
    seed: int | None = None,
    *,
    baseline: Policy = None,
    behavior_policy: Policy = None,
    env: Environment = None,
    reward_range: tuple[float, float] | None = None,
) -> Evaluation:
    """The target's value at `start` by least-squares TD, with a bootstrap interval.

    Args:
        target_policy: a dict by label, a table, a function, a Stable-Baselines3 model, an agent,
            or "logged" for the behaviour itself. It must not have been chosen on this log.
        features: a matrix or a function; by default one-hot, or a SmoothBasis for continuous
            observations. With features, the interval is for the TD fixed point, which is the true
            value only if they can represent it.
        start: an observation, several, or a distribution; by default the logged episode starts.
        baseline: another policy. The result is then the target's value minus this one's.
        behavior_policy: gives the probabilities, in place of the log's `behavior_prob`.
        env: a model or anything with the two spaces, to number the states and actions.
        reward_range: the least and the greatest possible reward; by default the log's.
    """
    gamma, confidence = intervals.checked("evaluate", trajectory, gamma, confidence)
    if features is None and trajectory.obs.dtype.kind == "f":
        features = SmoothBasis(trajectory.obs)
    sample = NumberedLog(trajectory, start, env, (target_policy, baseline, behavior_policy))
    extent = ranges.of_log(sample.log, gamma, reward_range)
    compared = {"target_policy": target_policy} | (
        {} if baseline is None else {"baseline": baseline}
    )
    weighted = [weights.of_policy(sample, *each, behavior_policy) for each in compared.items()]
    Phi = None if features is None else sample.feature_rows(features)
    fitted = [
        fits.linear(sample, each, gamma, extent, Phi)
        if Phi is not None and each.rho.any()
        else fits.tabular(sample, each, gamma, extent)
        for each in weighted
    ]
    answer = intervals.of_fits(sample, fitted, extent, confidence, np.random.default_rng(seed))
    unsupported = max(fit.unsupported for fit in fitted)
    values = fitted[0].values - sum(fit.values for fit in fitted[1:])
    thetas = [fit.theta for fit in fitted if fit.theta is not None]
    theta = thetas[0] - sum(thetas[1:]) if len(thetas) == len(fitted) else None
    [logged] = np.nonzero((sample.n_rows > 0) & sample.is_discrete)
    result = Evaluation(
        answer.estimate if unsupported <= MAX_UNSUPPORTED else np.nan,
        answer.low,
        answer.high,
        confidence=confidence,
        effective_sample_size=min(float(w.rho.sum() ** 2 / (w.rho @ w.rho or 1)) for w in weighted),
        n_steps=len(trajectory),
        unsupported=float(unsupported),
        gaps=list(dict.fromkeys(gap for fit in fitted for gap in fit.gaps)),
        value=_per_state(sample, values, theta, features),
        theta=theta,
        values=dict(zip(sample.names(sample.places[logged]), values[logged].tolist(), strict=True)),
        reward_range=extent.rewards,
        edge=intervals.edge_of(fitted, extent),
        is_difference=baseline is not None,
    )
    if not result.is_supported:
        warnings.warn(str(result).partition("\n")[0], CoverageWarning, stacklevel=2)
    return result


def _per_state(
    sample: NumberedLog, values: np.ndarray, theta: np.ndarray | None, features: Features
) -> np.ndarray | None:
    places = sample.places
    if sample.states is not None:
        numbers, size = sample.states.indices(places).ravel(), sample.states.size
    elif sample.is_discrete and places.ndim == 1 and 0 <= places[0] <= places[-1] < 10**8:
        numbers, size = places, places[-1] + 1
    else:
        return None
    validation.fits_in_memory("a value per state", 8 * size)
    is_matrix = theta is not None and not callable(features)
    table = (
        as_matrix(features, np.shape(features)[0]) @ theta if is_matrix else np.full(size, np.nan)
    )
    table[numbers] = values
    is_end = np.bincount(sample.there, sample.log.terminated, len(places)) > 0
    table[numbers[is_end & (sample.n_rows == 0)]] = 0.0
    return table
