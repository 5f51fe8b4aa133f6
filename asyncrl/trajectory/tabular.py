"""Trajectories as DataFrames and table files."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from asyncrl import validation
from asyncrl.aliases import Arrays
from asyncrl.files import PathLike, labels, write_table
from asyncrl.files.header import Columns, Header
from asyncrl.files.tables import Table
from asyncrl.trajectory import episodes, labelling
from asyncrl.trajectory.labelling import Labels, Unnumbered
from asyncrl.trajectory.sources import flatten

_NAMES = {
    "obs": ("state", "s", "observation", "observations"),
    "action": ("a", "act", "actions"),
    "reward": ("r", "rew", "rewards"),
    "next_obs": (
        *("next_state", "sp", "s'", "s_prime", "s_next", "next_s", "ns", "state_next", "new_state"),
        *("next_observation", "next_observations", "obs_next"),
    ),
    "terminated": ("done", "terminal", "is_terminal", "dones", "terminals", "terminations"),
    "truncated": ("timeout", "timeouts", "truncations"),
    "behavior_prob": ("propensity", "propensity_score", "pscore", "action_prob"),
    "episode": ("episode_id",),
    "time": (),
    **dict.fromkeys(("episode_start", "action_mask", "next_action_mask"), ()),
    **dict.fromkeys(("obs_label", "action_label", "next_obs_label"), ()),
}
_FLAGS = ("terminated", "truncated", "episode_start")
_MASKS = ("action_mask", "next_action_mask")
_MOST_POSITIONS = 10**7


def header(episode: str | None, time: str | None, columns: Columns | None) -> Header:
    named = {name: own for name, own in (("episode", episode), ("time", time)) if own is not None}
    return Header(_NAMES, ("obs", "action", "reward"), {**(columns or {}), **named})


def read(path: PathLike, wanted: Header, last_row: str | None) -> dict[str, Any]:
    return _arguments(Table.read(path, wanted), wanted, last_row)


def from_dataframe(frame: pd.DataFrame, wanted: Header, last_row: str | None) -> dict[str, Any]:
    if not isinstance(frame, pd.DataFrame):
        raise TypeError(f"expected a DataFrame, not {type(frame).__name__}")
    if any(name is not None and name not in frame for name in frame.index.names):
        frame = frame.reset_index()
    return _arguments(Table(frame, wanted), wanted, last_row)


def write(path: PathLike, columns: Arrays, states: Labels | None, actions: Labels | None) -> None:
    if columns["obs"].ndim > 2:
        raise ValueError("a table would lose the shape of these observations: save as .npz instead")
    for known in (states, actions):
        if isinstance(known, Unnumbered):
            labels.refuse_twins(known)
    write_table(path, to_dataframe(columns, states, actions))


def to_dataframe(columns: Arrays, states: Labels | None, actions: Labels | None) -> pd.DataFrame:
    """Text is shown as text. Positions in a model stay, and their labels get further columns."""
    flat, beside = {}, {}
    for name, column in columns.items():
        known = {"obs": states, "next_obs": states, "action": actions}.get(name)
        if isinstance(known, Unnumbered):
            flat[name] = pd.Series(known).to_numpy()[column]
        elif column.ndim == 1:
            flat[name] = column
            if known is not None:
                beside[f"{name}_label"] = np.array([str(x) for x in known], object)[column]
        else:
            parts = column.reshape(len(column), -1).T
            flat |= {f"{name}_{i}": part for i, part in enumerate(parts)}
    return pd.DataFrame(flat | beside)


def _arguments(table: Table, wanted: Header, last_row: str | None) -> dict[str, Any]:
    flags = {name: table.flags(name) for name in _FLAGS if name in table}
    # Without next_obs, a row with no action shows where the row before it led.
    is_final = _blanks(table, "action") & ("next_obs" not in table)
    may_end = flags.get("terminated", np.full(len(table), last_row == "terminated"))
    optional = {"obs": np.False_} | ({"next_obs": may_end} if "next_obs" in table else {})
    found, states = _elements(table, optional)
    moves, actions = _elements(table, {"action": is_final})
    found |= moves | flags | {"reward": table.numbers("reward", optional=is_final)}
    if "next_obs" in table and (blank := _blanks(table, "next_obs")).any():
        found["next_obs"][blank] = found["obs"][blank]
        found["terminated"] = flags.get("terminated", blank)
    if "behavior_prob" in table and not table.blanks("behavior_prob").all():
        found["behavior_prob"] = chances = table.numbers("behavior_prob", optional=is_final)
        if (bad := ((chances <= 0) | (chances > 1 + validation.SUM_TOLERANCE)) & ~is_final).any():
            table.refuse(
                bad, "behavior_prob must be positive, since the action was taken, and at most 1"
            )
    for name in (name for name in _MASKS if name in table):
        if isinstance(actions, Unnumbered):
            raise ValueError(
                f"{name} needs numbered actions: drop it with columns={{{name!r}: None}}"
            )
        parts = table.parts(name)
        found[name] = (
            _cells(table, name)
            if _holds_vectors(table, name)
            else np.column_stack([table.flags(part) for part in parts])
        )
    found = episodes.arrange(table, wanted, found, is_final, last_row)
    table.check_decimal_marks()
    return found | {"state_labels": states, "action_labels": actions}


def _elements(table: Table, optional: dict[str, Any]) -> tuple[Arrays, Labels | None]:
    """Columns of states or of actions, which may be blank where `optional`, and their labels."""
    for name, allowed in optional.items():
        if (bad := _blanks(table, name) & ~allowed).any():
            table.refuse(bad, f"{name} is missing")
    if len({len(table.parts(name)) for name in optional}) > 1:
        raise ValueError("obs and next_obs must have as many columns as each other")
    if any(_holds_vectors(table, name) for name in optional):
        return _from_cells(table, list(optional))
    if all(table.is_numeric(part) for name in optional for part in table.parts(name)):
        found = {name: _numbers(table, name, allowed) for name, allowed in optional.items()}
        return found, _labels_beside(table, found)
    codes, names = {}, {}
    for name in optional:
        codes[name], names[name] = _texts(table, name)
    parts = [part for name in optional for part in table.parts(name)]
    if len(parts) == len(optional) and any(table.column(x).dtype.kind == "f" for x in parts):
        # Beside a column that pandas has read as numbers, "0.50" must be 0.5 too.
        names = {name: [x and labels.spelling(x) for x in own] for name, own in names.items()}
    known = labelling.in_order(x for each in names.values() for x in each if x is not None)
    for alike in zip(*(table.parts(name) for name in optional), strict=True):
        spellings = [cell for part in alike for cell in table.distinct(part)[1]]
        table.check_spelling(spellings, list(alike))
    return {name: labels.find(names[name], known)[codes[name]] for name in optional}, known


def _numbers(table: Table, name: str, optional: Any) -> np.ndarray:
    parts = [
        column.to_numpy()
        if (column := table.column(part)).dtype == np.int64
        else np.nan_to_num(table.numbers(part, optional))
        for part in table.parts(name)
    ]
    is_vector = len(parts) > 1 or table.title(name).endswith("_0")
    return np.column_stack(parts) if is_vector else parts[0].copy()


def _texts(table: Table, name: str) -> tuple[np.ndarray, list[Hashable]]:
    """Each row's place in a list of labels, where a blank is None. Several columns make a tuple."""
    parts = [table.distinct(part) for part in table.parts(name)]
    names = [[labels.from_text(cell) if cell else None for cell in cells] for _, cells in parts]
    if len(parts) == 1:
        return parts[0][0], list(names[0])
    rows, places = labelling.distinct(np.column_stack([codes for codes, _ in parts]))
    joined = [tuple(own[i] for own, i in zip(names, row, strict=True)) for row in rows]
    return places, [None if None in label else label for label in joined]


