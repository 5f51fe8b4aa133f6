"""Policy iteration on a log's counts, which leaves the behaviour only where the rows support it.

An action's measured advantage is part luck, and the best of many is mostly luck. So each is
shrunk toward what is usual in the log (empirical Bayes), the more the fewer its rows, and values
are propagated with the shrunken advantages. The changes are then kept only so far as, taken
together, they gain with the stated confidence.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from asyncrl.aliases import Matrix
from asyncrl.exact.linear import sum_of_powers

KEEP = -1
LEAST_ROWS = 5  # of an action, before it may replace the behaviour
_PRIOR_ROWS = 10  # the weight of the whole log's variance in a state's own
_AMPLE_ROWS = 100  # of an action; with fewer, it says little on whether actions matter
_BEYOND_DOUBT = 3.0  # standard deviations
_NEGLIGIBLE = 0.005  # of the total gain
_MOST_ROUNDS = 30
_NOISE_DRAWS = 16


class Rows(NamedTuple):
    here: np.ndarray
    action: np.ndarray
    reward: np.ndarray
    there: np.ndarray
    terminated: np.ndarray


class _Measurements(NamedTuple):
    advantage: np.ndarray  # of each tried pair over the behaviour
    noise: np.ndarray  # the variance of the pair's mean outcome
    scale: np.ndarray  # the variance of one outcome in its state
    luck: np.ndarray  # an unbiased estimate of what chance adds to the advantage's square


class _Beliefs(NamedTuple):
    """Of each tried pair's advantage over the behaviour."""

    measured: np.ndarray
    mean: np.ndarray
    variance: np.ndarray
    trust: np.ndarray  # the weight of `measured` in `mean`
    noise: np.ndarray  # the variance of the pair's mean outcome
    evidence: np.ndarray  # of each state: the log Bayes factor that its actions differ at all


def choose(
    rows: Rows, initial: np.ndarray, gamma: float, confidence: float, random: np.random.Generator
) -> np.ndarray:
    """Each state's new action, or KEEP."""
    actions = np.full(len(initial), KEEP)
    if not len(rows.here):
        return actions
    counts = _Counts(rows, len(initial), gamma)
    allowed = (counts.n >= LEAST_ROWS) & (counts.behavior < 1)
    policy, matter = counts.behavior, _actions_matter(counts, confidence)
    for _ in range(3):  # a change that is dropped can take away the reason for another
        chosen, policy, beliefs = _iterate(counts, policy, allowed, matter)
        kept = _supported(counts, chosen, policy, beliefs, initial, confidence, random)
        allowed[np.isin(counts.state, counts.state[chosen[~kept]])] = False
        if kept.all():
            break
    actions[counts.state[chosen[kept]]] = counts.action[chosen[kept]]
    return actions


