"""The best policy for a fixed number of steps, by backward induction."""

from __future__ import annotations  # or inspect.signature would need what is imported lazily

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from asyncrl import validation
from asyncrl.exact import chains
from asyncrl.exact.backups import Backups, Tables, maximise, sweep
from asyncrl.exact.blocks import (
    NO_ROW,
    Blocks,
    back_up,
    back_up_long_rows,
    pack,
    whole_blocks,
    zeros,
)
from asyncrl.exact.rows import WORK_PER_CALL
from asyncrl.exact.solution import labelled_frame, labelled_policy
from asyncrl.files import labels
from asyncrl.jit import Kernel
from asyncrl.jit.lanes import WIDEST, if_at_least, larger, load, store
from asyncrl.mdp import FiniteMDP

if TYPE_CHECKING:
    import pandas as pd

_TRIAL = 6, 32  # the fewest and the most periods before the share of skipped actions is measured


@dataclass(frozen=True, eq=False)
class FiniteHorizonSolution:
    """`V[t]` is the best value after t steps, up to the horizon, and `actions[t]` attains it."""

    mdp: FiniteMDP = field(repr=False)
    V: np.ndarray  # (horizon + 1, S)
    actions: np.ndarray  # (horizon, S); among equally good actions, the first

    def policy_at(self, t: int) -> dict[Hashable, Hashable]:
        """The action's label for each non-terminal state's label, after `t` steps."""
        t = validation.count("t", t, high=len(self.actions) - 1)
        return labelled_policy(self.mdp, self.actions[t])

    def to_dataframe(self) -> pd.DataFrame:
        frame = labelled_frame(self.mdp, self.actions, "value", self.V[:-1])
        frame.insert(0, "t", np.arange(len(self.actions)).repeat(self.mdp.n_states))
        return frame


def solve_finite_horizon(
    mdp: FiniteMDP,
    horizon: int,
    gamma: float | None = None,
    final_values: ArrayLike | Mapping[Hashable, float] | None = None,
) -> FiniteHorizonSolution:
    """Maximise the discounted reward of `horizon` steps, plus the final value of the last state.

    `gamma` is by default the model's. `final_values` has a number per state, or is a dict by label
    in which 0 may be left out. An episode that enters a terminal state stays there, unpaid.
    """
    chains.require_model(mdp)
    mdp = mdp if gamma is None else mdp.with_gamma(gamma)
    horizon = validation.count("horizon", horizon)
    final = _final_values(mdp, final_values)
    validation.fits_in_memory(f"a horizon of {horizon:,} steps", 16 * horizon * mdp.n_states)
    moves = mdp.continuation
    if final[mdp.terminal].any():
        lists = mdp.transitions
        chances = np.where(mdp.terminal[lists.next_states], lists.probabilities, moves.data)
        moves = sparse.csr_array((chances, moves.indices, moves.indptr), moves.shape)
    size = whole_blocks(mdp.n_states)
    V, actions = np.empty((horizon + 1, size)), np.empty((horizon, mdp.n_states), np.int64)
    V[-1] = np.pad(final, (0, size - mdp.n_states))
    _induct(mdp, Backups(mdp, moves).tables, V, actions)
    return FiniteHorizonSolution(mdp, V[:, : mdp.n_states], actions)


def _final_values(mdp: FiniteMDP, given: ArrayLike | Mapping[Hashable, float] | None) -> np.ndarray:
    if given is None:
        return np.zeros(mdp.n_states)
    if isinstance(given, Mapping):
        final = np.zeros(mdp.n_states)
        states = labels.positions("final_values names the state", given, mdp.state_labels)
        final[states] = validation.finite("final_values", list(given.values()))
        return final
    return validation.shaped(
        "final_values", validation.finite("final_values", given), (mdp.n_states,)
    )


def _induct(mdp: FiniteMDP, tables: Tables, V: np.ndarray, actions: np.ndarray) -> None:
    """Skip hopeless actions while that pays, and otherwise back up all of them in blocks."""
    n_entries, n_pairs, left = (
        len(tables.policy.rows.weights),
        len(tables.policy.rewards),
        len(actions),
    )
    batch, share = 1 + WORK_PER_CALL // (n_entries + n_pairs), 0.0
    trial = int(np.clip(left // 10, *_TRIAL))
    # Testing a pair costs three entries of a block, and backing one up alone four times as much.
    while left and (left <= _TRIAL[0] or 3 * n_pairs + 4 * share * n_entries < n_entries):
        begin = max(left - min(batch, max(trial, len(actions) - left)), 0)
        n_tried, left = _by_skipping(tables, V, actions, begin, left), begin
        share = n_tried / n_pairs if len(actions) - left >= trial else 0.0
    if left:
        picks = _every_action(mdp)
        blocks = Blocks.empty(tables.policy.rows, tables.policy.rewards, len(picks))
        for end in range(left, 0, -batch):
            _by_blocks(tables, picks, blocks, V, actions, max(end - batch, 0), end, V[-1].copy())


def _every_action(mdp: FiniteMDP) -> np.ndarray:
    """The pairs, in blocks of eight states under one action."""
    table = np.full((whole_blocks(mdp.n_states), mdp.n_actions), NO_ROW)
    legal = mdp.action_mask & ~mdp.terminal[:, None]
    table[: mdp.n_states] = np.where(legal, np.arange(legal.size).reshape(legal.shape), NO_ROW)
    return table.reshape(-1, WIDEST, mdp.n_actions).transpose(0, 2, 1).ravel()


@Kernel
def _by_skipping(tables: Tables, V: np.ndarray, actions: np.ndarray, begin: int, end: int) -> int:
    n_tried = 0
    for t in range(end - 1, begin - 1, -1):
        pack(tables.policy, tables.picks)
        sweep(tables, 0.0, V[t + 1], V[t])
        n_tried = maximise(tables, V[t + 1], V[t], -1.0)[1]
        for state in range(actions.shape[1]):
            actions[t, state] = max(tables.picks[state] - state * tables.n_actions, 0)
    return n_tried


@Kernel
def _by_blocks(
    tables: Tables,
    picks: np.ndarray,
    blocks: Blocks,
    V: np.ndarray,
    actions: np.ndarray,
    begin: int,
    end: int,
    choices: np.ndarray,
) -> None:
    """`choices` is working space."""
    pack(blocks, picks)
    for t in range(end - 1, begin - 1, -1):
        later, now, block = V[t + 1], V[t], 0
        back_up_long_rows(blocks, tables.gamma, later)
        for first in range(0, len(now), WIDEST):
            best, choice, action = zeros() - np.inf, zeros(), zeros()
            for _ in range(tables.n_actions):
                value = back_up(blocks, block, tables.gamma, later)
                choice, best = if_at_least(best, value, choice, action), larger(best, value)
                block, action = block + 1, action + 1.0
            staying = tables.gamma * load(later, first)  # in a terminal state, which has no row
            store(now, first, if_at_least(zeros() - np.inf, best, staying, best))
            store(choices, first, choice)
        for state in range(actions.shape[1]):
            actions[t, state] = np.int32(choices[state])
