"""Steps and seconds until the relative regret stays under 0.05, as a Markdown table.

    python benchmarks/few_steps.py [--rlberry PYTHON] [--seconds 3] [PROBLEM ...]
    python benchmarks/few_steps.py --doorkey [--seconds 20]

Seconds are those of learning on the stepped environment. Dyna and Q-learning give the median over
seeds, Q-learning with the best of twelve settings for each problem. PPO, DQN and UCBVI have one
seed and so many seconds each. PYTHON is that of an environment with rlberry-scool.
"""

import argparse
import json
import math
import subprocess
import tempfile
import time
from functools import partial
from itertools import product
from pathlib import Path

import gymnasium as gym
import numpy as np
from problems import PROBLEMS, STANDARD
from workloads import learning, only_stepping

from asyncrl import Dyna, FiniteMDP, PowerLaw, QLearning, envs, exact
from asyncrl.exact.errors import ReferencePolicy

TARGET = 0.05
POINTS = [round(10 ** (k / 4)) for k in range(8, 25)]
DOORKEY_RETURN = 0.9


def as_env(problem):
    env = PROBLEMS[problem]()
    is_model = isinstance(env, FiniteMDP)
    return gym.wrappers.TimeLimit(envs.FiniteMDPEnv(env), 1000) if is_model else env


def settled(points):
    """The first (steps, seconds) from which every point is good, or None."""
    since = None
    for steps, seconds, is_good in points:
        since = (since or (steps, seconds)) if is_good else None
    return since


def cell(points):
    if since := settled(points):
        return f"{since[0]:,} in {since[1]:.2g} s"
    return f"not in {points[-1][0]:,}"


