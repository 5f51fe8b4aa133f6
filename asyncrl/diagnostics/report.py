"""The papers' assumptions, tested on one agent and its problem."""

from dataclasses import dataclass

from asyncrl import validation
from asyncrl.agents import Agent
from asyncrl.assumptions import Finding
from asyncrl.exact import NotConvergedError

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
    converged, verdict = agent.verdict() if agent.num_timesteps else (None, "")
    findings, is_binding = (
        agent.assumptions(),
        total_timesteps is not None or agent.num_timesteps > 0,
    )
    try:
        findings += agent.objective.findings(planned, is_binding)
    except (ValueError, NotConvergedError) as error:
        findings.append(Finding("the model", None, f"the rest cannot be checked: {error}"))
    title = f"{type(agent).__name__} on {agent.problem.adapter.name}, gamma = {agent.gamma:g}"
    return Report(title, tuple(findings), converged, verdict and f"So far {verdict}")
