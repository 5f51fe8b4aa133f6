"""The best policy, as the control learners aim at it."""

from __future__ import annotations  # or inspect.signature would need what is imported lazily

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from asyncrl import assumptions, exact, policies
from asyncrl.assumptions import Finding
from asyncrl.exact.errors import ControlErrors, ReferencePolicy
from asyncrl.exact.values import at_start
from asyncrl.frames.base import Snapshot
from asyncrl.objectives.base import TOLERANCE, Limit, Objective
from asyncrl.schedules import PowerLaw

if TYPE_CHECKING:
    from asyncrl.training.agent import Agent
    from asyncrl.training.control import ControlAgent

_VALUE_TOLERANCE = 0.05  # values feel their noise at once; a policy only when its choice changes


class OptimalPolicy(Objective):
    size_of_error = "start_value_error"
    seeks_a_policy = True
    epsilon = 0.0  # the exploration that the learned values include

    def __init__(self, agent: Agent) -> None:
        super().__init__(agent)
        mdp = self.problem.mdp
        if mdp is not None and mdp.gamma == 1 and not mdp.transitions.terminated.any():
            raise ValueError(
                "gamma = 1 needs episodes that can end, and in this model none does: mark "
                "terminal states or use gamma < 1"
            )

    @cached_property
    def answer(self) -> ControlErrors:
        return ControlErrors(self.mdp, self.epsilon)

    def errors(self, snapshot: Snapshot) -> dict[str, float]:
        return self.answer(snapshot.parameters["pi"], self.frame.values(snapshot))

    def judge(self) -> tuple[bool, str]:
        limit, snapshot = self.answer.limit, self.frame.snapshot()
        pi, values = snapshot.parameters["pi"], self.frame.values(snapshot)
        value_error = self.answer.start_value_error(values)
        played = policies.deterministic(self.frame.policy(snapshot).argmax(axis=1), pi.shape[1])
        # A limit that explores is also judged by what is left of it when it does not.
        greedy = ReferencePolicy(self.mdp, limit.pi) if self.epsilon else limit
        V = {each: each.values(played) for each in {limit, greedy}}
        of_pi = of_played = max(each.relative_regret(V[each]) for each in V)
        if not np.array_equal(pi, played):
            of_pi = max(each.relative_regret(each.values(pi)) for each in V)
        blame = (
            f", but {of_pi:.2g} for pi, which still mixes" if of_pi > TOLERANCE >= of_played else ""
        )
        worth = at_start(self.mdp, V[greedy])
        name = "its limit, which allows for exploring," if self.epsilon else "the best"
        return max(of_pi, of_played) <= TOLERANCE and value_error <= _VALUE_TOLERANCE, (
            f"the policy is worth {worth:.5g} at the start, {name} {greedy.value:.5g} "
            f"(relative regret {of_played:.2g}{' against it' * bool(self.epsilon)}{blame}); "
            f"the estimated value there is off by {value_error:.1%} of the rewards at stake"
        )

    def findings(self, planned: int, is_binding: bool) -> list[Finding]:
        """With ε > 0, every policy that can occur has the graph of the uniform one."""
        mdp, limit = self.mdp, self.frame.episode_limit
        return [
            assumptions.irreducibility(mdp, None, limit),
            assumptions.aperiodicity(mdp, None, limit),
            self._update_share(planned),
        ]

    def _update_share(self, planned: int) -> Finding:
        frame, states = self.frame, self.problem.states
        exploration = getattr(frame, "exploration", None)
        if exploration and exploration.may_explore:
            visits, limit = frame.state["visits"], self.problem.model.time_limit
            return assumptions.measured_update_share(self.mdp, visits, limit, planned)
        assert states is not None
        behavior = frame.probabilities(states.elements(np.arange(states.size)), True)
        return assumptions.update_share(self.mdp, behavior, frame.episode_limit, planned)


class SoftOptimalPolicy(OptimalPolicy):
    """The best policy that explores as the learner does. If ε decays, that is the best of all."""

    def __init__(self, agent: ControlAgent) -> None:
        super().__init__(agent)
        epsilon = agent.frame.epsilon
        self.epsilon = 0.0 if isinstance(epsilon, PowerLaw) else epsilon


class BestResponse(OptimalPolicy):
    """Reached along π̇ ∈ best_response(Q^π) − π, with Σ(V* − V^π) as its Lyapunov function."""

    iterates = (("pi", "actor_step"), ("Q", "critic_step"))

    def limit(self) -> Limit:
        mdp, states, best = self.mdp, self.answer.states, self.answer.solution.V
        untouched = self.frame.snapshot().parameters["Q"]  # what learning never reaches stays so

        def values(pi: np.ndarray) -> np.ndarray:
            return exact.evaluate(mdp, np.reshape(pi, mdp.R.shape).clip(0))

        def field(pi: np.ndarray) -> np.ndarray:
            response = policies.greedy(exact.action_values(mdp, values(pi)), mdp.action_mask)
            return ((response - pi.reshape(mdp.R.shape)) * states[:, None]).ravel()

        def equilibrium(pi: np.ndarray) -> np.ndarray:
            Q = exact.action_values(mdp, values(pi))
            return np.where(states[:, None] & mdp.action_mask, Q, untouched).ravel()

        return Limit(field, equilibrium, lambda pi: float((best - values(pi))[states].sum()))

    def component_names(self) -> list[str]:
        return [f"π({a} | {s})" for s in self.mdp.state_labels for a in self.mdp.action_labels]
