"""Compiled Bellman backups, which skip the actions that cannot be best.

They run on one core: threads that wait for each other after every sweep crawl as soon as another
process wants one.
"""

from typing import NamedTuple

import numpy as np

from asyncrl.aliases import Matrix
from asyncrl.exact.blocks import (
    NO_ROW,
    Blocks,
    back_up,
    back_up_long_rows,
    fetch,
    pack,
    whole_blocks,
    zeros,
)
from asyncrl.exact.rows import EPSILON, Rows, dot
from asyncrl.jit import Kernel, inline
from asyncrl.jit.lanes import WIDEST, highest, if_at_least, larger, load, store
from asyncrl.mdp import FiniteMDP

_FINITE = -1e300  # less than any reward
_LISTED = 1024  # challengers that are backed up together


class Tables(NamedTuple):
    """A model, a policy, and what is known of the other actions. Pairs are numbered s·A + a.

    No Q can have risen by more than γ times the greatest rise in V (Hastings 1976). So `ceilings
    + drift` bounds Q from above, and only an action whose bound is high enough is backed up.
    """

    n_actions: int
    gamma: float
    episodic: bool
    picks: np.ndarray  # each state's pair; NO_ROW if it is terminal or padding
    policy: Blocks  # with the whole model, whose illegal pairs have the reward −inf
    ceilings: np.ndarray  # −inf for the picks
    drift: np.ndarray  # one number
    last: np.ndarray  # V at the last backup
    listed: np.ndarray  # working space, for pairs and their states


class Backups:
    """Updates `V` and `actions`, from 0 and the best rewards. `offset` comes off every reward."""

    def __init__(self, mdp: FiniteMDP, moves: Matrix = None) -> None:
        """`moves` replaces the model's continuation."""
        rows, size = (
            Rows.of(mdp.continuation if moves is None else moves),
            whole_blocks(mdp.n_states),
        )
        rewards = mdp.R if mdp.action_mask.all() else np.where(mdp.action_mask, mdp.R, -np.inf)
        rewards.flags.writeable = False
        self.mdp, self.episodic, self.offset = mdp, bool(mdp.can_end.any()), 0.0
        self._firsts = np.arange(0, rewards.size, mdp.n_actions)
        self.tables = Tables(
            n_actions=mdp.n_actions,
            gamma=mdp.gamma,
            episodic=self.episodic,
            picks=np.full(size, NO_ROW),
            policy=Blocks.empty(rows, rewards.ravel(), size),
            ceilings=rewards.flatten(),
            drift=np.zeros(1),
            last=np.zeros(size),
            listed=np.empty((2, _LISTED + mdp.n_actions), np.int64),
        )
        self._values, self._spare = np.zeros(size), np.zeros(size)
        self.n_sweeps = 0.0  # the work so far, in sweeps of one policy
        self._scanning = 3 + 2 * mdp.n_actions * rewards.size / (len(rows.weights) + rewards.size)
        self._pick(rewards.argmax(axis=1))
        common = self.tables, 0.0, self._values, self._spare
        self._improve, self._follow = _improve.bind(*common, 0.0), _follow.bind(*common, 0, 0.0)

    @property
    def V(self) -> np.ndarray:
        """A view, until the next backup."""
        return self._values[: self.mdp.n_states]

    @property
    def actions(self) -> np.ndarray:
        return np.maximum(self.tables.picks[: self.mdp.n_states] - self._firsts, 0)

    @actions.setter
    def actions(self, actions: np.ndarray) -> None:
        old = self._firsts + self.actions
        self.tables.ceilings[old] = np.where(self.mdp.terminal, -np.inf, np.inf)
        self._pick(actions)

    def improve_first(self) -> tuple[float, float, int]:
        """`improve` from V = 0, where Q is the reward."""
        self.V[:] = self.tables.policy.rewards[self._firsts + self.actions]
        live = self.V[~self.mdp.terminal]
        return live.min(), live.max(), len(live)

    def improve(self, margin: float) -> tuple[float, float, int]:
        """V ← max Q. Returns the least and the greatest change, and the number of new actions,
        each of which must win by `margin`."""
        old, new = self._values, self._spare
        self._follow(self.tables, 0.0, old, new, 1, 0.0)
        low, high, n_new, n_tried = self._improve(self.tables, self.offset, old, new, margin)
        self._values, self._spare = new, old
        self.n_sweeps += self._scanning + 4 * n_tried / self.mdp.n_states
        return low, high, n_new

    def follow(self, n_sweeps: int, enough: float) -> tuple[float, float]:
        """V ← r + γ·P·V under `actions`, until the changes spread by at most `enough`.

        Returns the last spread, and the factor by which a sweep has lately shrunk it.
        """
        arguments = self.tables, self.offset, self._values, self._spare, n_sweeps, enough
        taken, spread, rate = self._follow(*arguments)
        self.n_sweeps += taken
        if taken % 2:
            self._values, self._spare = self._spare, self._values
        return spread, rate

    def centre(self) -> None:
        """Without episodes only differences in V matter. Move its level into the offset, since
        small numbers round less."""
        if not self.episodic:
            V = self.V
            level = float(V.min() + V.max()) / 2
            V -= level
            V[self.mdp.terminal] = 0
            self.offset += level * (1 - self.mdp.gamma)

    def _pick(self, actions: np.ndarray) -> None:
        pairs, terminal = self._firsts + actions, self.mdp.terminal
        self.tables.picks[: len(pairs)] = np.where(terminal, NO_ROW, pairs)
        self.tables.ceilings[pairs] = -np.inf


