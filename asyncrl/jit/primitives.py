"""Scalar operations for compiled code: fused arithmetic, underflow and random numbers."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from asyncrl.jit.compiler import inline

NEGLIGIBLE = 1e-250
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


def fused(builder: Any, a: Any, b: Any, c: Any) -> Any:
    """LLVM code for a·b + c, on scalars or vectors."""
    name = (
        f"llvm.fmuladd.v{a.type.count}f64"
        if isinstance(a.type, ir.VectorType)
        else "llvm.fmuladd.f64"
    )
    kind = ir.FunctionType(a.type, [a.type] * 3)
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [a, b, c])


@inline
def uniform(seed: np.uint64) -> tuple[float, np.uint64]:
    """A draw from [0, 1) and the next seed, by SplitMix64 (Steele, Lea and Flood 2014).

    The whole generator is one integer, so it stays in a register and saves with the agent.
    """
    seed += _GOLDEN_GAMMA
    bits = (seed ^ (seed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    bits ^= bits >> np.uint64(31)
    return np.int64(bits >> np.uint64(11)) * 2.0**-53, seed


@inline
def normal(seed: np.uint64) -> tuple[float, np.uint64]:
    """A standard normal draw and the next seed, by Box and Muller."""
    radius, seed = uniform(seed)
    angle, seed = uniform(seed)
    return math.sqrt(-2.0 * math.log(1.0 - radius)) * math.cos(2.0 * math.pi * angle), seed
