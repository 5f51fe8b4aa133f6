"""The driver that steps a Gymnasium vector environment or a Stable-Baselines3 VecEnv."""

import numpy as np

from asyncrl import validation
from asyncrl.adapters import Vector, masks
from asyncrl.adapters.vector import Info, Infos, Outcome, info_of
from asyncrl.aliases import Element
from asyncrl.frames.base import Frame
from asyncrl.frames.run import NOWHERE
from asyncrl.loops import kernels
from asyncrl.loops.driver import Driver
from asyncrl.loops.kernels import Batch


class VectorStepper(Driver):
    def __init__(self, frame: Frame, adapter: Vector, seed: int) -> None:
        super().__init__(frame)
        self._adapter, self._seed, self.width = adapter, seed, adapter.n_envs
        self._masks = None if frame.problem.mdp else adapter.mask_reader(frame.actions)
        # Copies cannot be reset singly, so a model with traps restarts all of them together.
        has_own_limit = frame.problem.model.time_limit or not frame.episode_limit
        self._limit = kernels.NO_LIMIT if has_own_limit else frame.episode_limit or 0
        self._age = self._n_resets = 0
        self._states: np.ndarray | None = None
        self._left_at: list[object] | None = None
        self._actions = actions = np.zeros(self.width, np.int64)
        self._rows, self._streams = Batch.blank(self.width), np.arange(self.width)
        self._batch = Batch.of(*self._rows)  # read-only views, as `replay` is compiled for
        self._choose = kernels.choose_each.bind(frame.learner, frame.run, actions, actions)
        self._replay = kernels.replay.bind(frame.learner, frame.run, self._batch, 0, 0)

    def advance(self, n_rounds: int) -> bool:
        frame, adapter = self.frame, self._adapter
        is_ours = self._left_at is None or self._left_at == adapter.usage()
        states = self._states if is_ours and self._states is not None else self._reset()
        self._states = self._left_at = None  # after an exception, the copies' states are unknown
        places = frame.run.streams["state"]
        while n_rounds:
            resetting = adapter.resetting
            if NOWHERE in places.tolist():
                frame.starts.extend(states[(places == NOWHERE) & ~resetting].tolist())
            self._choose(frame.learner, frame.run, states, self._actions)
            actions = adapter.batch_actions(frame.actions, self._actions)
            outcome = adapter.step(actions)
            self._age, self._last = self._age + 1, (actions, outcome)
            is_due = (
                self._age >= self._limit and self._age >= frame.run.streams["least_length"].max()
            )
            now = self._locate(outcome.obs, outcome.infos, outcome)
            n_rows = self._fill_rows(states, outcome, now, resetting, is_due)
            if not self._replay(frame.learner, frame.run, self._batch, 0, n_rows):
                return False
            states = self._reset() if is_due else now
            n_rounds -= n_rows > 0  # a round of nothing but resets does not count
        self._states = states
        return True

    def pause(self) -> None:
        if self._states is not None and self._left_at is None:
            self._left_at = self._adapter.usage()

    def abandon(self) -> None:
        self._states = self._left_at = None

    def last_step(self) -> Info:
        actions, outcome = self._last
        dones = outcome.terminated | outcome.truncated
        infos = [info_of(outcome.infos, index) for index in range(self.width)]
        for index in dones.nonzero()[0].tolist():
            ending = outcome.finals.get(index)
            obs, info = ending or (self._adapter.split(outcome.obs)[index], infos[index])
            infos[index] = self._last_info(index, obs, info, not outcome.terminated[index])
        columns = {"actions": actions, "new_obs": outcome.obs, "rewards": outcome.rewards}
        return columns | {"dones": dones, "infos": infos}

    def _fill_rows(
        self,
        states: np.ndarray,
        outcome: Outcome,
        now: np.ndarray,
        resetting: np.ndarray,
        is_due: bool,
    ) -> int:
        """Write a row for each copy that made a transition, and return how many did."""
        rows, frame, reader = self._rows, self.frame, self._masks
        rows.rewards[:] = validation.finite("reward", outcome.rewards, states.shape)
        rows.states[:], rows.actions[:], rows.next_states[:] = states, self._actions, now
        rows.terminated[:] = outcome.terminated
        rows.truncated[:] = True if is_due else outcome.truncated
        rows.streams[:] = self._streams
        for index, (obs, info) in outcome.finals.items():
            rows.next_states[index] = final = frame.observations.index(obs)
            mask = info.get(masks.KEY) if reader and reader.reads_info else None
            if reader and mask is not None and not outcome.terminated[index]:
                # The method can no longer be asked, so what it once forbade stays forbidden.
                mask = frame.actions.mask(mask)
                stricter = mask & frame.legal[final]
                frame.restrict(final, stricter if reader.ask and stricter.any() else mask)
        n_rows = self.width - int(np.count_nonzero(resetting))
        if n_rows < self.width:
            moved = ~resetting
            for column in rows:
                column[:n_rows] = column[moved]
        return n_rows

    def _reset(self) -> np.ndarray:
        obs, infos = self._adapter.reset(None if self._n_resets else self._seed)
        self.frame.run.streams["state"] = NOWHERE
        self._age, self._n_resets = 0, self._n_resets + 1
        return self._locate(obs, infos, None)

    def _locate(self, obs: Element, infos: Infos, outcome: Outcome | None) -> np.ndarray:
        """The states after a step, or with no `outcome` after a reset."""
        states = np.array(self.frame.observations.indices(obs))
        validation.shaped("the vector's observations", states, (self.width,))
        if self._masks:
            reported, is_given = self._adapter.reported_masks(infos)
            if (found := self._masks(reported)) is not None:
                can_act = ~outcome.terminated if outcome else np.ones(self.width, bool)
                can_act[list(outcome.finals if outcome else ())] = True
                known = can_act if self._masks.ask else can_act & is_given
                self.frame.restrict(states[known], found[known])
        return states
