"""What tabular control learners share: the table, ε-exploration, masks and local clocks."""

from typing import Any, NamedTuple

import numpy as np

from asyncrl import policies, validation
from asyncrl.agents.core import EVERYWHERE, TOLERANCE, Core, StepReader, copy_into
from asyncrl.aliases import Arrays, Element, Environment
from asyncrl.exact.errors import ControlErrors
from asyncrl.jit import Records, compiled, rows
from asyncrl.loops.kernels import Transition
from asyncrl.mdp import FiniteMDP
from asyncrl.spaces import Numbering, is_finite

_FIELDS = ("Q", "pi", "uniform", "visits")


class Visit(NamedTuple):
    """One transition, as a tabular rule sees it. Both clocks already count it."""

    here: Records  # the state's `Q`, `pi`, and `uniform` over its legal actions
    there: Records  # the same of the next state
    action: Any
    reward: float
    discount: float  # γ, or 0 if the episode terminated
    epsilon: float
    state_visits: float
    pair_visits: float


@compiled
class Tabular(NamedTuple):
    rule: Any
    table: Records
    gamma: float
    epsilon: float

    def act(self, state: int, u: float) -> int:
        row = self.table[np.uint64(state)]
        return rows.sample(row.pi, self.epsilon, row.uniform, u)

    def update(self, step: Transition) -> float:
        here, there = self.table[np.uint64(step.state)], self.table[np.uint64(step.next_state)]
        action, discount = np.uint64(step.action), 0.0 if step.terminated else self.gamma
        n_state, n_pair = rows.total(here.visits) + 1, here.visits[action] + 1
        here.visits[action] = n_pair
        visit = Visit(here, there, action, step.reward, discount, self.epsilon, n_state, n_pair)
        return self.rule.update(visit)


