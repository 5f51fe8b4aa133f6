"""An agent's labels: in its policy, its checkpoints and its logs."""

import numpy as np
import pytest
from helpers import assert_same, spaces

import asyncrl
from asyncrl import TDC, ActorCritic, FiniteMDP, QLearning, Trajectory, envs, exact

ROWS = [
    ("low", "wait", "low", 0.25, 1.5),
    ("low", "wait", "high", 0.75, 0),
    ("low", "sell", "sold", 1, 2),
    ("high", "sell", "sold", 1, 10),
]
MARKET = FiniteMDP.from_transitions(ROWS, 0.9, "low")
REORDERED = FiniteMDP.from_transitions(ROWS[::-1], 0.9, "low")


def test_the_policy_goes_by_label_and_a_checkpoint_keeps_the_labels(tmp_path):
    agent, solution = QLearning(MARKET, seed=0).learn(10**5), exact.solve(MARKET)
    assert agent.policy == solution.policy == QLearning.load(agent.save(tmp_path / "a")).policy
    ours, theirs = agent.to_dataframe(), solution.to_dataframe()
    assert ours[["state", "action"]].equals(theirs[["state", "action"]])
    np.testing.assert_allclose(ours["value"], theirs["value"], atol=0.05)


def test_nothing_is_loaded_under_other_labels(tmp_path):
    agent = QLearning(MARKET, seed=0).learn(1000)
    path = agent.save(tmp_path / "agent")
    for attempt in (
        lambda: QLearning.load(path, REORDERED),
        lambda: agent.set_env(REORDERED),
        lambda: QLearning(REORDERED).set_parameters(path),
        lambda: TDC(REORDERED, target_policy=asyncrl.load(path)),
        lambda: asyncrl.record(REORDERED, agent, 10),
    ):
        with pytest.raises(ValueError, match="other labels"):
            attempt()


@pytest.mark.parametrize("learner", [ActorCritic, QLearning])
def test_a_checkpoint_takes_the_masks_of_the_model_that_it_is_loaded_with(learner, tmp_path):
    few, all_of_them = (
        FiniteMDP([[[1], [1]]], [[1, 5]], 0.5, action_mask=[[True, is_legal]])
        for is_legal in (False, True)
    )
    path = learner(few, seed=0).learn(100).save(tmp_path / "agent")
    wider = learner.load(path, all_of_them).learn(10**5)
    assert wider.policy == {0: 1}
    assert learner.load(wider.save(path), few).pi.tolist() == [[1, 0]]


def test_a_log_is_learned_by_label():
    log = asyncrl.record(MARKET, None, 20_000, seed=0)
    assert QLearning(REORDERED).learn_from(log).policy == exact.solve(MARKET).policy
    typed = Trajectory(["high"], ["sell"], [7.0], ["sold"], [True])
    assert QLearning(MARKET).learn_from(typed).value[MARKET.state_labels.index("high")] == 7
    with pytest.raises(ValueError, match="'high'"):
        QLearning(spaces(3, 2)).learn_from(typed)


def test_a_dict_is_a_policy():
    policy = {"low": "sell", "high": "sell"}
    table = np.tile([0.0, 1.0], (3, 1))
    assert_same(*(TDC(MARKET, None, given, seed=0).learn(100) for given in (policy, table)))


def test_a_label_is_not_taken_for_a_batch():
    with pytest.raises(ValueError, match=r"\(0, 2\) is a label"):
        QLearning(envs.grid_world()).predict((0, 2))
