"""The default behaviour of tabular learners, in compiled code.

Each stream of experience goes round three kinds of stretch:

    exploring        by a table of novelty, learned like Q on the reward 1/(visits(s,a) + 1)
    ε-greedy         ever longer, so that the share of the other two falls to 0
    greedy           whole episodes, which measure the policy; a fifth as many steps as exploring

The rule learns from all of them alike. When a stretch ends depends on the transitions alone, and so
does the horizon, which the default steps follow. So a replay gives the same bits as the run.
"""

import math
from typing import NamedTuple

import numpy as np

from asyncrl.frames.run import EPISODES_KEPT, Transition
from asyncrl.frames.tabular.visit import Delayed, Tabular
from asyncrl.jit import Records, compiled, inline, rows
from asyncrl.jit.primitives import as_float, seldom
from asyncrl.problem import LONGEST_HORIZON
from asyncrl.schedules import STEP_TABLE

EXPLORING, EPSILON_GREEDY, GREEDY = range(3)
SHORTEST_STRETCH = 100
GREEDY_STRETCH = 1000  # steps, where no time limit ends an episode
CHOICES_KEPT = 256

_LONGEST_EPISODE = 100_000
_TRIES_PER_PAIR = 1000  # by the explorer, after which its share has halved
_GREEDY_PER_EXPLORING = 0.2
_NOVELTY_STEP, _NOVELTY_DISCOUNT = 0.5, 0.99
_STEPS_PER_ESTIMATE = 64  # of the horizon
_HORIZONS_PER_RESTART = 3
_TRIES_PER_HORIZON = 10  # of each pair, for each step of a greedy episode that is to count
_TRIES_OF_LUCK = 300

MEASURES = np.dtype(
    [
        ("steps", np.float64),  # the ε-greedy ones are counted in advance
        ("exploring_steps", np.float64),
        ("greedy_steps", np.float64),
        ("pairs", np.float64),  # that the explorer has tried
        ("start", np.int64),  # of a recent episode
        ("has_ends", np.bool_),
        ("has_time_limit", np.bool_),
        # Sums in which each step weighs as much as its number, so that the early ones fade.
        ("exploring_endings", np.float64),
        ("greedy_endings", np.float64),
        ("legal_actions", np.float64),
        ("horizon", np.float64),
        ("width", np.float64),  # the legal actions of a typical state
        ("tries", np.float64),  # of a typical pair
        # The last greedy episodes, and a sample of the later greedy choices.
        ("episodes", np.uint64),
        ("returns", np.float64, EPISODES_KEPT),
        ("times", np.float64, EPISODES_KEPT),
        ("choices", np.uint64),
        ("next_choice", np.float64),
        ("states", np.int64, CHOICES_KEPT),
        ("actions", np.int64, CHOICES_KEPT),
    ],
    align=True,
)
_SETTINGS = [(name, np.bool_) for name in ("may_explore", "may_restart", "has_actor")]
# One record, because each array adds to the cost of a call from Python.
_STEPS = [(name, STEP_TABLE) for name in ("critic_step", "actor_step", "average_step")]
SHARED = np.dtype([("measures", MEASURES), *_STEPS, *_SETTINGS], align=True)


@compiled
class Explorer(NamedTuple):
    inner: Tabular | Delayed
    streams: Records
    shared: Records

    def act(self, state: int, u: float) -> int:
        return self.inner.act(state, u)

    def expect(self, state: int) -> None:
        self.inner.expect(state)

    def behave(self, state: int, index: int, u: float) -> int:
        stream = self.streams[np.uint64(index)]
        if stream.kind == EPSILON_GREEDY:
            return self.inner.act(state, u)
        seldom()
        row = self.inner.row(state)
        if stream.kind == GREEDY:
            stream.chosen = rows.best_action(row.pi, row.uniform)
            return stream.chosen
        action = _most_novel(row, u, len(self.streams) == 1)
        if self.shared[0].may_explore or row.novelty[action] == 0:
            return action
        return self.inner.act(state, u)

    def update(self, step: Transition) -> float:
        error = self.inner.update(step)
        stream, measures = self.streams[np.uint64(step.stream)], self.shared[0].measures
        stream.left -= 1
        if step.terminated or step.truncated:
            seldom()
            _note_ending(measures, step)
        if stream.kind != EPSILON_GREEDY:
            seldom()
            measures.steps += 1
            if step.first:
                measures.start = step.state
            if stream.kind == GREEDY:
                _follow_greedy(measures, stream, step)
            else:
                _learn_novelty(self, step)
                if stream.left & (_STEPS_PER_ESTIMATE - 1) == 0:
                    _estimate_horizon(self.shared[0], stream, self.inner.discount())
        if stream.left <= 0:
            seldom()
            _begin_stretch(measures, stream, len(self.streams))
        return error


@inline
def follow_horizon(shared: Records) -> None:
    """Set the steps. They stay large for long enough to carry values across the horizon.

    Among many actions the best estimate is mostly the luckiest, so there they are smaller, the
    first ones above all. A plain maximum seizes on luck sooner than an actor does.
    """
    measures, has_actor = shared["measures"], shared["has_actor"]
    horizon, width, tries = measures["horizon"], measures["width"], measures["tries"]
    rivals = width if has_actor else 2 * width / (1 + tries / _TRIES_OF_LUCK)
    offset = max(1.0, 1.5 * horizon * horizon / (horizon + rivals))
    shared["critic_step"]["start"] = max(1.0, (0.5 if has_actor else 1.0) * width / offset)
    shared["critic_step"]["pace"], shared["actor_step"]["pace"] = 1 / offset, 1 / (offset + 6)
    average = shared["average_step"]
    average["start"], average["youth"] = -offset * (width + 5) * average["pace"], 1 + offset / 2


