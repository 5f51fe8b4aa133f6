"""The driver for a logged trajectory."""

import numpy as np

from asyncrl import validation
from asyncrl.frames.base import Frame
from asyncrl.frames.recent import RecentObservations
from asyncrl.frames.seen import SeenStates
from asyncrl.loops import kernels
from asyncrl.loops.driver import Driver
from asyncrl.loops.kernels import Batch
from asyncrl.spaces import Numbering
from asyncrl.trajectory import Trajectory

_SEARCHED_FOR_STARTS = 10_000  # rows


def can_fail_midway(frame: Frame, log: Trajectory) -> bool:
    """Whether a row may be refused after the frame has changed."""
    is_masked = log.action_mask is not None or log.next_action_mask is not None
    return is_masked or not isinstance(frame.observations, Numbering)


class Replayer(Driver):
    """Prepares the log a block at a time. For a finite space the block is the whole log."""

    def __init__(self, frame: Frame, log: Trajectory) -> None:
        super().__init__(frame)
        self._log = log
        self._masks, self._next_masks = map(self._joint, (log.action_mask, log.next_action_mask))
        self._actions = self._numbered(frame.actions, log.action)
        if isinstance(frame.observations, RecentObservations):
            self._block = frame.observations.block
            validation.shaped("obs", log.obs, (len(log), *frame.observations.space.shape))
        else:
            self._states = self._numbered(frame.observations, log.obs)
            self._next_states = self._numbered(frame.observations, log.next_obs)
            self._block = len(log) if self._has_one_mask_per_state() else 1
        self._batch = Batch.of(*Batch.blank(0))
        self._replay = kernels.replay.bind(frame.learner, frame.run, self._batch, 0, 0)
        self._begin = self._row = 0

    def prepare(self) -> None:
        """Check the next block, and get it ready."""
        if self._row < len(self._log):
            self._begin, self._batch = self._row, self._prepare(self._row)

    def advance(self, n_rounds: int) -> bool:
        end = self._row + n_rounds
        while self._row < end:
            if self._row == self._begin + len(self._batch.rewards):
                self.prepare()
            stop = min(end, self._begin + len(self._batch.rewards))
            span = (self._row - self._begin, stop - self._begin)
            if not self._replay(self.frame.learner, self.frame.run, self._batch, *span):
                return False
            self._row = stop
        return True

    def _prepare(self, begin: int) -> Batch:
        log, frame, rows = self._log, self.frame, slice(begin, begin + self._block)
        if isinstance(frame.observations, RecentObservations):
            states, next_states = frame.observations.chain(log.obs[rows], log.next_obs[rows])
        else:
            states, next_states = self._states[rows], self._next_states[rows]
        if log.next_action_mask is not None:
            going_on = ~log.terminated[rows]
            frame.restrict(next_states[going_on], self._next_masks[rows][going_on])
        if log.action_mask is not None:
            frame.restrict(states, self._masks[rows])
        probabilities = None if log.behavior_prob is None else log.behavior_prob[rows]
        frame.check_choices(states, self._actions[rows], weighted=probabilities is not None)
        starts = log.episode_start[rows]
        frame.starts.extend(states[:_SEARCHED_FOR_STARTS][starts[:_SEARCHED_FOR_STARTS]].tolist())
        ends = (log.terminated[rows], log.truncated[rows])
        moves = (states, self._actions[rows], log.reward[rows], next_states)
        return Batch.of(*moves, *ends, starts, probabilities, None)

    def _joint(self, masks: np.ndarray | None) -> np.ndarray:
        """A log's masks have a flag for each action, or else for each value of each part."""
        if masks is None:
            return np.zeros(0, bool)
        is_joint = masks.shape[1] == self.frame.actions.size
        return masks if is_joint else self.frame.actions.mask(masks, masks.shape[:1])

    def _numbered(self, numbering: Numbering | SeenStates, column: np.ndarray) -> np.ndarray:
        numbers = numbering.indices(column)
        if numbers.size != len(column):
            raise ValueError(
                f"{numbering.name} of shape {column.shape} does not fit {numbering.space}"
            )
        return numbers.reshape(-1)

    def _has_one_mask_per_state(self) -> bool:
        log, known = self._log, []
        if log.action_mask is not None:
            known.append((self._states, self._masks))
        if log.next_action_mask is not None:
            going_on = ~log.terminated
            known.append((self._next_states[going_on], self._next_masks[going_on]))
        if not known:
            return True
        table = np.zeros((self.frame.observations.size, self.frame.actions.size), bool)
        for states, masks in known:
            table[states] = masks
        return all((table[states] == masks).all() for states, masks in known)