class _Counts:
    """The tried pairs, sorted by state. A policy is a probability for each of them."""

    def __init__(self, rows: Rows, n_states: int, gamma: float) -> None:
        n_actions, self.n_states = int(rows.action.max()) + 1, n_states
        keys, pairs, self.n = np.unique(rows.here * n_actions + rows.action, False, True, True)
        self.state, self.action = np.divmod(keys, n_actions)
        self.n_rows = self.per_state(self.n)
        self.behavior = self.n / self.n_rows[self.state]
        self.reward = np.bincount(pairs, rows.reward) / self.n
        luck = rows.reward - self.reward[pairs]
        self._reward_variance = np.bincount(pairs, luck**2) / self.n
        # Just under 1, so that a loop which the log shows no way out of has a value.
        self._gamma = min(gamma, 1 - 1e-6)
        going_on, where = ~rows.terminated / self.n[pairs], (pairs, rows.there)
        self.moves = sparse.csr_array((self._gamma * going_on, where), (len(keys), n_states))
        self._lucky_moves = sparse.csr_array(
            (self._gamma * going_on * luck, where), self.moves.shape
        )
        # A state with few rows gets one more, which leads to the value of a typical state.
        self._leak = (self.n_rows < LEAST_ROWS) / (self.n_rows + 1)
        mix = self.mixer(self.behavior)
        paid, leaked = sum_of_powers(
            mix @ self.moves, np.column_stack([mix @ self.reward, self._leak])
        ).T
        self._typical = self.n_rows @ paid / max(self.n_rows @ (1 - leaked), 1e-9)

    def per_state(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.state, values, self.n_states)

    def centred(self, values: np.ndarray) -> np.ndarray:
        """Less the behaviour's mean in the same state."""
        return values - self.per_state(self.behavior * values)[self.state]

    def variance_of_centred(self, variances: np.ndarray) -> np.ndarray:
        shared = self.per_state(self.behavior**2 * variances)[self.state]
        return (variances * (1 - 2 * self.behavior) + shared).clip(0)

    def mixer(self, policy: np.ndarray) -> Matrix:
        """The matrix that averages over each state's pairs."""
        entries = policy * (1 - self._leak[self.state]), (self.state, np.arange(len(policy)))
        return sparse.csr_array(entries, (self.n_states, len(policy)))

    def values(self, policy: np.ndarray) -> np.ndarray:
        mix = self.mixer(policy)
        return sum_of_powers(mix @ self.moves, mix @ self.reward + self._leak * self._typical)

    def outcomes(self, V: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the variance of r + γV(s') over each pair's rows."""
        ahead = self.moves @ V
        spread = self._gamma * (self.moves @ V**2) - ahead**2 + 2 * (self._lucky_moves @ V)
        return self.reward + ahead, (self._reward_variance + spread).clip(0)


def _iterate(
    counts: _Counts, policy: np.ndarray, allowed: np.ndarray, matter: bool
) -> tuple[np.ndarray, np.ndarray, _Beliefs]:
    """The pairs that are believed best, and the mix with the behaviour that earns that belief."""
    chosen = np.zeros(0, np.int64)
    for _ in range(_MOST_ROUNDS + int(np.sqrt(counts.n_states))):
        beliefs, before, previous = _believe(counts, counts.values(policy), matter), chosen, policy
        [hopeful] = np.nonzero(allowed & (beliefs.measured > 0) & (beliefs.mean > 0))
        # The prior may be too wide, so mark down what rests on a noisy measurement.
        merit = beliefs.mean - np.sqrt(beliefs.trust * beliefs.variance)
        ranked = hopeful[np.lexsort((-merit[hopeful], counts.state[hopeful]))]
        chosen = ranked[np.diff(counts.state[ranked], prepend=-1) > 0]
        shift = np.zeros(len(policy))
        shift[chosen] = np.minimum(beliefs.mean[chosen] / beliefs.measured[chosen], 1)
        policy = counts.behavior * (1 - counts.per_state(shift)[counts.state]) + shift
        if np.array_equal(chosen, before) and np.abs(policy - previous).max() < 0.01:
            break
    return chosen, policy, beliefs


def _measure(counts: _Counts, V: np.ndarray) -> _Measurements:
    n, (Q, own) = counts.n, counts.outcomes(V)
    advantage, rounding = counts.centred(Q), 1e-11 * np.abs(Q).max() + 1e-60
    advantage[np.abs(advantage) < rounding] = 0
    overall = max(n @ own / max((n - 1).sum(), 1), rounding**2)
    pooled = counts.per_state(n * own) + _PRIOR_ROWS * overall
    scale = (pooled / (counts.per_state(n - 1) + _PRIOR_ROWS))[counts.state]
    # A few rows that happen to agree prove nothing, so no action counts as surer than its state.
    noise = np.maximum(scale, (n * own + _PRIOR_ROWS * scale) / (n - 1 + _PRIOR_ROWS)) / n
    unbiased = np.where(n > 1, own / np.maximum(n - 1, 1), scale)
    return _Measurements(advantage, noise, scale, counts.variance_of_centred(unbiased))


def _actions_matter(counts: _Counts, confidence: float) -> bool:
    """Whether, over the whole log, the advantages are larger than luck would make them."""
    advantage, _, scale, luck = _measure(counts, counts.values(counts.behavior))
    n, others = counts.n, 1 - counts.behavior
    weights = (n - 1) / (n + _AMPLE_ROWS)
    if not (mean := weights @ others):
        return False
    # Satterthwaite's approximation to a weighted sum of squared normals.
    variance = 2 * (weights * n / (n + _AMPLE_ROWS)) @ others
    # Scaled by the state's whole variance, which does not depend on which row had which action.
    between = counts.per_state(n * (advantage**2 - luck)) / (counts.n_rows - 1 + _PRIOR_ROWS)
    whole = np.maximum(scale + between[counts.state], scale / 2)
    total = mean + (weights * n / whole) @ (advantage**2 - luck)
    return bool(special.gammainc(mean**2 / variance, total * mean / variance) > confidence)


def _believe(counts: _Counts, V: np.ndarray, matter: bool) -> _Beliefs:
    n, state, others = counts.n, counts.state, 1 - counts.behavior
    measured, noise, scale, luck = _measure(counts, V)

    # In the prior, advantages spread in proportion to their state's noise.
    spread = float(matter)
    for _ in range(12 * matter):
        weights = others * (1 - 1 / n) / (spread + 1 / n) ** 2
        spread = max(weights @ ((measured**2 - luck) / scale) / (weights @ others), 0)
    # An effect that luck cannot explain stands, even if the other states have none.
    clear = np.zeros(counts.n_states)
    np.maximum.at(clear, state, measured**2 - (2 * np.log(len(n)) + 6) * noise * others)
    prior = np.maximum(spread * scale, clear[state])
    trust = prior / (prior + noise)
    mean = counts.centred(trust * measured)
    variance = counts.variance_of_centred(trust * noise)
    evidence = counts.per_state(trust * measured**2 / noise - others * np.log1p(prior / noise)) / 2
    return _Beliefs(measured, mean, variance, trust, noise, evidence)


def _supported(
    counts: _Counts,
    chosen: np.ndarray,
    policy: np.ndarray,
    beliefs: _Beliefs,
    initial: np.ndarray,
    confidence: float,
    random: np.random.Generator,
) -> np.ndarray:
    """Which changes to keep: the surest ones, for as long as they add to the gain's lower limit."""
    if not len(chosen):
        return np.zeros(0, bool)
    mix, states = counts.mixer(policy), counts.state[chosen]
    chain = mix @ counts.moves
    # An action is also as uncertain as the values of the states that it leads to.
    luck = np.sqrt(beliefs.noise)[:, None] * random.standard_normal((len(policy), _NOISE_DRAWS))
    ahead = counts.moves @ sum_of_powers(chain, mix @ luck)
    inherited = np.mean([counts.centred(each)[chosen] ** 2 for each in ahead.T], axis=0)
    deviation = np.sqrt(beliefs.variance[chosen] + beliefs.trust[chosen] ** 2 * inherited)
    sureness = beliefs.mean[chosen] / np.maximum(deviation, 1e-300)
    order = np.argsort(-sureness)
    order = order[beliefs.evidence[states[order]] > -np.log(2)]
    visits = sum_of_powers(chain.T, initial).clip(0)[states]
    gain = np.cumsum((visits * beliefs.mean[chosen])[order])
    risk = np.sqrt(np.cumsum((visits * deviation)[order] ** 2))
    limits = np.append(0, gain - special.ndtri(max(confidence, 0.5)) * risk)
    kept = sureness > _BEYOND_DOUBT
    kept[order[: np.argmax(limits >= (1 - _NEGLIGIBLE) * limits.max())]] = True
    return kept
