"""Models in tables (CSV, Parquet or Excel), one row per outcome."""

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from asyncrl import validation
from asyncrl.files import PathLike, archive, tables, write_table
from asyncrl.files.header import Columns, Header
from asyncrl.files.labels import from_text, refuse_twins
from asyncrl.mdp.transitions import Transitions

if TYPE_CHECKING:
    from asyncrl.mdp.model import FiniteMDP

_REQUIRED = ("state", "action", "next_state", "probability", "reward")
_NAMES = {
    "state": ("s", "from", "from_state", "source", "obs"),
    "action": ("a", "act"),
    "next_state": ("sp", "s'", "s_prime", "s_next", "next_s", "to", "to_state", "next_obs"),
    "probability": ("p", "prob"),
    "reward": ("r",),
    "terminated": ("done",),
    "initial": (),
    "gamma": (),
    "reward_std": (),
}


def read(path: PathLike, columns: Columns | None = None) -> dict[str, Any]:
    """FiniteMDP's arguments. `columns` maps our names to the file's."""
    header = Header(_NAMES, _REQUIRED, columns)
    with archive.blame(path):
        return _arguments(tables.Table.read(path, header, as_text=_REQUIRED[:3]))


def write(path: PathLike, mdp: FiniteMDP) -> None:
    states, actions = _cells(mdp.state_labels), _cells(mdp.action_labels)
    lists, shape = mdp.transitions, mdp.action_mask.shape
    # Rows without an outcome fix the order of the labels, and name the terminal states.
    declared = np.zeros(shape, bool)
    declared[0], declared[:, 0] = True, mdp.terminal | (np.arange(shape[0]) == 0)
    [bare] = np.nonzero(declared.ravel() & (lists.counts == 0))
    pairs = lists.spread(np.arange(declared.size))
    outcomes = pd.DataFrame(
        {
            "next_state": states[lists.next_states],
            "probability": lists.probabilities,
            "reward": lists.rewards,
            "terminated": lists.terminated,
        },
        index=pairs,
    )
    if len(bare):
        outcomes = pd.concat([outcomes, pd.DataFrame(index=bare)]).sort_index(kind="stable")
    source, action = np.divmod(outcomes.index.to_numpy(), shape[1])
    outcomes.insert(0, "state", states[source])
    outcomes.insert(1, "action", actions[action])
    outcomes["initial"], outcomes["gamma"] = mdp.initial[source], mdp.gamma
    if mdp.reward_std.any():
        outcomes["reward_std"] = mdp.reward_std[source, action]
    write_table(path, outcomes)


def _arguments(table: tables.Table) -> dict[str, Any]:
    texts = {name: table.texts(name) for name in _REQUIRED[:3]}
    real = ~(table.blanks("next_state") & table.blanks("probability"))
    for name, needed in (("state", True), ("action", True), ("next_state", real)):
        if (bad := table.blanks(name) & needed).any():
            table.refuse(bad, f"{name} is empty")
    numbers, states = _number(np.concatenate([texts["state"], texts["next_state"][real]]))
    sources, targets = numbers[: len(table)], numbers[len(table) :]
    moves, actions = _number(texts["action"])
    table.check_spelling(states, ["state", "next_state"])
    table.check_spelling(actions, ["action"])
    shape = (len(states), len(actions))
    pairs = sources * shape[1] + moves

    probabilities = np.where(real, table.numbers("probability", optional=~real), 0.0)
    rewards = table.numbers("reward", optional=~real)
    ended = table.flags("terminated") if "terminated" in table else np.zeros(len(table), bool)
    outcomes = (column[real] for column in (probabilities, rewards, ended))
    lists = Transitions.from_columns(shape[0] * shape[1], pairs[real], targets, *outcomes)
    arguments = {
        "P": lists,
        "R": None,
        "action_mask": lists.counts.reshape(shape) > 0,
        "state_labels": states,
        "action_labels": actions,
        **_optional_arguments(table, sources, pairs, shape),
    }
    table.check_decimal_marks()
    _check_probabilities(table, probabilities, pairs, real)

    if "terminated" in table:  # then only the file says what ends an episode
        described = np.bincount(sources, minlength=shape[0]) > 0
        leads_nowhere, busy = np.zeros((2, len(table)), bool)
        leads_nowhere[real] = ~described[targets] & (probabilities[real] > 0)
        if (bad := leads_nowhere & ~ended).any():
            label = texts["next_state"][bad][0]
            table.refuse(bad, f"next_state {label!r} has no rows, yet terminated is false")
        busy[real] = (targets != sources[real]) | (rewards[real] != 0) | ~ended[real]
        arguments["terminal"] = np.bincount(sources, busy, shape[0]) == 0
        if arguments.get("initial") is not None:
            arguments["terminal"] &= arguments["initial"] == 0
    return arguments


