"""The driver that steps a Gymnasium vector environment or a Stable-Baselines3 VecEnv."""

from typing import Any

import numpy as np

from asyncrl import validation
from asyncrl.aliases import Element
from asyncrl.loops import kernels
from asyncrl.loops.copies import GymnasiumCopies, Outcome, SB3Copies
from asyncrl.loops.driver import Driver, Port
from asyncrl.loops.kernels import Batch
from asyncrl.loops.world import World


class VectorStepper(Driver):
    def __init__(self, world: World, port: Port, horizon: int | None, seed: int) -> None:
        kind = SB3Copies if world.is_vec_env else GymnasiumCopies
        self._copies = kind(world.env, wants_masks=world.mdp is None)
        self._port, self._seed, self.width = port, seed, world.n_envs
        # Copies cannot be reset singly, so a model with traps restarts all of them together.
        self._horizon = horizon if horizon and world.time_limit is None else kernels.NO_LIMIT
        self._age = self._n_resets = 0
        self._states: np.ndarray | None = None
        self._left_at: list[Any] | None = None
        self._actions = actions = np.zeros(self.width, np.int64)
        self._rows = Batch.blank(self.width)
        self._batch = Batch.of(*self._rows)  # read-only views, as `replay` is compiled for
        self._choose = kernels.choose_each.bind(port.learner, port.run, actions, actions)
        self._replay = kernels.replay.bind(port.learner, port.run, self._batch, 0, 0)

    def advance(self, n_steps: int) -> bool:
        is_ours = self._left_at is None or self._left_at == self._copies.bearings()
        states = self._states if is_ours and self._states is not None else self._reset()
        self._states = self._left_at = None  # after an exception, the copies' states are unknown
        port, last_states = self._port, self._port.run.streams["state"]
        while n_steps > 0:
            resetting = self._copies.resetting
            if np.count_nonzero(between_episodes := last_states < 0):
                port.starts.extend(states[between_episodes & ~resetting].tolist())
            self._choose(port.learner, port.run, states, self._actions)
            outcome = self._copies.step(port.actions.elements(self._actions))
            self._age += 1
            now = self._locate(outcome.obs, outcome.masks, outcome)
            n_rows = self._fill_rows(states, outcome, now, resetting)
            if not self._replay(port.learner, port.run, self._batch, 0, n_rows):
                return False
            states = self._reset() if self._age >= self._horizon else now
            n_steps -= n_rows
        self._states = states
        return True

    def pause(self) -> None:
        if self._states is not None and self._left_at is None:
            self._left_at = self._copies.bearings()

    def abandon(self) -> None:
        self._states = self._left_at = None

    def last_step(self) -> dict[str, Any]:
        return self._copies.last_step

    def _fill_rows(
        self, states: np.ndarray, outcome: Outcome, now: np.ndarray, resetting: np.ndarray
    ) -> int:
        """Write a row for each copy that made a transition, and return how many did."""
        rows, port = self._rows, self._port
        rows.rewards[:] = validation.finite("reward", outcome.rewards, states.shape)
        rows.states[:], rows.actions[:], rows.next_states[:] = states, self._actions, now
        rows.terminated[:] = outcome.terminated
        rows.truncated[:] = True if self._age >= self._horizon else outcome.truncated
        rows.streams[:] = np.arange(self.width)
        for copy, (obs, mask) in outcome.finals.items():
            rows.next_states[copy] = final = port.observations.index(obs)
            if not outcome.terminated[copy]:
                port.restrict(final, mask)
        n_rows = self.width - int(np.count_nonzero(resetting))
        if n_rows < self.width:
            moved = ~resetting
            for column in rows:
                column[:n_rows] = column[moved]
        return n_rows

    def _reset(self) -> np.ndarray:
        obs, masks = self._copies.reset(None if self._n_resets else self._seed)
        self._port.run.streams["state"] = kernels.NOWHERE
        self._age, self._n_resets = 0, self._n_resets + 1
        return self._locate(obs, masks, None)

    def _locate(self, obs: Element, masks: Any, outcome: Outcome | None) -> np.ndarray:
        states = np.array(self._port.observations.indices(obs))
        validation.shaped("the vector's observations", states, (self.width,))
        if masks is not None:
            can_act = np.ones(self.width, bool)
            if outcome is not None:
                can_act = ~outcome.terminated
                can_act[list(outcome.finals)] = True
            self._port.restrict(states[can_act], np.asarray(masks)[can_act])
        return states
