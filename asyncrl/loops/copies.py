"""Gymnasium's vector environments and Stable-Baselines3's, with their ways of resetting alike."""

import abc
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode

from asyncrl.aliases import Element
from asyncrl.loops import bearings


class Outcome(NamedTuple):
    obs: Element  # where each copy stands now
    masks: Any
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    finals: dict[int, tuple[Element, Any]]  # the true next obs and mask of copies already reset


class Copies(abc.ABC):
    def __init__(self, env: Any, wants_masks: bool) -> None:
        self._env, self._wants_masks = env, wants_masks
        self._mask_source: str | None = None
        self.resetting = np.zeros(env.num_envs, bool)  # whose next step is only a reset
        self.last_step: dict[str, Any] = {}

    @abc.abstractmethod
    def reset(self, seed: int | None) -> tuple[Element, Any]:
        """The observations, and the masks or None."""

    @abc.abstractmethod
    def step(self, actions: Element) -> Outcome: ...

    @abc.abstractmethod
    def _has(self, name: str) -> bool:
        """Whether every copy has this attribute."""

    @abc.abstractmethod
    def _get(self, name: str) -> Sequence[Any]:
        """The attribute of each copy."""

    def bearings(self) -> list[Any]:
        values = (value for name in self._bearing_names for value in self._get(name))
        return bearings.comparable(values) + bearings.of_layers([self._env.unwrapped])

    @cached_property
    def _bearing_names(self) -> list[str]:
        return [name for name in bearings.OF_A_COPY if self._has(name)]

    def _find_masks(self, info: dict[str, Any]) -> None:
        if not self._wants_masks:
            return
        # Taxi's info only marks actions that do nothing.
        if "action_mask" in info and not self._has("fickle_passenger"):
            self._mask_source = "info"
        elif self._has("action_masks"):
            self._mask_source = "method"

    def _note(self, actions: Element, obs: Element, rewards: Any, dones: Any, infos: Any) -> None:
        self.last_step = {"actions": actions, "new_obs": obs, "rewards": rewards}
        self.last_step |= {"dones": dones, "infos": infos}


class GymnasiumCopies(Copies):
    def __init__(self, env: gym.vector.VectorEnv[Any, Any, Any], wants_masks: bool) -> None:
        super().__init__(env, wants_masks)
        # Copies of one class share a metadata dict, so the attribute is the better witness.
        declared = env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        self._mode = AutoresetMode(getattr(env.unwrapped, "autoreset_mode", declared))

    def reset(self, seed: int | None) -> tuple[Element, Any]:
        obs, info = self._env.reset(seed=seed)
        self.resetting = np.zeros_like(self.resetting)
        self._find_masks(info)
        return obs, self._masks(info)

    def step(self, actions: Element) -> Outcome:
        obs, rewards, terminated, truncated, info = self._env.step(actions)
        terminated, truncated = np.asarray(terminated, bool), np.asarray(truncated, bool)
        done, masks, finals = terminated | truncated, self._masks(info), {}
        if self._mode is AutoresetMode.NEXT_STEP:
            self.resetting = done
        elif done.any():
            if self._mode is AutoresetMode.SAME_STEP:
                last_obs, last_masks = info["final_obs"], None
                if self._mask_source == "info":
                    last_masks = info.get("final_info", {}).get("action_mask")
            else:
                last_obs = list(gym.vector.utils.iterate(self._env.observation_space, obs))
                obs, fresh = self._env.reset(options={"reset_mask": done.copy()})
                last_masks, new_masks = masks, self._masks(fresh)
                masks = None if masks is None else np.where(done[:, None], new_masks, masks)
            for copy in np.flatnonzero(done).tolist():
                finals[copy] = last_obs[copy], None if last_masks is None else last_masks[copy]
        self._note(actions, obs, rewards, done, info)
        return Outcome(obs, masks, rewards, terminated, truncated, finals)

    def _has(self, name: str) -> bool:
        core = self._env.unwrapped
        return hasattr(core, "call") and all(core.call("has_wrapper_attr", name))

    def _get(self, name: str) -> Sequence[Any]:
        return self._env.unwrapped.call(name)

    def _masks(self, info: dict[str, Any]) -> Any:
        if self._mask_source == "method":
            return np.array(self._env.unwrapped.call("action_masks"))
        return info.get("action_mask") if self._mask_source else None


class SB3Copies(Copies):
    def reset(self, seed: int | None) -> tuple[Element, Any]:
        if seed is not None:
            self._env.seed(seed)
        obs, infos = self._env.reset(), self._env.unwrapped.reset_infos
        self._find_masks(infos[0])
        return obs, self._masks(infos)

    def step(self, actions: Element) -> Outcome:
        obs, rewards, dones, infos = self._env.step(actions)
        truncated, finals, current = np.zeros(len(dones), bool), {}, list(infos)
        for copy in dones.nonzero()[0].tolist():
            truncated[copy] = infos[copy].get("TimeLimit.truncated", False)
            mask = infos[copy].get("action_mask") if self._mask_source == "info" else None
            finals[copy] = infos[copy]["terminal_observation"], mask
            current[copy] = self._env.unwrapped.reset_infos[copy]
        self._note(actions, obs, rewards, dones, infos)
        return Outcome(obs, self._masks(current), rewards, dones & ~truncated, truncated, finals)

    def _has(self, name: str) -> bool:
        return self._env.has_attr(name)

    def _get(self, name: str) -> Sequence[Any]:
        return self._env.get_attr(name)

    def _masks(self, infos: Sequence[dict[str, Any]]) -> Any:
        if self._mask_source == "method":
            return np.array(self._env.env_method("action_masks"))
        return np.array([info["action_mask"] for info in infos]) if self._mask_source else None
