"""The learners through vector environments and Stable-Baselines3, beside the same steps alone."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from workloads import learning, stepping_copies, synchronous

from asyncrl import Dyna, FiniteMDP, LinearActorCritic, Sarsa, envs

LAKE, POLE = "FrozenLake8x8-v1", "CartPole-v1"


def vectors(n=4096):
    from stable_baselines3.common.env_util import make_vec_env

    kinds = ((make_vec_env, "VecEnv", 1), (make_vec_env, "VecEnv", 8), (synchronous, "vector", 128))
    for learner, name in ((Sarsa, LAKE), (Dyna, LAKE), (LinearActorCritic, POLE)):
        for make, kind, n_copies in kinds:
            agent = learner(make(name, n_copies), seed=0, engine="python")
            title = f"{learner.__name__}, {name}, a {kind} of {n_copies}"
            vector = make(name, n_copies)
            vector.reset()
            yield title, learning(agent, n), "only stepping", stepping_copies(vector, n), None


def playing(n=1000):
    from stable_baselines3 import PPO

    obs = np.zeros(4, np.float32)
    models = LinearActorCritic(POLE).learn(n), PPO("MlpPolicy", POLE)
    ours, theirs = (
        (lambda model=model: [model.predict(obs, deterministic=True) for _ in range(n)], n)
        for model in models
    )
    yield "LinearActorCritic.predict, one at a time", ours, "PPO.predict", theirs, None


def model_tables(n=10**6):
    with tempfile.TemporaryDirectory() as folder:
        envs.garnet(n // 20).save(path := Path(folder, "model.csv"))
        ours, peer = (lambda: FiniteMDP.load(path), n), (lambda: pd.read_csv(path), n)
        yield "FiniteMDP.load, 10⁶ rows", ours, "pandas.read_csv", peer, None


WORKLOADS = (vectors, playing, model_tables)