def median_steps(make, is_good, n_seeds):
    """Each run goes on until it has been good for a decade of steps, on the compiled engine."""
    needed = []
    for seed in range(n_seeds):
        agent, points = make(seed=seed), []
        for steps in POINTS:
            points.append((steps, 0, is_good(agent.learn(steps - agent.num_timesteps).pi)))
            if (since := settled(points)) and steps >= 10 * since[0]:
                break
        needed.append(since[0] if since else math.inf)
    return sorted(needed)[n_seeds // 2]


def ours(settings, is_good, n_seeds):
    """The best of `settings`, timed on its first 20,000 steps at most."""
    steps, make = min(
        ((median_steps(m, is_good, n_seeds), m) for m in settings), key=lambda x: x[0]
    )
    if steps == math.inf:
        return f"not in {POINTS[-1]:,}"
    make(engine="python").learn(1)
    agent, timed, began = make(engine="python"), min(steps, 20_000), time.perf_counter()
    agent.learn(timed)
    return cell([(steps, (time.perf_counter() - began) * steps / timed, True)])


def q_learners(env):
    """Its optimistic start is the value of being paid the best reward for ever."""
    mdp = FiniteMDP.from_env(env)
    starts = (0.0, float(mdp.R.max()) / (1 - mdp.gamma))
    for epsilon, offset, Q0 in product((0.1, 0.5, 1.0), (3, 100), starts):
        yield partial(QLearning, env, epsilon=epsilon, critic_step=PowerLaw(1, 0.8, offset), Q0=Q0)


def timed_points(agent, is_good, seconds):
    points, spent = [], 0.0
    while spent < seconds:
        began = time.perf_counter()
        agent.learn(max(256, agent.num_timesteps // 4), reset_num_timesteps=False)
        spent += time.perf_counter() - began
        points.append((agent.num_timesteps, spent, is_good(agent)))
    return points


def deep_peers(env, gamma, is_good, seconds):
    """Stable-Baselines3's defaults, but for shorter rollouts and a quicker start."""
    from stable_baselines3 import DQN, PPO

    def plays_well(agent):
        return is_good(agent.predict(np.arange(env.observation_space.n), deterministic=True)[0])

    ppo = PPO("MlpPolicy", env, gamma=gamma, n_steps=256, ent_coef=0.01, seed=0)
    dqn = DQN("MlpPolicy", env, 1e-3, 50_000, gamma=gamma, target_update_interval=250, seed=0)
    dqn.exploration_schedule = lambda _: max(0.1, 1 - dqn.num_timesteps / 2000)
    return [cell(timed_points(agent, plays_well, seconds)) for agent in (ppo, dqn)]


def ucbvi(python, mdp, is_good, seconds):
    """The better of its two modes."""
    P = np.pad(mdp.continuation.toarray().reshape(*mdp.R.shape, -1), [(0, 1), (0, 0), (0, 1)])
    P[..., -1] = (1 - P.sum(axis=-1)).clip(0)
    R, initial = np.pad(mdp.R, [(0, 1), (0, 0)]), np.append(mdp.initial, 0)
    with tempfile.TemporaryDirectory() as folder:
        model, script = Path(folder, "model.npz"), Path(__file__).with_name("ucbvi_peer.py")
        np.savez(model, P=P, R=(R - R.min()) / np.ptp(R), initial=initial, gamma=mdp.gamma)
        printed = subprocess.check_output([python, script, model, str(seconds)], cwd=folder)
    runs = json.loads(printed.splitlines()[-1])
    runs = [[(*point[:2], is_good(np.array(point[2]))) for point in run] for run in runs]
    return cell(min(runs, key=lambda run: (settled(run) or (math.inf,), -run[-1][0])))


def row(problem, seconds, rlberry):
    env = as_env(problem)
    mdp = FiniteMDP.from_env(env)
    best = ReferencePolicy(mdp, exact.solve(mdp).pi)

    def is_good(policy):
        table = policy if policy.ndim == 2 else np.eye(mdp.n_actions)[policy]
        return best.relative_regret(best.values(table)) < TARGET

    cells = [problem, ours([partial(Dyna, env)], is_good, 41)]
    cells.append(ours(q_learners(env), is_good, 3) if mdp.gamma < 1 else "")
    if seconds and mdp.action_mask.all():  # the peers take no masks
        cells += deep_peers(env, mdp.gamma, is_good, seconds)
        cells += [ucbvi(rlberry, mdp, is_good, seconds)] if rlberry and mdp.gamma < 1 else []
    return f"| {' | '.join(cells + [''] * (6 - len(cells)))} |"


def doorkey(seconds):
    """Until the greedy policy's mean return on 50 new episodes stays above 0.9."""
    from minigrid.wrappers import FullyObsWrapper, ImgObsWrapper
    from stable_baselines3 import PPO

    def make():
        return ImgObsWrapper(FullyObsWrapper(gym.make("MiniGrid-DoorKey-5x5-v0")))

    def is_good(agent, env):
        lost = 0.0
        for seed in range(1000, 1050):
            obs, ended = env.reset(seed=seed)[0], False
            while not ended:
                obs, reward, *ends, _ = env.step(agent.predict(obs, deterministic=True)[0])
                ended = any(ends)
            if (lost := lost + 1 - reward) > 50 * (1 - DOORKEY_RETURN):
                return False
        return True

    dyna, points = Dyna(make(), seed=0).learn(1), []
    for steps in POINTS[:10]:
        began = time.perf_counter()
        dyna.learn(steps - dyna.num_timesteps)
        spent = time.perf_counter() - began + (points[-1][1] if points else 0)
        points.append((steps, spent, is_good(dyna, make())))
    print(f"Dyna: {cell(points)}", flush=True)
    flat = gym.wrappers.FlattenObservation
    floats = gym.wrappers.DtypeObservation(flat(make()), np.float32)
    ppo = PPO("MlpPolicy", floats, 2.5e-4, n_steps=1024, seed=0)
    print(f"PPO: {cell(timed_points(ppo, partial(is_good, env=flat(make())), seconds))}")


def dyna():
    n = 50_000
    for name in ("FrozenLake-v1", "Taxi-v4"):
        env, agent = gym.make(name), Dyna(gym.make(name), seed=0, engine="python")
        actions = np.random.default_rng(0).integers(env.action_space.n, size=n).tolist()
        stepping = (partial(only_stepping, env, actions), n)
        yield f"Dyna, {name} stepped", learning(agent, n), "only stepping", stepping, 0.6
    small = learning(Dyna(envs.garnet(), seed=0), 10**5)
    large = learning(Dyna(envs.garnet(10**5), seed=0).learn(10**6), 10**5)
    yield "Dyna, Garnet 100,000×4", large, "Garnet 100×4", small, 1


WORKLOADS = (dyna,)

if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("problems", nargs="*", default=list(STANDARD))
    parser.add_argument("--rlberry")
    parser.add_argument("--seconds", type=float)
    parser.add_argument("--doorkey", action="store_true")
    options = parser.parse_args()
    if options.doorkey:
        doorkey(20 if options.seconds is None else options.seconds)
    else:
        print("| problem | Dyna | tuned Q-learning | PPO | DQN | UCBVI |\n|---" + "|--:" * 5 + "|")
        seconds = 3 if options.seconds is None else options.seconds
        for name in options.problems:
            print(row(name, seconds, options.rlberry), flush=True)
