"""Trajectories as DataFrames and `.csv` files."""

import re
from typing import Any

import numpy as np
import pandas as pd

from asyncrl.files import PathLike, tables
from asyncrl.trajectory.sources import flatten

_REQUIRED = ("obs", "action", "reward", "next_obs", "terminated")
_NUMBERS = ("obs", "action", "reward", "next_obs", "behavior_prob")
_FLAGS = ("terminated", "truncated", "action_mask", "next_action_mask", "episode_start")


def read(path: PathLike) -> dict[str, Any]:
    return _arguments(tables.Table.read(path, _REQUIRED))


def from_dataframe(frame: pd.DataFrame) -> dict[str, Any]:
    return _arguments(tables.Table(frame.dropna(how="all")))


def write(path: PathLike, columns: dict[str, np.ndarray]) -> None:
    if columns["obs"].ndim > 2:
        raise ValueError("a CSV would lose the shape of these observations: save as .npz instead")
    tables.write(path, to_dataframe(columns))


def to_dataframe(columns: dict[str, np.ndarray]) -> pd.DataFrame:
    flat = {}
    for name, column in columns.items():
        if column.ndim == 1:
            flat[name] = column
        else:
            parts = column.reshape(len(column), -1).T
            flat |= {f"{name}_{i}": part for i, part in enumerate(parts)}
    return pd.DataFrame(flat)


def _arguments(table: tables.Table) -> dict[str, Any]:
    found = {}
    for name in (*_NUMBERS, *_FLAGS):
        parse = table.numbers if name in _NUMBERS else table.flags
        pattern = re.compile(rf"{tables.column_key(name)}\d+")
        n_parts = sum(bool(pattern.fullmatch(key)) for key in table.frame.columns)
        if name not in table and n_parts:
            first = 0 if f"{name}_0" in table else 1
            found[name] = np.column_stack([parse(f"{name}_{first + i}") for i in range(n_parts)])
        elif name in table or name in _REQUIRED:
            cells = table.column(name)
            if len(cells) and isinstance(cells.iloc[0], tuple | list | dict | np.ndarray):
                found[name] = np.array([flatten(cell) for cell in cells])
            elif name != "behavior_prob" or (cells.notna() & (cells != "")).any():
                found[name] = parse(name)
    table.check_decimal_marks()
    if "behavior_prob" in found and (bad := found["behavior_prob"] <= 0).any():
        table.refuse(bad, "behavior_prob must be positive, since the action was taken")
    return found
