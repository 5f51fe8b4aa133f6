"""Benchmark models for control."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from asyncrl import validation
from asyncrl.mdp import FiniteMDP
from asyncrl.mdp.transitions import Transitions, check_size


def garnet(
    n_states: int = 100,
    n_actions: int = 4,
    n_successors: int = 5,
    gamma: float = 0.99,
    reward_std: float = 0.0,
    seed: int = 0,
) -> FiniteMDP:
    """A random model: each pair has a reward in [0, 1] and distinct, random successors."""
    shape = (validation.count("n_states", n_states, 1), validation.count("n_actions", n_actions, 1))
    n_pairs = shape[0] * shape[1]
    width = min(validation.count("n_successors", n_successors, low=1), shape[0])
    check_size(n_pairs, n_pairs * width)
    random = np.random.default_rng(seed)
    successors = np.empty((n_pairs, width), np.int32)
    for k, newest in enumerate(range(shape[0] - width, shape[0])):  # Floyd's sampling
        drawn = random.integers(newest + 1, size=n_pairs, dtype=np.int32)
        taken = (successors[:, :k] == drawn[:, None]).any(axis=1)
        successors[:, k] = np.where(taken, newest, drawn)
    lists = Transitions(
        offsets=np.arange(n_pairs + 1) * width,
        next_states=successors.ravel(),
        probabilities=random.dirichlet(np.ones(width), n_pairs).ravel(),
        rewards=np.repeat(random.random(n_pairs), width),
        terminated=np.zeros(successors.size, bool),
    )
    legal = np.ones(shape, bool)
    return FiniteMDP(lists, None, gamma, terminal=[], action_mask=legal, reward_std=reward_std)


def river_swim(n_states: int = 6, gamma: float = 0.99) -> FiniteMDP:
    """Drifting left pays 0.005 at the near end; swimming upstream pays 1 at the far one."""
    last = validation.count("n_states", n_states, 2, 10**6) - 1

    def outcomes(state: int, action: str) -> list[tuple[int, float, float]]:
        if action == "left":
            return [(max(state - 1, 0), 1.0, 0.005 * (state == 0))]
        if state == 0:
            return [(0, 0.4, 0.0), (1, 0.6, 0.0)]
        if state == last:
            return [(last - 1, 0.4, 0.0), (last, 0.6, 1.0)]
        return [(state - 1, 0.05, 0.0), (state, 0.6, 0.0), (state + 1, 0.35, 0.0)]

    return FiniteMDP.from_function(outcomes, ("left", "right"), 0, gamma)


def deep_sea(size: int = 20, gamma: float = 0.99, seed: int = 0) -> FiniteMDP:
    """Sink one row a step, from the top left of a square grid (after Osband et al.).

    Going left is free. Going right costs 0.01/size, and pays 1 in the last column, which takes
    `size` right choices in a row. Which of the two actions goes right is drawn for each cell.
    """
    size = validation.count("size", size, 1, 1000)
    goes_right = np.random.default_rng(seed).integers(2, size=(size, size))

    def outcomes(cell: tuple[int, int], action: int) -> list[tuple[tuple[int, int], float, float]]:
        row, column = cell
        if action != goes_right[cell]:
            return [((row + 1, max(column - 1, 0)), 1.0, 0.0)]
        return [((row + 1, min(column + 1, size - 1)), 1.0, (column == size - 1) - 0.01 / size)]

    return FiniteMDP.from_function(outcomes, (0, 1), (0, 0), gamma, lambda cell: cell[0] == size)


def engine(
    n_states: int = 90,
    running_cost: float = 0.004586,
    replacement_cost: float = 10.075,
    gamma: float = 0.99,
) -> FiniteMDP:
    """Keep a bus engine, at `running_cost` times its mileage, or replace it (after Rust 1987)."""
    highest = validation.count("n_states", n_states, 2, 10**6) - 1

    def rows() -> Iterator[tuple[Any, ...]]:
        for mileage in range(highest + 1):
            for driven, probability in enumerate((0.3919, 0.5953, 0.0128)):
                worn = min(mileage + driven, highest)
                yield mileage, "keep", worn, probability, -running_cost * mileage
                yield mileage, "replace", min(driven, highest), probability, -replacement_cost

    return FiniteMDP.from_transitions(rows(), gamma, initial=0, terminal=())


def forest(
    n_states: int = 3,
    wait_reward: float = 4.0,
    cut_reward: float = 2.0,
    fire: float = 0.1,
    gamma: float = 0.9,
) -> FiniteMDP:
    """A stand ages until it burns or is cut. The two rewards are those of the oldest stand."""
    oldest = validation.count("n_states", n_states, 2, 10**6) - 1
    fire = validation.number("fire", fire, 0, 1)

    def rows() -> Iterator[tuple[Any, ...]]:
        for age in range(oldest + 1):
            habitat = wait_reward if age == oldest else 0.0
            yield age, "wait", 0, fire, habitat
            yield age, "wait", min(age + 1, oldest), 1 - fire, habitat
            yield age, "cut", 0, 1.0, cut_reward if age == oldest else min(age, 1)

    return FiniteMDP.from_transitions(rows(), gamma, initial=0, terminal=())


def gambler(goal: int = 100, heads: float = 0.4, gamma: float = 1.0) -> FiniteMDP:
    """Bet on coin flips until broke or at the goal, which pays 1. Action k stakes k + 1."""
    goal, heads = validation.count("goal", goal, 2, 4000), validation.number("heads", heads, 0, 1)
    rows = (
        (capital, stake, capital + change, probability, float(capital + change == goal))
        for capital in range(1, goal)
        for stake in range(1, min(capital, goal - capital) + 1)
        for change, probability in ((stake, heads), (-stake, 1 - heads))
    )
    return FiniteMDP.from_transitions(rows, gamma)


def inventory(
    capacity: int = 20,
    mean_demand: float = 5.0,
    price: float = 4.0,
    unit_cost: float = 2.0,
    order_cost: float = 4.0,
    holding_cost: float = 0.2,
    gamma: float = 0.95,
) -> FiniteMDP:
    """Order what fits in the store, then sell to Poisson demand. Unmet demand is lost."""
    from scipy.special import pdtrc

    capacity = validation.count("capacity", capacity, 1, 300)
    more_than = pdtrc(np.arange(capacity), validation.positive("mean_demand", mean_demand))
    at_least = np.concatenate([[1.0], more_than])

    def rows() -> Iterator[tuple[Any, ...]]:
        for stock in range(capacity + 1):
            for order in range(capacity - stock + 1):
                held = stock + order
                cost = order_cost * (order > 0) + unit_cost * order + holding_cost * held
                for sold in range(held + 1):
                    probability = at_least[sold] - (at_least[sold + 1] if sold < held else 0.0)
                    yield stock, order, held - sold, probability, price * sold - cost

    return FiniteMDP.from_transitions(rows(), gamma, initial=0, terminal=())
