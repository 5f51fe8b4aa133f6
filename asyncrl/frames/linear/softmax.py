"""The linear frame for a softmax actor and its critic: the policy, the steps and the traces."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from asyncrl import policies, validation
from asyncrl.aliases import Arrays, Element, Features
from asyncrl.frames.base import Frame, Rows, Snapshot, candidates, split_seed
from asyncrl.frames.fields import Field, State
from asyncrl.frames.linear.clock import divided
from asyncrl.frames.linear.decision import OnPolicy, Rule, dial_type
from asyncrl.frames.linear.encoding import Encoding
from asyncrl.frames.run import Learner
from asyncrl.jit import aligned_zeros, columns
from asyncrl.jit.columns import ColumnTraces
from asyncrl.jit.primitives import MAX_COUNT
from asyncrl.jit.vectors import SparseMatrix
from asyncrl.problem import Problem
from asyncrl.schedules import PowerLaw, ScaledPowerLaw, compile_schedule

_SAVED_DIALS = ("n", "max_norm", "mean_square")


class SoftmaxFrame(Frame):
    """The rule's `weights` have a row per feature: θ of each action, and then w."""

    def __init__(
        self,
        problem: Problem,
        features: Features,
        make_rule: Callable[[State], Rule],
        steps: dict[str, PowerLaw],
        lam: float,
        theta0: ArrayLike | None,
        seed: int | None,
    ) -> None:
        self.encoding = encoding = Encoding(features, problem, False, seed=int(split_seed(seed)[3]))
        n_actions, n_features = problem.actions.size, encoding.n_features
        declared = {"weights": Field(("feature",), dtype=columns.weights_type(n_actions + 1))}
        declared["taken"] = Field(("action",), dtype=bool)  # anywhere
        declared["is_given"] = Field(
            (1,), theta0 is not None, bool
        )  # θ, which then needs no evidence
        super().__init__(problem, encoding.observations, declared, seed, encoding.width)
        self.steps, self.lam, self.rule = steps, lam, make_rule(self.state)
        self.tables = {"pi", "V"} if self.has_states else set()
        self._weights = self.state["weights"]["columns"][:n_features, : n_actions + 1]
        if theta0 is not None:
            self._weights[:, :-1] = validation.finite("theta0", theta0, (n_actions, n_features)).T
        self._dials = aligned_zeros((1,), dial_type(n_actions))
        self._dials["max_norm"] = encoding.norms.max()
        for name in _SAVED_DIALS:
            self.state.hold(f"clock.{name}", self._dials[name])
        self.state.hold("units", encoding.units[: n_features * self.has_states])
        self._traces = self._make_traces()
        self.adopt(problem)
        self.learner = self.assemble()

    @property
    def n_parameters(self) -> int:
        return max(self._weights.size, self.legal.size * self.has_states)

    def assemble(self) -> Learner:
        return self.encoding.feeding(self._on_policy(is_greedy=False), self.state)

    def greedy_learner(self) -> Learner:
        return self._on_policy(is_greedy=True)

    def follow_masks(self, states: Rows) -> None:
        self.encoding.listen(self._forget_masks)

    def saved(self) -> Arrays:
        """Of the traces, only the part in use."""
        counts, entries = self._traces.counts, self._traces.entries
        live = np.concatenate([row[:count] for row, count in zip(entries, counts, strict=True)])
        return super().saved() | {"streams.trace_lengths": counts, "streams.traces": live}

    def restore(self, arrays: Arrays) -> None:
        known = self._dials["max_norm"].copy()
        super().restore(arrays)
        self._dials["max_norm"] = np.maximum(self._dials["max_norm"], known)
        validation.indices("the clock", self._dials["n"], MAX_COUNT)
        validation.number("the mean square of the TD error", self._dials["mean_square"][0], low=0)
        self._restore_traces(arrays["streams.trace_lengths"], arrays["streams.traces"])

    def outputs(self, observations: Element) -> np.ndarray:
        """θᵀφ of each action and then wᵀφ, for one observation or many."""
        return self.encoding.predict(self._weights, observations)

    def probabilities(
        self, observations: Element, exploring: bool, allowed: np.ndarray | None = None
    ) -> np.ndarray:
        preferences = self.outputs(observations)[..., :-1]
        legal: np.ndarray | bool = True if allowed is None else allowed
        states = self.encoding.observations.indices(observations) if self.has_states else None
        legal = legal if states is None else legal & self.legal[states]
        return (
            _softmax(preferences, legal) if exploring else self._learned(preferences, states, legal)
        )

    def parameters(self, states: Rows) -> Arrays:
        found = {"theta": self._weights[:, :-1].T.copy(), "w": self._weights[:, -1].copy()}
        if self.has_states:
            with np.errstate(all="ignore"):  # diverged weights are reported by whoever reads them
                outputs, mdp = self.encoding.matrix[states] @ self._weights, self.problem.mdp
                found["pi"] = self._learned(outputs[:, :-1], states, self.legal[states])
            found["V"] = np.where(mdp is not None and mdp.terminal[states], 0.0, outputs[:, -1])
        return found

    def policy(self, snapshot: Snapshot) -> np.ndarray:
        return snapshot.parameters["pi"]

    def values(self, snapshot: Snapshot) -> np.ndarray:
        return snapshot.parameters["V"]

    def clocks(self, step_name: str, snapshot: Snapshot) -> np.ndarray:
        return self._dials["n"].copy()

    def effective_steps(self) -> dict[str, PowerLaw]:
        """The actor's is then per root mean square of δ."""
        return {k: divided(v, self._dials["max_norm"].item()) for k, v in self.steps.items()}

    def _plainly_best(self, observations: Element) -> np.ndarray | None:
        is_open = not self.has_states and all(self.state["taken"].tolist())
        return self.outputs(observations)[..., :-1].argmax(axis=-1) if is_open else None

    def _learned(
        self, preferences: np.ndarray, states: Rows | None, legal: np.ndarray | bool
    ) -> np.ndarray:
        """π among the actions that were tried in the state, or failing that anywhere."""
        evidence = [] if states is None else [self.state["visits"][states] > 0]
        for tried in [] if self.state["is_given"][0] else [*evidence, self.state["taken"]]:
            legal = candidates(legal, tried)
        return _softmax(preferences, legal)

    def _on_policy(self, is_greedy: bool) -> OnPolicy:
        actor, critic, state = self.steps["actor_step"], self.steps["critic_step"], self.state
        return OnPolicy(
            self.rule, self.encoding.rows, self.encoding.norms, self.legal, state.table,
            state["taken"], self._traces, self._dials, compile_schedule(actor),
            compile_schedule(critic), isinstance(actor, ScaledPowerLaw),
            isinstance(critic, ScaledPowerLaw), self.problem.gamma, self.lam, is_greedy,
        )  # fmt: skip

    def _make_traces(self) -> ColumnTraces:
        rows, n_streams = self.encoding.rows, self.problem.adapter.n_envs
        room = n_features = self.encoding.width
        lifetime = columns.lifetime(self.problem.gamma * self.lam)
        if isinstance(rows, SparseMatrix):
            room = min(room, int(np.diff(rows.spans).max(initial=1)) * (lifetime + 1))
        entry = columns.entry_type(self.actions.size + 1)
        validation.fits_in_memory(
            "the traces", n_streams * (room * entry.itemsize + 4 * n_features)
        )
        entries, places = (
            np.zeros((n_streams, room), entry),
            np.zeros((n_streams, n_features), "u4"),
        )
        return ColumnTraces(np.zeros(n_streams, np.int64), entries, places, lifetime)

    def _restore_traces(self, counts: np.ndarray, live: np.ndarray) -> None:
        """Traces that do not fit these streams start afresh."""
        traces = self._traces
        traces.counts[:] = 0
        counts = validation.indices("a trace's length", counts, len(live) + 1)
        if counts.shape != traces.counts.shape or counts.max() > traces.entries.shape[1]:
            return
        for stream, entries in enumerate(np.split(live, np.cumsum(counts)[:-1])):
            features = validation.indices(
                "a trace's feature", entries["feature"], self.encoding.width
            )
            validation.finite("a trace", entries["columns"])
            traces.entries[stream, : counts[stream]] = entries
            traces.places[stream, features] = np.arange(len(features))
        traces.counts[:] = counts


def _softmax(preferences: np.ndarray, legal: np.ndarray | bool) -> np.ndarray:
    preferences = preferences if legal is True else np.where(legal, preferences, -math.inf)
    return policies.uniform(np.exp(preferences - preferences.max(axis=-1, keepdims=True)))
