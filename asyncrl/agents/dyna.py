"""Dyna (Sutton 1990), with expected backups on the model of the counts.

Let p and r be the frequencies and mean rewards of the k outcomes that n tries of (s, a) have had,
and `error` the standard error of Q(s,a). One backup is

    Q(s,a)       = Σ p·[r + γ·Q(s′, π(s′))]
    lower(s,a)   = Σ p·[r + γ·max lower(s′,·)] − caution·error
    upper(s,a)   = Σ p·[r + γ·max upper(s′,·)] + optimism·error − haste·(mean error)
    novelty(s,a) = max((k/(n + k))², 0.99·Σ p·max novelty(s′,·))

π is greedy in `lower`, so an action that was merely lucky is not recommended. Two behaviours take
turns: `upper` leads to where the policy is still in doubt, and `novelty` to the least known pair in
reach, whatever it pays. That keeps every pair visited, so the errors vanish and Q tends to Q*.

Each step backs up its own pair, and spends a fixed budget on the next state and on a sweep through
all states, newest first. Every term scales with the rewards, so their unit does not matter.
"""

import math
from typing import NamedTuple

import numpy as np

from asyncrl import validation
from asyncrl.aliases import Arrays, Environment
from asyncrl.files import PathLike
from asyncrl.frames.fields import Field, State
from asyncrl.frames.run import Transition
from asyncrl.frames.tabular import counts
from asyncrl.frames.tabular.counts import NONE, Counts
from asyncrl.frames.tabular.planning import PlanningFrame
from asyncrl.jit import Kernel, Records, compiled, flush, inline
from asyncrl.objectives.evidence import Assessment, OptimalPolicyFromData, assess
from asyncrl.problem import Problem
from asyncrl.training.agent import Agent, parameter

_OPTIMISM = 0.5  # standard errors, at every step of a path
_FIRST_STEP_OPTIMISM = 1.5  # more of them at the first, where they cannot pile up along a loop
_CAUTION = 0.4  # times ln(actions): the best of many has had the most luck
# Among dozens of actions some pair always looks lucky, and walking there would use up the steps.
_HASTE, _FEW_ACTIONS = 0.6, 10  # so past these few, a step costs this times ln(actions/few)
_NOVELTY_DISCOUNT = 0.99
_PATIENCE = 50  # steps without news, after which novelty gives up its turn
_OPTIMISTS_PATIENCE = 4  # times as many, if outcomes vary and so are worth repeating
_CACHED_OUTCOMES = 20_000  # beyond about so many, reading one means waiting for memory


def _record(floats: str, integers: str = "") -> np.dtype[np.void]:
    names = floats.split(), integers.split()
    layout = [(name, kind) for kind, own in zip(("f8", "i8"), names, strict=True) for name in own]
    return np.dtype(layout, align=True)


# What a sweep finds out about the whole model: the lowest V, the highest `upper`, and the means of
# the pairs' error and variance and of the starts' novelty. The next sweep goes by them.
_SURVEY = _record("lowest highest error variance start_novelty n_pairs variance_weight n_starts")
_PLAN = _record(
    "steps endings discount best_reward credit local_credit boredom",
    "n_states cursor is_paid is_curious has_chance",
)
_FIELDS = {
    "pairs": Field(("state", "action"), dtype=_record("lower upper novelty error")),
    # Apart from its own numbers, the nth record holds the number of the nth state met.
    "values": Field(("state",), dtype=_record("V lower upper novelty", "is_met nth_met")),
    "actions": Field(("action",), dtype=_record("best_reward", "is_tried")),
    "surveys": Field((2,), dtype=_SURVEY),  # the last, and the one under way
    "plan": Field((1,), dtype=_PLAN),
}


