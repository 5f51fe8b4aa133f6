"""What rules do with a row of numbers, one entry per action or feature.

`uniform` is the even distribution over the legal actions, so it also serves as their mask.
"""

import math
from typing import Any

import numpy as np

from asyncrl.jit import lanes
from asyncrl.jit.compiler import inline
from asyncrl.jit.lanes import add_product, if_at_least, load, store, width
from asyncrl.jit.primitives import NEGLIGIBLE, as_float, seldom

type Row = Any


@inline
def dot(x: Row, y: Row) -> float:
    n, step = len(x), width(x)
    sums, done = load(x, 0) * load(y, 0), step
    if n >= 8 * step:  # four sums side by side, or each addition would wait for the one before
        second = load(x, step) * load(y, step)
        third = load(x, 2 * step) * load(y, 2 * step)
        fourth = load(x, 3 * step) * load(y, 3 * step)
        done = n - n % (4 * step)
        for i in range(4 * step, done, 4 * step):
            sums = add_product(sums, load(x, i), load(y, i))
            second = add_product(second, load(x, i + step), load(y, i + step))
            third = add_product(third, load(x, i + 2 * step), load(y, i + 2 * step))
            fourth = add_product(fourth, load(x, i + 3 * step), load(y, i + 3 * step))
        sums = (sums + second) + (third + fourth)
    for i in range(done, n, step):
        sums = add_product(sums, load(x, i), load(y, i))
    return lanes.total(sums)


@inline
def total(x: Row) -> float:
    sums = load(x, 0)
    for i in range(width(x), len(x), width(x)):
        sums = sums + load(x, i)
    return lanes.total(sums)


@inline
def mean(Q: Row, mask: Row) -> float:
    """Over the actions that the mask admits."""
    sums, n = 0.0, 0
    for i in range(0, len(Q), width(Q)):
        admitted = load(mask, i)
        sums += lanes.total(if_at_least(0.0, admitted, 0.0, load(Q, i)))
        n += width(Q) - lanes.count_at_most(admitted, 0.0)
    return sums / as_float(n)


@inline
def add_at(x: Row, action: int, amount: float) -> None:
    """x[action] += amount, by whole blocks: loading a block just after one entry's store stalls."""
    i = _block_of(x, action)
    store(x, i, add_product(load(x, i), amount, lanes.one_hot(x, action - i)))


@inline
def set_at(x: Row, action: int, value: float) -> None:
    """x[action] = value, likewise."""
    i = _block_of(x, action)
    hot = lanes.one_hot(x, action - i)  # choosing by lane would compile to a slow masked store
    store(x, i, add_product(load(x, i) - hot * load(x, i), hot, value))


@inline
def mark_positive(marks: Row, x: Row, y: Row) -> None:
    """Set `marks` to 1 where x·y > 0, and elsewhere to 0."""
    for i in range(0, len(x), width(x)):
        store(marks, i, if_at_least(0.0, load(x, i) * load(y, i), 0.0, 1.0))


@inline
def _block_of(x: Row, action: int) -> int:
    return np.int64(action) & -width(x) if len(x) > width(x) else 0


@inline
def best_value(Q: Row, uniform: Row) -> float:
    """The largest Q of a legal action."""
    best = _legal(Q, uniform, 0)
    for i in range(width(Q), len(Q), width(Q)):
        best = lanes.larger(best, _legal(Q, uniform, i))
    return lanes.highest(best)


@inline
def best_action(Q: Row, uniform: Row) -> int:
    """The first legal action with the largest Q."""
    best, choice = best_value(Q, uniform), 0
    for i in range(0, len(Q), width(Q)):
        choice += lanes.first_at_most(best, _legal(Q, uniform, i)) * (choice == i)
    return choice if choice < len(Q) else 0  # as when Q has diverged


@inline
def draw_best_action(Q: Row, uniform: Row, u: float) -> int:
    """The action at quantile `u` of the legal ones with the largest Q."""
    best, n_ties = _best_and_ties(Q, uniform)
    choice, rank = 0, u * n_ties
    for i in range(0, len(Q), width(Q)):
        is_best = if_at_least(_legal(Q, uniform, i), best, 1.0, 0.0)
        choice += lanes.count_at_most(lanes.running_total(is_best), rank)
        rank -= lanes.total(is_best)
    return choice if choice < len(Q) else 0


@inline
def mix_in_best_response(pi: Row, weight: float, Q: Row, uniform: Row) -> None:
    """π += weight·(best response − π), where the best response is the even mix of argmax Q."""
    best, n_ties = _best_and_ties(Q, uniform)
    for i in range(0, len(Q), width(Q)):
        response = if_at_least(_legal(Q, uniform, i), best, 1 / n_ties, 0.0)
        mixed = add_product(load(pi, i), weight, response - load(pi, i))
        store(pi, i, if_at_least(mixed, NEGLIGIBLE, mixed, 0.0))


@inline
def set_to_best_response(pi: Row, Q: Row, uniform: Row) -> None:
    best, n_ties = _best_and_ties(Q, uniform)
    for i in range(0, len(Q), width(Q)):
        store(pi, i, if_at_least(_legal(Q, uniform, i), best, 1 / n_ties, 0.0))


@inline
def sample(pi: Row, epsilon: float, uniform: Row, u: float) -> int:
    """The action at quantile `u` of (1 − ε)·π + ε·uniform."""
    action = 0
    for i in range(0, len(pi), width(pi)):
        shares = add_product(epsilon * load(uniform, i), 1.0 - epsilon, load(pi, i))
        action += lanes.count_at_most(lanes.running_total(shares), u)
        u -= lanes.total(shares)
    while action >= len(pi) or uniform[action] == 0.0:  # only ever by rounding
        seldom()
        action = (action - 1) % len(pi)
    return action


@inline
def quantile(cumulative: Row, u: float) -> int:
    """Like `sample`, for a fixed policy whose running totals end at 1."""
    action = len(cumulative) % -width(cumulative)  # takes off the zeros after the last entry
    for i in range(0, len(cumulative), width(cumulative)):
        action += lanes.count_at_most(load(cumulative, i), u)
    return action


@inline
def _best_and_ties(Q: Row, uniform: Row) -> tuple[float, float]:
    best, n_ties = best_value(Q, uniform), 0
    for i in range(0, len(Q), width(Q)):
        n_ties += lanes.count_at_most(best, _legal(Q, uniform, i))
    return best, as_float(n_ties)


@inline
def _legal(Q: Row, uniform: Row, i: int) -> Any:
    return if_at_least(0.0, load(uniform, i), -math.inf, load(Q, i))
