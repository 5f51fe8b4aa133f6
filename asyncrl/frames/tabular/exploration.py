"""The explorer's state, and what its greedy episodes tell of a policy without any model."""

from typing import NamedTuple

import numpy as np

from asyncrl import validation
from asyncrl.aliases import Arrays
from asyncrl.frames.fields import State, per_pair
from asyncrl.frames.run import Run, kept_slots
from asyncrl.frames.tabular import explorer
from asyncrl.frames.tabular.average import Average
from asyncrl.frames.tabular.explorer import Explorer
from asyncrl.frames.tabular.visit import Delayed, Tabular
from asyncrl.jit import aligned_zeros
from asyncrl.problem import LONGEST_HORIZON, Problem
from asyncrl.schedules import PowerLaw, RoundedSteps, compile_schedule

_PREFIX = "explorer"
_UNIT_STEPS = {
    "critic_step": PowerLaw(1, 0.9),
    "actor_step": PowerLaw(0.75, 1),
    "average_step": PowerLaw(1, 0.97, 1.5),
}
_COUNTS = ("exploring_steps", "greedy_steps", "exploring_endings", "greedy_endings", "tries")
_RECENT_SHARE = 0.25  # of the run
_FEWEST_RETURNS = 3  # even if they are older, so that the mean has an error


class GreedyPlay(NamedTuple):
    returns: np.ndarray  # of the recent greedy episodes, oldest first
    are_stretches: bool  # of explorer.GREEDY_STRETCH steps each, since no episode has ever ended
    states: np.ndarray  # with `actions`, a sample of the later greedy choices
    actions: np.ndarray


class Exploration:
    """Holds the arrays of an `Explorer`, and reads them.

    Args:
        may_explore: False for a rule that needs the next action to be ε-greedy. The explorer
            then only tries each action once.
        sets_steps: the names of the steps that are to follow the horizon.
        averages: whether to keep an average of Q.
    """

    def __init__(
        self, problem: Problem, may_explore: bool, sets_steps: tuple[str, ...], averages: bool
    ) -> None:
        self.may_explore, self.sets_steps = may_explore, sets_steps
        self._n_actions = n_actions = problem.actions.size
        self.fields = {"novelty": per_pair()}
        self._shared = shared = aligned_zeros((1,), explorer.SHARED)
        self._measures = shared["measures"]
        self._measures["horizon"], self._measures["width"] = problem.horizon, n_actions
        shared["may_explore"], shared["has_actor"] = may_explore, "actor_step" in sets_steps
        for name, schedule in _UNIT_STEPS.items():
            shared[name] = compile_schedule(schedule).tables
        explorer.follow_horizon(shared[0])
        self.average = Average(RoundedSteps(shared["average_step"])) if averages else None
        self.fields |= {"mean_Q": per_pair("Q")} if averages else {}

    @property
    def horizon(self) -> float:
        return self._measures["horizon"].item()

    def attach(self, state: State, run: Run) -> None:
        """Streams start out of step, so that some explore and some measure at any time."""
        state.hold_counters(_PREFIX, self._measures)
        order = np.arange(len(run.streams))
        run.streams["kind"], run.streams["left"] = order % 2, explorer.SHORTEST_STRETCH
        run.streams["credit"] = -explorer.GREEDY_STRETCH * order / len(order)

    def allow_restarts(self, allowed: bool) -> None:
        self._shared["may_restart"] = allowed

    def around(self, learner: Tabular | Delayed, run: Run) -> Explorer:
        return Explorer(learner, run.streams, self._shared)

    def compiled_steps(self) -> dict[str, RoundedSteps]:
        return {name: RoundedSteps(self._shared[name]) for name in self.sets_steps}

    def steps(self) -> dict[str, PowerLaw]:
        """The schedules as they now stand."""
        steps = {}
        for name in self.sets_steps:
            unit, table = _UNIT_STEPS[name], self._shared[name][0]
            start, pace = table["start"], table["pace"]
            steps[name] = PowerLaw(unit(start), unit.exponent, start / pace)
        return steps

    def greedy_play(self) -> GreedyPlay:
        measures = self._measures[0]
        slots, n_choices = kept_slots(int(measures["episodes"])), int(measures["choices"])
        times = measures["times"][slots]
        n_recent = np.count_nonzero(times >= (1 - _RECENT_SHARE) * times.max(initial=0))
        recent = slots[-max(int(n_recent), _FEWEST_RETURNS) :]
        choices = (measures[name][:n_choices].copy() for name in ("states", "actions"))
        return GreedyPlay(measures["returns"][recent], not measures["has_ends"], *choices)

    def completed(self, arrays: Arrays, own: Arrays) -> Arrays:
        """`arrays`, which come without an explorer's if they were saved with `epsilon` given."""
        fresh = {k: v.copy() for k, v in own.items() if k.startswith(f"{_PREFIX}.")}
        return fresh | {"novelty": np.zeros(np.shape(arrays["Q"])), "mean_Q": arrays["Q"]} | arrays

    def check_restored(self, n_states: int) -> None:
        measures = self._measures[0]
        validation.indices("the explorer's state", measures["states"], max(1, n_states))
        validation.indices("the explorer's start", measures["start"], max(1, n_states))
        validation.number("the horizon", self.horizon, 1, LONGEST_HORIZON)
        validation.number("the number of legal actions", measures["width"], 1, 2 * self._n_actions)
        for name in _COUNTS:
            validation.number(f"the explorer's {name}", measures[name], low=0)
        explorer.follow_horizon(self._shared[0])
