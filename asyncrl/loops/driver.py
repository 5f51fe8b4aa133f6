"""What the training loop asks of a driver."""

import abc
import time

from asyncrl.adapters.vector import Info
from asyncrl.frames.base import Frame

_CHUNK_SECONDS = 0.05


class Driver(abc.ABC):
    width = 1  # streams, each of which takes one step in a round
    chunk = 64  # steps that fit between two chances for Ctrl-C

    def __init__(self, frame: Frame) -> None:
        self.frame = frame

    @abc.abstractmethod
    def advance(self, n_rounds: int) -> bool:
        """Learn from so many rounds. False if the learner has diverged."""

    def advance_timed(self, n_rounds: int) -> bool:
        """`advance`, which also fits `chunk` to the rate."""
        n_steps, began = n_rounds * self.width, time.perf_counter()
        if self.frame.state.pools:
            self.frame.reserve(n_steps)
        healthy = self.advance(n_rounds)
        affordable = n_steps * _CHUNK_SECONDS / (time.perf_counter() - began + 1e-7)
        self.chunk = max(1, int(min(affordable, max(self.chunk, 32 * n_steps))))
        return healthy

    def pause(self) -> None:  # noqa: B027
        """Take note that the user's code runs next, and may use the environment."""

    def abandon(self) -> None:  # noqa: B027
        """Like `pause`, after an exception that the environment may not have survived."""

    def last_step(self) -> Info:
        """The locals that a Stable-Baselines3 callback expects, if an environment was stepped."""
        return {}

    def _last_info(self, index: int, obs: object, info: Info, is_cut: bool) -> Info:
        """As a VecEnv of Monitors reports the step that ends a stream's episode."""
        stream = self.frame.run.streams[index]
        episode = {"r": float(stream["total"]), "l": int(stream["length"])}
        ending = {"episode": episode, "terminal_observation": obs, "TimeLimit.truncated": is_cut}
        return ending | info
