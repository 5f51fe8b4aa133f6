"""Models of unlike shapes, since a solver that is fast on one can be slow on the next."""

import numpy as np
from scipy import sparse

from asyncrl import FiniteMDP, envs


def from_successors(successors, probabilities, rewards, gamma, terminal=()):
    """From arrays of shape (S, A, K), or ones that broadcast to it."""
    successors, probabilities = np.broadcast_arrays(successors, probabilities)
    n_states, n_actions, width = successors.shape
    pairs = np.arange(n_states * n_actions).repeat(width)
    shape = (n_states * n_actions, n_states)
    P = sparse.csr_array((probabilities.ravel(), (pairs, successors.ravel())), shape=shape)
    return FiniteMDP(P, rewards, gamma, terminal=list(terminal))


def open_grid(side, gamma):
    """Nothing terminates, and one corner pays for ever."""
    layout = [*["." * side] * (side - 1), "." * (side - 1) + "G"]
    return envs.grid_world(layout, slip=0.2, terminal="", gamma=gamma).mdp


def goal_grid(side):
    layout = ["S" + "." * (side - 1), *["." * side] * (side - 2), "." * (side - 1) + "G"]
    return envs.grid_world(layout, slip=0.2).mdp


def corridor(side, slip, gamma):
    """One path winds through the whole square."""
    walls = ["#" * (side - 1) + ".", "." + "#" * (side - 1)]
    layout = [walls[row // 2 % 2] if row % 2 else "." * side for row in range(side - 1)]
    layout[-1] = layout[-1][:-1] + "G"
    return envs.grid_world(layout, slip=slip, step_reward=-0.01, gamma=gamma).mdp


def queues(capacity, gamma, arrivals=(0.12, 0.14, 0.16), services=(0.58, 0.5, 0.42)):
    """One server chooses among three queues, and every waiting job costs."""
    shape = (capacity + 1,) * 3
    lengths = np.indices(shape).reshape(3, -1).T
    states, strides = np.arange(len(lengths))[:, None], np.array([shape[0] ** 2, shape[0], 1])
    longer, shorter = states + strides * (lengths < capacity), states - strides * (lengths > 0)
    successors = [np.hstack([longer, shorter[:, [queue]], states]) for queue in range(3)]
    chances = [[*arrivals, rate, max(1 - sum(arrivals) - rate, 0)] for rate in services]
    return from_successors(
        np.stack(successors, 1), np.array(chances), -lengths @ [1, 1.5, 2], gamma
    )


def sticky(n_states, gamma, n_actions=4):
    """A random graph whose states each hold on for 1 to 1,000 steps."""
    random = np.random.default_rng(0)
    successors = random.integers(n_states, size=(n_states, n_actions, 4))
    successors[..., 0] = np.arange(n_states)[:, None]
    leaving = 10 ** random.uniform(-3, 0, (n_states, 1, 1))
    moves = leaving * random.dirichlet(np.ones(3), (n_states, n_actions))
    chances = np.concatenate([np.broadcast_to(1 - leaving, (n_states, n_actions, 1)), moves], 2)
    return from_successors(successors, chances, random.random((n_states, n_actions)), gamma)


def pricing(stock, n_prices):
    """Each period one customer may buy, the less likely the higher the price."""
    prices, left = np.linspace(1, 10, n_prices), np.arange(stock + 1)[:, None, None]
    buys = np.exp(-prices / 3)
    successors, chances = np.maximum(left - [0, 1], 0), np.stack([1 - buys, buys], 1)
    return from_successors(successors, chances, (left[:, 0] > 0) * prices * buys, 1.0)


SHAPES = {
    "Garnet 1,000×8": lambda: envs.garnet(1000, 8),
    "Garnet 100,000×8": lambda: envs.garnet(100_000, 8),
    "Garnet 20,000×3, 2 successors": lambda: envs.garnet(20_000, 3, 2),
    "Garnet 500×200, 50 successors": lambda: envs.garnet(500, 200, 50, gamma=0.95),
    "open 150×150 grid": lambda: open_grid(150, 0.99),
    "200×200 grid with a goal": lambda: goal_grid(200),
    "corridor, γ = 0.999": lambda: corridor(60, 0.0, 0.999),
    "slippery corridor, γ = 0.9999": lambda: corridor(60, 0.2, 0.9999),
    "three queues": lambda: queues(24, 0.999),
    "sticky graph": lambda: sticky(10_000, 0.999),
}
