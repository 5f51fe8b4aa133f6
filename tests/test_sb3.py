import subprocess
import sys

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from helpers import assert_same
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common import callbacks as stock
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.logger import configure
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import SubprocVecEnv, VecMonitor

from asyncrl import TDC, ActorCritic, read_log

ICE = {"is_slippery": False}


def lakes(n, **options):
    return make_vec_env("FrozenLake-v1", n, seed=0, env_kwargs=ICE, **options)


def test_importing_never_brings_torch(tmp_path):
    code = f"""import sys, asyncrl
assert "pandas" not in sys.modules and "matplotlib" not in sys.modules
agent = asyncrl.ActorCritic("FrozenLake-v1", tensorboard_log={str(tmp_path)!r})
agent.learn(100, lambda agent: None)
assert "torch" not in sys.modules"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("engine", ["auto", "python"])
def test_a_usual_script_counts_vector_steps_and_stays_compiled(tmp_path, engine):
    evaluation = stock.EvalCallback(
        lakes(1), eval_freq=700, best_model_save_path=tmp_path, log_path=tmp_path, verbose=0
    )
    saving = stock.CheckpointCallback(
        900, tmp_path, save_replay_buffer=True, save_vecnormalize=True
    )
    agent = ActorCritic(lakes(4), seed=0, tensorboard_log=tmp_path, device="cpu", engine=engine)
    agent.learn(8000, stock.CallbackList([evaluation, saving]), log_interval=4, tb_log_name="mine")
    assert agent.engine == {"auto": "compiled"}.get(engine, engine)
    assert evaluation.evaluations_timesteps == [2800, 5600]
    assert {path.name for path in tmp_path.glob("*.zip")} == {
        f"rl_model_{n}_steps.zip" for n in (3600, 7200)
    }
    assert ActorCritic.load(tmp_path / "rl_model_3600_steps").num_timesteps == 3600
    assert ActorCritic.load(tmp_path / "best_model.zip").num_timesteps in (2800, 5600)
    assert read_log(tmp_path / "mine_1")["eval/mean_reward"].steps.tolist() == [2800, 5600]
    assert_same(agent, ActorCritic(lakes(4), seed=0, engine=engine).learn(8000))


def test_a_stopping_callback_stops_at_the_goal():
    stop = stock.StopTrainingOnRewardThreshold(1)
    agent = ActorCritic(lakes(2), seed=0)
    agent.learn(10**9, stock.EvalCallback(lakes(1), stop, eval_freq=5000, verbose=0))
    assert (agent.engine, agent.num_timesteps % 10_000, agent.num_timesteps < 10**6) == (
        "compiled",
        0,
        True,
    )
    assert evaluate_policy(agent, lakes(3)) == (1, 0)


class Watcher(stock.BaseCallback):
    def _on_training_start(self):
        self.steps, self.lengths = [], []

    def _on_step(self):
        self.steps.append(self.num_timesteps)
        ends = zip(self.locals["dones"], self.locals["infos"], strict=True)
        self.lengths += [info["episode"]["l"] for done, info in ends if done]
        self.logger.record("mine/calls", self.n_calls)
        return self.n_calls < 150


@pytest.mark.parametrize("n_envs", [1, 2])
def test_a_users_callback_sees_every_step(n_envs, tmp_path):
    env = gym.make("FrozenLake-v1") if n_envs == 1 else lakes(2)
    agent, watcher = ActorCritic(env, seed=0, tensorboard_log=tmp_path), Watcher()
    agent.learn(10**6, watcher)
    assert (agent.engine, "Watcher" in agent.engine_reason) == ("python", True)
    assert watcher.steps == list(range(n_envs, 150 * n_envs + 1, n_envs))
    assert watcher.lengths == [episode["l"] for episode in agent.ep_info_buffer]
    assert "mine/calls" in read_log(agent.log_dir)
    assert agent.learn(10).engine == "compiled"


def test_other_stock_callbacks(tmp_path):
    agent = ActorCritic(lakes(2), seed=0).learn(10**5, stock.StopTrainingOnMaxEpisodes(5))
    assert len(agent.ep_info_buffer) in (10, 11)
    timer = stock.EveryNTimesteps(250, stock.CheckpointCallback(1, tmp_path))
    assert (
        ActorCritic(lakes(2)).learn(600, [timer, stock.LogEveryNTimesteps(99)]).engine == "compiled"
    )
    assert {path.name for path in tmp_path.iterdir()} == {
        f"rl_model_{n}_steps.zip" for n in (250, 500)
    }


def test_subprocesses_and_monitors_with_files_are_stepped(tmp_path):
    env = VecMonitor(lakes(2, vec_env_cls=SubprocVecEnv, vec_env_kwargs={"start_method": "fork"}))
    agent = ActorCritic(env, seed=0).learn(20_000)
    env.close()
    assert agent.value[0] == pytest.approx(0.99**5, abs=0.02)
    monitored = ActorCritic(
        Monitor(gym.make("FrozenLake-v1"), str(tmp_path / "log")), seed=0
    ).learn(200)
    assert len(pd.read_csv(tmp_path / "log.monitor.csv", skiprows=1)) == len(
        monitored.ep_info_buffer
    )


def test_a_callback_may_close_the_workers_when_training_ends():
    class Closer(stock.BaseCallback):
        def _on_step(self):
            return True

        def _on_training_end(self):
            self.training_env.close()

    workers = make_vec_env("FrozenLake-v1", 2, vec_env_cls=SubprocVecEnv)
    assert ActorCritic(workers, seed=0).learn(50, Closer()).num_timesteps == 50


def test_set_logger(tmp_path):
    agent = ActorCritic("FrozenLake-v1", seed=0)
    agent.set_logger(configure(str(tmp_path), ["csv"]))
    agent.learn(5000)
    table = pd.read_csv(tmp_path / "progress.csv")
    assert table["time/total_timesteps"].iloc[-1] == 5000
    assert {"rollout/ep_rew_mean", "time/fps", "eval/policy_return"} <= set(table)


def test_resetting_the_counter_starts_a_log_and_keeps_the_clocks(tmp_path):
    agent = ActorCritic("FrozenLake-v1", seed=0, tensorboard_log=tmp_path).learn(3000)
    agent.learn(2000, reset_num_timesteps=True)
    assert (agent.num_timesteps, agent.log_dir) == (2000, str(tmp_path / "ActorCritic_2"))
    np.testing.assert_array_equal(agent.Q, ActorCritic("FrozenLake-v1", seed=0).learn(5000).Q)


@pytest.mark.parametrize("algorithm", [PPO, A2C, DQN])
def test_a_model_is_a_target_or_a_behaviour(algorithm):
    model = algorithm(
        "MlpPolicy", "FrozenLake-v1", seed=0, **{"n_steps": 64} if algorithm is PPO else {}
    ).learn(64)
    agent = TDC("FrozenLake-v1", target_policy=model, behavior_policy=model)
    sampled = [model.predict(np.array([4] * 20))[0] for _ in range(400)]
    np.testing.assert_allclose(
        agent.behavior_policy[4], np.bincount(np.ravel(sampled), minlength=4) / 8000, atol=0.05
    )
    assert agent.target_policy[4].argmax() == model.predict(4, deterministic=True)[0]


def test_a_model_on_a_box_is_frozen_when_it_is_given():
    model = A2C("MlpPolicy", "CartPole-v1", seed=0).learn(10)
    agent, obs = (
        TDC("CartPole-v1", lambda obs: obs, model, model, seed=0).learn(20),
        np.ones(4, np.float32),
    )
    before = agent.action_probabilities(obs)
    model.learn(50)
    np.testing.assert_array_equal(agent.action_probabilities(obs), before)


def test_our_agent_is_its_policy_as_a_target_and_explores_as_a_behaviour():
    actor = ActorCritic("FrozenLake-v1", epsilon=0.2, seed=0).learn(10**4)
    pi, critic = actor.pi, TDC("FrozenLake-v1", target_policy=actor, behavior_policy=actor)
    actor.learn(10**4)
    np.testing.assert_allclose(critic.target_policy, pi)
    np.testing.assert_allclose(critic.behavior_policy, 0.8 * pi + 0.05)


def test_sb3_contribs_masked_evaluation():
    from sb3_contrib.common.maskable.evaluation import evaluate_policy as evaluate_masked

    agent = ActorCritic("asyncrl/Gambler-v0", seed=0).learn(1000)
    assert 0 <= evaluate_masked(agent, Monitor(gym.make("asyncrl/Gambler-v0")), 5)[0] <= 1
