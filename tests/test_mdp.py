import itertools
import pickle
import time

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.toy_text import FrozenLakeEnv
from helpers import random_mdp, seeds
from hypothesis import given
from scipy import sparse

from asyncrl import FiniteMDP, envs, exact
from asyncrl.mdp import reachable

FOREST = (26.244, 29.484, 33.484)
HALVES = np.full((2, 1, 2), 0.5)


@given(seeds)
def test_dense_and_sparse_input_give_one_model(seed):
    random = np.random.default_rng(seed)
    P, R = random.dirichlet(np.ones(4), (4, 2)), random.normal(size=(4, 2, 4))
    for mdp in (FiniteMDP(P, R, 0.9), FiniteMDP(sparse.coo_matrix(P.reshape(8, 4)), R, 0.9)):
        np.testing.assert_allclose(mdp.P.toarray(), P.reshape(8, 4))
        np.testing.assert_allclose(mdp.R, (P * R).sum(axis=2))


def test_a_model_is_immutable_and_owns_its_arrays():
    P, R = sparse.csr_array(HALVES.reshape(2, 2)), np.ones((2, 1))
    mdp = FiniteMDP(P, R, 0.9)
    P.data[:], R[:] = 0, 7
    for model in (mdp, pickle.loads(pickle.dumps(mdp))):
        np.testing.assert_allclose(exact.solve(model).V, 10)
        with pytest.raises(AttributeError):
            model.gamma = 0.5
        with pytest.raises(ValueError, match="read-only"):
            model.transitions.rewards[0] = 3


@pytest.mark.parametrize("row", [np.full(9, 1 / 9), np.full(3, 1 / 3, np.float32)])
def test_rounded_probabilities_are_accepted(row):
    mdp = FiniteMDP(np.tile(row, (len(row), 1, 1)), np.ones(len(row)), 0.99)
    np.testing.assert_allclose(exact.solve(mdp).V, 100)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"P": [[[0.5, 0.5]], [[0.5, 0.4]]]}, "state 1, action 0 sum to 0.9"),
        ({"P": [[[1.5, -0.5]], [[0.5, 0.5]]]}, "state 0, action 0 has the probability -0.5"),
        ({"P": [[[np.nan, 1]], [[0.5, 0.5]]]}, "probability nan"),
        ({"P": np.full((1, 2, 2), 0.5)}, "from_mdptoolbox"),
        ({"P": sparse.csr_array(np.ones((3, 2)))}, r"\(S\*A, S\)"),
        ({"R": [0, np.inf]}, "state 1, action 0 has the reward inf"),
        ({"R": [1, 2, 3]}, "R must have shape"),
        ({"gamma": 1.5}, "gamma"),
        ({"initial": 2}, "initial state 2 is out of range"),
        ({"initial": [0.5, 0.6]}, "initial must sum to 1"),
        ({"initial": 1, "terminal": [1]}, "which is terminal"),
        ({"terminal": [0, 1]}, "every state is terminal"),
        ({"action_mask": [[True], [False]]}, "state 1 has no legal action"),
        ({"reward_std": -1}, "reward_std"),
    ],
)
def test_a_bad_model_is_refused_with_its_cause(changes, message):
    with pytest.raises(ValueError, match=message):
        FiniteMDP(**{"P": HALVES, "R": [0, 1], "gamma": 0.9} | changes)


def test_ignored_rows_may_hold_anything():
    P = [[[0, 1], [np.nan, 7]], [[0, 0], [-1, 0]]]
    mdp = FiniteMDP(P, [[2, -np.inf], [np.nan, 9]], 0.9, terminal=[1], action_mask=[[1, 0], [1, 1]])
    np.testing.assert_allclose(exact.solve(mdp).V, [2, 0])


@pytest.mark.parametrize("is_sparse", [False, True])
def test_mdptoolbox_forest(is_sparse):
    from mdptoolbox.example import forest

    mdp = FiniteMDP.from_mdptoolbox(*forest(is_sparse=is_sparse), 0.9)
    np.testing.assert_allclose(exact.solve(mdp).V, FOREST)