def _check_probabilities(
    table: tables.Table, probabilities: np.ndarray, pairs: np.ndarray, real: np.ndarray
) -> None:
    """The model would refuse these too, but could not say on which line."""
    if (probabilities < 0).any():
        table.refuse(probabilities < 0, "the probability is negative")
    totals = np.bincount(pairs, probabilities)[pairs]
    if (bad := real & (np.abs(totals - 1) > validation.SUM_TOLERANCE)).any():
        state, action = (table.texts(name)[bad][0] for name in ("state", "action"))
        problem = f"the probabilities of state {state}, action {action} sum to {totals[bad][0]:.6g}"
        table.refuse(bad, f"{problem}, not 1")


def _optional_arguments(
    table: tables.Table, sources: np.ndarray, pairs: np.ndarray, shape: tuple[int, int]
) -> dict[str, Any]:
    found: dict[str, Any] = {}
    if "initial" in table:
        start = _per_group(table, "initial", "state", sources, shape[0])
        found["initial"] = start / start.sum() if set(start) == {0, 1} or all(start == 1) else start
        if not start.any():
            found["initial"] = None
    if "gamma" in table and not table.blanks("gamma").all():
        found["gamma"] = _per_group(table, "gamma", "model", np.zeros_like(pairs), 1)[0]
    if "reward_std" in table:
        noise = _per_group(table, "reward_std", "state and action", pairs, shape[0] * shape[1])
        found["reward_std"] = noise.reshape(shape)
    return found


def _per_group(
    table: tables.Table, name: str, group: str, groups: np.ndarray, size: int
) -> np.ndarray:
    """A value that may stand on one row of its group or on all of them."""
    is_flag = any(cell.isalpha() for cell in table.distinct(name)[1])
    cells = table.flags(name) * 1.0 if is_flag else table.numbers(name, optional=True)
    given = ~np.isnan(cells) & (cells != 0)
    values = np.zeros(size)
    values[groups[given][::-1]] = cells[given][::-1]
    if (bad := given & (cells != values[groups])).any():
        table.refuse(bad, f"{name} differs from an earlier line of the same {group}")
    return values


def _number(cells: np.ndarray) -> tuple[np.ndarray, list[Any]]:
    """Whole numbers are sorted; other labels keep the order in which they first appear."""
    codes, texts = pd.factorize(cells)
    labels = [from_text(text) for text in texts]
    if all(isinstance(label, int) for label in labels):
        distinct, merged = np.unique(labels, return_inverse=True)
    else:
        merged, distinct = pd.factorize(np.array(labels, object))
    return merged[codes], distinct.tolist()


def _cells(labels: Sequence[Hashable]) -> np.ndarray:
    """The labels as cells, provided that reading them gives the same labels back."""
    if not isinstance(labels, range):
        refuse_twins(labels)
        returned = _number(np.array([str(label).strip() or "?" for label in labels], object))[1]
        for label, back in zip(labels, returned, strict=False):
            if label != back or len(labels) != len(returned):
                raise ValueError(
                    f"a table cannot keep the label {label!r} as it is and in its place (it holds "
                    "plain text, and whole numbers in rising order): save as .npz instead"
                )
    return np.array(labels, object)
