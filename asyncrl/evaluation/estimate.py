"""The value of a policy from another policy's log."""

import warnings
from dataclasses import dataclass, field

import numpy as np

from asyncrl import validation
from asyncrl.aliases import Element, Environment, Features, Policy
from asyncrl.evaluation import bootstrap, fits
from asyncrl.evaluation.weighted_log import WeightedLog
from asyncrl.features import as_matrix
from asyncrl.trajectory import Trajectory

MAX_UNSUPPORTED = 0.01


class CoverageWarning(UserWarning):
    """The target policy goes where the log does not."""


@dataclass(frozen=True, eq=False)
class Evaluation:
    """`estimate` is NaN, and the interval infinite, unless `is_supported`."""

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

    @property
    def is_supported(self) -> bool:
        return self.unsupported <= MAX_UNSUPPORTED

    def __str__(self) -> str:
        size = f"effective sample size {self.effective_sample_size:,.0f} of {self.n_steps:,} steps"
        lack = (
            f"with probability about {self.unsupported:.2g} the target reaches what the log lacks "
            f"({'; '.join(self.gaps)})"
        )
        if not self.is_supported:
            return f"no estimate: {lack}\n{size}"
        bounds = f"[{self.low:.6g}, {self.high:.6g}]"
        answer = f"value {self.estimate:.6g}, {100 * self.confidence:g}% interval {bounds}"
        caveat = f"\nthe interval is widened, since {lack}" if self.gaps else ""
        return f"{answer}\n{size}{caveat}"


def evaluate(
    trajectory: Trajectory,
    target_policy: Policy,
    gamma: float,
    features: Features = None,
    start: Element = None,
    confidence: float = 0.95,
    seed: int | None = None,
    *,
    behavior_policy: Policy = None,
    env: Environment = None,
) -> Evaluation:
    """The target's value at `start` by least-squares TD, with a bootstrap interval.

    Args:
        target_policy: a table, a function, a Stable-Baselines3 model or an agent.
        features: a matrix or a function; by default one-hot. With features, the interval is
            for the TD fixed point, which is the true value only if they can represent it.
        start: an observation, several, or a distribution; by default the logged episode starts.
        behavior_policy: gives the probabilities, in place of the log's `behavior_prob`.
        env: anything with the two spaces, to number observations that have several parts.
    """
    if not isinstance(trajectory, Trajectory) or not len(trajectory):
        raise ValueError("evaluate needs a Trajectory with at least one row")
    gamma = validation.number("gamma", gamma, 0, 1)
    confidence = validation.positive("confidence", confidence, high=0.999)
    if features is None and trajectory.obs.dtype.kind == "f":
        raise ValueError("continuous observations need features: pass a function of them")
    sample = WeightedLog(trajectory, target_policy, behavior_policy, start, env)
    if not sample.rho.any() or features is None:
        fit = fits.tabular(sample, gamma)
    else:
        fit = fits.linear(sample, sample.feature_rows(features), gamma)

    values = np.nan_to_num(fit.values)
    estimate = float(sample.start_weights @ values[sample.starts])
    ahead = gamma * values[sample.there] * ~trajectory.terminated
    terms = fit.sensitivity * (trajectory.reward + ahead - values[sample.here])
    if sample.start_is_sampled:
        terms[trajectory.episode_start] += sample.start_weights * (values[sample.starts] - estimate)
    random = np.random.default_rng(seed)
    below, above = bootstrap.interval(terms, trajectory.stream_start, confidence, random)
    margin = fit.unsupported * _range_of_values(trajectory, values, gamma) if fit.gaps else 0.0
    answer = (estimate, estimate + below - margin, estimate + above + margin)
    result = Evaluation(
        *answer if fit.unsupported <= MAX_UNSUPPORTED else (np.nan, -np.inf, np.inf),
        confidence=confidence,
        effective_sample_size=float(sample.rho.sum() ** 2 / (sample.rho @ sample.rho or 1.0)),
        n_steps=len(trajectory),
        unsupported=float(fit.unsupported),
        gaps=fit.gaps,
        value=_per_state(sample, fit, features),
        theta=fit.theta,
    )
    if not result.is_supported:
        warnings.warn(str(result).partition("\n")[0], CoverageWarning, stacklevel=2)
    return result


def _range_of_values(log: Trajectory, values: np.ndarray, gamma: float) -> float:
    """How far apart the values behind a gap could lie, going by the rewards that were seen."""
    spread = max(log.reward.max(), 0) - min(log.reward.min(), 0)
    return float(spread / (1 - gamma) if gamma < 1 else spread + np.ptp(values))


def _per_state(sample: WeightedLog, fit: fits.Fit, features: Features) -> np.ndarray | None:
    places = sample.places
    if sample.states is not None:
        numbers, size = sample.states.indices(places).ravel(), sample.states.size
    elif sample.is_discrete and places.ndim == 1 and 0 <= places[0] <= places[-1] < 10**8:
        numbers, size = places, places[-1] + 1
    else:
        return None
    validation.fits_in_memory("a value per state", 8 * size)
    is_matrix = fit.theta is not None and not callable(features)
    table = as_matrix(features, size) @ fit.theta if is_matrix else np.full(size, np.nan)
    table[numbers] = fit.values
    table[numbers[np.setdiff1d(sample.there[sample.log.terminated], sample.here)]] = 0.0
    return table
