"""Double Q-learning (van Hasselt 2010). A coin picks one of two tables, say A, and then:

    A(s,a) += critic_step(its updates of (s,a)) · [r + γ·B(s′, argmax A(s′,·)) − A(s,a)]

One table chooses and the other judges, so noise does not inflate the maximum. Both converge to the
optimal values under Q-learning's conditions. Q is their mean, and π is greedy in it.
"""

from typing import NamedTuple

from asyncrl.agents.q_learning import QLearning
from asyncrl.frames.fields import per_pair
from asyncrl.frames.tabular.visit import Visit
from asyncrl.jit import compiled, flush
from asyncrl.jit.rows import best_action, set_to_best_response
from asyncrl.schedules import StepSizes


@compiled
class DoubleQRule(NamedTuple):
    step: StepSizes

    def update(self, x: Visit) -> float:
        here, there, a = x.here, x.there, x.action
        if x.draw() < 0.5:
            here.updates_of_A[a] += 1
            Q, chooser, judge, n = here.A, there.A, there.B, here.updates_of_A[a]
        else:
            Q, chooser, judge, n = here.B, there.B, there.A, x.pair_visits - here.updates_of_A[a]
        delta = x.reward + x.discount * judge[best_action(chooser, there.tried)] - Q[a]
        Q[a] = flush(Q[a] + self.step.at(max(n, 1.0)) * delta)
        x.set_Q((here.A[a] + here.B[a]) / 2)
        set_to_best_response(here.pi, here.mean_Q, here.tried)
        return delta


class DoubleQLearning(QLearning):
    """Q-learning without its bias toward noisy actions. Its arguments are QLearning's."""

    rule = DoubleQRule
    averages_Q = True
    fields = {"A": per_pair("Q"), "B": per_pair("Q"), "updates_of_A": per_pair()}
