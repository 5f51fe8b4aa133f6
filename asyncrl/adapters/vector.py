"""Gymnasium's vector environments and Stable-Baselines3's, with their ways of resetting alike."""

import abc
import copy
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode

from asyncrl import wrappers
from asyncrl.adapters import masks, usage
from asyncrl.adapters.base import Adapter
from asyncrl.aliases import Element, Environment
from asyncrl.envs import FiniteMDPVectorEnv
from asyncrl.spaces import Numbering

type Info = dict[str, Any]
type Infos = Info | Sequence[Info]  # Gymnasium's dict of batches, or a dict for each copy

_DUMMY_VEC_ENV = "stable_baselines3.common.vec_env.dummy_vec_env.DummyVecEnv"
_OBSERVERS = {
    "stable_baselines3.common.vec_env.vec_monitor.VecMonitor",
    "gymnasium.wrappers.vector.common.RecordEpisodeStatistics",
    "gymnasium.wrappers.vector.dict_info_to_list.DictInfoToList",
}


class Outcome(NamedTuple):
    obs: Element  # where each copy stands now
    infos: Infos  # of the same moment
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    finals: dict[int, tuple[Element, Info]]  # the true next obs and info of copies already reset


class Vector(Adapter, abc.ABC):
    can_step = True

    def __init__(self, env: Environment, inner: str) -> None:
        """`inner` is the attribute under which a wrapper keeps what it wraps."""
        super().__init__(env)
        self.n_envs, self._layers = env.num_envs, [env]
        while inner in vars(self._layers[-1]):
            self._layers.append(getattr(self._layers[-1], inner))
        *outer, core = self._layers
        is_native = type(core) is FiniteMDPVectorEnv
        self._visible = [core.single] if is_native else vars(core).get("envs", [])
        name = wrappers.class_name(type(core))
        is_stock = is_native or name == _DUMMY_VEC_ENV or type(core) is gym.vector.SyncVectorEnv
        if is_stock and all(wrappers.class_name(type(each)) in _OBSERVERS for each in outer):
            self.copies = self._visible
        can_be_skipped = not outer and (is_native or name == _DUMMY_VEC_ENV)
        self.why_stepped = None if can_be_skipped else f"a {type(env).__name__} is stepped"
        self.resetting = np.zeros(self.n_envs, bool)  # whose next step is only a reset

    @abc.abstractmethod
    def reset(self, seed: int | None) -> tuple[Element, Infos]: ...

    @abc.abstractmethod
    def step(self, actions: Element) -> Outcome: ...

    @abc.abstractmethod
    def _method_of_copies(self) -> Callable[[], Sequence[masks.Mask]] | None:
        """Calls `action_masks()` in each copy, if they have it."""

    def split(self, obs: Element) -> list[Element]:
        """Each copy's observation."""
        space = gym.vector.utils.batch_space(self.observation_space, self.n_envs)
        return list(gym.vector.utils.iterate(space, obs))

    def mask_reader(self, actions: Numbering) -> masks.MaskReader:
        def parse(batch: Any) -> np.ndarray:
            if isinstance(batch, np.ndarray) and batch.dtype != object:
                return actions.mask(batch, (self.n_envs,))
            everything = np.ones(actions.size, bool)
            return np.array([everything if each is None else actions.mask(each) for each in batch])

        layers = wrappers.layers(self._visible[0]) if self._visible else []
        owner = next((each for each in self._layers if hasattr(type(each), masks.METHOD)), None)
        if owner is None or type(owner) is FiniteMDPVectorEnv:  # whose `info` says the same
            ask = self._method_of_copies()
        else:
            ask, layers = owner.action_masks, [owner]
        return masks.MaskReader(layers, ask, parse, bool(self.attribute("fickle_passenger")))

    def reported_masks(self, infos: Infos) -> tuple[Any, np.ndarray | bool]:
        """What each copy's info holds, or None if none has a mask; and which of them have one."""
        if isinstance(infos, dict):
            given = infos.get(f"_{masks.KEY}", masks.KEY in infos)
            if given is False or (np.all(given) and isinstance(infos[masks.KEY], np.ndarray)):
                return infos.get(masks.KEY), given
        found = [info_of(infos, index).get(masks.KEY) for index in range(self.n_envs)]
        has_mask = [mask is not None for mask in found]
        return (found, np.array(has_mask)) if any(has_mask) else (None, False)

    def usage(self) -> list[object]:
        inside = [layer for env in self._visible for layer in wrappers.layers(env)]
        return usage.of_layers([self._layers[-1], *inside])


