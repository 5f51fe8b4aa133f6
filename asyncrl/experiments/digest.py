"""Hashes of a sweep's settings, so that a folder is resumed only by the same experiment.

What cannot be shown to be the same is not the same: an object is hashed by all that it holds, and a
user's function or class by its code and the globals that it names.
"""

import copyreg
import functools
import hashlib
import inspect
import site
import sys
import uuid
import warnings
from collections.abc import Iterator
from types import CodeType, ModuleType
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv
from numba.extending import is_jitted
from scipy import sparse

from asyncrl.agents import Agent
from asyncrl.experiments.plan import Plan
from asyncrl.jit.fingerprint import globals_used

# Gymnasium's generators, which each run seeds, and the clocks of its and SB3's monitors.
_IRRELEVANT = {"_np_random", "_np_random_seed", "t_start", "episode_start_time"}
_INSTALLED = (*site.getsitepackages(), site.getusersitepackages())


class Digests:
    def __init__(self, plan: Plan) -> None:
        self._plan, self._seen = plan, dict[int, tuple[Any, str]]()
        self._has_warned = False
        self._problem, again = (self._hash(_problem(plan)) for _ in range(2))
        if self._problem != again:
            self._warn("its environment is not the same each time that it is made")

    def of(self, agent: Agent, setting: int) -> str:
        """Changes with anything that would change the runs of this setting's fresh agent."""
        given = self._plan.settings[setting].arguments
        return self._hash([self._problem, type(agent), agent.arguments(), given])

    def of_measurements(self) -> str:
        return self._hash(
            [self._plan.metrics, self._plan.eval_episodes, self._plan.keeps_parameters]
        )

    def _hash(self, value: Any) -> str:
        try:
            return self._digest(value)
        except Exception as error:  # as from pickling an open file or a handle on a simulator
            self._seen.clear()  # of what was left half-hashed
            self._warn(f"it holds something that cannot be compared ({error})")
            return uuid.uuid4().hex

    def _warn(self, reason: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            warnings.warn(
                f"this sweep will be saved, but cannot be resumed: {reason}", stacklevel=2
            )

    def _digest(self, value: Any) -> str:
        if type(value) in (bool, int, float, complex, str, type(None)):
            return repr(value)
        if id(value) not in self._seen:
            self._seen[id(value)] = value, "cycle"  # kept alive, so that its id is not used again
            hashed = hashlib.sha256(type(value).__name__.encode())
            if isinstance(value, bytes | bytearray):
                hashed.update(value)
            else:
                digests = [self._digest(part) for part in _parts(value)]
                is_unordered = isinstance(value, set | frozenset)
                hashed.update(" ".join(sorted(digests) if is_unordered else digests).encode())
            self._seen[id(value)] = value, hashed.hexdigest()[:32]
        return self._seen[id(value)][1]


def _problem(plan: Plan) -> Any:
    """A known model says all that there is to say, whatever state its environment is in."""
    problem = plan.make_problem()
    if problem.mdp is None:
        return problem.adapter.env
    return [problem.mdp, problem.benchmark, *problem.model[1:], problem.adapter.n_envs]


def _parts(value: Any) -> Any:
    if type(value) in (list, tuple) or isinstance(value, set | frozenset):
        return value
    if type(value) is dict:
        return [part for item in value.items() for part in item]
    if isinstance(value, np.ndarray):
        contents = value.tolist() if value.dtype.hasobject else value.tobytes()
        return [str(value.dtype), value.shape, contents]
    if sparse.issparse(value):
        return [value.shape, *sparse.find(value)]
    if isinstance(value, CodeType):
        return [value.co_code, value.co_names, value.co_varnames, value.co_consts]
    if isinstance(value, ModuleType):
        return [value.__name__, *([] if _is_library(value.__name__) else _members(value))]
    if inspect.isfunction(value) or inspect.isclass(value):
        return _definition(value)
    if isinstance(value, property | functools.cached_property | staticmethod | classmethod):
        return [getattr(value, name, None) for name in ("fget", "fset", "func", "__func__")]
    if isinstance(value, Agent):
        return [type(value), value.arguments(), value.get_parameters()]
    if isinstance(value, AsyncVectorEnv):  # its copies are out of reach, but not their makers
        return [type(value), value.autoreset_mode, [make() for make in value.env_fns]]
    if is_jitted(value):
        return [value.py_func]
    if hasattr(value, "get_vec_normalize_env"):  # a Stable-Baselines3 model
        statistics = getattr(value.get_vec_normalize_env(), "obs_rms", None)
        exploration = getattr(value, "exploration_rate", None)
        return [type(value), dict(value.policy.state_dict()), exploration, statistics]
    if hasattr(value, "detach"):  # a PyTorch tensor, whose pickle holds its address
        return [value.detach().cpu().numpy()]
    return _state(value)


def _definition(value: Any) -> Iterator[Any]:
    module = value.__module__ or ""
    if inspect.isfunction(value):
        yield value.__defaults__, value.__kwdefaults__
        yield [cell.cell_contents for cell in value.__closure__ or ()]
    if _is_library(module):
        package = sys.modules.get(module.partition(".")[0])
        yield module, value.__qualname__, str(getattr(package, "__version__", ""))
    elif inspect.isfunction(value):
        yield value.__code__, list(globals_used(value, _is_library))
    else:
        yield value.__qualname__, value.__bases__, _members(value)


def _members(owner: Any) -> list[tuple[str, Any]]:
    """Without Python's own bookkeeping, which differs between a script and its import."""
    return [
        (name, member)
        for name, member in vars(owner).items()
        if (inspect.isfunction(member) and not name.startswith("__annotate"))
        or not name.startswith(("__", "_abc_", "_is_protocol"))
    ]


def _state(value: Any) -> list[Any]:
    """What a pickle would hold, without what is only cached."""
    reducer = copyreg.dispatch_table.get(type(value))
    reduced = reducer(value) if reducer else value.__reduce_ex__(4)
    if isinstance(reduced, str):
        return [getattr(value, "__module__", None), reduced, getattr(value, "__wrapped__", None)]
    maker, arguments, state, items, pairs = (*reduced, None, None, None)[:5]
    if isinstance(state, dict):
        state = {
            name: member
            for name, member in state.items()
            if not (name in _IRRELEVANT or _is_cached(type(value), name))
        }
    return [type(value), maker, arguments, state, list(items or ()), list(pairs or ())]


def _is_cached(kind: type, name: Any) -> bool:
    return isinstance(getattr(kind, str(name), None), functools.cached_property)


def _is_library(module: str) -> bool:
    """Whether its name and version can stand for its code."""
    package = module.partition(".")[0]
    path = getattr(sys.modules.get(package), "__file__", None) or ""
    is_known = package == "asyncrl" or package in sys.stdlib_module_names
    return package != "__main__" and (is_known or path.startswith(_INSTALLED))
