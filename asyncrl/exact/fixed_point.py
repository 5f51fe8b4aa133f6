"""Where linear temporal-difference learning ends up."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from asyncrl import validation
from asyncrl.aliases import Features, Policy
from asyncrl.exact import chains, traces
from asyncrl.exact.dense import is_diagonal, least_squares
from asyncrl.exact.occupancy import stationary_distribution
from asyncrl.exact.rows import EPSILON
from asyncrl.features import dense, tabulate
from asyncrl.mdp import FiniteMDP
from asyncrl.policies import check_coverage
from asyncrl.spaces import Numbering

MAX_FEATURES = 5000  # A and C are dense, and factorising them is cubic
_LONG_EPISODE = 20_000  # past this, a time limit cuts too few traces to matter


@dataclass(frozen=True, eq=False)
class FixedPoint:
    """A = E[e(φ − γφ′)ᵀ], b = E[e·r] and C = E[φφᵀ], where e = ρφ without traces.

    `theta` solves Aθ = b. If A is singular it is one solution of many: compare Φθ, not θ.
    """

    theta: np.ndarray
    A: np.ndarray
    b: np.ndarray
    C: np.ndarray
    distribution: np.ndarray  # of the states, under the behaviour
    whitening: np.ndarray  # W with WWᵀ = C⁻¹ on the span of the features

    def mspbe(self, theta: ArrayLike) -> Any:
        """(b − Aθ)ᵀC⁻¹(b − Aθ), for one θ or a stack of them."""
        return np.square(self._residual(theta) @ self.whitening).sum(axis=-1)

    def w(self, theta: ArrayLike) -> np.ndarray:
        """C⁻¹(b − Aθ), which the fast iterate tracks."""
        return self._residual(theta) @ self.whitening @ self.whitening.T

    def _residual(self, theta: ArrayLike) -> np.ndarray:
        stack = validation.floats("theta", theta)
        validation.shaped("theta", stack, (*stack.shape[:-1], len(self.b)))
        return self.b - stack @ self.A.T


def td_fixed_point(
    mdp: FiniteMDP,
    features: Features,
    target_policy: Policy,
    behavior_policy: Policy,
    max_episode_steps: int | None = None,
    *,
    lam: float = 0.0,
    emphatic: bool = False,
) -> FixedPoint:
    """The limit of TDC, and of TD, GTD2, TDRC and LSTD where they converge.

    `features=None` is one-hot and `behavior_policy=None` is uniform. A time limit changes the
    distribution of states, and so the answer. `emphatic` gives emphatic TD's limit instead.
    """
    behavior = chains.policy_table(mdp, behavior_policy, "behavior_policy")
    target = chains.policy_table(mdp, target_policy, "target_policy")
    Phi = tabulate(features, Numbering.up_to(mdp.n_states, "state"))
    if Phi.shape[1] > MAX_FEATURES:
        raise ValueError(
            f"the fixed point of {Phi.shape[1]:,} features would need "
            f"{48 * Phi.shape[1] ** 2 / 2**30:,.1f} GiB of memory; the limit is {MAX_FEATURES:,}"
        )
    check_coverage(target, behavior)
    d = stationary_distribution(mdp, behavior, max_episode_steps)
    chain = chains.of_table(mdp, target)
    expected = weighted = sparse.diags_array(d) @ Phi if sparse.issparse(Phi) else d[:, None] * Phi
    if (lam := validation.number("lam", lam, 0, 1)) > 0 or emphatic:
        validation.fits_in_memory("the expected traces", 32 * Phi.shape[0] * Phi.shape[1])
        if max_episode_steps is None or max_episode_steps > _LONG_EPISODE:
            expected = traces.uncut(mdp, target, d, dense(Phi), lam, bool(emphatic))
        else:
            limit = int(max_episode_steps)
            expected = traces.cut(mdp, target, behavior, dense(Phi), lam, bool(emphatic), limit)
    A = dense(expected.T @ (Phi - mdp.gamma * (chain.moves @ Phi)))
    return solve_moments(A, expected.T @ chain.rewards, dense(weighted.T @ Phi), d)


def solve_moments(A: np.ndarray, b: np.ndarray, C: np.ndarray, d: np.ndarray) -> FixedPoint:
    """Solve in an orthonormal basis of the features, so that their units decide no rank."""
    sizes = np.sqrt(np.diag(C))
    units = np.divide(1, sizes, out=np.zeros(len(b)), where=sizes > 0)
    if is_diagonal(C):  # as with one-hot features
        [kept] = np.nonzero(sizes)
        W, scale = np.diag(units)[:, kept], units[kept]
        whitened = A[np.ix_(kept, kept)] * scale * scale[:, None]
    else:
        variances, axes = np.linalg.eigh(C * np.outer(units, units))
        kept = variances > 8 * len(b) * EPSILON * variances[-1]
        W = units[:, None] * axes[:, kept] / np.sqrt(variances[kept])
        whitened = W.T @ A @ W
    return FixedPoint(W @ least_squares(whitened, W.T @ b), A, b, C, d, W)
