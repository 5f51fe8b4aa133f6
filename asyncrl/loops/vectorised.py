"""The driver that steps a Gymnasium vector environment or a Stable-Baselines3 VecEnv."""

from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode

from asyncrl import validation
from asyncrl.loops import kernels
from asyncrl.loops.kernels import Batch
from asyncrl.loops.port import Port
from asyncrl.loops.world import World


class _Outcome(NamedTuple):
    """One step of every copy, with the libraries' ways of resetting ironed out."""

    obs: Any  # where each copy stands now
    masks: Any
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    real: np.ndarray  # False where the step was only a reset
    finals: dict[int, tuple[Any, Any]]  # the true next obs and mask of copies already reset


class VectorStepper:
    def __init__(self, world: World, port: Port, horizon: int | None, seed: int) -> None:
        kind = _VecEnv if world.is_vec_env else _GymVector
        self._copies = kind(world.env, wants_masks=world.mdp is None)
        self._port, self._seed = port, seed
        # Copies cannot be reset singly, so a model with traps restarts all of them together.
        self._horizon = horizon if horizon and world.time_limit is None else kernels.NO_LIMIT
        self._states: np.ndarray | None = None
        self._actions, self._age, self._n_resets = np.zeros(world.n_envs, np.int64), 0, 0
        self._choose = kernels.choose_each.bind(
            port.learner, port.run, self._actions, self._actions
        )
        self._replay = kernels.replay.bind(port.learner, port.run, Batch.of(*[None] * 9), 0, 0)

    def advance(self, n_steps: int) -> bool:
        """Whole vector steps, until `n_steps` transitions are learned. False on divergence."""
        states, self._states = self._reset() if self._states is None else self._states, None
        port = self._port
        learner, run = port.learner, port.run
        while n_steps > 0:
            port.starts.extend(
                states[(run.streams["state"] < 0) & ~self._copies.resetting].tolist()
            )
            self._choose(learner, run, states, self._actions)
            outcome = self._copies.step(port.actions.elements(self._actions))
            rewards = validation.finite("reward", outcome.rewards, states.shape)
            ended = outcome.terminated.copy()
            ended[list(outcome.finals)] = False
            now = self._locate(outcome.obs, outcome.masks, ended)
            next_states = now.copy()
            for copy, (obs, mask) in outcome.finals.items():
                next_states[copy] = port.observations.index(obs)
                if not outcome.terminated[copy]:
                    port.restrict(int(next_states[copy]), mask)
            self._age += 1
            truncated = outcome.truncated | (self._age >= self._horizon)
            columns = (states, self._actions, rewards, next_states, outcome.terminated, truncated)
            [copies] = np.nonzero(outcome.real)
            batch = Batch.of(
                *(c[copies] for c in columns), np.zeros(len(copies), bool), None, copies
            )
            if not self._replay(learner, run, batch, 0, len(copies)):
                return False
            states = self._reset() if self._age >= self._horizon else now
            n_steps -= len(copies)
        self._states = states
        return True

    def last_step(self) -> dict[str, Any]:
        return self._copies.last_step

    def _reset(self) -> np.ndarray:
        obs, masks = self._copies.reset(None if self._n_resets else self._seed)
        self._port.run.streams["state"] = kernels.NOWHERE
        self._age, self._n_resets = 0, self._n_resets + 1
        return self._locate(obs, masks, np.zeros(len(self._actions), bool))

    def _locate(self, obs: Any, masks: Any, ended: np.ndarray) -> np.ndarray:
        states = np.array(self._port.observations.indices(obs))
        validation.shaped("the vector's observations", states, self._actions.shape)
        if masks is not None:
            self._port.restrict(states[~ended], np.asarray(masks)[~ended])
        return states


