"""Scalar operations for compiled code: arithmetic, underflow and random numbers."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from asyncrl.jit.compiler import inline

NEGLIGIBLE = 1e-250
MAX_COUNT = 2**52
_EXPONENT_OF_MAX_COUNT = np.float64(MAX_COUNT).view(np.uint64)
_GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)


@inline
def flush(x: float) -> float:
    """`x`, or 0 before it decays into the subnormal floats, which are many times slower."""
    return (x + NEGLIGIBLE) - NEGLIGIBLE  # rounds away what is far smaller; quicker than comparing


@intrinsic
def multiply_add(typing_context: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c, fused in every kernel alike, which Numba's `fastmath` would not promise."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return fused(builder, *arguments)

    return types.float64(types.float64, types.float64, types.float64), generate


@intrinsic
def choose(typing_context: Any, condition: Any, then: Any, otherwise: Any) -> Any:
    """`then if condition else otherwise`, for a coin flip that a branch would mispredict."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        choice = builder.select(*arguments)
        choice.set_metadata("unpredictable", builder.module.add_metadata([]))
        return choice

    return then(types.boolean, then, then), generate


@intrinsic
def seldom(typing_context: Any) -> Any:
    """Marks its branch as rare, so that the registers and the straight path go to the other."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(ir.VoidType(), [])
        nothing = cgutils.get_or_insert_function(builder.module, kind, "llvm.sideeffect")
        set.add(builder.call(nothing, []).attributes, "cold")  # not on llvmlite's list

    return types.void(), generate


def fused(builder: Any, a: Any, b: Any, c: Any) -> Any:
    """LLVM code for a·b + c, on scalars or vectors."""
    lanes = f"v{a.type.count}" if isinstance(a.type, ir.VectorType) else ""
    name = f"llvm.fmuladd.{lanes}f64"
    kind = ir.FunctionType(a.type, [a.type] * 3)
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [a, b, c])


@intrinsic
def _wide_product(typing_context: Any, a: Any, b: Any) -> Any:
    """The upper and the lower 64 bits of a·b, where b < 2⁶³."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        wide, word = ir.IntType(128), ir.IntType(64)
        product = builder.mul(*(builder.zext(factor, wide) for factor in arguments))
        halves = [builder.trunc(half, word) for half in (builder.lshr(product, wide(64)), product)]
        return context.make_tuple(builder, signature.return_type, halves)

    return types.Tuple([types.int64, types.uint64])(types.uint64, types.uint64), generate


@inline
def as_float(n: int) -> float:
    """`float(n)` for 0 ≤ n < MAX_COUNT.

    The x86 instruction for that waits for an unrelated register, which can slow a loop by a fifth.
    """
    return np.uint64(np.uint64(n) | _EXPONENT_OF_MAX_COUNT).view(np.float64) - MAX_COUNT


@inline
def _random_bits(seed: np.uint64) -> tuple[np.uint64, np.uint64]:
    """64 bits and the next seed, by SplitMix64 (Steele, Lea and Flood 2014).

    The whole generator is one integer, so it stays in a register and saves with the agent.
    """
    seed += _GOLDEN_GAMMA
    bits = (seed ^ (seed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31)), seed


@inline
def uniform(seed: np.uint64) -> tuple[float, np.uint64]:
    """A draw from [0, 1), and the next seed."""
    bits, seed = _random_bits(seed)
    return as_float(int(bits >> np.uint64(12))) * (1 / MAX_COUNT), seed


@inline
def below(bound: int, seed: np.uint64) -> tuple[int, np.uint64, np.uint64]:
    """A draw from 0 … bound − 1, another from 0 … 2³² − 1, and the next seed."""
    bits, seed = _random_bits(seed)
    whole, fraction = _wide_product(bits, bound)
    return whole, fraction >> np.uint64(32), seed


@inline
def normal(seed: np.uint64) -> tuple[float, np.uint64]:
    """A standard normal draw and the next seed, by Box and Muller."""
    radius, seed = uniform(seed)
    angle, seed = uniform(seed)
    return math.sqrt(-2.0 * math.log(1.0 - radius)) * math.cos(2.0 * math.pi * angle), seed
