"""An agent as a JSON header and named arrays."""

import dataclasses
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy import sparse

from asyncrl import spaces, validation
from asyncrl.agents.core import Core, copy_into
from asyncrl.aliases import Arrays
from asyncrl.loops.kernels import NOWHERE
from asyncrl.schedules import PowerLaw, ScaledPowerLaw

_SCHEDULES = {kind.__name__: kind for kind in (PowerLaw, ScaledPowerLaw)}
_STORABLE = PowerLaw | np.ndarray | int | float | str | None
_SPARSE_PARTS = ("data", "indices", "indptr")


def pack(core: Core, arguments: dict[str, Any]) -> tuple[dict[str, Any], Arrays]:
    """`arguments` are what the constructor needs to make the same agent again."""
    arrays = core.arrays() | _run_arrays(core)
    if not core.is_finite and core.observations.last is not None:
        arrays["last_observation"] = core.observations.last
    header = {
        "arguments": {name: _encode(name, value, arrays) for name, value in arguments.items()},
        "observation_space": spaces.to_json(core.world.observation_space),
        "action_space": spaces.to_json(core.world.action_space),
    }
    return header, arrays


def can_store(value: Any) -> bool:
    return isinstance(value, _STORABLE) or sparse.issparse(value)


def stored_arguments(header: dict[str, Any], arrays: Arrays) -> tuple[dict[str, Any], list[str]]:
    """The constructor's arguments, and the names of those that were functions."""
    stored = header["arguments"]
    functions = [name for name, value in stored.items() if value == {"function": True}]
    return {k: _decode(k, v, arrays) for k, v in stored.items() if k not in functions}, functions


def stored_spaces(header: dict[str, Any], arrays: Arrays) -> SimpleNamespace:
    found = {name: spaces.from_json(header[name]) for name in ("observation_space", "action_space")}
    if "legal" in arrays:  # the header must not ask for more room than the file accounts for
        sizes = tuple(spaces.Numbering(space, name).size for name, space in found.items())
        validation.shaped("legal", arrays["legal"], sizes)
    return SimpleNamespace(**found)


def check_spaces(header: dict[str, Any], world: Any) -> None:
    for name in ("observation_space", "action_space"):
        if spaces.to_json(getattr(world, name)) != header[name]:
            saved = spaces.from_json(header[name])
            raise ValueError(f"it was saved with the {name} {saved}, not {getattr(world, name)}")


def restore(core: Core, arrays: Arrays) -> None:
    core.restore(arrays)
    streams = core.run.streams
    for name, target in _run_arrays(core).items():
        if name.startswith("tally") or len(arrays[name]) == len(streams):
            copy_into(target, name, arrays)
    validation.indices("the step count", core.run.tally["steps"], 2**62)
    if not core.is_finite:
        resume_stream(core, arrays.get("last_observation"))
        return
    validation.indices("a stream's state", streams["state"], len(core.legal) + 1, NOWHERE)
    if core.mdp is not None:
        streams["state"][core.mdp.terminal[streams["state"]]] = NOWHERE


def resume_stream(core: Core, last_observation: np.ndarray | None) -> None:
    """Give the observation that the first stream stands at a new row in the ring."""
    states = core.run.streams["state"]
    going_on, states[:] = states[0] != NOWHERE, NOWHERE
    if going_on and last_observation is not None:
        states[0] = core.observations.index(last_observation)


def _run_arrays(core: Core) -> Arrays:
    return {
        f"{part}.{name}": records[name]
        for part, records in core.run._asdict().items()
        for name in records.dtype.names
    }


def _encode(name: str, value: Any, arrays: Arrays) -> Any:
    if isinstance(value, PowerLaw):
        return {type(value).__name__: dataclasses.astuple(value)}
    if sparse.issparse(value):
        arrays |= {f"{name}.{part}": getattr(value, part) for part in _SPARSE_PARTS}
        return {"sparse": value.shape}
    if isinstance(value, np.ndarray):
        arrays[name] = value
        return {"array": True}
    if isinstance(value, Path):
        return str(value)
    return value if can_store(value) else {"function": True}


def _decode(name: str, value: Any, arrays: Arrays) -> Any:
    if not isinstance(value, dict):
        return value
    [(kind, content)] = value.items()
    if kind == "sparse":
        validation.shaped("units", arrays["units"], (content[1],))
        parts = tuple(arrays[f"{name}.{part}"] for part in _SPARSE_PARTS)
        return sparse.csr_array(parts, shape=tuple(content))
    return arrays[name] if kind == "array" else _SCHEDULES[kind](*content)
