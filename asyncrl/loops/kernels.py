"""The compiled drivers. They know a learner only as `act` and `update`, and share `_advance`."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import types
from numba.extending import overload
from numpy.typing import ArrayLike

from asyncrl.frames.run import EPISODES_KEPT, NOWHERE, Learner, Run, Transition
from asyncrl.jit import Kernel, inline
from asyncrl.jit.primitives import seldom, uniform
from asyncrl.mdp.sampler import Sampler
from asyncrl.validation import frozen

DIVERGED = -1
NO_LIMIT = 2**62
_LARGEST_ERROR = 1e150  # reached well before the parameters overflow

_COLUMN_TYPES = ("i8", "i8", "f8", "i8", "?", "?", "?", "f8", "i8")


class Batch(NamedTuple):
    """Transitions as columns. Without `behavior_probs` or `streams`, these are empty."""

    states: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    next_states: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    starts: np.ndarray
    behavior_probs: np.ndarray
    streams: np.ndarray

    @classmethod
    def of(cls, *columns: ArrayLike | None) -> Batch:
        """Typed alike whatever their source, so that one compiled `replay` serves all."""
        arrays = (
            np.ascontiguousarray(() if column is None else column, kind).view()
            for column, kind in zip(columns, _COLUMN_TYPES, strict=True)
        )
        return cls(*map(frozen, arrays))

    @classmethod
    def blank(cls, n_rows: int) -> Batch:
        return cls(*(np.zeros(n_rows, kind) for kind in _COLUMN_TYPES))


def _behave(learner: Learner, state: int, stream: int, u: float) -> int:
    raise NotImplementedError("only for compiled code")


@overload(_behave, strict=False, jit_options={"_nrt": False, "forceinline": True})
def _(learner: types.Type, state: int, stream: int, u: float) -> Callable[..., int]:
    if hasattr(learner.instance_class, "behave"):
        return lambda learner, state, stream, u: learner.behave(state, stream, u)
    return lambda learner, state, stream, u: learner.act(state, u)


def _expect(learner: Learner, state: int) -> None:
    raise NotImplementedError("only for compiled code")


@overload(_expect, strict=False, jit_options={"_nrt": False, "forceinline": True})
def _(learner: types.Type, state: int) -> Callable[..., None]:
    if hasattr(learner.instance_class, "expect"):
        return lambda learner, state: learner.expect(state)
    return lambda learner, state: None


@inline
def _advance(learner: Learner, run: Run, step: Transition) -> bool:
    """Learn from one transition and count it. False if the learner has diverged."""
    stream, tally = run.streams[np.uint64(step.stream)], run.tally[0]
    length = 1 if step.first else stream.length + 1
    total = step.reward if step.first else stream.total + step.reward
    error = abs(learner.update(step))
    tally.steps += 1
    tally.error += error
    stream.state, stream.length, stream.total = step.next_state, length, total
    if step.terminated or step.truncated:
        seldom()
        slot = tally.episodes % np.uint64(EPISODES_KEPT)
        tally.returns[slot], tally.lengths[slot] = total, length
        tally.episodes += np.uint64(1)
        stream.state = NOWHERE
    return error < _LARGEST_ERROR


@Kernel
def simulate(
    learner: Learner,
    run: Run,
    model: Sampler,
    time_limit: int,
    n_streams: int | None,
    looks_ahead: bool | None,
    n_steps: int,
) -> bool:
    """Act in a known model and learn, taking the streams in turn.

    What depends on an argument that is None is not compiled, which saves a tenth of the time.
    """
    seed, index, cursor, healthy = run.tally[0].seed, 0, 0, True
    for _ in range(n_steps):
        stream = run.streams[np.uint64(index)]
        state, length = stream.state, stream.length
        first = state < 0
        if first:
            seldom()
            (state, seed), length = model.start(seed), 0
        u, seed = uniform(seed)
        action = _behave(learner, state, index, u)
        next_state, reward, terminated, seed = model.step(state, action, seed)
        if looks_ahead is not None:
            cursor = model.look_ahead(next_state, seed, cursor)
            _expect(learner, next_state)
        cut = length + 1 >= time_limit and length + 1 >= stream.least_length
        step = Transition(state, action, reward, next_state, terminated, cut, first, index, 0.0)
        healthy = _advance(learner, run, step)
        if not healthy:
            break
        if n_streams is not None:
            index = index + 1 if index + 1 < n_streams else 0
    run.tally[0].seed = seed
    return healthy


@Kernel
def replay(learner: Learner, run: Run, batch: Batch, begin: int, end: int) -> bool:
    """Learn from the rows `begin:end`."""
    for row in range(np.uint64(begin), np.uint64(end)):
        index = batch.streams[row] if len(batch.streams) else 0
        step = Transition(
            batch.states[row],
            batch.actions[row],
            batch.rewards[row],
            batch.next_states[row],
            batch.terminated[row],
            batch.truncated[row],
            batch.starts[row] or batch.states[row] != run.streams[np.uint64(index)].state,
            index,
            batch.behavior_probs[row] if len(batch.behavior_probs) else 0.0,
        )
        if not _advance(learner, run, step):
            return False
    return True


@inline
def learn_and_choose(
    learner: Learner,
    run: Run,
    index: int,
    state: int,
    action: int,
    reward: float,
    next_state: int,
    terminated: bool,
    truncated: bool,
    behavior_prob: float,
) -> int:
    """Learn from a transition, and return the next action if the episode goes on, or DIVERGED."""
    first = state != run.streams[index].state
    step = Transition(
        state, action, reward, next_state, terminated, truncated, first, index, behavior_prob
    )
    if not _advance(learner, run, step):
        return DIVERGED
    u = _draw(run)
    return 0 if terminated or truncated else _behave(learner, next_state, index, u)


observe = Kernel(learn_and_choose)


def bind_observe(learner: Learner, run: Run) -> Callable[..., int]:
    return observe.bind(learner, run, 0, 0, 0, 0.0, 0, False, False, 0.0)


@inline
def _draw(run: Run) -> float:
    u, run.tally[0].seed = uniform(run.tally[0].seed)
    return u


@Kernel
def choose(learner: Learner, run: Run, state: int) -> int:
    return _behave(learner, state, 0, _draw(run))


@Kernel
def choose_each(learner: Learner, run: Run, states: np.ndarray, actions: np.ndarray) -> None:
    for index in range(len(states)):
        actions[index] = _behave(learner, states[index], index, _draw(run))


@Kernel
def act(learner: Learner, state: int, u: float) -> int:
    """An action outside the run: by another draw, and in no stream."""
    return learner.act(state, u)


@Kernel
def act_each(learner: Learner, states: np.ndarray, draws: np.ndarray, actions: np.ndarray) -> None:
    for index in range(len(states)):
        actions[index] = learner.act(states[index], draws[index])