def test_mdptoolbox_rewards_per_transition():
    random = np.random.default_rng(0)
    P, R = random.dirichlet(np.ones(3), (3, 3)), random.normal(size=(3, 3, 3))
    for form in (np.asarray, lambda table: [sparse.csr_matrix(matrix) for matrix in table]):
        mdp = FiniteMDP.from_mdptoolbox(form(P), form(R), 0.9)
        np.testing.assert_allclose(mdp.R, (P * R).sum(axis=2).T)


@given(seeds)
def test_minus_infinity_on_a_possible_transition_bars_the_action(seed):
    random = np.random.default_rng(seed)
    P, R = np.zeros((3, 4, 4)), random.normal(size=(3, 4, 4))
    P[..., :3], R[..., 3] = random.dirichlet(np.ones(3), (3, 4)), -np.inf  # 3 is never entered
    expected = (P[..., :3] * R[..., :3]).sum(axis=2).T
    R[0, 1], R[1, 2, 0], R[2, 0], P[2, 0] = -np.inf, -np.inf, -np.inf, 0
    legal, own = np.ones((2, 4, 3), bool)
    legal[1, 0] = legal[2, 1] = legal[0, 2] = own[3, 1] = False
    for form in (np.asarray, lambda table: [sparse.csr_matrix(matrix) for matrix in table]):
        mdp = FiniteMDP.from_mdptoolbox(form(P), form(R), 0.9, action_mask=own)
        np.testing.assert_array_equal(mdp.action_mask, legal & own)
        np.testing.assert_allclose(mdp.R, expected * (legal & own))


@pytest.mark.parametrize("form", ["product", "pairs", "sparse pairs"])
def test_quantecon_forms(form):
    from quantecon.markov import DiscreteDP

    # Puterman (2005), section 3.1: V = (−60/7, −20) at γ = 0.95.
    R, Q = [[5, 10], [-1, -np.inf]], [[[0.5, 0.5], [0, 1]], [[0, 1], [0.5, 0.5]]]
    rows = np.array([[0.5, 0.5], [0, 1], [0, 1]])
    rows = sparse.csr_matrix(rows) if form == "sparse pairs" else rows
    ddp = (
        DiscreteDP(R, Q, 0.95)
        if form == "product"
        else DiscreteDP([5, 10, -1], rows, 0.95, [0, 0, 1], [0, 1, 0])
    )
    mdp = FiniteMDP.from_quantecon(ddp)
    np.testing.assert_allclose(exact.solve(mdp).V, [-60 / 7, -20])
    assert mdp.action_mask.tolist() == [[True, True], [True, False]]


def test_labels_reach_the_results():
    rows = [
        ("home", "walk", ("park", 1), 1, -1),
        ("home", "wait", "home", 1, -3),
        (("park", 1), "rest", None, 1, 5),
    ]
    solution = exact.solve(FiniteMDP.from_transitions(rows, 0.5, initial="home"))
    assert solution.policy == {"home": "walk", ("park", 1): "rest"}
    assert solution.values == pytest.approx({"home": 1.5, ("park", 1): 5, None: 0})


def test_a_function_is_explored_from_the_start():
    mdp = FiniteMDP.from_function(
        lambda n, step: [(n + step, 1.0, -1.0)], lambda n: [1, 2][: 5 - n], 0, 1, lambda n: n == 5
    )
    assert exact.solve(mdp).values == {0: -3, 1: -2, 2: -2, 3: -1, 4: -1, 5: 0}


@pytest.mark.parametrize(
    ("outcomes", "initial", "message"),
    [
        (lambda n, _: [(n + 1, 1, 0)], 0, "2,000 states"),
        (lambda n, _: ((0, 0.5**k, 0) for k in itertools.count(1)), 0, "5,000 transitions"),
        (lambda history, _: [((*history, 0), 1, 0)], (), "labels"),
    ],
)
def test_an_endless_function_is_refused(outcomes, initial, message, monkeypatch):
    for limit, value in (("STATES", 2000), ("TRANSITIONS", 5000), ("LABEL_BYTES", 2**20)):
        monkeypatch.setattr(reachable, f"MAX_{limit}", value)
    with pytest.raises(ValueError, match=message):
        FiniteMDP.from_function(outcomes, [0], initial, 0.9)


