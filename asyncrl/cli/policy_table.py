"""A policy in a `.csv`: the columns state and action, and optionally probability."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from asyncrl import validation
from asyncrl.files import PathLike
from asyncrl.files.header import Header
from asyncrl.files.tables import Table
from asyncrl.mdp import FiniteMDP
from asyncrl.trajectory import Trajectory


def read(path: PathLike, mdp: FiniteMDP | None) -> np.ndarray:
    """With a model, cells are its labels; without one, numbers. An empty action is skipped."""
    table = Table.read(
        path, Header({"state": (), "action": (), "probability": ()}, ("state", "action"))
    )
    acts = table.texts("action") != ""
    states = _numbers(table, "state", mdp.state_labels if mdp else None, np.ones(len(table), bool))
    actions = _numbers(table, "action", mdp.action_labels if mdp else None, acts)
    shape = mdp.action_mask.shape if mdp else (states.max() + 1, actions.max() + 1)
    validation.fits_in_memory(f"a policy for {shape[0]:,} states", 32.0 * shape[0] * shape[1])
    chances = table.numbers("probability", optional=~acts) if "probability" in table else acts * 1.0
    table.check_decimal_marks()
    policy = np.zeros(shape)
    np.add.at(policy, (states[acts], actions[acts]), chances[acts])
    totals = policy.sum(axis=1)[states]
    if (bad := acts & (np.abs(totals - 1) > validation.SUM_TOLERANCE)).any():
        table.refuse(bad, f"this state's probabilities sum to {totals[bad][0]:.6g}, not 1")
    return policy


def _numbers(
    table: Table, name: str, labels: Sequence[Any] | None, needed: np.ndarray
) -> np.ndarray:
    if labels is None or isinstance(labels, range):
        numbers = np.where(needed, table.numbers(name, optional=~needed), 0)
        known = (numbers % 1 == 0) & (numbers >= 0) & (numbers < (len(labels) if labels else 2**31))
    else:
        by_text = {str(label): number for number, label in enumerate(labels)}
        numbers = np.where(needed, [by_text.get(text, -1) for text in table.texts(name)], 0)
        known = numbers >= 0
    if not known.all():
        table.refuse(~known, f"unknown {name} {table.texts(name)[~known][0]!r}")
    return numbers.astype(np.int64)


def widened(policy: np.ndarray, log: Trajectory) -> np.ndarray:
    """Room for the states and actions that only the log names, which a file cannot know of."""
    needed = int(max(log.obs.max(), log.next_obs.max())) + 1, int(log.action.max()) + 1
    shape = np.maximum(policy.shape, needed)
    validation.fits_in_memory(f"a policy for {shape[0]:,} states", 32.0 * shape[0] * shape[1])
    return np.pad(policy, [(0, extra) for extra in shape - policy.shape])
