"""The limits of the two-timescale agents, ready-made from the model, for use with `asyncrl.sa`."""

import numpy as np

from asyncrl import validation
from asyncrl.agents import Agent
from asyncrl.objectives import Limit
from asyncrl.sa.path import Path, record_steps


def limit(agent: Agent) -> Limit:
    """For ActorCritic, π̇ ∈ best_response(Q^π) − π, with Σ(V* − V^π) as its Lyapunov function.

    For TDC, θ̇ = AᵀC⁻¹(b − Aθ), with the MSPBE; likewise for its relatives. With default steps the
    field is that of the basis and the clocks in use, and TD's while w is held at 0.
    """
    return agent.objective.limit()


def follow(agent: Agent, n_steps: int, n_records: int = 500) -> tuple[Path, Path]:
    """Train `agent`, and return the paths of its slow and fast iterates: π and Q, or θ and w."""
    frame, iterates = agent.frame, dict(agent.objective.iterates)
    if not iterates:
        raise TypeError(f"{type(agent).__name__} is not a two-timescale learner")
    n_steps = validation.count("n_steps", n_steps, low=1)
    marks = record_steps(n_steps, validation.count("n_records", n_records, low=1))
    validation.fits_in_memory("the records (n_records)", 64 * len(marks) * frame.n_parameters)
    steps, records = [], []
    for mark in agent.num_timesteps + marks:
        snapshot = agent.learn(max(0, mark - agent.num_timesteps)).frame.snapshot()
        steps.append(agent.num_timesteps)
        records.append(
            {
                k: (snapshot.parameters[k].ravel(), frame.clocks(iterates[k], snapshot))
                for k in iterates
            }
        )

    def path(name: str) -> Path:
        x, clocks = map(np.array, zip(*(record[name] for record in records), strict=True))
        clocks, sharers = clocks.astype(np.int64), x.shape[1] // clocks.shape[1]
        elapsed = agent.effective_steps[iterates[name]].total(clocks)
        own_clocks, own_times = clocks.repeat(sharers, axis=1), elapsed.repeat(sharers, axis=1)
        return Path(np.array(steps), x, own_clocks, elapsed.sum(axis=1), own_times)

    slow, fast = map(path, iterates)
    return slow, fast
