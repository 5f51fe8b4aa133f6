"""A sweep's folder: one file that says what the experiment is, and one per finished batch."""

import hashlib
import inspect
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from asyncrl import validation
from asyncrl.agents import Agent
from asyncrl.experiments.plan import Batch
from asyncrl.files import PathLike, archive
from asyncrl.wrappers import layers

_MANIFEST = "sweep.npz"


def claim(folder: PathLike, description: dict[str, Any]) -> list[Batch]:
    """The batches already done. Refuses a folder that holds another experiment."""
    if not Path(folder, _MANIFEST).exists():
        if any(Path(folder).glob("runs-*.npz")):
            raise ValueError(f"{folder} holds runs but no {_MANIFEST}: use another folder")
        archive.write(Path(folder, _MANIFEST), "sweep", description, {})
    stored, batches = read(folder)
    if different := [key for key, value in description.items() if stored.get(key) != value]:
        raise ValueError(
            f"{folder} holds a different experiment (its {different[0]} differ): use another folder"
        )
    return batches


def add(folder: PathLike, batch: Batch) -> None:
    arrays = {"runs": batch.runs, "diverged": batch.diverged, **batch.curves}
    archive.write(Path(folder, f"runs-{batch.runs[0]:07d}.npz"), "batch of runs", {}, arrays)


def read(folder: PathLike) -> tuple[dict[str, Any], list[Batch]]:
    description, batches = archive.read(Path(folder, _MANIFEST), "sweep")[0], []
    with archive.blame(Path(folder, _MANIFEST)):
        n_runs, n_points = (
            len(description["settings"]) * len(description["seeds"]),
            len(description["steps"]),
        )
    for path in sorted(Path(folder).glob("runs-*.npz")):
        _, arrays = archive.read(path, "batch of runs")
        with archive.blame(path):
            runs = validation.indices("run", arrays.pop("runs"), n_runs)
            diverged = validation.flags("diverged", arrays.pop("diverged"), runs.shape)
            for name, curve in arrays.items():
                validation.shaped(name, curve, (len(runs), n_points))
        batches.append(Batch(runs, diverged, arrays))
    return description, batches


def digest(agent: Agent) -> str:
    """Tells apart anything that would change a fresh agent's runs."""
    core, world, hashed = agent.core, agent.core.world, hashlib.sha256()
    mdp, encoding = world.mdp, getattr(core, "encoding", None)
    if mdp is None:
        spec = getattr(world.env, "spec", None)
        problem = [
            world.name,
            getattr(spec, "kwargs", None),
            [type(layer) for layer in layers(world.env)],
        ]
    else:
        problem = [*mdp.transitions, mdp.initial, mdp.reward_std]
    tables = [core.table.tobytes(), encoding and encoding.matrix, core.parameters()]
    _feed(
        hashed,
        [agent.arguments(), agent.engine, world.n_envs, world.time_limit, problem, tables],
        0,
    )
    return hashed.hexdigest()[:16]


def _feed(hashed: Any, value: Any, depth: int) -> None:
    """By content, never by address. The depth bounds the walk through a function's closure."""
    if sparse.issparse(value):
        value = [value.data, value.indices.astype(np.int64), value.indptr.astype(np.int64)]
    if isinstance(value, np.ndarray | bytes):
        hashed.update(value if isinstance(value, bytes) else np.ascontiguousarray(value).tobytes())
    elif isinstance(value, int | float | str | np.generic | None):
        hashed.update(repr(value).encode())
    elif depth < 8:
        for part in _parts(value):
            _feed(hashed, part, depth + 1)


def _parts(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return [*value.items()]
    if isinstance(value, list | tuple):
        return [*value]
    if inspect.isfunction(value):
        used = inspect.getclosurevars(value)
        return [
            value.__code__.co_code,
            value.__code__.co_consts,
            value.__defaults__,
            used.nonlocals,
            used.globals,
        ]
    if isinstance(value, Agent):
        return [value.core.parameters()]
    if hasattr(value, "get_parameters"):  # a Stable-Baselines3 model
        return [tensor.cpu().numpy() for tensor in value.policy.state_dict().values()]
    if inspect.ismodule(value) or inspect.isclass(value):
        return [value.__name__]
    return [type(value).__name__, getattr(value, "__dict__", None)]
