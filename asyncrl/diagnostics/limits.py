"""The limits of the two-timescale agents, ready-made from the model, for use with `asyncrl.sa`."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from asyncrl import exact, policies, validation
from asyncrl.agents import ActorCritic, Agent, PredictionAgent
from asyncrl.sa.path import Path, record_steps


class Limit(NamedTuple):
    """Functions of the slow iterate, θ or the flattened π."""

    field: Callable[[np.ndarray], np.ndarray]
    equilibrium: Callable[[np.ndarray], np.ndarray]  # what the fast iterate tracks
    lyapunov: Callable[[np.ndarray], float]


def limit(agent: Agent) -> Limit:
    """For ActorCritic, π̇ ∈ best_response(Q^π) − π, with Σ(V* − V^π) as its Lyapunov function.

    For TDC, θ̇ = AᵀC⁻¹(b − Aθ), with the MSPBE; likewise for its relatives.
    """
    if isinstance(agent, ActorCritic):
        return _best_response_dynamics(agent)
    if not isinstance(agent, PredictionAgent) or (gain := agent.mean_gain()) is None:
        raise TypeError(f"{type(agent).__name__} has no ready-made limit")
    point = agent.core.truth.point
    return Limit(lambda theta: gain @ (point.b - point.A @ theta), point.w, point.mspbe)


def follow(agent: Agent, n_steps: int, n_records: int = 500) -> tuple[Path, Path]:
    """Train `agent`, and return the paths of its slow and fast iterates: π and Q, or θ and w."""
    if not isinstance(agent, ActorCritic) and len(getattr(agent, "step_names", ())) != 2:
        raise TypeError(f"{type(agent).__name__} is not a two-timescale learner")
    n_steps = validation.count("n_steps", n_steps, low=1)
    marks = record_steps(n_steps, validation.count("n_records", n_records, low=1))
    validation.fits_in_memory("the records (n_records)", 64 * len(marks) * agent.core.n_parameters)
    steps, snapshots, visits = [], [], []
    for mark in agent.num_timesteps + marks:
        agent.learn(max(0, mark - agent.num_timesteps))
        steps.append(agent.num_timesteps)
        snapshots.append(agent.core.parameters())
        visits.append(agent.visits if isinstance(agent, ActorCritic) else agent.visits.sum())

    def path(name: str, step_name: str, clocks: np.ndarray, sharers: int) -> Path:
        """`sharers` components tick together, and one such group at a time."""
        x = np.array([snapshot[name].ravel() for snapshot in snapshots])
        elapsed = agent.effective_steps[step_name].total(clocks)
        own_clocks, own_times = clocks.repeat(sharers, axis=1), elapsed.repeat(sharers, axis=1)
        return Path(np.array(steps), x, own_clocks, elapsed.sum(axis=1), own_times)

    counts = np.array(visits)
    if isinstance(agent, ActorCritic):
        slow = path("pi", "actor_step", counts.sum(axis=2), counts.shape[2])
        return slow, path("Q", "critic_step", counts.reshape(len(counts), -1), 1)
    clock, size = counts[:, None], agent.core.n_parameters
    return path("theta", "theta_step", clock, size), path("w", "w_step", clock, size)


def _best_response_dynamics(agent: ActorCritic) -> Limit:
    truth = agent.core.truth
    mdp, live = truth.mdp, truth.states[:, None]
    untouched = agent.Q  # what learning never reaches stays as it is

    def values(pi: np.ndarray) -> np.ndarray:
        return exact.evaluate(mdp, np.reshape(pi, mdp.R.shape).clip(0))

    def field(pi: np.ndarray) -> np.ndarray:
        response = policies.greedy(exact.action_values(mdp, values(pi)), mdp.action_mask)
        return ((response - pi.reshape(mdp.R.shape)) * live).ravel()

    def equilibrium(pi: np.ndarray) -> np.ndarray:
        Q = exact.action_values(mdp, values(pi))
        return np.where(live & mdp.action_mask, Q, untouched).ravel()

    def lyapunov(pi: np.ndarray) -> float:
        return float((truth.solution.V - values(pi))[truth.states].sum())

    return Limit(field, equilibrium, lyapunov)
