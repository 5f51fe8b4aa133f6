"""Expected Sarsa (van Seijen et al. 2009), with μ the ε-greedy policy that it acts by.

    Q(s,a) += critic_step(visits(s,a)) · [r + γ·Σ μ(s′,·)Q(s′,·) − Q(s,a)]

Q converges to the values of the best policy that explores with probability ε, not to the optimal
ones: it learns to keep away from places where exploring is costly. π is greedy in Q.
"""

from typing import NamedTuple

from asyncrl.agents.q_learning import QLearning
from asyncrl.frames.tabular.visit import Visit
from asyncrl.jit import compiled
from asyncrl.jit.rows import dot, mean, set_to_best_response
from asyncrl.objectives import SoftOptimalPolicy
from asyncrl.schedules import StepSizes


@compiled
class ExpectedSarsaRule(NamedTuple):
    step: StepSizes

    def update(self, x: Visit) -> float:
        Q, a, ahead = x.here.Q, x.action, x.there
        value = (1 - x.epsilon) * dot(ahead.pi, ahead.Q) + x.epsilon * mean(ahead.Q, ahead.tried)
        delta = x.reward + x.discount * value - Q[a]
        x.set_Q(Q[a] + self.step.at(x.pair_visits) * delta)
        set_to_best_response(x.here.pi, x.here.mean_Q, x.here.tried)
        return delta


class ExpectedSarsa(QLearning):
    """On-policy control. Its arguments are QLearning's; `epsilon` is 0.1 by default."""

    rule = ExpectedSarsaRule
    averages_Q = True
    default_epsilon = 0.1
    objective_class = SoftOptimalPolicy
