"""Between a frame's numbered states and the labels that users know them by."""

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING

import numpy as np
from gymnasium.spaces import Discrete

from asyncrl.frames.base import Frame
from asyncrl.problem import Problem
from asyncrl.spaces import Numbering
from asyncrl.trajectory import Trajectory

if TYPE_CHECKING:
    from pandas import DataFrame


def policy_by_label(frame: Frame) -> dict[Hashable, Hashable]:
    """For the non-terminal states of a known model, and otherwise for the states acted in."""
    names, snapshot, mdp = frame.states.names, frame.snapshot(), frame.problem.mdp
    [states] = np.nonzero(snapshot.visits.any(axis=1) if mdp is None else ~mdp.terminal)
    actions = frame.actions.names(range(frame.actions.size))
    chosen = (actions[action] for action in frame.policy(snapshot)[states].argmax(axis=1))
    return dict(zip(names(states), chosen, strict=True))


def to_dataframe(frame: Frame) -> DataFrame:
    import pandas as pd

    snapshot, policy = frame.snapshot(), policy_by_label(frame)
    states = frame.states.names(range(frame.states.size))
    actions = pd.Series([policy.get(state) for state in states], dtype=object)
    visits = snapshot.visits.sum(axis=1).astype(np.int64)
    columns = {"action": actions, "value": frame.values(snapshot), "visits": visits}
    return pd.DataFrame({"state": states, **columns})


def leans_on_untried(frame: Frame) -> bool:
    """Whether π prefers an action never tried, in a state that has been visited often."""
    if "pi" not in frame.logged:
        return False
    pi, visits = frame.state["pi"], frame.state["visits"]
    is_familiar = visits.sum(axis=1) >= 20 * frame.actions.size
    return bool(((pi[is_familiar] * (visits[is_familiar] == 0)).sum(axis=1) > 0.99).any())


def renumbered(log: Trajectory, problem: Problem) -> Trajectory:
    """The log with the problem's numbers in place of labels."""
    states = _wanted(problem.states, log.state_labels, "states")
    actions = _wanted(problem.actions, log.action_labels, "actions")
    return log if states is None and actions is None else log.renumbered(states, actions)


def _wanted(
    numbering: Numbering | None, logged: Sequence[Hashable] | None, what: str
) -> Sequence[Hashable] | None:
    if logged is None or (numbering and numbering.labels):
        return numbering.labels if numbering else None
    if numbering is None or not isinstance(numbering.space, Discrete) or numbering.space.start:
        raise ValueError(f"the log's {what} have labels, and this agent's have none to match them")
    return range(numbering.size)
