"""Each workload yields rows: a name, our side, the peer's name and side, and the ratio to reach.

A side is a function to time, and the amount of work that one call does.
"""

import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

import gymnasium as gym
import numba
import numpy as np

import asyncrl
from asyncrl import (
    TD,
    TDC,
    ActorCritic,
    FiniteMDP,
    GreedyGQ,
    PowerLaw,
    QLearning,
    envs,
    features,
    sa,
)

LAKE = "FrozenLake-v1"


def learning(agent, n_steps):
    return lambda: agent.learn(n_steps), n_steps


def predictor(learner, n_states, matrix, **options):
    target = np.random.default_rng(0).dirichlet(np.ones(4), n_states)
    behavior = np.full((n_states, 4), 0.25)
    return learner(envs.garnet(n_states), matrix, target, behavior, seed=0, **options)


def against_jax(name, agent, goal, n_steps=10**6):
    import jax_peers

    peer = (jax_peers.linear if isinstance(agent, TD | TDC) else jax_peers.tabular)(agent, n_steps)
    return name, learning(agent, 4 * n_steps), "JAX", (peer, n_steps), goal


def control():
    for size, goal in (((100, 4), 4), ((10_000, 8), 3)):
        agent = ActorCritic(envs.garnet(*size), seed=0)
        yield against_jax(f"ActorCritic, Garnet {size[0]:,}×{size[1]}", agent, goal)
    yield against_jax("QLearning, Garnet 100×4", QLearning(envs.garnet(), seed=0), 2)
    late, n = ActorCritic(envs.garnet(), seed=0).learn(10**8), 4 * 10**6
    early = (lambda: ActorCritic(late.env, seed=0).learn(n), n)
    yield "ActorCritic after 10⁸ steps", learning(late, n), "its start", early, None


def prediction():
    for n_features in (8, 64, 256):
        agent = predictor(TDC, 1000, features.random(1000, n_features))
        yield against_jax(f"TDC, {n_features} dense features", agent, 2)
    yield against_jax("TD, 64 dense features", predictor(TD, 1000, features.random(1000, 64)), 2)


def sparse_features():
    space = gym.spaces.Box(0, 1, (2,))
    points = np.random.default_rng(0).random((1000, 2))
    matrices = [features.TileCoding(space, 8, n_tiles).matrix(points) for n_tiles in (10, 100)]
    for lam in (0.0, 0.2):
        few, many = (learning(predictor(TDC, 1000, each, lam=lam), 10**6) for each in matrices)
        yield f"TDC, λ = {lam:g}, 8 of 81,608 tiles active", many, "8 of 968", few, None


def numpy_q_learning(env, n_steps):
    Q, random = np.zeros((env.observation_space.n, env.action_space.n)), np.random.default_rng(0)
    state, _ = env.reset(seed=0)
    for _ in range(n_steps):
        action = int(random.integers(Q.shape[1]) if random.random() < 0.5 else np.argmax(Q[state]))
        next_state, reward, terminated, truncated, _ = env.step(action)
        Q[state, action] += 0.1 * (
            reward + 0.99 * Q[next_state].max() * (not terminated) - Q[state, action]
        )
        state = env.reset()[0] if terminated or truncated else next_state


def only_stepping(env, actions):
    env.reset(seed=0)
    for action in actions:
        _, _, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            env.reset()


def synchronous(name, n_copies):
    options = {"autoreset_mode": "SameStep"}  # so that every step is a transition
    return gym.make_vec(name, n_copies, "sync", vector_kwargs=options)


