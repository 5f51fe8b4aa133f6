"""The driver for a logged trajectory."""

import numpy as np

from asyncrl import validation
from asyncrl.loops import kernels
from asyncrl.loops.driver import Driver, Port
from asyncrl.loops.kernels import Batch
from asyncrl.loops.recent import RecentObservations
from asyncrl.spaces import Numbering
from asyncrl.trajectory import Trajectory

_SEARCHED_FOR_STARTS = 10_000  # rows


class Replayer(Driver):
    """Prepares the log a block at a time. For a finite space the block is the whole log."""

    def __init__(self, port: Port, log: Trajectory) -> None:
        self._port, self._log = port, log
        self._actions = self._numbered(port.actions, log.action)
        self._is_ring = isinstance(port.observations, RecentObservations)
        if self._is_ring:
            self._block = port.observations.block
            validation.shaped("obs", log.obs, (len(log), *port.observations.space.shape))
        else:
            self._states = self._numbered(port.observations, log.obs)
            self._next_states = self._numbered(port.observations, log.next_obs)
            self._block = len(log) if self._has_one_mask_per_state() else 1
        self._batch = Batch.of(*Batch.blank(0))
        self._replay = kernels.replay.bind(port.learner, port.run, self._batch, 0, 0)
        self._begin = self._row = 0

    @property
    def can_fail_midway(self) -> bool:
        masked = self._log.action_mask is not None or self._log.next_action_mask is not None
        return masked or self._is_ring

    def prepare(self) -> None:
        """Check the next block, and get it ready."""
        if self._row < len(self._log):
            self._begin, self._batch = self._row, self._prepare(self._row)

    def advance(self, n_steps: int) -> bool:
        end = self._row + n_steps
        while self._row < end:
            if self._row == self._begin + len(self._batch.rewards):
                self.prepare()
            stop = min(end, self._begin + len(self._batch.rewards))
            span = (self._row - self._begin, stop - self._begin)
            if not self._replay(self._port.learner, self._port.run, self._batch, *span):
                return False
            self._row = stop
        return True

    def _prepare(self, begin: int) -> Batch:
        log, port, rows = self._log, self._port, slice(begin, begin + self._block)
        if self._is_ring:
            states, next_states = port.observations.chain(log.obs[rows], log.next_obs[rows])
        else:
            states, next_states = self._states[rows], self._next_states[rows]
        if log.next_action_mask is not None:
            going_on = ~log.terminated[rows]
            port.restrict(next_states[going_on], log.next_action_mask[rows][going_on])
        if log.action_mask is not None:
            port.restrict(states, log.action_mask[rows])
        probabilities = None if log.behavior_prob is None else log.behavior_prob[rows]
        port.check_choices(states, self._actions[rows], weighted=probabilities is not None)
        starts = log.episode_start[rows]
        port.starts.extend(states[:_SEARCHED_FOR_STARTS][starts[:_SEARCHED_FOR_STARTS]].tolist())
        ends = (log.terminated[rows], log.truncated[rows])
        moves = (states, self._actions[rows], log.reward[rows], next_states)
        return Batch.of(*moves, *ends, starts, probabilities, None)

    def _numbered(self, numbering: Numbering, column: np.ndarray) -> np.ndarray:
        numbers = numbering.indices(column)
        if numbers.size != len(column):
            raise ValueError(
                f"{numbering.name} of shape {column.shape} does not fit {numbering.space}"
            )
        return numbers.reshape(-1)

    def _has_one_mask_per_state(self) -> bool:
        log, known = self._log, []
        if log.action_mask is not None:
            known.append((self._states, log.action_mask))
        if log.next_action_mask is not None:
            going_on = ~log.terminated
            known.append((self._next_states[going_on], log.next_action_mask[going_on]))
        if not known:
            return True
        table = np.zeros((self._port.observations.size, self._port.actions.size), bool)
        for states, masks in known:
            table[states] = validation.shaped("action_mask", masks, (len(states), table.shape[1]))
        return all((table[states] == masks).all() for states, masks in known)
