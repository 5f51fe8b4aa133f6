"""Print the table of default control learners in docs/results.md. It counts steps, not seconds.

python benchmarks/steps_to_solve.py [part of a problem's name ...]
"""

import sys

import numpy as np
from problems import PROBLEMS

from asyncrl import ActorCritic, QLearning

POINTS = np.geomspace(10**3, 10**7, 17).round().astype(int)
TARGET = 0.05
N_SEEDS = 3


def regrets(learner, env):
    """By seed and point."""
    agents = [learner(env, seed=seed) for seed in range(N_SEEDS)]
    for agent in agents[1:]:
        agent.objective.answer = agents[0].objective.answer
    stretches = np.diff(POINTS, prepend=0)
    return np.array([[a.learn(n).errors()["relative_regret"] for n in stretches] for a in agents])


def cells(curves):
    """The median steps until the regret stays under the target, and the final regrets."""
    worst_to_come = np.maximum.accumulate(curves[:, ::-1], axis=1)[:, ::-1]
    steps = np.median(np.where(worst_to_come <= TARGET, POINTS, np.inf).min(axis=1))
    shown = f"{float(f'{steps:.2g}'):,.0f}" if steps < np.inf else "not reached"
    return f"{shown} | {np.median(curves[:, -1]):.3f} ({curves[:, -1].max():.3f})"


if __name__ == "__main__":
    for name, build in PROBLEMS.items():
        if any(part in name for part in sys.argv[1:] or [""]):
            env = build()
            row = [cells(regrets(learner, env)) for learner in (ActorCritic, QLearning)]
            print(f"| {name} | {' | '.join(row)} |", flush=True)