class _GymVector:
    def __init__(self, env: Any, wants_masks: bool) -> None:
        self._env, self._wants_masks = env, wants_masks
        # Copies of one class share a metadata dict, so the attribute is the better witness.
        declared = env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        self._mode = AutoresetMode(getattr(env.unwrapped, "autoreset_mode", declared))
        self.resetting = np.zeros(env.num_envs, bool)
        self._source: str | None = None
        self.last_step: dict[str, Any] = {}

    def reset(self, seed: int | None) -> tuple[Any, Any]:
        obs, info = self._env.reset(seed=seed)
        self.resetting[:] = False
        if self._wants_masks:
            self._source = self._find_masks(info)
        return obs, self._masks(info)

    def step(self, actions: Any) -> _Outcome:
        obs, rewards, terminated, truncated, info = self._env.step(actions)
        terminated, truncated = np.asarray(terminated, bool), np.asarray(truncated, bool)
        done, real, masks, finals = terminated | truncated, ~self.resetting, self._masks(info), {}
        if self._mode is AutoresetMode.NEXT_STEP:
            self.resetting = done
        elif done.any():
            if self._mode is AutoresetMode.SAME_STEP:
                last_obs, last_masks = info["final_obs"], None
                if self._source == "info":
                    last_masks = info.get("final_info", {}).get("action_mask")
            else:
                last_obs = list(gym.vector.utils.iterate(self._env.observation_space, obs))
                obs, fresh = self._env.reset(options={"reset_mask": done.copy()})
                last_masks, new_masks = masks, self._masks(fresh)
                masks = None if masks is None else np.where(done[:, None], new_masks, masks)
            for copy in np.flatnonzero(done).tolist():
                finals[copy] = last_obs[copy], None if last_masks is None else last_masks[copy]
        self.last_step = {"actions": actions, "new_obs": obs, "rewards": rewards, "dones": done}
        self.last_step["infos"] = info
        return _Outcome(obs, masks, rewards, terminated, truncated, real, finals)

    def _find_masks(self, info: dict[str, Any]) -> str | None:
        core = self._env.unwrapped
        can_ask = hasattr(core, "call")
        if "action_mask" in info:
            is_taxi = can_ask and all(core.call("has_wrapper_attr", "fickle_passenger"))
            return None if is_taxi else "info"
        return "method" if can_ask and all(core.call("has_wrapper_attr", "action_masks")) else None

    def _masks(self, info: dict[str, Any]) -> Any:
        if self._source == "method":
            return np.array(self._env.unwrapped.call("action_masks"))
        return info.get("action_mask") if self._source else None


class _VecEnv:
    def __init__(self, env: Any, wants_masks: bool) -> None:
        self._env, self._wants_masks = env, wants_masks
        self.resetting = np.zeros(env.num_envs, bool)
        self._source: str | None = None
        self.last_step: dict[str, Any] = {}

    def reset(self, seed: int | None) -> tuple[Any, Any]:
        if seed is not None:
            self._env.seed(seed)
        obs, infos = self._env.reset(), self._env.unwrapped.reset_infos
        if self._wants_masks:
            if "action_mask" in infos[0] and not self._env.has_attr("fickle_passenger"):
                self._source = "info"
            elif self._env.has_attr("action_masks"):
                self._source = "method"
        return obs, self._masks(infos)

    def step(self, actions: Any) -> _Outcome:
        obs, rewards, dones, infos = self._env.step(actions)
        truncated, finals, current = np.zeros(len(dones), bool), {}, list(infos)
        for copy in np.flatnonzero(dones).tolist():
            truncated[copy] = infos[copy].get("TimeLimit.truncated", False)
            mask = infos[copy].get("action_mask") if self._source == "info" else None
            finals[copy] = infos[copy]["terminal_observation"], mask
            current[copy] = self._env.unwrapped.reset_infos[copy]
        self.last_step = {"actions": actions, "new_obs": obs, "rewards": rewards, "dones": dones}
        self.last_step["infos"] = infos
        masks, terminated = self._masks(current), dones & ~truncated
        return _Outcome(obs, masks, rewards, terminated, truncated, ~self.resetting, finals)

    def _masks(self, infos: list[dict[str, Any]]) -> Any:
        if self._source == "method":
            return np.array(self._env.env_method("action_masks"))
        return np.array([info["action_mask"] for info in infos]) if self._source else None
