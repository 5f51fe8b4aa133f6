"""Asynchronous fictitious play in rock-paper-scissors.

Each player's beliefs move toward a best response to the other's. One player moves at a time,
chosen by a sticky Markov chain, and counts only their own moves. The limit is the best-response
inclusion, slowed for each player by their share of the steps; it spirals in to (1/3, 1/3, 1/3).
"""

from pathlib import Path

import numba
import numpy as np

from asyncrl import PowerLaw, plots, sa

PAYOFF = np.array([[0.0, -1, 1], [1, 0, -1], [-1, 1, 0]])


@numba.njit
def toward_best_responses(x, player):
    """One row for each best response."""
    own, other = x[3 * player : 3 * player + 3], x[3 - 3 * player : 6 - 3 * player]
    payoffs = (PAYOFF * other).sum(axis=1)
    return np.eye(3)[payoffs == payoffs.max()] - own


@numba.njit
def own_strategy(x, player):
    return 3 * player, 3 * player + 1, 3 * player + 2


@numba.njit
def next_player(x, player, rng):
    return 1 - player if rng.random() < (0.2, 0.4)[player] else player


def mean_field(x):
    return np.concatenate([toward_best_responses(x, player).mean(axis=0) for player in (0, 1)])


beliefs = sa.Iterate(
    start=[0.9, 0.1, 0, 0, 0.2, 0.8],
    drift=toward_best_responses,
    step=PowerLaw(0.02, 1, 50),
    active=own_strategy,
    markov=sa.Markov(0, next_player),
    select="random",
)
path = sa.run(beliefs, 1_000_000, seed=0)
print(f"strategies {path.final.round(3)}; limit 0.333 each")
print(f"shares of the updates {path.update_shares[::3].round(3)}; limit 0.667 and 0.333")

labels = [f"player {n}: {move}" for n in (1, 2) for move in ("rock", "paper", "scissors")]
ax = plots.path_and_limit(path, mean_field, window=10, labels=labels)
ax.set(title="Asynchronous fictitious play", ylabel="probability")
Path("figures").mkdir(exist_ok=True)
ax.figure.savefig("figures/fictitious_play.png")
