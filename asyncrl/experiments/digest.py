"""A hash of an agent and its problem, so that a sweep resumes only the same experiment."""

import hashlib
import inspect
from typing import Any

import numpy as np
from scipy import sparse

from asyncrl.agents import Agent
from asyncrl.wrappers import layers


def digest(agent: Agent) -> str:
    """Tells apart anything that would change a fresh agent's runs."""
    core, world, hashed = agent.core, agent.core.world, hashlib.sha256()
    mdp, encoding = world.mdp, getattr(core, "encoding", None)
    if mdp is None:
        options = getattr(getattr(world.env, "spec", None), "kwargs", None)
        problem = [world.name, options, [type(layer) for layer in layers(world.env)]]
    else:
        problem = [*mdp.transitions, mdp.initial, mdp.reward_std]
    tables = [core.table.tobytes(), encoding and encoding.matrix, core.parameters()]
    settings = [agent.arguments(), agent.engine, world.n_envs, world.time_limit]
    _feed(hashed, [*settings, problem, tables], depth=0)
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
        code, used = value.__code__, inspect.getclosurevars(value)
        return [code.co_code, code.co_consts, value.__defaults__, used.nonlocals, used.globals]
    if isinstance(value, Agent):
        return [value.core.parameters()]
    if hasattr(value, "get_parameters"):  # a Stable-Baselines3 model
        return [tensor.cpu().numpy() for tensor in value.policy.state_dict().values()]
    if inspect.ismodule(value) or inspect.isclass(value):
        return [value.__name__]
    return [type(value).__name__, getattr(value, "__dict__", None)]
