"""The expected eligibility trace in each state, times that state's share of the steps."""

import itertools
import math
from collections.abc import Iterable, Iterator

import numpy as np

from asyncrl.aliases import Matrix
from asyncrl.exact import chains
from asyncrl.exact.blocks import whole_blocks
from asyncrl.exact.occupancy import follow
from asyncrl.exact.rows import EPSILON, Rows, entries
from asyncrl.jit import Kernel, aligned_zeros
from asyncrl.jit.lanes import WIDEST, add_product, load, prefetch, store
from asyncrl.mdp import FiniteMDP

_FORGOTTEN = 1e-14  # the weight of a step that no longer counts
_SHORT_MEMORY = 200  # steps, which cost about as much as a linear solve for each feature


def uncut(
    mdp: FiniteMDP, target: np.ndarray, d: np.ndarray, Phi: np.ndarray, lam: float, emphatic: bool
) -> np.ndarray:
    """Where only the end of an episode cuts them."""
    moves, ending = chains.of_table(mdp, target).moves, chains.end_probability(mdp, target)
    emphasis, decay = d, lam * mdp.gamma
    if emphatic:
        follow_on = chains.system(moves, ending, gamma=mdp.gamma, transposed=True).solve(d)
        emphasis = lam * d + (1 - lam) * follow_on
    if _memory(decay) <= _SHORT_MEMORY:
        return _accumulate(decay * moves, Phi, itertools.repeat(emphasis, _memory(decay)))
    return chains.system(moves, ending, gamma=decay, transposed=True).solve(emphasis[:, None] * Phi)


def cut(
    mdp: FiniteMDP,
    target: np.ndarray,
    behavior: np.ndarray,
    Phi: np.ndarray,
    lam: float,
    emphatic: bool,
    limit: int,
) -> np.ndarray:
    """Under a time limit.

    Sums over an episode obey the recursions of the traces themselves, fed by the visits so far.
    Those recursions forget, so only the last steps before the limit need them.
    """
    moves = chains.of_table(mdp, behavior).moves
    carry = mdp.gamma * chains.of_table(mdp, target).moves
    n_traced = min(_memory(lam * mdp.gamma), limit)
    n_steps = min(n_traced + emphatic * _memory(mdp.gamma), limit)
    visits, first = follow(moves, mdp.initial, limit - n_steps)

    def emphases() -> Iterator[np.ndarray]:
        here, follow_on = first, np.zeros(mdp.n_states)
        for _ in range(n_steps):
            visits[:] += here
            here = here @ moves
            if emphatic:
                follow_on = follow_on @ carry + visits
            yield lam * visits + (1 - lam) * follow_on if emphatic else visits.copy()

    total = _accumulate(lam * carry, Phi, itertools.islice(emphases(), n_steps - n_traced, None))
    return total / visits.sum()


def _memory(decay: float) -> int:
    """The steps after which `decay` per step leaves nothing."""
    if decay in (0, 1):
        return 2**62 if decay else 1
    return math.ceil(math.log(_FORGOTTEN) / math.log(decay))


def _accumulate(carry: Matrix, Phi: np.ndarray, emphases: Iterable[np.ndarray]) -> np.ndarray:
    """total ← carryᵀ·total + emphasis·Φ for each emphasis, or until neither changes any more."""
    (n_states, n_features), rows = Phi.shape, Rows.of(carry.T.tocsr())
    # In panels of eight features, so that a state's share of one is one line of the cache.
    shape = (whole_blocks(n_features) // WIDEST, n_states, WIDEST)
    panels, total, last = (aligned_zeros(shape) for _ in range(3))
    padded = np.pad(Phi, [(0, 0), (0, -n_features % WIDEST)])
    panels[:], previous = padded.reshape(n_states, -1, WIDEST).swapaxes(0, 1), np.zeros(n_states)
    for step, emphasis in enumerate(emphases):
        total, last = last, total
        _carry(rows, emphasis, panels, last, total)
        if (
            step > _SHORT_MEMORY
            and (emphasis == previous).all()
            and np.allclose(total, last, EPSILON, 0)
        ):
            break
        previous = emphasis
    return total.swapaxes(0, 1).reshape(n_states, -1)[:, :n_features]


@Kernel
def _carry(
    rows: Rows, emphasis: np.ndarray, panels: np.ndarray, last: np.ndarray, total: np.ndarray
) -> None:
    end = np.uint64(max(len(rows.targets) - 1, 0))
    for panel in range(len(panels)):
        features, old, new = panels[panel], last[panel], total[panel]
        for state in range(len(emphasis)):
            trace = emphasis[state] * load(features, state * WIDEST)
            for k in entries(rows, state):
                prefetch(old, np.int64(rows.targets[min(k + np.uint64(24), end)]) * WIDEST)
                trace = add_product(
                    trace, rows.weights[k], load(old, np.int64(rows.targets[k]) * WIDEST)
                )
            store(new, state * WIDEST, trace)
