"""The rest of Stable-Baselines3's interface, and its kinds of model as policies."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from helpers import assert_same
from sb3_contrib import QRDQN, MaskablePPO
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import ProgressBarCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize
from test_environments import Stairs

from asyncrl import TDC, ActorCritic, FiniteMDP, exact


def test_parameters_move_between_agents(tmp_path):
    trained = ActorCritic("FrozenLake-v1", seed=0).learn(10**4)
    for source in (trained.get_parameters(), trained.save(tmp_path / "agent")):
        fresh = ActorCritic("FrozenLake-v1", seed=1)
        fresh.set_parameters(source)
        assert fresh.num_timesteps == 0
        np.testing.assert_array_equal([fresh.Q, fresh.pi], [trained.Q, trained.pi])
    with pytest.raises(ValueError, match="shape"):
        fresh.set_parameters(ActorCritic("Taxi-v4").get_parameters())
    np.testing.assert_array_equal(fresh.Q, trained.Q)


def test_set_env_goes_on_in_the_new_one():
    agent, still = (
        ActorCritic("FrozenLake-v1", seed=0),
        gym.make("FrozenLake-v1", is_slippery=False),
    )
    agent.learn(1000).set_env(still)
    assert agent.env is still
    assert agent.learn(10**7).value[0] == pytest.approx(0.99**5, abs=0.01)
    for other, message in (
        ("Taxi-v4", "observation_space"),
        (make_vec_env("FrozenLake-v1", 2), "1 "),
    ):
        with pytest.raises(ValueError, match=message):
            agent.set_env(other)


@pytest.mark.parametrize("engine", ["compiled", "python"])
def test_set_random_seed(engine):
    reseeded, seeded = (ActorCritic("FrozenLake-v1", seed=seed, engine=engine) for seed in (1, 2))
    reseeded.set_random_seed(2)
    assert_same(reseeded.learn(2000), seeded.learn(2000))


def test_custom_objects_replace_arguments(tmp_path):
    path = ActorCritic("FrozenLake-v1").save(tmp_path / "agent")
    custom = {"epsilon": 0.25, "lr_schedule": lambda _: 0.0}
    assert ActorCritic.load(path, custom_objects=custom, device="cpu").epsilon == 0.25


@pytest.mark.filterwarnings("ignore")
def test_the_progress_bar_of_a_second_call():
    bar = ProgressBarCallback()
    ActorCritic("FrozenLake-v1").learn(100).learn(30, bar)
    assert (bar.pbar.total, bar.pbar.n) == (30, 30)


def chances(model, obs, actions):
    with torch.no_grad():
        tensor = model.policy.obs_to_tensor(np.array([obs] * len(actions)))[0]
        return model.policy.get_distribution(tensor).log_prob(torch.tensor(actions)).exp().numpy()


@pytest.mark.parametrize("kind", ["MultiDiscrete", "MultiBinary"])
def test_a_policy_over_actions_with_parts(kind):
    ppo = PPO("MlpPolicy", Stairs(actions=kind), n_steps=64, seed=0).learn(64)
    expected = chances(ppo, 1, [[0.0, 0], [0, 1], [1, 0], [1, 1]])
    table = TDC(Stairs(actions=kind), target_policy=ppo).target_policy
    np.testing.assert_allclose(table[1], expected, atol=1e-6)


def test_qrdqn_is_greedy_as_a_target():
    model = QRDQN("MlpPolicy", "FrozenLake-v1", seed=0)
    table = TDC("FrozenLake-v1", target_policy=model).target_policy
    assert table[2].argmax() == model.predict(2, deterministic=True)[0]


@pytest.mark.parametrize("is_known", [True, False])
def test_maskable_ppo_keeps_to_the_legal_actions(is_known):
    env = gym.make("asyncrl/Inventory-v0", capacity=3)
    model, mdp = (
        MaskablePPO("MlpPolicy", env, n_steps=64, seed=0).learn(64),
        FiniteMDP.from_env(env),
    )
    with torch.no_grad():
        states = model.policy.obs_to_tensor(np.arange(4))[0]
        output = model.policy.get_distribution(states, mdp.action_mask.copy())
    agent = TDC(env if is_known else gym.Wrapper(env), target_policy=model, seed=0).learn(2000)
    np.testing.assert_allclose(agent.target_policy, output.distribution.probs, atol=1e-6)
    assert np.isfinite(exact.evaluate(mdp, agent.target_policy)).all()


def test_a_model_trained_under_vec_normalize_is_given_normalised_observations():
    env = VecNormalize(make_vec_env("CartPole-v1", seed=0))
    ppo, obs = PPO("MlpPolicy", env, n_steps=256, seed=0).learn(256), np.float32([0, 0, 0.1, 0])
    agent = TDC("CartPole-v1", lambda obs: obs, ppo)
    expected = chances(ppo, env.normalize_obs(obs), [0, 1])
    ppo.learn(256)
    np.testing.assert_allclose(agent.action_probabilities(obs), expected, atol=1e-6)
