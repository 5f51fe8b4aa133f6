import re
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from helpers import random_mdp, seeds
from hypothesis import given, settings

import asyncrl
from asyncrl import FiniteMDP, Trajectory, envs, exact, improve


def worth(mdp, policy):
    return mdp.initial @ exact.evaluate(mdp, policy)


def one_step(states, actions, rewards):
    log = Trajectory(states, actions, rewards, states, np.ones(len(states), bool))
    return log[np.random.default_rng(0).permutation(len(log))]


@settings(max_examples=10)
@given(seeds)
def test_a_long_log_gives_nearly_the_best_policy(seed):
    mdp = random_mdp(seed, episodic=True, masked=True)
    log = asyncrl.record(mdp, None, 30_000, seed).replace(behavior_prob=None)
    result = improve(log, 0.9, seed=seed)
    assert worth(mdp, result.probabilities) > mdp.initial @ exact.solve(mdp).V - 0.1


@pytest.mark.parametrize(("n_steps", "skill"), [(300, 0), (300, 0.8), (2000, 0), (2000, 0.8)])
def test_on_short_logs_it_is_rarely_worse_and_its_lower_limit_holds(n_steps, skill):
    worse = misses = changed = 0
    for seed in range(40):
        mdp = envs.garnet(8, 3, 3, 0.9, reward_std=1, seed=seed)
        behavior = skill * exact.solve(mdp).pi + (1 - skill) / 3
        log = asyncrl.record(envs.FiniteMDPEnv(mdp, 20), behavior, n_steps, seed)
        result = improve(log, 0.9, seed=seed)
        policy = dict(enumerate(behavior.argmax(axis=1))) | result.probabilities
        worse += bool(result.changes) and worth(mdp, policy) < worth(mdp, behavior)
        misses += result.low > worth(mdp, policy)
        changed += bool(result.changes)
    assert (worse <= 4, misses <= 3, changed >= (20 if n_steps > 300 else 0)) == (True,) * 3


def test_luck_is_not_taken_for_an_improvement():
    """Of 30 equal actions the luckiest looks 0.4 better, and none is."""
    results = []
    for seed in range(40):
        random = np.random.default_rng(seed)
        log = one_step([0] * 900, random.integers(30, size=900), random.normal(size=900))
        results.append(improve(log, 1, seed=seed))
    assert sum(bool(result.changes) for result in results) <= 5
    assert sum(result.low > 0 for result in results) <= 3


def test_it_changes_only_where_the_rows_support_it_and_says_so():
    states = ["big"] * 2000 + ["small"] * 8
    actions = ["wait"] * 1500 + ["call"] * 500 + ["wait"] * 6 + ["call"] * 2
    rewards = (np.array(actions) == "call") + np.random.default_rng(0).normal(size=2008)
    result = improve(one_step(states, actions, rewards), 1, seed=0)
    assert result.changes == {"big": ("call", 500, 2000)}
    assert result.policy == {"big": "call", "small": {"wait": 0.75, "call": 0.25}}
    assert result.to_dataframe().to_numpy().tolist() == [
        ["big", "call", 1, True, 500, 2000],
        ["small", "wait", 0.75, False, 6, 8],
        ["small", "call", 0.25, False, 2, 8],
    ]
    assert "in big: call (logged in 500 of its 2,000 rows)" in str(result)
    assert 0 < result.gain.low < 0.75 < result.gain.high


def test_an_action_never_logged_is_never_recommended():
    log = one_step([0] * 400, [0, 2] * 200, [-5, -1] * 200)
    assert improve(log, 1, seed=0).pi.tolist() == [[0, 0, 1]]


def test_without_a_discount_the_policy_still_reaches_the_goal():
    env = gym.make("FrozenLake-v1", is_slippery=False)
    result = improve(asyncrl.record(env, None, 30_000, 0), 1, seed=0)
    assert worth(FiniteMDP.from_env(env, 1), result.pi) == pytest.approx(1)


@pytest.mark.parametrize("n_rows", [1, 2, 7, 30])
def test_a_tiny_log_gives_the_behaviour_and_claims_nothing(n_rows):
    mdp = random_mdp(0)
    result = improve(asyncrl.record(mdp, None, n_rows, 0), 0.9, seed=0)
    assert not result.changes
    assert result.low < worth(mdp, mdp.uniform_policy) < result.high


def test_what_cannot_be_counted_is_refused():
    with pytest.raises(ValueError, match="discrete states"):
        improve(asyncrl.record("CartPole-v1", None, 100, 0), 0.9)
    with pytest.raises(ValueError, match="gamma = 1 needs episodes that terminate"):
        improve(asyncrl.record(random_mdp(0), None, 100, 0), 1)


def test_the_command_writes_a_policy_that_evaluate_reads(cli):
    for name, seed in (("old.csv", 0), ("new.csv", 1)):
        log = asyncrl.record(envs.FiniteMDPEnv(envs.forest(), 20), None, 20_000 + seed, seed)
        ages, moves = np.array(["young", "grown", "old"]), np.array(["wait", "cut"])
        columns = {
            "plot": np.cumsum(log.episode_start),
            "age": ages[log.obs],
            "sp": ages[log.next_obs],
        }
        pd.DataFrame(columns | {"a": moves[log.action], "r": log.reward}).to_csv(name, index=False)
    words = "--gamma 0.9 --episode plot --column state=age"
    assert "--column obs=" in cli("improve old.csv --gamma 0.9")[2]
    assert "overwrite the input" in cli(f"improve old.csv {words} -o old.csv")[2]
    assert cli(f"improve old.csv {words} -o policy.xlsx")[0] == 0
    assert pd.read_excel("policy.xlsx")["action"].tolist() == ["wait"] * 3
    status, out, err = cli(f"evaluate new.csv {words} --target policy.xlsx")
    assert (status, err, float(out.split()[1].strip(","))) == (
        0,
        "",
        pytest.approx(26.244, rel=0.05),
    )
    assert cli(f"evaluate new.csv {words} --target policy.xlsx --baseline logged")[1].startswith(
        "difference"
    )
    assert "flatters" in cli(f"evaluate old.csv {words} --target policy.xlsx")[2]


def test_the_manuals_commands_print_what_it_shows(cli):
    page = (Path(__file__).parents[1] / "docs" / "decisions.md").read_text(encoding="utf-8")
    code, commands, shown = (
        re.findall(rf"```{kind}\n(.*?)```", page, re.DOTALL)
        for kind in ("python", "console", "text")
    )
    exec(code[0], {})
    for command, expected in zip(commands, shown, strict=True):
        status, out, _ = cli(command.removeprefix("asyncrl "))
        assert (status, re.sub(r"[\d.,]", "", out)) == (0, re.sub(r"[\d.,]", "", expected))