class GymnasiumVector(Vector):
    def __init__(self, env: gym.vector.VectorEnv[Any, Any, Any]) -> None:
        super().__init__(env, "env")
        # Copies of one class share a metadata dict, so the attribute is the better witness.
        declared = env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        self._mode = AutoresetMode(getattr(env.unwrapped, "autoreset_mode", declared))

    def attribute(self, name: str) -> Sequence[Any]:
        core = self._layers[-1]
        if type(core) is FiniteMDPVectorEnv:
            return [getattr(core.single, name)] if hasattr(core.single, name) else []
        return core.call(name) if self._has(name) else ()

    def reset(self, seed: int | None) -> tuple[Element, Infos]:
        self.resetting = np.zeros_like(self.resetting)
        return self.env.reset(seed=seed)

    def step(self, actions: Element) -> Outcome:
        obs, rewards, terminated, truncated, infos = self.env.step(actions)
        terminated, truncated = np.array(terminated, bool), np.array(truncated, bool)
        done, finals = terminated | truncated, {}
        if self._mode is AutoresetMode.NEXT_STEP:
            self.resetting = done
        elif self._mode is AutoresetMode.SAME_STEP:
            for index in done.nonzero()[0].tolist():
                info = info_of(infos, index)
                finals[index] = info["final_obs"], info.get("final_info", {})
        elif done.any():
            each = [info_of(infos, index) for index in range(self.n_envs)]
            last = self.split(obs)
            finals = {i: copy.deepcopy((last[i], each[i])) for i in done.nonzero()[0].tolist()}
            rewards = np.array(rewards)  # the reset may write over all that the step returned
            obs, fresh = self.env.reset(options={"reset_mask": done.copy()})
            infos = [info_of(fresh, i) if i in finals else info for i, info in enumerate(each)]
        return Outcome(obs, infos, rewards, terminated, truncated, finals)

    def usage(self) -> list[object]:
        values = (
            value for name in self._asked_of_workers for value in self.env.unwrapped.call(name)
        )
        flags = vars(self._layers[-1]).get("_autoreset_envs")  # made anew by each step
        return [*super().usage(), *usage.comparable(values), usage.Identity(flags)]

    @cached_property
    def _asked_of_workers(self) -> list[str]:
        return [name for name in usage.OF_A_WORKER if not self._visible and self._has(name)]

    def _method_of_copies(self) -> Callable[[], Sequence[masks.Mask]] | None:
        return (lambda: self._layers[-1].call(masks.METHOD)) if self._has(masks.METHOD) else None

    def _has(self, name: str) -> bool:
        core = self._layers[-1]
        return hasattr(core, "call") and all(core.call("has_wrapper_attr", name))


class SB3Vector(Vector):
    def __init__(self, env: Environment) -> None:
        super().__init__(env, "venv")

    def attribute(self, name: str) -> Sequence[Any]:
        return self.env.get_attr(name) if self.env.has_attr(name) else ()

    def batch_actions(self, actions: Numbering, numbers: np.ndarray) -> Element:
        return one_per_copy(actions, numbers)

    def reset(self, seed: int | None) -> tuple[Element, Infos]:
        if seed is not None:
            self.env.seed(seed)
        return self.env.reset(), self._layers[-1].reset_infos

    def step(self, actions: Element) -> Outcome:
        obs, rewards, dones, infos = self.env.step(actions)
        if not len(ended := dones.nonzero()[0]):
            return Outcome(obs, infos, rewards, dones, dones, {})
        truncated, finals, current = np.zeros(len(dones), bool), {}, list(infos)
        for index in ended.tolist():
            truncated[index] = infos[index].get("TimeLimit.truncated", False)
            finals[index] = infos[index]["terminal_observation"], infos[index]
            current[index] = self._layers[-1].reset_infos[index]
        return Outcome(obs, current, rewards, dones & ~truncated, truncated, finals)

    def usage(self) -> list[object]:
        infos = self._layers[-1].reset_infos  # workers send a new tuple after each step or reset
        return [*super().usage(), usage.Identity(infos), *map(usage.Identity, infos)]

    def _method_of_copies(self) -> Callable[[], Sequence[masks.Mask]] | None:
        has_method = self.env.has_attr(masks.METHOD)
        return (lambda: self.env.env_method(masks.METHOD)) if has_method else None


def one_per_copy(actions: Numbering, numbers: np.ndarray) -> Element:
    """Stable-Baselines3's layout, where Gymnasium's has a batch for each part of an action."""
    batch = actions.elements(numbers)
    if isinstance(batch, tuple | dict) and np.ndim(numbers):
        return [actions.elements(number) for number in numbers]
    return batch


def info_of(infos: Infos, index: int) -> Info:
    """One copy's. In Gymnasium's batches, `_key` marks the copies that have `key`."""
    if not isinstance(infos, dict):
        return infos[index]
    return {
        key: info_of(batch, index) if isinstance(batch, dict) else batch[index]
        for key, batch in infos.items()
        if not (key.startswith("_") and key[1:] in infos)
        and (f"_{key}" not in infos or infos[f"_{key}"][index])
    }
