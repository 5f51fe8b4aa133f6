"""The Markov chain that a policy induces, and its graph.

An episodic chain restarts from the start distribution, and its states are the reachable,
non-terminal ones. `policy=None` is uniform over the legal actions.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from asyncrl import given_policy, policies
from asyncrl.aliases import Matrix, Policy
from asyncrl.exact import graphs
from asyncrl.exact.linear import System
from asyncrl.mdp import FiniteMDP
from asyncrl.spaces import Numbering


class Chain(NamedTuple):
    moves: Matrix  # S×S; a row falls short of 1 by the chance that the episode ends
    rewards: np.ndarray
    can_end: np.ndarray  # true of terminal states too


def require_model(mdp: object) -> None:
    if not isinstance(mdp, FiniteMDP):
        raise TypeError(f"expected a FiniteMDP, not {type(mdp).__name__}: see FiniteMDP.from_env")


def policy_table(mdp: FiniteMDP, policy: Policy, name: str = "policy") -> np.ndarray:
    require_model(mdp)
    if policy is None:
        return mdp.uniform_policy
    if callable(policy) or given_policy.has_spaces(policy):
        states = Numbering.up_to(mdp.n_states, "obs", mdp.state_labels)
        actions = Numbering.up_to(mdp.n_actions, "action", mdp.action_labels)
        setting = (states, actions, mdp.action_mask, mdp.terminal)
        return given_policy.as_table(name, policy, *setting, exploring=False)
    return policies.as_table(
        name,
        policy,
        mdp.action_mask,
        mdp.terminal,
        state_labels=mdp.state_labels,
        action_labels=mdp.action_labels,
    )


def induce(mdp: FiniteMDP, policy: Policy = None) -> Chain:
    return of_table(mdp, policy_table(mdp, policy))


def of_table(mdp: FiniteMDP, table: np.ndarray) -> Chain:
    """`induce` for a trusted table. A row of zeros stops there."""
    [pairs] = np.nonzero(table.ravel())
    offsets = np.searchsorted(pairs, np.arange(0, table.size + 1, mdp.n_actions))
    choices = (table.ravel()[pairs], pairs.astype(np.int32), offsets.astype(np.int32))
    moves = sparse.csr_array(choices, shape=(mdp.n_states, table.size)) @ mdp.continuation
    can_end = (mdp.can_end & (table > 0)).any(axis=1) | (np.diff(moves.indptr) == 0)
    return Chain(moves, np.einsum("sa,sa->s", table, mdp.R), can_end)


def taken(mdp: FiniteMDP, actions: np.ndarray) -> np.ndarray:
    """A mask of the pairs that `actions` picks."""
    return actions[:, None] == np.arange(mdp.n_actions)


def end_probability(mdp: FiniteMDP, table: np.ndarray) -> np.ndarray:
    """What each row of `of_table` falls short of 1 by, without the rounding of a subtraction."""
    chances = np.einsum("sa,sa->s", table, mdp.end_probability)
    return np.where(np.einsum("sa->s", table) > 0, chances, 1.0)


def system(
    moves: Matrix,
    ending: np.ndarray,
    within: np.ndarray | None = None,
    gamma: float = 1.0,
    transposed: bool = False,
) -> System:
    """The chain's linear system. With the mask `within`, leaving those states ends it too."""
    if within is not None and not within.all():
        moves = moves[within]
        moves, ending = moves[:, within], ending[within] + moves @ ~within
    return System.of(moves, ending, gamma, transposed)


def reachable(mdp: FiniteMDP, policy: Policy = None) -> np.ndarray:
    """A mask of the non-terminal states that an episode can visit."""
    return graphs.reached(mdp, policy_table(mdp, policy) > 0, mdp.initial > 0)


def communicating_classes(mdp: FiniteMDP, policy: Policy = None) -> list[np.ndarray]:
    """The reachable states, split into sets that all lead to each other, restarts included."""
    chain = induce(mdp, policy)
    [states] = np.nonzero(reached_from(chain.moves, mdp.initial > 0))
    graph = with_restarts(chain.moves, chain.can_end, mdp.initial)
    labels = sparse.csgraph.connected_components(graph, connection="strong")[1][states]
    order = np.argsort(labels, kind="stable")
    classes = np.split(states[order], np.flatnonzero(np.diff(labels[order])) + 1)
    return sorted(classes, key=lambda members: members[0])


def is_irreducible(mdp: FiniteMDP, policy: Policy = None) -> bool:
    """Whether the reachable states all lead to each other, restarts included."""
    allowed, starts = (
        mdp.action_mask if policy is None else policy_table(mdp, policy) > 0,
        mdp.initial > 0,
    )
    states = graphs.reached(mdp, allowed, starts)
    if mdp.can_end.any() and (endings := states & (allowed & mdp.can_end).any(axis=1)).any():
        return graphs.all_lead_to(mdp, allowed, states, endings)
    first = np.arange(mdp.n_states) == np.argmax(starts)
    covers_starts = bool(graphs.reached(mdp, allowed, first)[starts].all())
    return covers_starts and graphs.all_lead_to(mdp, allowed, states, first)


def period(mdp: FiniteMDP, policy: Policy = None) -> int:
    """The greatest common divisor of the lengths of the reachable cycles; 1 is aperiodic."""
    chain = induce(mdp, policy)
    graph = with_restarts(chain.moves, chain.can_end, mdp.initial).tocoo()
    hub = mdp.n_states
    _, labels = sparse.csgraph.connected_components(graph, connection="strong")
    live = reached_from(graph.tocsr(), np.arange(hub + 1) == hub)
    inside = (labels[graph.row] == labels[graph.col]) & live[graph.row]
    sources, targets = graph.row[inside], graph.col[inside]
    # In half steps, since a restart passes through the hub within one step.
    lengths = np.where((sources == hub) | (targets == hub), 1, 2)
    cycles = sparse.csr_array((lengths.astype(float), (sources, targets)), shape=graph.shape)
    _, roots = np.unique(labels, return_index=True)
    depth = sparse.csgraph.dijkstra(cycles, indices=roots, min_only=True)
    return int(np.gcd.reduce((depth[sources] + lengths - depth[targets]).astype(np.int64))) // 2


def reached_from(moves: Matrix, sources: np.ndarray) -> np.ndarray:
    """A mask of the states on some path from the mask `sources`."""
    if sources.all():
        return sources.copy()
    [starts] = np.nonzero(sources)
    distances = sparse.csgraph.dijkstra(moves, indices=starts, unweighted=True, min_only=True)
    return np.isfinite(distances)


def closed_classes(chain: Chain) -> np.ndarray:
    """For each state, the number of the class that it can never leave or end in, or −1."""
    n_classes, labels = sparse.csgraph.connected_components(chain.moves, connection="strong")
    sources = np.repeat(labels, np.diff(chain.moves.indptr))
    leaky = np.zeros(n_classes, bool)
    leaky[sources[sources != labels[chain.moves.indices]]] = True
    leaky[labels[chain.can_end]] = True
    return np.where(leaky[labels], -1, labels)


def with_restarts(moves: Matrix, ending: np.ndarray, initial: np.ndarray) -> Matrix:
    """The chain with one more state, a hub from every ending to every start."""
    into, out_of = sparse.csr_array(ending[:, None] * 1.0), sparse.csr_array(initial[None])
    return sparse.block_array([[moves, into], [out_of, None]], format="csr")
