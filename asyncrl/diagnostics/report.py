"""The papers' assumptions, tested on one agent and its problem."""

from dataclasses import dataclass

import numpy as np

from asyncrl import assumptions, validation
from asyncrl.agents import Agent, ControlAgent, GreedyGQ, PredictionAgent
from asyncrl.assumptions import Finding
from asyncrl.diagnostics.forecast import enough_steps
from asyncrl.exact import NotConvergedError
from asyncrl.mdp import FiniteMDP

USUAL_RUN = 10**7
_CLOSINGS = {True: "Everything that can be checked holds.", False: "Convergence is not assured."}


@dataclass(frozen=True)
class Report:
    """`converged` is about the run so far, and is None if there is none or it cannot be known."""

    title: str
    findings: tuple[Finding, ...]
    converged: bool | None
    verdict: str

    @property
    def ok(self) -> bool:
        """Whether everything that could be checked holds."""
        return not any(finding.fails for finding in self.findings)

    def __getitem__(self, name: str) -> Finding:
        return {finding.name: finding for finding in self.findings}[name]

    def __str__(self) -> str:
        lines = [self.title, *map(str, self.findings), _CLOSINGS[self.ok], self.verdict]
        return "\n".join(filter(None, lines))

    __repr__ = __str__


def check(agent: Agent, total_timesteps: int | None = None) -> Report:
    """Test each assumption that can be tested. That the iterates stay bounded cannot be.

    For a linear learner, also forecast whether `total_timesteps` in all will be enough: by
    default ten million, or the steps already taken if those are more.
    """
    if not isinstance(agent, Agent):
        raise TypeError(f"check takes an agent, not {type(agent).__name__}")
    planned = max(agent.num_timesteps, USUAL_RUN)
    if total_timesteps is not None:
        planned = validation.count("total_timesteps", total_timesteps)
    findings, mdp = agent.assumptions(), agent.core.mdp
    converged, verdict = agent.verdict() if agent.num_timesteps else (None, "")
    try:
        if mdp is None:
            raise ValueError(agent.core.world.obstacle)
        if isinstance(agent, ControlAgent):
            findings += _control(agent, mdp)
        elif isinstance(agent, PredictionAgent):
            findings += _prediction(agent, mdp)
            findings += assumptions.nonsingular(agent.core.truth.point)
            binding = total_timesteps is not None or agent.num_timesteps > 0
            findings += enough_steps(agent, planned, binding)
    except (ValueError, NotConvergedError) as error:
        findings.append(Finding("the model", None, f"the rest cannot be checked: {error}"))
    title = f"{type(agent).__name__} on {agent.core.world.name}, γ = {agent.gamma:g}"
    return Report(title, tuple(findings), converged, verdict and f"So far {verdict}")


def _control(agent: ControlAgent, mdp: FiniteMDP) -> list[Finding]:
    """With ε > 0, every policy that can occur has the graph of the uniform one."""
    limit = agent.core.time_limit
    observations = agent.core.observations.elements(np.arange(mdp.n_states))
    behavior = agent.action_probabilities(observations, exploring=True)
    findings = [assumptions.irreducibility(mdp, None, limit)]
    if not isinstance(agent, GreedyGQ):
        findings.append(assumptions.aperiodicity(mdp, None, limit))
    return [*findings, assumptions.update_share(mdp, behavior, limit)]


def _prediction(agent: PredictionAgent, mdp: FiniteMDP) -> list[Finding]:
    figure = f"the behaviour takes every action of the target; max ρ = {agent.core.max_rho:.3g}"
    return [
        assumptions.irreducibility(mdp, agent.behavior_policy, agent.core.time_limit),
        Finding("coverage", True, figure),  # or the agent would have been refused
    ]
