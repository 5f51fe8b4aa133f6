"""rlberry's UCBVI on a model that few_steps.py saved. It needs an environment of its own.

    python ucbvi_peer.py MODEL.npz SECONDS

Prints, as JSON, a run for each of its two modes: steps, seconds and policy at each point.
"""

import json
import sys
import time

import numpy as np
from rlberry.envs import FiniteMDP
from rlberry_scool.agents import UCBVIAgent


class Counted(FiniteMDP):
    """Rewards are mapped to [0, 1], as UCBVI expects. The last state is where episodes end."""

    def __init__(self, model):
        self.model, self.n_steps = model, 0
        super().__init__(model["R"], model["P"], model["initial"])
        self.reward_range = (0, 1)

    def is_terminal(self, state):
        return state == len(self.R) - 1

    def step(self, action):
        self.n_steps += 1
        next_state, reward, *_ = super().step(action)
        return next_state, reward, self.is_terminal(next_state), False, {}


def run(model, seconds, real_time_dp):
    env, gamma = Counted(model), float(model["gamma"])
    agent = UCBVIAgent(env, gamma, None, real_time_dp=real_time_dp, copy_env=False, seeder=0)
    # It never acts in the last state, so it is told that nothing happens there.
    agent.P_hat[-1], agent.R_hat[-1], agent.B_sa[:, -1] = model["P"][-1], model["R"][-1], 0
    agent.V[:, -1] = agent.v_max * model["R"][-1, 0]
    agent.fit(1)  # compiles
    points, spent = [], 0.0
    while spent < seconds:
        began = time.perf_counter()
        agent.fit(1 + agent.episode // 3)
        spent += time.perf_counter() - began
        points.append((env.n_steps, spent, agent.Q_policy[0, :-1].argmax(axis=1).tolist()))
    return points


if __name__ == "__main__":
    saved = dict(np.load(sys.argv[1]))
    print(json.dumps([run(saved, float(sys.argv[2]) / 2, mode) for mode in (False, True)]))