def _blanks(table: Table, name: str) -> np.ndarray:
    if _holds_vectors(table, name):
        return table.column(name).isna().to_numpy()
    return np.any([table.blanks(part) for part in table.parts(name)], axis=0)


def _holds_vectors(table: Table, name: str) -> bool:
    column = table.column(table.parts(name)[0])
    first = (
        next((cell for cell in column if not pd.api.types.is_scalar(cell) or pd.notna(cell)), None)
        if column.dtype == object
        else None
    )
    return isinstance(first, tuple | list | dict | np.ndarray)


def _cells(table: Table, name: str) -> np.ndarray:
    return np.array([flatten(cell) for cell in table.column(name)])


def _from_cells(table: Table, names: list[str]) -> tuple[Arrays, Labels | None]:
    """Cells that each hold a whole tuple, list or dict. A blank one is filled in later."""
    columns = {name: table.column(name) for name in names}
    example = next(iter(columns[names[0]].dropna()))
    cells = {
        name: [
            example if blank else cell for cell, blank in zip(column, column.isna(), strict=True)
        ]
        for name, column in columns.items()
    }
    if labelling.is_text(cells[names[0]]):
        codes, known = labelling.encode("labels", None, **cells)
        return dict(zip(names, codes, strict=True)), known
    return {name: np.array([flatten(cell) for cell in cells[name]]) for name in names}, None


def _labels_beside(table: Table, found: Arrays) -> Labels | None:
    """The labels that `to_dataframe` wrote next to positions, if that is what these are."""
    if not all(f"{name}_label" in table and found[name].ndim == 1 for name in found):
        return None
    named: set[tuple[Any, str]] = set()
    for name, positions in found.items():
        codes, cells = table.distinct(f"{name}_label")
        rows = labelling.distinct(np.column_stack([positions, codes]))[0]
        named |= {(position, cells.iloc[int(code)]) for position, code in rows.tolist()}
    known = {position: labels.from_text(cell) for position, cell in named if cell}
    is_one_to_one = len(known) == len(set(known.values())) == sum(bool(cell) for _, cell in named)
    if not known or not is_one_to_one or any(x % 1 or not 0 <= x < _MOST_POSITIONS for x in known):
        return None
    size = int(max(column.max() for column in found.values())) + 1
    return tuple(known.get(position, f"(number {position})") for position in range(size))
