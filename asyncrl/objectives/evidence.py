"""Judging a policy from the counts alone, by the Bayesian bootstrap (Rubin 1981).

Many models are drawn, any of which could have given the counts. In each the policy is evaluated
and the best policy found, and the spread of the results is what the data leave open.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from asyncrl import exact
from asyncrl.exact.errors import ReferencePolicy
from asyncrl.frames.tabular import counts
from asyncrl.frames.tabular.planning import PlanningFrame
from asyncrl.mdp import FiniteMDP
from asyncrl.mdp.transitions import Transitions
from asyncrl.objectives.base import TOLERANCE
from asyncrl.objectives.control import OptimalPolicy

_DRAWS = 39  # one more lies between their extremes, or under the second largest, 38 times in 40
_OUTCOMES_AT_ONCE = 200_000  # small models are solved side by side, as parts of one
_LARGEST_DISCOUNT = 1 - 1e-7  # at γ = 1 a drawn model may have a loop that pays for ever
_UNKNOWN_WORTH = 10  # the most, in spans of the values above the highest
_HIDDEN_WAYS = 20  # to other states, that a model is taken to have until tries rule them out
# A small model is soon seen all over, long before a rare prize or ruin has had its chance.
_FEWEST_STEPS, _FEWEST_TRIES = 10_000, 1000  # in all, or else of each action
_TRIES_TO_FIND_FIRST = 30  # one made-up hard case, which counts for much only among few states


class Assessment(NamedTuple):
    """What the data say of the policy that `predict(deterministic=True)` plays, at 95% confidence.

    Values are discounted returns from the starts of the episodes seen.
    """

    value: float
    low: float
    high: float
    regret_bound: float  # on how much more the best policy is worth; inf if there is none yet
    relative_regret_bound: float  # the same, on the scale of `errors()["relative_regret"]`
    n_states: int  # that have been seen
    n_untried: int  # legal actions in those

    @property
    def converged(self) -> bool:
        return self.relative_regret_bound <= TOLERANCE

    def __str__(self) -> str:
        if self.regret_bound < math.inf:
            regret = (
                f"the best policy at most {self.regret_bound:.2g} more (relative regret "
                f"{self.relative_regret_bound:.2g}; converged means {TOLERANCE:g} or less)"
            )
        else:
            untried = f" (actions never tried: {self.n_untried:,})" if self.n_untried else ""
            regret = f"too little is known to say how much more the best policy is{untried}"
        return (
            f"the policy is worth {self.value:.5g} at the start (95% interval {self.low:.5g} to "
            f"{self.high:.5g}), and {regret}. This rests on the {self.n_states:,} states seen: "
            "it cannot know of a state or event too rare to have turned up, or of an environment "
            "that changes"
        )


class OptimalPolicyFromData(OptimalPolicy):
    """Judged against the model if that is known, and otherwise from the counts."""

    frame: PlanningFrame

    def judge(self) -> tuple[bool, str]:
        if self.problem.mdp is not None:
            return super().judge()
        assessment = assess(self.frame)
        return assessment.converged, str(assessment)

    def require_verdict(self) -> None:
        pass


def assess(frame: PlanningFrame) -> Assessment:
    """The same counts always give the same assessment."""
    data = _Data(frame)
    plain, played = data.plain_model(data.lowest), data.played
    best, V = exact.solve(plain), exact.evaluate(plain, played)
    reference, value = ReferencePolicy(plain, best.pi), float(plain.initial @ V)
    scale = min(reference.uniform_regret, reference.size)
    if not scale or not data.rewards.any():
        raise ValueError("no choice of action has made a difference to the rewards so far")
    highest = float(best.V.max(initial=0 if data.ends.any() else -np.inf))
    span = max(highest - data.lowest, float(np.ptp(data.rewards)), scale)
    extremes = data.lowest - span, highest + _UNKNOWN_WORTH * span

    values, regrets = _values_and_regrets(data, extremes, scale)
    if len(values) < _DRAWS:
        return Assessment(value, -math.inf, math.inf, math.inf, math.inf, len(V), data.n_untried)
    bound = max(0.0, float(np.sort(regrets)[-2]))
    # The policy was chosen on the same data, so its estimate has had luck. Regrets show how much.
    low = min(value, max(values.min() - 2 * np.median(regrets), extremes[0]))
    high = values.max() + max(0, value - np.median(values))  # borrowed outcomes mostly do harm
    if data.n_untried:
        high += plain.initial @ (exact.evaluate(data.plain_model(highest), played) - V)
        hopeful = exact.solve(data.plain_model(extremes[1]))
        bound += float(plain.initial @ (hopeful.V - best.V))
    if data.visits.sum() < _FEWEST_STEPS and data.visits[data.legal.ravel()].min() < _FEWEST_TRIES:
        bound = math.inf
    if bound > scale:  # it then rests on our guess at the unknown, and not on the data
        bound = math.inf
    return Assessment(value, float(low), float(high), bound, bound / scale, len(V), data.n_untried)


class _Data:
    """The counts, on the states seen alone, numbered afresh. Outcomes are in order of pair."""

    def __init__(self, frame: PlanningFrame) -> None:
        snapshot, own, n_actions = frame.snapshot(), counts.held_in(frame.state), frame.actions.size
        owners, outcomes = counts.listed(own, snapshot.visits > 0)
        if not len(owners):
            raise ValueError("nothing has been learned yet")
        self.counts, self.rewards = outcomes["count"], outcomes["reward"]
        self.ends = outcomes["next_state"] == counts.NONE
        seen = np.union1d(owners // n_actions, outcomes["next_state"][~self.ends])
        self.pairs = np.searchsorted(seen, owners // n_actions) * n_actions + owners % n_actions
        self.next_states = np.searchsorted(seen, outcomes["next_state"])
        self.visits = snapshot.visits[seen].ravel()
        self.scatter = own.lists["scatter"][seen].ravel()
        self.legal, self.starts = frame.legal[seen], own.starts[seen]
        self.played = frame.policy(snapshot)[seen].argmax(axis=1)
        self.n_untried = int(np.count_nonzero(self.legal.ravel() & (self.visits == 0)))
        self.gamma = min(frame.problem.gamma, _LARGEST_DISCOUNT)
        planned = frame.values(snapshot)[snapshot.visits.any(axis=1)]
        self.lowest = float(planned.min(initial=0 if self.ends.any() else np.inf))

    def plain_model(self, untried_value: float) -> FiniteMDP:
        """The frequencies as they are. An untried action ends the episode, and pays that value."""
        picks, untried = np.arange(len(self.pairs))[None], self.visits[None] == 0
        exits = untried, np.full(untried.shape, untried_value)
        return self._model(self.pairs, picks, self.counts, self.rewards, *exits, self.starts[None])

    def drawn_models(
        self, n_models: int, extremes: tuple[float, float], random: np.random.Generator
    ) -> FiniteMDP:
        """Resampling alone would trust a pair whose few outcomes were all alike. So each pair
        gets one more, from any action of its state, and may hide a way to an extreme value.
        """
        shape, tries = (n_models, len(self.visits)), np.maximum(self.visits, 1)
        tried, n_actions = np.flatnonzero(self.visits), self.legal.shape[1]
        row_starts = tried - tried % n_actions
        first, end = np.searchsorted(self.pairs, [row_starts, row_starts + n_actions])
        borrowed = random.integers(first, end, size=(n_models, len(tried)))
        picks = np.hstack([np.tile(np.arange(len(self.pairs)), (n_models, 1)), borrowed])
        pairs = np.append(self.pairs, tried)
        weights = random.gamma(np.append(self.counts, np.ones(len(tried))), size=picks.shape)

        variance = (self.scatter / tries).sum() / max(1, (1 - 1 / tries).sum())
        errors = random.normal(size=shape) * np.sqrt(self.scatter + variance) / tries
        missed = min(1, _HIDDEN_WAYS / len(tried)) * np.exp(-self.visits / self._tries_to_find)
        hides_a_way = (random.random(shape) < missed) | (self.visits == 0)
        exit_weights = random.exponential(size=shape) * hides_a_way
        exit_values = np.where(self.visits > 0, random.choice(extremes, shape), self.lowest)
        starts = random.gamma(self.starts, size=(n_models, len(self.starts)))
        rewards = self.rewards[picks] + errors[:, pairs]
        return self._model(pairs, picks, weights, rewards, exit_weights, exit_values, starts)

    @cached_property
    def _tries_to_find(self) -> float:
        """How many tries the easiest way into a state takes, on average. Others may be as hard."""
        chances, is_way = np.zeros(len(self.legal)), ~self.ends
        is_way &= self.next_states != self.pairs // self.legal.shape[1]
        frequencies = self.counts / self.visits[self.pairs]
        np.maximum.at(chances, self.next_states[is_way], frequencies[is_way])
        tries = 1 / chances[chances > 0]
        return float(np.append(tries, _TRIES_TO_FIND_FIRST).mean())

    def _model(
        self,
        pairs: np.ndarray,
        picks: np.ndarray,
        weights: np.ndarray,
        rewards: np.ndarray,
        exit_weights: np.ndarray,
        exit_values: np.ndarray,
        starts: np.ndarray,
    ) -> FiniteMDP:
        """A separate part for each row of `picks`, which are the outcomes that `pairs` lead to.

        A pair may also have an exit: an outcome that ends the episode and pays its value.
        """
        n_parts, n_states, n_pairs = len(picks), len(self.legal), self.legal.size
        part, exits = np.arange(n_parts)[:, None], np.flatnonzero(exit_weights)
        pairs = np.append(pairs + part * n_pairs, exits)
        weights = np.append(weights, exit_weights.ravel()[exits])
        lists = Transitions.from_columns(
            n_parts * n_pairs,
            pairs,
            np.append(self.next_states[picks] + part * n_states, np.zeros_like(exits)),
            weights / np.bincount(pairs, weights)[pairs],
            np.append(rewards, exit_values.ravel()[exits]),
            np.append(self.ends[picks], np.ones(len(exits), bool)),
        )
        initial = (starts / starts.sum(axis=1, keepdims=True)).ravel() / n_parts
        return FiniteMDP(lists, None, self.gamma, initial, [], np.tile(self.legal, (n_parts, 1)))


def _values_and_regrets(data: _Data, extremes: tuple[float, float], scale: float) -> np.ndarray:
    """Of the played policy at the start, in each drawn model.

    A large model's draws are slow, and stop once it is clear that they will bound nothing.
    """
    random, found = np.random.default_rng(0), []
    at_once = max(1, _OUTCOMES_AT_ONCE // (len(data.pairs) + len(data.visits)))
    for done in range(0, _DRAWS, at_once):
        n_models = min(at_once, _DRAWS - done)
        mdp = data.drawn_models(n_models, extremes, random)
        V = exact.evaluate(mdp, np.tile(data.played, n_models))
        both = np.array([V, exact.solve(mdp).V - V]) * mdp.initial * n_models
        found.append(both.reshape(2, n_models, -1).sum(axis=2))
        if at_once == 1 and sum(regret > scale for _, [regret] in found) == 2:
            break
    return np.hstack(found)
