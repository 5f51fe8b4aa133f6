"""Control problems on which to judge a learner's defaults.

Each entry of `PROBLEMS` builds something that a learner takes as `env`, with a known model:

    ActorCritic(PROBLEMS["maze 15"](), seed=0).learn(10**6).errors()
"""

import importlib.util
from functools import partial
from itertools import product
from pathlib import Path

import gymnasium as gym
import numpy as np
from scipy.stats import poisson

from asyncrl import FiniteMDP, envs


def maze(side, slip=0.1, seed=0, **options):
    """A maze without loops, dug depth first, with the start and the goal in opposite corners."""
    random, cells, path = np.random.default_rng(seed), np.full((side, side), "#"), [(0, 0)]
    cells[0, 0] = "S"
    while path:
        row, column = path[-1]
        around = [(row + 2, column), (row - 2, column), (row, column + 2), (row, column - 2)]
        rock = [
            cell for cell in around if 0 <= min(cell) <= max(cell) < side and cells[cell] == "#"
        ]
        if not rock:
            path.pop()
            continue
        path.append(dug := rock[random.integers(len(rock))])
        cells[dug] = cells[(row + dug[0]) // 2, (column + dug[1]) // 2] = "."
    cells[-1, -1] = "G"
    return envs.grid_world(["".join(row) for row in cells], slip, **options).mdp


def service_queue(capacity=50, arrival=0.4, holding_cost=0.2, gamma=0.99):
    """Choose how fast to serve. Speed costs its square, and each waiting job costs too."""

    def outcomes(length, speed):
        cost = holding_cost * length + 8 * speed**2
        for (came, p), (left, q) in product(_coin(arrival), _coin(speed)):
            yield min(max(length + came - left, 0), capacity), p * q, -cost

    return FiniteMDP.from_function(outcomes, (0.2, 0.4, 0.6, 0.8), 0, gamma)


def two_queues(capacity=10, arrivals=(0.15, 0.15), services=(0.6, 0.3), costs=(1, 1.5), gamma=0.99):
    """One server chooses between two queues."""

    def outcomes(lengths, served):
        for (first, p), (second, q), (left, r) in product(
            *map(_coin, (*arrivals, services[served]))
        ):
            after = np.add(lengths, (first, second)) - left * (np.arange(2) == served)
            yield tuple(after.clip(0, capacity).tolist()), p * q * r, -np.dot(costs, lengths)

    return FiniteMDP.from_function(outcomes, (0, 1), (0, 0), gamma)


def corridor(length=400, slip=0.1):
    """Undiscounted, at a cost of 1 a step. The best policy takes length/(1 − 2·slip) steps."""

    def outcomes(place, way):
        return [(max(place + way, 0), 1 - slip, -1.0), (max(place - way, 0), slip, -1.0)]

    return FiniteMDP.from_function(outcomes, (-1, 1), 0, 1.0, terminal=[length])


def survival(n_states=30, n_actions=3, lifetime=500, seed=0):
    """Undiscounted: a Garnet in which one action a state is safest, and lasts `lifetime` steps."""
    garnet, random = envs.garnet(n_states, n_actions, seed=seed), np.random.default_rng(seed + 1)
    risks = random.uniform(2, 10, (n_states, n_actions)) / lifetime
    risks[np.arange(n_states), random.integers(n_actions, size=n_states)] = 1 / lifetime
    return _ending(garnet, risks)


def random_ending(n_states=50, n_actions=4, lifetime=500, seed=2):
    """Undiscounted: a Garnet that ends after `lifetime` steps on average, whatever is done."""
    garnet = envs.garnet(n_states, n_actions, seed=seed)
    return _ending(garnet, np.full(garnet.R.shape, 1 / lifetime))


def machine(n_states=20, scrapping=0.002):
    """Undiscounted: run a machine that wears, or repair it, until it is scrapped."""

    def outcomes(wear, action):
        if action == "repair":
            return [(0, 1 - scrapping, -5.0), (0, scrapping, -5.0, True)]
        income, risk = 1 - wear / n_states, scrapping * (1 + wear)
        worse = min(wear + 1, n_states - 1)
        return [(wear, 0.8 - risk, income), (worse, 0.2, income), (wear, risk, income, True)]

    return FiniteMDP.from_function(outcomes, ("run", "repair"), 0, 1.0)


def car_rental(capacity=20, most_moved=5, gamma=0.9):
    """Jack's car rental (Sutton and Barto, example 4.2)."""
    cars, moves = np.arange(capacity + 1), np.arange(-most_moved, most_moved + 1)
    (first, first_rent), (second, second_rent) = _lot(capacity, 3, 3), _lot(capacity, 4, 2)
    P = np.zeros((len(cars) ** 2, len(moves), len(cars) ** 2))
    R, legal = np.zeros(P.shape[:2]), np.zeros(P.shape[:2], bool)
    for (state, (here, there)), (action, moved) in product(
        enumerate(product(cars, cars)), enumerate(moves)
    ):
        if -there <= moved <= here:
            i, j = min(here - moved, capacity), min(there + moved, capacity)
            P[state, action], legal[state, action] = np.outer(first[i], second[j]).ravel(), True
            R[state, action] = first_rent[i] + second_rent[j] - 2 * abs(moved)
    return FiniteMDP(P, R, gamma, terminal=[], action_mask=legal)


def icu_sepsis():
    """The model in the package icu-sepsis. The value of a policy is the chance of survival."""
    [folder] = importlib.util.find_spec("icu_sepsis").submodule_search_locations
    data = np.load(Path(folder, "envs", "assets", "dynamics.npz"))
    return FiniteMDP(data["tx_mat"], data["r_mat"], 1.0, data["d_0"], terminal=[713, 714, 715])


def rescaled(build, scale=1.0, shift=0.0):
    """A continuing task with the rewards scale·r + shift, which has the same best policies."""
    mdp = build()
    lists = mdp.transitions._replace(rewards=scale * mdp.transitions.rewards + shift)
    return FiniteMDP(lists, None, mdp.gamma, mdp.initial, mdp.terminal, mdp.action_mask)


def _ending(mdp, risks):
    """`mdp` without discount, and with these probabilities that a pair ends the episode."""
    n_states, n_actions = risks.shape
    P = np.zeros((n_states + 1, n_actions, n_states + 1))
    P[:-1, :, :-1] = mdp.P.toarray().reshape(n_states, n_actions, -1) * (1 - risks[..., None])
    P[:-1, :, -1], P[-1, :, -1] = risks, 1
    return FiniteMDP(P, np.vstack([mdp.R, np.zeros(n_actions)]), 1.0, terminal=[n_states])


def _coin(heads):
    return (1, heads), (0, 1 - heads)


def _lot(capacity, mean_requests, mean_returns):
    """From the cars there in the morning: the distribution of those at night, and the rent."""
    at_night, rent = np.zeros((capacity + 1, capacity + 1)), np.zeros(capacity + 1)
    for cars in range(capacity + 1):
        for rented, p in enumerate(_capped_poisson(mean_requests, cars)):
            left = cars - rented
            at_night[cars, left:] += p * _capped_poisson(mean_returns, capacity - left)
            rent[cars] += p * 10 * rented
    return at_night, rent


def _capped_poisson(mean, cap):
    return np.append(poisson.pmf(np.arange(cap), mean), poisson.sf(cap - 1, mean))


STANDARD = {
    "FrozenLake": partial(gym.make, "FrozenLake-v1"),
    "FrozenLake8x8": partial(gym.make, "FrozenLake8x8-v1"),
    "CliffWalking": partial(gym.make, "CliffWalking-v1"),
    "Taxi": partial(gym.make, "Taxi-v4"),
    "Garnet": envs.garnet,
    "RiverSwim 20": partial(envs.river_swim, 20),
    "DeepSea 20": envs.deep_sea,
    "Inventory": envs.inventory,
    "Engine": envs.engine,
}
MAZES = {
    "maze 15": partial(maze, 15),
    "maze 21, costly steps": partial(maze, 21, seed=1, step_reward=-0.01),
}
QUEUES = {"service queue": service_queue, "two queues": two_queues}
LONG_EPISODES = {
    "corridor": corridor,
    "survival": survival,
    "machine": machine,
    "random ending": random_ending,
}
MANY_ACTIONS = {"Gambler": envs.gambler, "car rental": car_rental}
if importlib.util.find_spec("icu_sepsis"):
    MANY_ACTIONS["ICU-Sepsis"] = icu_sepsis
RESCALED = {
    "RiverSwim 20, r/1000": partial(rescaled, STANDARD["RiverSwim 20"], scale=1e-3),
    "RiverSwim 20, r - 1": partial(rescaled, STANDARD["RiverSwim 20"], shift=-1),
    "Garnet, r + 10": partial(rescaled, envs.garnet, shift=10),
    "Garnet, r - 10": partial(rescaled, envs.garnet, shift=-10),
    "Engine, 1000r + 500": partial(rescaled, envs.engine, scale=1000, shift=500),
}
PROBLEMS = STANDARD | MAZES | QUEUES | LONG_EPISODES | MANY_ACTIONS | RESCALED