@inline
def _most_novel(row: Records, u: float, is_alone: bool) -> int:
    action = rows.best_action(row.novelty, row.uniform)
    if row.novelty[np.uint64(action)] == 0:  # untried: draw, or a walk would lean to the first
        return rows.draw_best_action(row.novelty, row.uniform, u)
    if not is_alone:  # copies choose before any has learned, and should part ways
        row.novelty[action] = _NOVELTY_DISCOUNT * row.novelty[action] - 1
    return action


@inline
def _learn_novelty(explorer: Explorer, step: Transition) -> None:
    """An ending leads to a start, or the explorer would shun it.

    Rows hold the novelty less the most that it can be, so that untried pairs hold 0.
    """
    measures, action = explorer.shared[0].measures, np.uint64(step.action)
    here = explorer.inner.row(step.state)
    after = explorer.inner.row(measures.start if step.terminated else step.next_state)
    ahead = _NOVELTY_DISCOUNT * rows.best_value(after.novelty, after.uniform)
    error = 1 / (here.visits[action] + 1) - 1 + ahead - here.novelty[action]
    measures.pairs += here.novelty[action] == 0
    measures.exploring_steps += 1
    measures.exploring_endings += measures.exploring_steps if step.terminated else 0.0
    measures.legal_actions += measures.exploring_steps / here.uniform[action]
    rows.add_at(here.novelty, step.action, _NOVELTY_STEP * error)


@inline
def _estimate_horizon(shared: Records, stream: Records, gamma: float) -> None:
    """The discounted length of an episode: the explorer's, or the greedy one if that is longer."""
    measures = shared.measures
    weight = _sum_to(measures.exploring_steps)
    ending, measures.tries = (
        measures.exploring_endings / weight,
        measures.steps / max(measures.pairs, 1.0),
    )
    if measures.greedy_steps > 0:
        # Noise can make a young policy dawdle, and larger steps would add to that noise.
        least = _TRIES_PER_HORIZON / measures.tries
        ending = min(ending, max(measures.greedy_endings / _sum_to(measures.greedy_steps), least))
    measures.horizon = max(1.0, min(1 / (1 - gamma * (1 - ending)), LONGEST_HORIZON))
    measures.width = max(1.0, measures.legal_actions / weight)
    follow_horizon(shared)
    stream.least_length = int(_HORIZONS_PER_RESTART * measures.horizon) * shared.may_restart


@inline
def _note_ending(measures: Records, step: Transition) -> None:
    measures.episodes *= np.uint64(measures.has_ends)  # until now they were mere stretches
    measures.has_ends = True
    measures.has_time_limit |= step.truncated


@inline
def _follow_greedy(measures: Records, stream: Records, step: Transition) -> None:
    """Keep the return of each episode that was greedy throughout, or else of the stretch."""
    is_whole = stream.elapsed == 0 and step.first
    if stream.elapsed == 0:
        stream.earned, stream.counts = 0.0, is_whole or not measures.has_ends
    is_ours = step.action == stream.chosen  # not so when a log or the user chose it
    stream.counts &= is_ours and (is_whole or not step.first)
    stream.chosen = -1
    stream.earned += step.reward
    stream.elapsed += 1
    stream.credit -= 1
    measures.greedy_steps += 1
    measures.greedy_endings += measures.greedy_steps if step.terminated else 0.0
    if stream.counts and measures.greedy_steps >= measures.next_choice:
        slot = measures.choices % np.uint64(CHOICES_KEPT)
        measures.states[slot], measures.actions[slot] = step.state, step.action
        measures.choices += np.uint64(1)
        measures.next_choice = measures.greedy_steps * (1 + 0.5 / CHOICES_KEPT)
    has_ended = step.terminated or step.truncated
    patience = _LONGEST_EPISODE if measures.has_time_limit else GREEDY_STRETCH
    if not has_ended and stream.elapsed < patience:
        return
    began_at_start = stream.elapsed == (1 if step.first else stream.length + 1)
    if stream.counts and (began_at_start or not measures.has_ends):
        slot = measures.episodes % np.uint64(EPISODES_KEPT)
        measures.returns[slot], measures.times[slot] = stream.earned, measures.steps
        measures.episodes += np.uint64(1)
    goes_on = has_ended and (stream.credit > 0 or not began_at_start)
    stream.elapsed, stream.left = 0, _LONGEST_EPISODE * goes_on


@inline
def _begin_stretch(measures: Records, stream: Records, n_streams: int) -> None:
    """Stretches grow, so that the explorer comes to reach any depth."""
    n_explored = measures.exploring_steps
    length = max(SHORTEST_STRETCH, 2 * math.sqrt(n_explored / as_float(n_streams)))
    if stream.kind == EXPLORING:
        stream.credit += _GREEDY_PER_EXPLORING * length
        length *= 1 + 2 * n_explored / (_TRIES_PER_PAIR * max(measures.pairs, 1.0))
        stream.kind, stream.left = EPSILON_GREEDY, int(length)
        measures.steps += length
    elif stream.kind == EPSILON_GREEDY and stream.credit > 0:
        stream.kind, stream.left, stream.chosen = GREEDY, _LONGEST_EPISODE, -1
    else:
        stream.kind, stream.left = EXPLORING, int(length)


@inline
def _sum_to(n: float) -> float:
    return n * (n + 1) / 2
