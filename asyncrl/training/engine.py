"""Choosing between simulating a known model and stepping the environment."""

import warnings

from asyncrl.adapters import SingleEnv, Vector
from asyncrl.frames.base import Frame
from asyncrl.frames.run import NOWHERE
from asyncrl.loops.driver import Driver
from asyncrl.loops.simulated import Simulator
from asyncrl.loops.stepped import Stepper
from asyncrl.loops.vectorised import VectorStepper

ENGINES = ("auto", "compiled", "python")


class Engine:
    def __init__(self, wanted: str, frame: Frame) -> None:
        if wanted not in ENGINES:
            raise ValueError(f"engine must be one of {', '.join(ENGINES)}, not {wanted!r}")
        self.wanted, self._frame, self._has_warned = wanted, frame, False
        self.source: str | None = None  # of the latest transitions; streams end when it changes
        self._driver: Driver | None = None
        self.choose(None)

    def choose(self, watcher: str | None) -> None:
        """`watcher` is a callback's reason to see every step, if one has any."""
        reason = self._frame.problem.model.why_stepped
        if self.wanted == "python":
            reason = 'engine="python" was asked for'
        elif self.wanted == "compiled" and (reason or watcher):
            raise ValueError(f'engine="compiled" cannot be had: {reason or watcher}')
        elif watcher and not reason and not self._has_warned:
            self._has_warned = True
            warnings.warn(
                f"{watcher}, so the environment is stepped, which is hundreds of times slower than "
                "simulating its model. To keep the speed, use the stock EvalCallback or a plain "
                'function, callback(agent); engine="python" silences this',
                stacklevel=6,
            )
        self._watcher, self.name = watcher, "python" if reason or watcher else "compiled"
        self.reason = reason or watcher or "the model is known, and nothing needs to see each step"

    def driver(self, watcher: str | None) -> Driver:
        """The one for `learn`, which goes on from where the last call stopped if it can."""
        if self._driver is None or watcher != self._watcher:
            self.choose(watcher)
            self.switch_to(self.name)
            self._driver = self._driver or self._make_driver()
        return self._driver

    def switch_to(self, source: str | None) -> None:
        if source != self.source or source is None:
            self._frame.run.streams["state"] = NOWHERE
            self.source, self._driver = source, None

    def _make_driver(self) -> Driver:
        frame, adapter, mdp = (
            self._frame,
            self._frame.problem.adapter,
            self._frame.problem.model.mdp,
        )
        if mdp is not None and self.name == "compiled":
            return Simulator(frame, mdp)
        seed = (int(frame.seeds[1]) + int(frame.run.tally["seed"][0])) % 2**31
        if isinstance(adapter, Vector):
            return VectorStepper(frame, adapter, seed)
        assert isinstance(adapter, SingleEnv)
        return Stepper(frame, adapter, seed)
