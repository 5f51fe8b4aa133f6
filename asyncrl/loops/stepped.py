"""The driver that steps one Gymnasium environment from Python."""

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from asyncrl import wrappers
from asyncrl.loops import bearings, kernels
from asyncrl.loops.driver import Driver, Port
from asyncrl.loops.world import World
from asyncrl.validation import MAX_MAGNITUDE


class Stepper(Driver):
    """`horizon` cuts episodes short on top of the environment's own time limit."""

    def __init__(self, world: World, port: Port, horizon: int | None, seed: int) -> None:
        self._env, self._port, self._seed = world.env, port, seed
        self._horizon = horizon or kernels.NO_LIMIT
        self._actions = list(port.actions.all_elements())
        self._observe = kernels.bind_observe(port.learner, port.run)
        self._choose = kernels.choose.bind(port.learner, port.run, 0)
        self._wants_masks = world.mdp is None  # a known model's masks are in place already
        self._read_mask: Callable[[Any], Any] | None = None
        self._pending: tuple[int, int, int] | None = None  # state, action, steps in the episode
        self._last: tuple[Any, ...] = ()
        self._n_resets = 0
        self._layers, self._left_at = wrappers.layers(world.env), list[Any]()

    def advance(self, n_steps: int) -> bool:
        if self._pending and bearings.of_layers(self._layers) != self._left_at:
            self._pending = None  # someone else has used the environment
        state, action, length = self._pending or self._reset()[1:]
        self._pending = None  # after an exception, the environment's state is unknown
        learner, run, index = self._port.learner, self._port.run, self._port.observations.index
        step, observe, actions = self._env.step, self._observe, self._actions
        read_mask, horizon = self._read_mask, self._horizon
        for _ in range(n_steps):
            taken = action
            obs, reward, terminated, truncated, info = step(actions[taken])
            if not -MAX_MAGNITUDE <= float(reward) <= MAX_MAGNITUDE:
                refuse_reward(reward)
            next_state, length, fresh = index(obs), length + 1, None
            truncated = truncated or length >= horizon
            if read_mask and not terminated:
                self._port.restrict(next_state, read_mask(info))
            action = observe(
                learner, run, 0, state, taken, reward, next_state, terminated, truncated, 0.0
            )
            if action == kernels.DIVERGED:
                return False
            state = next_state
            if terminated or truncated:
                fresh, state, action, length = self._reset()
        self._pending, self._left_at = (state, action, length), bearings.of_layers(self._layers)
        self._last = actions[taken], obs, reward, terminated, truncated, info, fresh
        return True

    def last_step(self) -> dict[str, Any]:
        """The last step as a VecEnv of one copy would have reported it."""
        action, obs, reward, terminated, truncated, info, fresh = self._last
        info = {**info, "TimeLimit.truncated": bool(truncated and not terminated)}
        if done := terminated or truncated:
            returns, lengths = kernels.recent_episodes(self._port.run.tally[0])
            episode = {"r": float(returns[-1]), "l": int(lengths[-1])}
            info, obs = {"episode": episode, "terminal_observation": obs, **info}, fresh
        columns = {"actions": action, "new_obs": obs, "rewards": reward, "dones": done}
        return {name: np.array([value]) for name, value in columns.items()} | {"infos": [info]}

    def _reset(self) -> tuple[Any, int, int, int]:
        obs, info = self._env.reset(seed=None if self._n_resets else self._seed)
        if self._wants_masks and not self._n_resets:
            self._read_mask = mask_reader(self._env, info)
        self._n_resets += 1
        learner, run, observations = self._port.learner, self._port.run, self._port.observations
        run.streams["state"] = kernels.NOWHERE
        state = observations.index(obs)
        self._port.starts.append(state)
        if self._read_mask:
            self._port.restrict(state, self._read_mask(info))
        return obs, state, self._choose(learner, run, state), 0


def refuse_reward(reward: Any) -> NoReturn:
    raise ValueError(f"a reward must be finite and within ±{MAX_MAGNITUDE:g}, not {reward}")


def mask_reader(env: Any, info: dict[str, Any]) -> Callable[[Any], Any] | None:
    for layer in wrappers.layers(env):
        if callable(method := getattr(layer, "action_masks", None)):
            outer_info = "action_mask" in info and layer is wrappers.layers(env)[-1]
            if not outer_info:  # a wrapper that remaps actions can mend info, but not the method
                return lambda _: method()
    if "action_mask" in info and not wrappers.is_taxi(env):  # Taxi's only marks idle actions
        return lambda info: info.get("action_mask")
    return None