@inline
def sweep(tables: Tables, offset: float, V: np.ndarray, out: np.ndarray) -> tuple[float, float]:
    """Back up the policy, and return the least and the greatest change of a non-terminal state."""
    back_up_long_rows(tables.policy, tables.gamma, V)
    fall = rise = nothing = zeros() - np.inf
    for first in range(0, len(V), WIDEST):
        old, new = load(V, first), back_up(tables.policy, first // WIDEST, tables.gamma, V) - offset
        store(out, first, if_at_least(new, _FINITE, new, tables.gamma * old))
        fall, rise = (
            larger(fall, if_at_least(new, _FINITE, old - new, nothing)),
            larger(rise, new - old),
        )
    return -highest(fall), highest(rise)


@Kernel
def _follow(
    tables: Tables, offset: float, V: np.ndarray, out: np.ndarray, n_sweeps: int, enough: float
) -> tuple[int, float, float]:
    pack(tables.policy, tables.picks)
    taken, spread, before, earlier = 0, np.inf, np.inf, np.inf
    while taken < n_sweeps and spread > enough:
        low, high = sweep(tables, offset, V, out)
        earlier, before = before, spread
        spread = max(-low, high) if tables.episodic else (high - low) / 2
        V, out, taken = out, V, taken + 1
    return taken, spread, np.sqrt(spread / earlier)


@Kernel
def _improve(
    tables: Tables, offset: float, V: np.ndarray, out: np.ndarray, margin: float
) -> tuple[float, float, int, int]:
    n_new, n_tried = maximise(tables, V, out, margin)
    low, high = np.inf, -np.inf
    for state in range(len(V)):
        if tables.picks[state] != NO_ROW:
            out[state] -= offset
            low, high = min(low, out[state] - V[state]), max(high, out[state] - V[state])
    return low, high, n_new, n_tried


@inline
def maximise(tables: Tables, V: np.ndarray, out: np.ndarray, margin: float) -> tuple[int, int]:
    """Raise `out` from the policy's backup to max Q.

    Returns the number of new picks, and of other pairs that were backed up. With a negative
    `margin`, the first of equally good actions is picked.
    """
    rise, size = zeros() - (0.0 if tables.episodic else np.inf), zeros()
    for first in range(0, len(V), WIDEST):
        now, is_live = load(V, first), load(tables.policy.bases, first)
        change = now - load(tables.last, first)
        rise = larger(
            rise, change if tables.episodic else if_at_least(is_live, _FINITE, change, rise)
        )
        size = larger(size, larger(now, 0.0 - now))
        store(tables.last, first, now)
    rounding = 4 * EPSILON * (abs(tables.drift[0]) + highest(size))
    tables.drift[0] += tables.gamma * highest(rise) + rounding
    n_new = n_tried = n_listed = 0
    pairs, states = tables.listed[0], tables.listed[1]
    for state in range(len(V)):
        if tables.picks[state] != NO_ROW:
            bar, pair = out[state] - tables.drift[0], state * tables.n_actions
            while pair < (state + 1) * tables.n_actions:  # with no branch to mispredict
                pairs[np.uint64(n_listed)], states[np.uint64(n_listed)] = pair, state
                n_listed += tables.ceilings[np.uint64(pair)] >= bar
                pair += 1
        if n_listed >= _LISTED or state == len(V) - 1:
            n_new += _challenge(tables, n_listed, V, out, margin)
            n_tried, n_listed = n_tried + n_listed, 0
    return n_new, n_tried


@inline
def _challenge(tables: Tables, n_listed: int, V: np.ndarray, out: np.ndarray, margin: float) -> int:
    pairs, states, drift, n_new = tables.listed[0], tables.listed[1], tables.drift[0], 0
    for k in range(n_listed):
        fetch(tables.policy.rows, pairs[np.uint64(min(k + 8, n_listed - 1))])
        pair, state = np.uint64(pairs[k]), np.uint64(states[k])
        value = tables.policy.rewards[pair] + tables.gamma * dot(tables.policy.rows, pair, V)
        tables.ceilings[pair] = value - drift
        if value < out[state]:
            continue
        best, pick, out[state] = out[state], tables.picks[state], value
        if value > best + max(margin, 0.0) or (margin < 0 and pairs[k] < pick):
            n_new += pick == tables.policy.picks[state]
            tables.ceilings[pick], tables.ceilings[pair] = best - drift, -np.inf
            tables.picks[state] = pairs[k]
    return n_new