@compiled
class DynaRule(NamedTuple):
    table: Records
    counts: Counts
    pairs: Records
    values: Records
    actions: Records
    surveys: Records
    plan: Records
    gamma: float
    planning: float
    caution: float
    haste: float
    n_streams: int

    def update(self, step: Transition) -> float:
        plan, row = self.plan[0], self.table[step.state]
        self.take_note(step)
        row.visits[step.action] += 1
        n = row.visits[step.action]
        is_new = self.counts.record(step, n == 1)
        plan.has_chance |= (is_new and n > 1) or self.counts.lists[
            step.state, step.action
        ].scatter > 0
        ahead = 0.0 if step.terminated else self.gamma * self.values[step.next_state].V
        delta = step.reward + ahead - row.Q[step.action]

        # A backup may overdraw the credit, and later steps pay that off. Half is for local ones.
        budget = self.budget()
        plan.credit = min(plan.credit, 0.0) + budget
        plan.local_credit = min(plan.local_credit + budget / 2, budget)
        if plan.local_credit > 0 or n <= 8:
            self.pay_locally(self.back_up(step.state, step.action, False))
            self.maximise(step.state)
        while plan.credit > 0:
            plan.credit -= self.sweep_on()
        if plan.local_credit > 0 and not step.terminated:
            self.pay_locally(self.back_up_state(step.next_state, False))
        self.take_turns(is_new or (plan.is_curious and n <= 3), n)
        return delta

    # The backups. Each returns its cost, in outcomes read.

    def back_up(self, state: int, action: int, is_surveyed: bool) -> int:
        row, pair = self.table[state], self.pairs[state, action]
        own, level = self.counts.lists[state, action], self.values[state].V
        gamma, survey = self.plan[0].discount, self.surveys[0]
        total = squares = lower = upper = novelty = 0.0
        index, k = own.newest, 0
        while index != NONE:
            outcome = self.counts.outcomes[index]
            count, reward = outcome.count, outcome.reward
            gain = reward - level  # from a level nearby, so that its square keeps its digits
            if outcome.next_state == NONE:
                lower, upper = lower + count * reward, upper + count * reward
                novelty += count * survey.start_novelty  # or endings would be shunned
            else:
                there = self.values[outcome.next_state]
                gain += gamma * there.V
                lower += count * (reward + gamma * there.lower)
                upper += count * (reward + gamma * there.upper)
                novelty += count * there.novelty
            total, squares = total + count * gain, squares + count * gain * gain
            index, k = outcome.older, k + 1
        n = row.visits[action]
        share = 1 / n
        scatter = max(squares - total * total * share, 0.0) + own.scatter
        # The average pair lends one outcome, so that a few equal ones leave some doubt.
        pair.error = share * math.sqrt(scatter + survey.variance)
        row.Q[action] = flush(level + share * total)
        pair.lower = flush(share * lower - self.caution * pair.error)
        pair.upper = flush(share * upper + _OPTIMISM * pair.error - self.haste * survey.error)
        pair.novelty = max((k / (n + k)) ** 2, _NOVELTY_DISCOUNT * share * novelty)
        if is_surveyed:
            new = self.surveys[1]
            new.error, new.n_pairs = new.error + pair.error, new.n_pairs + 1
            new.variance += share * scatter
            new.variance_weight += 1 - share
        return k + 2

    def back_up_state(self, state: int, is_surveyed: bool) -> int:
        row, here, survey = self.table[state], self.values[state], self.surveys[1]
        cost = 2 + len(row.Q) // 4
        for action in range(len(row.Q)):
            if row.visits[action]:
                cost += self.back_up(state, action, is_surveyed)
        has_evidence = self.maximise(state)
        if is_surveyed:
            if has_evidence:
                survey.lowest = min(survey.lowest, here.V)
            else:  # as where a log breaks off
                here.V = here.lower = self.surveys[0].lowest
            survey.highest = max(survey.highest, here.upper)
            survey.start_novelty += self.counts.starts[state] * here.novelty
            survey.n_starts += self.counts.starts[state]
        return cost

    def sweep_on(self) -> int:
        """Back up the next state of the sweep."""
        plan, last, new = self.plan[0], self.surveys[0], self.surveys[1]
        if plan.cursor == 0:
            plan.cursor = plan.n_states
            last.lowest = min(new.lowest, 0.0) if plan.endings else new.lowest
            last.highest, last.variance = new.highest, new.variance / max(new.variance_weight, 1.0)
            last.error = new.error / max(new.n_pairs, 1.0)
            last.start_novelty = new.start_novelty / max(new.n_starts, 1.0)
            new.lowest = new.highest = self.values[self.values[0].nth_met].V
            new.error = new.variance = new.start_novelty = 0.0
            new.n_pairs = new.variance_weight = new.n_starts = 0.0
        plan.cursor -= 1
        return self.back_up_state(self.values[plan.cursor].nth_met, True)

    def maximise(self, state: int) -> bool:
        """Over the state's legal actions. False if none of them has been tried."""
        row, here = self.table[state], self.values[state]
        best, lower, upper, novelty = NONE, -math.inf, -math.inf, 0.0
        for action in range(len(row.Q)):
            pair = self.pairs[state, action]
            if row.uniform[action] and row.visits[action]:
                upper, novelty = max(upper, pair.upper), max(novelty, pair.novelty)
                if pair.lower > lower:
                    best, lower = action, pair.lower
            elif row.uniform[action]:
                upper, novelty = max(upper, self.hope(action)), 1.0
        here.upper, here.novelty = upper, novelty
        if best == NONE:
            return False
        here.V, here.lower = row.Q[best], lower
        if row.pi[best] != 1:
            for action in range(len(row.pi)):
                row.pi[action] = action == best
        return True

    def budget(self) -> float:
        """More while the model is young and changes fast, less once it outgrows the cache."""
        youth = 1 + 10 / (1 + self.plan[0].steps / 1000)
        return self.planning * youth / min(1 + self.counts.n_outcomes[0] / _CACHED_OUTCOMES, 8.0)

    def pay_locally(self, cost: int) -> None:
        self.plan[0].credit -= cost
        self.plan[0].local_credit -= cost

    # The behaviour

    def priority(self, state: int, action: int) -> float:
        pair, is_tried = self.pairs[state, action], self.table[state].visits[action] > 0
        if self.plan[0].is_curious or not self.plan[0].is_paid:
            return pair.novelty if is_tried else 1.0
        if is_tried:
            return pair.upper + _FIRST_STEP_OPTIMISM * pair.error
        return self.hope(action) + _FIRST_STEP_OPTIMISM * math.sqrt(self.surveys[0].variance)

    def hope(self, action: int) -> float:
        """An untried action may pay the most that it has anywhere, and lead to the best state."""
        plan, own = self.plan[0], self.actions[action]
        reward = own.best_reward if own.is_tried else plan.best_reward
        return reward + plan.discount * self.surveys[0].highest

    def take_turns(self, is_news: bool, n: float) -> None:
        """A behaviour goes on while it brings news. Going round in circles ends its turn sooner."""
        plan = self.plan[0]
        plan.boredom = 0.0 if is_news else plan.boredom + 1 + 10 * n / plan.steps
        patience = (_PATIENCE + plan.n_states / 4) * self.n_streams
        if plan.has_chance and not plan.is_curious:
            patience *= _OPTIMISTS_PATIENCE
        if plan.boredom > patience:
            plan.boredom, plan.is_curious = 0.0, not plan.is_curious

    # What is known of the problem as a whole

    def take_note(self, step: Transition) -> None:
        plan, own, reward = self.plan[0], self.actions[step.action], step.reward
        if not plan.steps:  # values start level with the rewards, however those are shifted
            level = reward / (1 - self.gamma) if self.gamma < 1 else 0.0
            for survey in (self.surveys[0], self.surveys[1]):
                survey.lowest = survey.highest = level
            plan.best_reward = reward
        plan.steps, plan.endings = plan.steps + 1, plan.endings + step.terminated
        plan.discount = self.gamma if self.gamma < 1 else _nearly_one(plan.steps, plan.endings)
        plan.best_reward, plan.is_paid = max(plan.best_reward, reward), plan.is_paid or reward != 0
        own.best_reward = max(own.best_reward, reward) if own.is_tried else reward
        own.is_tried = True
        self.meet(step.state, self.surveys[0].lowest, self.surveys[0].lowest)
        if not step.terminated:
            self.meet(step.next_state, self.values[step.state].V, self.values[step.state].lower)

    def meet(self, state: int, V: float, lower: float) -> None:
        plan, here = self.plan[0], self.values[state]
        if not here.is_met:
            here.V, here.lower, here.upper, here.novelty = V, lower, self.surveys[0].highest, 1.0
            here.is_met, self.values[plan.n_states].nth_met = True, state
            plan.n_states += 1


