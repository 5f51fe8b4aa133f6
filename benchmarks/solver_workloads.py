"""The exact solvers beside QuantEcon's, in the form of workloads.py."""

import warnings
from functools import partial

import numpy as np
import solver_shapes
from scipy import sparse

from asyncrl import envs, exact, features


def as_quantecon(mdp):
    """In its fastest form for sparse models, with terminal states that loop."""
    from quantecon.markov import DiscreteDP

    [pairs] = np.nonzero(mdp.action_mask.ravel())
    states, actions = np.divmod(pairs, mdp.n_actions)
    rows = np.arange(len(pairs), dtype=np.int32)
    loops = sparse.csr_array(
        (mdp.terminal[states] * 1.0, (rows, states.astype(np.int32))), (len(rows), mdp.n_states)
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that gamma = 1 leaves it only backward induction
        return DiscreteDP(mdp.R.ravel()[pairs], mdp.P[pairs] + loops, mdp.gamma, states, actions)


def discounted():
    for name, build in solver_shapes.SHAPES.items():
        mdp = build()
        ours = partial(exact.solve, mdp, tol=1e-6)
        # Its epsilon is twice the error in V.
        theirs = partial(as_quantecon(mdp).solve, "mpi", epsilon=2e-6, max_iter=10**5)
        assert np.abs(ours().V - theirs().v).max() < 2e-6
        yield f"exact.solve, {name}", (ours, 1), "QuantEcon", (theirs, 1), 2


def finite_horizon():
    from quantecon.markov import backward_induction

    problems = {
        "pricing 100×20": (solver_shapes.pricing(100, 20), 1000),
        "inventory of 100": (envs.inventory(100, 20), 200),
        "Garnet 10,000×8": (envs.garnet(10_000, 8), 100),
        "open 100×100 grid": (solver_shapes.open_grid(100, 1), 200),
    }
    for name, (mdp, horizon) in problems.items():
        ours = partial(exact.solve_finite_horizon, mdp, horizon)
        theirs = partial(backward_induction, as_quantecon(mdp), horizon)
        assert np.abs(ours().V - theirs()[0]).max() < 1e-8
        yield f"{horizon:,} periods, {name}", (ours, 1), "QuantEcon", (theirs, 1), 2


def tenfold():
    """Each analysis at a usual size and at ten times that, in states per second."""

    def fixed_point(mdp):
        Phi = features.random(mdp.n_states, 16)
        return partial(exact.td_fixed_point, mdp, Phi, None, None, lam=0.5)

    def sticky(n_states):
        return solver_shapes.sticky(n_states, 0.999)

    analyses = {
        "evaluate": (lambda n: partial(exact.evaluate, sticky(n), None), 20_000),
        "stationary_distribution": (
            lambda n: partial(exact.stationary_distribution, sticky(n)),
            20_000,
        ),
        "solve_average_reward": (lambda n: partial(exact.solve_average_reward, sticky(n)), 5000),
        "td_fixed_point, λ = 0.5": (lambda n: fixed_point(envs.garnet(n)), 10_000),
    }
    for name, (side, n) in analyses.items():
        large, usual = (side(10 * n), 10 * n), (side(n), n)
        yield f"exact.{name}, {10 * n:,} states", large, f"{n:,} states", usual, None


WORKLOADS = (discounted, finite_horizon, tenfold)
