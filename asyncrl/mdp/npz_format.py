"""Models in `.npz` files: ours, or a user's own `np.savez(path, P=…, R=…)`."""

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

from asyncrl.files import PathLike, archive, labels
from asyncrl.mdp.transitions import Transitions

if TYPE_CHECKING:
    from asyncrl.mdp.model import FiniteMDP

_TABLES = ("initial", "terminal", "action_mask", "reward_std")
_LABELS = ("state_labels", "action_labels")


def write(path: PathLike, mdp: FiniteMDP) -> None:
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
            **{name: labels.from_json(header[name]) for name in _LABELS},
        }


def _to_json(names: Sequence[Hashable]) -> list[Any] | None:
    if isinstance(names, range):
        return None
    stored = [labels.to_json(name) for name in names]
    for name, kept in zip(names, stored, strict=True):
        if labels.from_json(kept) != name:
            raise ValueError(
                f"cannot save the label {name!r}: use text, numbers, and tuples or frozensets "
                "of them"
            )
    return stored