@inline
def _nearly_one(steps: float, endings: float) -> float:
    """The discount at γ = 1, where a loop would keep any value for ever.

    Its horizon is a growing multiple of the length of an episode.
    """
    return 1 - 1 / (10 + 2 * math.sqrt(steps) * steps / (endings + 1))


@Kernel
def _sweep(rule: DynaRule) -> None:
    for _ in range(rule.plan[0].n_states):
        rule.sweep_on()


def _check(saved: Arrays) -> None:
    [plan], values = saved["plan"], saved["values"]
    validation.indices("a state met", values["nth_met"], len(values))
    is_in_order = 0 <= plan["cursor"] <= plan["n_states"] == np.count_nonzero(values["is_met"])
    if not is_in_order or plan["steps"] < 0:
        raise ValueError("the plan does not fit the states met")


class Dyna(Agent):
    """Learns a model by counting, plans on it between steps, and explores on purpose.

    Args:
        planning: about how many of the model's outcomes are read after each step. More can save
            steps where there are thousands of states.
    """

    frame: PlanningFrame
    fields = _FIELDS
    objective_class = OptimalPolicyFromData
    likely_cause = "the rewards are too large"

    Q = parameter("Q", "A copy of shape (S, A). The entry of an action never tried means nothing.")
    pi = parameter("pi", "A copy of the recommended policy.")

    def __init__(
        self,
        env: Environment,
        gamma: float | None = None,
        planning: float = 100,
        seed: int | None = None,
        tensorboard_log: PathLike | None = None,
        engine: str = "auto",
        verbose: int = 0,
        device: object = "auto",
    ) -> None:
        problem, planning = Problem.of(env, gamma), validation.number("planning", planning, 1, 1e6)
        caution = _CAUTION * math.log(problem.actions.size)
        haste = _HASTE * math.log(max(1, problem.actions.size / _FEW_ACTIONS))
        constants = problem.gamma, planning, caution, haste, problem.adapter.n_envs

        def make_rule(state: State) -> DynaRule:
            own = (state[name] for name in _FIELDS)
            return DynaRule._make((state.table, counts.held_in(state), *own, *constants))

        frame = PlanningFrame(problem, make_rule, _check, self.fields, seed)
        settings = {"planning": planning, "seed": seed}
        super().__init__(frame, settings, tensorboard_log, engine, verbose)

    def plan(self, n_sweeps: int = 1000) -> Dyna:
        """Back up every state so many times more, without a step: of use after a short log."""
        for _ in range(validation.count("n_sweeps", n_sweeps)):
            _sweep(self.frame.learner.planner)
        return self

    def assess(self) -> Assessment:
        """The policy's value and a bound on its regret, from the data alone."""
        self._check_health()
        return assess(self.frame)
