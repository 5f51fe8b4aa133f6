"""Benchmark problems for prediction, each with its features, policies and first θ."""

from typing import Any

import numpy as np

from asyncrl import validation
from asyncrl.envs.finite import PredictionProblem
from asyncrl.mdp import FiniteMDP


def baird(gamma: float = 0.99) -> PredictionProblem:
    """Baird's star, as in Sutton and Barto (2018), section 11.2."""
    P = np.zeros((7, 2, 7))
    P[:, 0, :6], P[:, 1, 6] = 1 / 6, 1
    features = np.column_stack([np.diag([2.0] * 6 + [1.0]), [1.0] * 6 + [2.0]])
    mdp = FiniteMDP(P, np.zeros(7), gamma, action_labels=("dashed", "solid"))
    theta0 = np.array([1.0, 1, 1, 1, 1, 1, 10, 1])
    return PredictionProblem(mdp, features, _two_way(7, 1), _two_way(7, 1 / 7), theta0)


def theta_two_theta(gamma: float = 0.9) -> PredictionProblem:
    """Two states worth θ and 2θ; action i leads to state i."""
    mdp = FiniteMDP([np.eye(2)] * 2, np.zeros(2), gamma)
    features = np.array([[1.0], [2.0]])
    return PredictionProblem(mdp, features, _two_way(2, 1), _two_way(2, 0.5), np.ones(1))


def boyan(gamma: float = 1.0) -> PredictionProblem:
    """Boyan's chain of 13 states, whose values four hat-shaped features represent exactly."""
    rows = [(state, 0, state - drop, 0.5, -3.0) for state in range(2, 13) for drop in (1, 2)]
    mdp = FiniteMDP.from_transitions([*rows, (1, 0, 0, 1.0, -2.0)], gamma, initial=12)
    features = np.maximum(0, 1 - np.abs(np.arange(13)[:, None] - [12, 8, 4, 0]) / 4)
    return PredictionProblem(mdp, features, np.ones((13, 1)), np.ones((13, 1)))


def random_walk(features: str = "tabular", gamma: float = 1.0) -> PredictionProblem:
    """The five-state walk of Ghiassian et al. (2020), with features of unit length."""
    choices = {
        "tabular": np.eye(5),
        "inverted": 1 - np.eye(5),
        "dependent": np.tri(5, 3) - np.tri(5, 3, -3),
    }
    if features not in choices:
        raise ValueError(f"features must be one of {', '.join(choices)}, not {features!r}")
    rows = []
    for state in range(5):
        for action, move in (("left", -1), ("right", 1)):
            falls = not 0 <= state + move < 5
            rows.append((state, action, state if falls else state + move, 1, move * falls, falls))
    matrix = choices[features] / np.linalg.norm(choices[features], axis=1, keepdims=True)
    mdp = FiniteMDP.from_transitions(rows, gamma, initial=2)
    return PredictionProblem(mdp, matrix, _two_way(5, 0.6), _two_way(5, 0.5))


def collision(n_features: int = 6, n_active: int = 3, gamma: float = 0.9) -> PredictionProblem:
    """The Collision task of Ghiassian and Sutton (2021). Each learner draws its own features."""
    n_features = validation.count("n_features", n_features, 1, 1000)
    n_active = validation.count("n_active", n_active, 1, n_features)
    rows: list[Any] = [(s, "forward", min(s + 1, 7), 1, float(s == 7), s == 7) for s in range(8)]
    rows += [(state, "turn", state, 1, 0.0, True) for state in range(4, 8)]
    mdp = FiniteMDP.from_transitions(rows, gamma, initial=dict.fromkeys(range(4), 0.25))
    pattern = np.tile(np.arange(n_features) < n_active, (8, 1)) * 1.0
    return PredictionProblem(mdp, _Shuffled(pattern), _two_way(8, 0), mdp.uniform_policy)


class _Shuffled:
    """Draws features by shuffling each row. A class, so that the problem can be pickled."""

    def __init__(self, pattern: np.ndarray) -> None:
        self.pattern = pattern

    def __call__(self, random: np.random.Generator) -> np.ndarray:
        return random.permuted(self.pattern, axis=1)


def _two_way(n_states: int, second: float) -> np.ndarray:
    """The policy that takes the second of two actions with the same probability everywhere."""
    return np.tile([1.0 - second, second], (n_states, 1))
