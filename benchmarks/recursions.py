"""Workloads for `asyncrl.sa`, in the form of workloads.py."""

import numba

from asyncrl import PowerLaw, sa


def many_seeds():
    iterate = sa.Iterate(0.0, numba.njit(lambda x: 1 - x), PowerLaw(1, 0.7), noise=1.0)

    def side(n_jobs):
        return lambda: sa.run(iterate, 10**6, seeds=64, n_jobs=n_jobs), 64 * 10**6

    yield "sa.run, 64 seeds on all cores", side(-1), "one core", side(1), 1.6


WORKLOADS = (many_seeds,)
