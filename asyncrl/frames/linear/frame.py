"""The linear frame: features, the clock and traces. Prediction and control add the behaviour."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from asyncrl import validation
from asyncrl.aliases import Arrays
from asyncrl.frames.base import Frame, Rows, Snapshot
from asyncrl.frames.fields import Field, State
from asyncrl.frames.linear.clock import make_clock, unscaled
from asyncrl.frames.linear.encoding import Encoding
from asyncrl.jit.primitives import MAX_COUNT
from asyncrl.jit.vectors import DenseTraces, NoTraces, SparseMatrix, SparseTraces
from asyncrl.problem import Problem
from asyncrl.schedules import PowerLaw

type Traces = NoTraces | DenseTraces | SparseTraces
type LinearRule = Any  # a compiled NamedTuple with a field `theta` and a method `update`


class LinearFrame(Frame):
    """Logged fields along the features are weights, which users see in their own units.

    Args:
        memory: how much of one step's importance weight reaches the next, through a trace.
        working: the features that the rule sees, if they are not the user's `encoding`.
    """

    def __init__(
        self,
        problem: Problem,
        encoding: Encoding,
        make_rule: Callable[[State], LinearRule],
        fields: Mapping[str, Field],
        steps: dict[str, PowerLaw],
        seed: int | None,
        lam: float = 0.0,
        max_rho: float = 1.0,
        memory: float = 0.0,
        working: Encoding | None = None,
    ) -> None:
        self.working = working = working or encoding
        super().__init__(problem, encoding.observations, fields, seed, working.width)
        self.encoding, self.steps, self.lam = encoding, steps, lam
        self.clock = make_clock(self.state, steps, working.norms.max(), max_rho, memory)
        self.traces = self._make_traces()
        self.state.hold("units", encoding.units.copy())
        self.rule = self.state.take_over(make_rule(self.state))
        self._weights = [name for name in self.logged if fields[name].axes[-1] == "feature"]
        for name in self._weights:  # the rule may have no use for one, or a vector of its own
            if name not in self.rule._fields:
                self.logged.remove(name)
            if getattr(self.rule, name, None) is not self.state[name]:
                del self.state.fields[name]

    @property
    def n_parameters(self) -> int:
        return self.rule.theta.size

    def parameters(self, states: Rows) -> Arrays:
        """A rule that keeps its weights in another form gives them by a method `_current`."""
        rule, found = self.reported_rule(), super().parameters(states)
        current = rule._current() if hasattr(rule, "_current") else rule._asdict()
        return found | {k: self.to_user(current[k]) for k in self._weights if k in found}

    def reported_rule(self) -> LinearRule:
        """The rule, with the weights that users see."""
        return self.rule

    def to_user(self, weights: np.ndarray) -> np.ndarray:
        return self.working.to_user(weights)

    def effective_steps(self) -> dict[str, PowerLaw]:
        return unscaled(self.steps, self.clock)

    def clocks(self, step_name: str, snapshot: Snapshot) -> np.ndarray:
        return self.clock.dials["n"].copy()

    def restore(self, arrays: Arrays) -> None:
        dials, known = self.clock.dials, self.clock.dials.copy()
        super().restore(arrays)
        validation.indices("the clock", dials["n"], MAX_COUNT)
        for name in ("max_norm", "max_rho"):
            dials[name] = np.maximum(dials[name], known[name])
        n_features, units = self.working.n_features, self.encoding.units
        change = self.state["units"] / units if self.working is self.encoding else 1.0
        for name in set(self._weights) & set(self.rule._fields):
            getattr(self.rule, name)[..., :n_features] *= change
        self.state["units"][:] = units
        if isinstance(self.traces, SparseTraces):
            validation.indices("a trace's length", self.traces.counts, n_features + 1)
            for count, indices in zip(self.traces.counts, self.traces.indices, strict=True):
                live = validation.indices("a trace's feature", indices[:count], n_features)
                if len(np.unique(live)) < count:
                    raise ValueError("a trace lists a feature twice")

    def _make_traces(self) -> Traces:
        if self.lam == 0:
            return NoTraces()
        traces: Traces
        n_streams = self.problem.adapter.n_envs
        if isinstance(self.working.rows, SparseMatrix):
            values, floors = self.working.zeros(2, n_streams)
            indices, places = np.zeros((2, *values.shape), np.uint32)
            traces = SparseTraces(np.zeros(n_streams, np.int64), indices, values, floors, places)
        else:
            traces = DenseTraces(self.working.zeros(n_streams))
        for name, array in traces._asdict().items():
            self.state.hold(f"{type(traces).__name__}.{name}", array, "stream")
        return traces
