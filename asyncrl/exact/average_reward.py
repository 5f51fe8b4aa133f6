"""The best long-run reward per step, by policy iteration for any chain structure.

See Puterman, Markov Decision Processes (1994), section 9.2. Each policy is evaluated by linear
solves, so periods do not matter, and the first is that of a discount very close to 1.
"""

from __future__ import annotations  # or inspect.signature would need what is imported lazily

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from asyncrl.exact import chains, discounted
from asyncrl.exact.occupancy import class_distributions, most_visited
from asyncrl.exact.rows import EPSILON
from asyncrl.exact.solution import NotConvergedError, StationaryPolicy, labelled_frame
from asyncrl.mdp import FiniteMDP
from asyncrl.policies import deterministic

if TYPE_CHECKING:
    import pandas as pd

_FIRST_GAMMA = 1 - 1e-7
_SAME_GAIN = 1e-12  # of the largest reward
_MOST_ERROR = 1e-6  # likewise


@dataclass(frozen=True, eq=False)
class AverageRewardSolution(StationaryPolicy):
    """`gain` is the best reward per step, to within `error_bound`, and `pi` earns it.

    `bias` is how much more than `gain` per step the policy earns in all, from each state.
    """

    gain: float
    bias: np.ndarray
    error_bound: float
    iterations: int

    def to_dataframe(self) -> pd.DataFrame:
        return labelled_frame(self.mdp, self.actions, "bias", self.bias)


class Optimum(NamedTuple):
    actions: np.ndarray
    gains: np.ndarray  # from each state
    bias: np.ndarray
    error_bound: float
    iterations: int


def solve_average_reward(mdp: FiniteMDP) -> AverageRewardSolution:
    """Maximise the long-run reward per step. The model's discount is ignored.

    An episode that has ended earns 0 per step for ever. If the best gain depends on the start,
    this raises a ValueError that names two states.
    """
    chains.require_model(mdp)
    actions, gains, bias, bound, iterations = optimise(mdp)
    [live], scale = np.nonzero(~mdp.terminal), np.abs(mdp.R).max()
    if not bound <= _MOST_ERROR * scale:
        raise NotConvergedError(
            f"the gain is known only to within {bound:.3g}: some states are left too rarely"
        )
    worst, best = live[gains[live].argmin()], live[gains[live].argmax()]
    if (spread := gains[best] - gains[worst]) > 2 * bound + _SAME_GAIN * scale:
        raise ValueError(
            f"the best gain depends on the start: it is {gains[best]:.9g} from state "
            f"{mdp.state_labels[best]!r} and {gains[worst]:.9g} from {mdp.state_labels[worst]!r}; "
            "let every state reach the others, or use exact.solve with gamma near 1"
        )
    gain, bound = float(gains[best]), float(bound + spread)
    return AverageRewardSolution(mdp, actions, gain, bias, bound, iterations)


def optimise(mdp: FiniteMDP) -> Optimum:
    scale = np.abs(mdp.R).max()
    goal = 1e-9 * scale / (1 - _FIRST_GAMMA)
    actions = discounted.solve(mdp.with_gamma(_FIRST_GAMMA), goal, "auto", 1000)[0].actions
    states, tried = np.arange(mdp.n_states), set()
    while True:
        tried.add(hash(actions.tobytes()))
        gains, bias = _evaluate(mdp, actions)
        noise = 16 * EPSILON * (np.abs(bias).max() + scale)
        # An action must first lead to as high a gain as any, and only then to a high bias.
        prospects = np.where(mdp.action_mask, _ahead(mdp, gains), -np.inf)
        keeps_gain = prospects >= prospects.max(axis=1, keepdims=True) - _SAME_GAIN * scale
        Q = np.where(keeps_gain, mdp.R + _ahead(mdp, bias), -np.inf)
        if not (changes := ~keeps_gain[states, actions]).any():
            changes = Q.max(axis=1) > Q[states, actions] + noise
        improved = np.where(changes, Q.argmax(axis=1), actions)
        if hash(improved.tobytes()) in tried:  # by rounding, ties could go round in a circle
            # Odoni's (1969) bounds on the best gain, and on this policy's.
            errors = np.abs(np.stack([Q.max(axis=1), Q[states, actions]]) - bias - gains)
            return Optimum(actions, gains, bias, float(errors.max() + noise), len(tried))
        actions = improved


def _ahead(mdp: FiniteMDP, values: np.ndarray) -> np.ndarray:
    return (mdp.continuation @ values).reshape(mdp.R.shape)


def _evaluate(mdp: FiniteMDP, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The gain and the bias from each state."""
    table = deterministic(actions, mdp.n_actions)
    chain, ending = chains.of_table(mdp, table), chains.end_probability(mdp, table)
    classes = chains.closed_classes(chain)
    shares, closed = class_distributions(chain.moves, classes), classes >= 0
    # Up to reaching the most visited state of a class, every sum is finite.
    others = ~most_visited(shares, classes)
    system = chains.system(chain.moves, ending, others)

    def limit(values: np.ndarray) -> np.ndarray:
        """The long-run average of `values` from each state."""
        means = np.zeros(mdp.n_states)
        means[closed] = np.bincount(classes[closed], (shares * values)[closed])[classes[closed]]
        if np.count_nonzero(~others) == 1 and not ending[~mdp.terminal].any():
            return np.where(mdp.terminal, 0.0, means[~others])
        means[~closed] = chains.system(chain.moves, ending, ~closed).solve(
            (chain.moves @ means)[~closed]
        )
        return means

    gains, relative = limit(chain.rewards), np.zeros(mdp.n_states)
    relative[others] = system.solve((chain.rewards - gains)[others])
    return gains, relative - limit(relative)