def stepping_copies(vector, n_steps):
    shape = (n_steps // vector.num_envs, vector.num_envs)
    actions = np.random.default_rng(0).integers(2, size=shape)
    return lambda: [vector.step(each) and None for each in actions], n_steps


def frozen_lake():
    env, n = gym.make(LAKE), 50_000
    actions = np.random.default_rng(0).integers(4, size=n).tolist()
    with tempfile.TemporaryDirectory() as folder:
        logged, quiet = (
            (lambda log=log: ActorCritic(env, seed=0, tensorboard_log=log).learn(10**7), 10**7)
            for log in (folder, None)
        )
        loop = (lambda: numpy_q_learning(env, n), n)
        yield "FrozenLake, TensorBoard on", logged, "NumPy Q-learning", loop, 300
        yield "FrozenLake, TensorBoard on", logged, "logging off", quiet, 0.9
        stepping = (lambda: only_stepping(env, actions), n)
        agent = ActorCritic(gym.make(LAKE), seed=0, engine="python", tensorboard_log=folder)
        yield 'FrozenLake, engine="python"', learning(agent, n), "only stepping", stepping, 0.7
        agent.close()
    ours = envs.FiniteMDPEnv(FiniteMDP.from_env(env), max_episode_steps=100)
    yield "FiniteMDPEnv.step", (lambda: only_stepping(ours, actions), n), LAKE, stepping, 2


def given_transitions():
    mdp, n = envs.garnet(), 4 * 10**6
    log, agent, Q = asyncrl.record(mdp, None, n, seed=0), ActorCritic(mdp), np.zeros((100, 4))
    columns = (log.obs, log.action, log.reward, log.next_obs)
    rows = list(zip(*(column[:100_000].tolist() for column in columns), strict=True))

    def ours():
        for state, action, reward, next_state in rows:
            agent.update(state, action, reward, next_state)

    def theirs():
        for state, action, reward, next_state in rows:
            Q[state, action] += 0.1 * (reward + 0.99 * Q[next_state].max() - Q[state, action])

    yield "update", (ours, len(rows)), "NumPy update", (theirs, len(rows)), 1
    yield "learn_from", (lambda: agent.learn_from(log), n), "our learn", learning(agent, n), 1


def vector_env():
    def side(mode, n_calls):
        vector = gym.make_vec("asyncrl/Garnet-v0", 1024, vectorization_mode=mode)
        vector.reset(seed=0)
        actions = vector.action_space.sample()
        return lambda: [vector.step(actions) and None for _ in range(n_calls)], 1024 * n_calls

    ours, theirs = side(None, 3000), side("sync", 20)
    yield "vector environment, 1,024 copies", ours, "SyncVectorEnv", theirs, 100


def sweep():
    import jax_peers

    mdp, n = envs.garnet(), 500_000
    agent = ActorCritic(mdp)
    scan, batched = jax_peers.tabular(agent, n), jax_peers.tabular(agent, n // 10, n_seeds=64)

    def threaded():
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(lambda _: scan(), range(8)))

    peers = {"JAX scan": (scan, n), "JAX vmap": (batched, 64 * n // 10)}
    best = max(peers, key=lambda name: rate(*peers[name]))
    ours = (lambda: asyncrl.sweep(ActorCritic, mdp, {}, 64, 4 * n, progress_bar=False), 64 * 4 * n)
    yield "sweep, 64 seeds of 2·10⁶ steps", ours, best, peers[best], 6
    yield "sweep, 64 seeds of 2·10⁶ steps", ours, "JAX scan on 2 threads", (threaded, 8 * n), None


def rate(function, work):
    function()
    began = time.perf_counter()
    function()
    return work / (time.perf_counter() - began)


def recursion():
    drift = numba.njit(lambda q, z: 0.9 - (z <= q))
    move = numba.njit(lambda q, z, rng: 0.5 * z + rng.standard_normal())
    iterate, n = sa.Iterate(0.0, drift, PowerLaw(1, 0.7), markov=sa.Markov(0.0, move)), 10**7

    @numba.njit
    def by_hand(n_steps, rng):
        q = z = 0.0
        for step in range(1, n_steps + 1):
            q += step**-0.7 * (0.9 - (z <= q))
            z = 0.5 * z + rng.standard_normal()
        return q

    peer = (lambda: by_hand(n, np.random.default_rng(0)), n)
    yield "sa.run, a quantile", (lambda: sa.run(iterate, n, seed=0), n), "Numba by hand", peer, 0.5


def start_up():
    def side(code):
        return lambda: subprocess.run([sys.executable, "-c", code], check=True), 1

    ours = side(f"import asyncrl; asyncrl.ActorCritic({LAKE!r}).learn(1000)")
    yield "a new process, 1,000 steps", ours, "importing SB3", side("import stable_baselines3"), 1


def other_shapes():
    for size in ((100, 2, 5), (100, 50, 5), (1000, 4, 1), (1000, 4, 200), (10**6, 4, 5)):
        agent = ActorCritic(envs.garnet(*size), seed=0)
        name = f"ActorCritic, Garnet {size[0]:,}×{size[1]}, successors: {size[2]}"
        yield against_jax(name, agent, 2, n_steps=300_000)
    plain = learning(ActorCritic(envs.garnet(21, 21), seed=0), 2 * 10**6)
    masked = learning(ActorCritic("asyncrl/Inventory-v0", seed=0), 2 * 10**6)
    yield "ActorCritic, masks (Inventory)", masked, "Garnet 21×21", plain, None
    agent = ActorCritic(envs.garnet(), seed=0)
    brief = learning(ActorCritic(envs.FiniteMDPEnv(envs.garnet(), 2), seed=0), 4 * 10**6)
    yield "ActorCritic, episodes of 2 steps", brief, "no episodes", learning(agent, 4 * 10**6), None
    calls = (lambda: [agent.learn(100) for _ in range(10_000)], 10**6)
    yield "learn(100), called 10,000 times", calls, "one call", learning(agent, 10**6), None


def predicting():
    agent, random = ActorCritic(envs.garnet(), seed=0).learn(10**5), np.random.default_rng(0)
    batch, Q = random.integers(100, size=10**5), agent.Q
    ours = (lambda: agent.predict(batch, deterministic=True), len(batch))
    theirs = (lambda: Q[batch].argmax(axis=1), len(batch))
    yield "predict, a greedy batch of 10⁵", ours, "Q[obs].argmax", theirs, None

    def by_hand(state):
        return random.integers(4) if random.random() < agent.epsilon else Q[state].argmax()

    states = batch[:10_000].tolist()
    ours = (lambda: [agent.predict(state) for state in states], len(states))
    theirs = (lambda: [by_hand(state) for state in states], len(states))
    yield "predict, one at a time", ours, "NumPy ε-greedy", theirs, None


def unknown_models():
    car, n = gym.make("MountainCar-v0"), 10_000
    agent = GreedyGQ(gym.make("MountainCar-v0"), features.TileCoding(car.observation_space), seed=0)
    stepping = (lambda: only_stepping(car, [0, 2] * (n // 2)), n)
    yield "GreedyGQ, MountainCar with tiles", learning(agent, n), "only stepping", stepping, None
    ours, theirs = (synchronous("Blackjack-v1", 8) for _ in range(2))
    theirs.reset(seed=0)
    stepping = stepping_copies(theirs, n)
    agent = ActorCritic(ours, seed=0)
    yield "ActorCritic, 8 copies of Blackjack", learning(agent, n), "only stepping", stepping, None


WORKLOADS = (
    control, prediction, sparse_features, frozen_lake, given_transitions, vector_env, sweep,
    recursion, start_up, other_shapes, predicting, unknown_models,
)  # fmt: skip