class ControlCore(Core):
    softness = 0.0  # the exploration that the learned values include
    keeps_own_policy = False  # otherwise π is always greedy in Q

    def __init__(
        self, env: Environment, gamma: float | None, seed: int | None, epsilon: float
    ) -> None:
        super().__init__(env, gamma, seed)
        self.epsilon = validation.number("epsilon", epsilon, 0, 1)

    @property
    def default_offset(self) -> float:
        """Longer lets values grow on a continuing task; shorter quells an episodic one's noise."""
        return max(1.0, round(self.effective_horizon / 3, 1))

    def build(self, rule: Any, Q0: Any = None, pi0: Any = None) -> None:
        space = self.world.observation_space
        if not is_finite(space):
            raise TypeError(
                f"a table needs a finite observation space, not {space}: discretise it, or use a "
                "learner that takes features, such as GreedyGQ or TDC"
            )
        self.observations = Numbering(space, "obs")
        self.make_table(self.observations.size)
        if Q0 is not None:
            Q0 = validation.floats("Q0", Q0)
            Q0 = np.where(self.legal, Q0, 0.0) if Q0.shape == self.legal.shape else Q0
            self.column("Q")[:] = validation.finite("Q0", Q0, self.legal.shape)
            self.column("Q")[~self.legal] = 0
            if self.mdp is not None:
                self.column("Q")[self.mdp.terminal] = 0
            self.apply_masks(EVERYWHERE)
        if pi0 is not None:
            ignored = self.mdp is not None and self.mdp.terminal
            self.column("pi")[:] = policies.as_table("pi0", pi0, self.legal, ignored)
        self.learner = Tabular(rule, self.table, self.gamma, self.epsilon)

    def make_table(self, n_rows: int) -> None:
        self._columns = self.start_table(n_rows, _FIELDS)
        self.column("pi")[:] = self.column("uniform")[:] = policies.uniform(self.legal)

    def column(self, name: str) -> np.ndarray:
        return self._columns[name]

    def apply_masks(self, states: Any) -> None:
        legal, pi = self.legal[states], self.column("pi")
        self.column("uniform")[states] = policies.uniform(legal)
        if self.keeps_own_policy:
            pi[states] = policies.restricted(pi[states], legal)
        else:
            pi[states] = policies.greedy(self.column("Q")[states], legal)

    def probabilities(
        self, observations: Element, exploring: bool, allowed: Any = None
    ) -> np.ndarray:
        states = self.observations.indices(observations)
        pi = _rows(self.column("pi"), states)
        uniform = _rows(self.column("uniform"), states) if exploring else 0.0
        if allowed is not None:
            legal = self.legal[states] & allowed
            uniform, pi = policies.uniform(legal), pi * legal
            fallback = policies.greedy(self.column("Q")[states], legal)
            pi = policies.uniform(np.where(pi.any(axis=-1, keepdims=True), pi, fallback))
        return (1 - self.epsilon) * pi + self.epsilon * uniform if exploring else pi

    def parameters(self, states: Any = EVERYWHERE) -> Arrays:
        return {name: np.array(self.column(name)[states]) for name in ("Q", "pi")}

    def visits(self, states: Any = EVERYWHERE) -> np.ndarray:
        return self.column("visits")[states].astype(np.int64)

    def step_sizes(self) -> StepReader:
        return self._mean_steps

    def _mean_steps(self, visits: np.ndarray) -> dict[str, float]:
        """Each clock is local, so this is the mean over the pairs or states seen so far."""
        means = {}
        for name, schedule in self.steps.items():
            clocks = visits.sum(axis=1) if name == "actor_step" else visits
            means[name] = float(np.mean(schedule(clocks[clocks > 0] if clocks.any() else 1)))
        return means

    def greedy_learner(self) -> Any:
        return self.learner._replace(epsilon=0.0)

    def policy(self, parameters: Arrays) -> np.ndarray:
        return parameters["pi"]

    def find_truth(self, mdp: FiniteMDP) -> ControlErrors:
        return ControlErrors(mdp, self.softness)

    def errors(self, parameters: Arrays) -> dict[str, Any]:
        return self.truth(parameters["pi"], self.values_of(parameters, EVERYWHERE))

    def judge(self) -> tuple[bool, str]:
        errors, best = self.errors(self.parameters()), self.truth.best
        limit = "its ε-soft limit" if self.softness else "the optimum"
        # Values feel their noise at once, where a policy only does when the best action changes.
        values_fit = errors["start_value_error"] <= 2.5 * TOLERANCE
        return values_fit and (self.softness > 0 or errors["policy_loss"] <= TOLERANCE), (
            f"the policy is worth {best - errors['regret']:.5g} at the start, the best {best:.5g} "
            f"(policy loss {errors['policy_loss']:.2g}); the estimated value there is "
            f"{errors['start_value_error']:.1%} from {limit}"
        )

    def arrays(self) -> Arrays:
        return {name: self.column(name) for name in ("Q", "pi", "visits")} | {"legal": self.legal}

    def restore(self, arrays: Arrays) -> None:
        for name in ("Q", "pi", "visits"):
            copy_into(self.column(name), name, arrays)
        validation.indices("a visit count", arrays["visits"], 2**53)
        self.restore_legal(arrays["legal"])
        validation.distributions("pi", arrays["pi"], self.legal.shape)
        self.apply_masks(np.flatnonzero(((arrays["pi"] > 0) & ~self.legal).any(axis=1)))

    def restore_legal(self, stored: np.ndarray) -> None:
        self.legal[:] = self.checked_masks(np.arange(len(self.legal)), stored)[1]
        self.column("uniform")[:] = policies.uniform(self.legal)
        self.is_masked = not self.legal.all()

    def values_of(self, parameters: Arrays, states: Any) -> np.ndarray:
        pi = parameters["pi"]
        if self.softness:
            pi = (1 - self.softness) * pi + self.softness * self.column("uniform")[states]
        return np.einsum("sa,sa->s", pi, parameters["Q"])


def _rows(column: np.ndarray, states: np.ndarray) -> np.ndarray:
    """A copy. `take` is the quicker for a large batch, but first copies the whole column."""
    return column.take(states, axis=0) if states.size > len(column) else np.array(column[states])
