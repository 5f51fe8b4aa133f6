"""Models in `.npz` files: ours, or a user's own `np.savez(path, P=…, R=…)`."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from asyncrl.files import PathLike, archive
from asyncrl.mdp.transitions import Transitions

_TABLES = ("initial", "terminal", "action_mask", "reward_std")
_LABELS = ("state_labels", "action_labels")


def write(path: PathLike, mdp: Any) -> None:
    header = {"gamma": mdp.gamma} | {name: _to_json(getattr(mdp, name)) for name in _LABELS}
    tables = {name: getattr(mdp, name) for name in _TABLES}
    archive.write(path, "model", header, mdp.transitions._asdict() | tables)


def read(path: PathLike) -> dict[str, Any]:
    """FiniteMDP's arguments."""
    header, arrays = archive.read(path, "model", plain=True)
    if not header:
        known = {"P", "R", "gamma", *_TABLES}
        if not {"P", "R"} <= set(arrays) <= known:
            raise ValueError(
                f"{path} is not a model: it holds {sorted(arrays)}, and a model has P and R, and "
                f"optionally gamma, {', '.join(_TABLES)}"
            )
        return arrays
    with archive.blame(path):
        return {
            "P": Transitions(*(arrays[name] for name in Transitions._fields)),
            "R": None,
            "gamma": header["gamma"],
            **{name: arrays[name] for name in _TABLES},
            **{name: _from_json(header[name]) for name in _LABELS},
        }


def _to_json(labels: Sequence[Hashable]) -> list[Any] | None:
    return None if isinstance(labels, range) else [_label_to_json(label) for label in labels]


def _label_to_json(label: Any) -> Any:
    label = label.item() if isinstance(label, np.generic) else label
    if type(label) is tuple:
        return [_label_to_json(part) for part in label]
    if type(label) is frozenset:
        return {"frozenset": [_label_to_json(part) for part in label]}
    if label is None or type(label) in (bool, int, float, str):
        return label
    raise ValueError(
        f"cannot save the label {label!r}: use text, numbers, and tuples or frozensets of them"
    )


def _from_json(stored: Any) -> Any:
    if isinstance(stored, dict):
        return frozenset(_from_json(stored["frozenset"]))
    return tuple(map(_from_json, stored)) if isinstance(stored, list) else stored