def test_labels_keep_their_order_over_many_rows():
    rows = [(f"s{n}", "go", f"t{n}", 1, n) for n in range(1500)]
    mdp = FiniteMDP.from_transitions(rows, 0.9)
    assert list(mdp.state_labels) == [f"{letter}{n}" for letter in "st" for n in range(1500)]
    np.testing.assert_array_equal(mdp.R[:1500, 0], np.arange(1500))
    np.testing.assert_array_equal(mdp.transitions.next_states, np.arange(1500, 3000))


def test_only_states_that_nothing_declares_terminal_are_unlisted():
    rows = [("a", 0, "typo", 1, 0), ("a", 1, "named", 1, 0), ("a", 2, "flagged", 1, 0, True)]
    assert FiniteMDP.from_transitions(rows, 1, terminal=["named"]).unlisted_states == ("typo",)


class Windy(FrozenLakeEnv):
    def step(self, action):
        return super().step(0)


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (gym.wrappers.TransformReward(gym.make("FrozenLake-v1"), abs), "TransformReward"),
        (gym.make("Taxi-v4", fickle_passenger=True), "fickle"),
        (Windy(), "overrides the step"),
        (gym.make("Blackjack-v1"), "no transition table"),
    ],
)
def test_a_table_that_is_not_the_truth_is_refused(env, message):
    with pytest.raises(ValueError, match=message):
        FiniteMDP.from_env(env, 0.9)


def test_a_huge_model_is_refused_at_once_with_its_size():
    began = time.perf_counter()
    with pytest.raises(ValueError, match="GiB of memory"):
        envs.garnet(10**9)
    assert time.perf_counter() - began < 5


@given(seeds)
def test_the_sampler_draws_the_model(seed):
    mdp, n = random_mdp(seed, episodic=True, masked=True), 20_000
    copies = envs.FiniteMDPVectorEnv(mdp, n)
    states, _ = copies.reset(seed=seed)
    actions = mdp.action_mask.argmax(axis=1)[states]
    next_states, rewards, ended, *_ = copies.step(actions)
    joint = (
        mdp.initial[:, None]
        * mdp.P.toarray().reshape(5, 3, 5)[np.arange(5), mdp.action_mask.argmax(axis=1)]
    )
    counts = np.bincount(states * 5 + next_states, minlength=25).reshape(5, 5)
    assert (np.abs(counts - n * joint) <= 6 * np.sqrt(n * joint) + 3 * (joint > 0)).all()
    assert (ended == (next_states == 4)).all()
    assert rewards.mean() == pytest.approx(mdp.R[states, actions].mean(), abs=0.05)


def test_a_ragged_model_is_sampled_without_padding():
    n = 400
    P = sparse.lil_array((n, n))
    P[0], P[np.arange(1, n), 0] = np.arange(n) / np.arange(n).sum(), 1
    mdp = FiniteMDP(P, np.zeros(n), 0.9, initial=0)
    copies = envs.FiniteMDPVectorEnv(mdp, 100_000)
    copies.reset(seed=0)
    assert mdp.sampler.width == 0
    assert copies.step(np.zeros(100_000, int))[0].mean() == pytest.approx((2 * n - 1) / 3, abs=1.5)


def test_a_table_may_name_its_columns_otherwise(tmp_path):
    (tmp_path / "own.csv").write_text(
        "wear,action,next_state,probability,reward\nnew,run,new,1,2\n"
    )
    mdp = FiniteMDP.load(tmp_path / "own.csv", 0.5, {"state": "wear"})
    assert exact.solve(mdp).values == pytest.approx({"new": 4})
    mdp.save(tmp_path / "own.npz")
    with pytest.raises(ValueError, match="columns"):
        FiniteMDP.load(tmp_path / "own.npz", columns={"state": "wear"})


@pytest.mark.parametrize(("reward", "gamma"), [(10**400, 0.5), (1, 10**400)], ids=["R", "gamma"])
def test_a_whole_number_past_the_floats_is_refused_by_name(reward, gamma):
    with pytest.raises(ValueError, match=r"^(R|gamma) must"):
        FiniteMDP([[[1.0]]], [reward], gamma)
