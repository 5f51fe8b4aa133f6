"""Short vectors of floats that one SIMD instruction handles, for compiled code.

Left to itself, LLVM makes branchy scalar code of a loop over four actions, and may sum in a
different order in each kernel. Explicit lanes are faster, and give the same bits everywhere.
The memory of an array runs on, as zeros, to a whole number of blocks of `width(array)` entries.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from asyncrl.jit.compiler import CACHE_LINE
from asyncrl.jit.primitives import fused

WIDEST = 8
_MOST_PREFETCHED = 512  # bytes; past that, the processor sees the pattern
_INDEX = ir.IntType(32)


def padded(length: int) -> int:
    """The least length of whole blocks: 2, 4, or a multiple of 8."""
    return next((n for n in (2, 4) if length <= n), -(-length // WIDEST) * WIDEST)


class Lanes(types.Type):
    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(f"Lanes({count})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(ir.DoubleType(), lanes.count))


def _lanes_of(array: Any) -> Lanes:
    length = padded(array.shape[0]) if isinstance(array, types.NestedArray) else WIDEST
    return Lanes(min(length, WIDEST))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    block = context.get_value_type(_lanes_of(signature.args[0]))
    return builder.bitcast(builder.gep(array.data, [arguments[1]]), block.as_pointer())


def _shuffle(builder: Any, vector: Any, sources: list[int]) -> Any:
    """Rearrange `vector`; a source past its end gives 0."""
    order = ir.Constant(ir.VectorType(_INDEX, len(sources)), sources)
    return builder.shuffle_vector(vector, ir.Constant(vector.type, None), order)


def _spread(builder: Any, value: Any, count: int) -> Any:
    if isinstance(value.type, ir.VectorType):
        return value
    blank = ir.Constant(ir.VectorType(value.type, count), None)
    return _shuffle(builder, builder.insert_element(blank, value, _INDEX(0)), [0] * count)


@intrinsic
def width(typing_context: Any, array: Any) -> Any:
    return types.int64(array), lambda *_: ir.IntType(64)(_lanes_of(array).count)


@intrinsic
def load(typing_context: Any, array: Any, start: Any) -> Any:
    """The block of `array` that begins at `start`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=8)

    return _lanes_of(array)(array, types.int64), generate


@intrinsic
def store(typing_context: Any, array: Any, start: Any, block: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=8)

    return types.void(array, types.int64, _lanes_of(array)), generate


@intrinsic
def one_hot(typing_context: Any, array: Any, place: Any) -> Any:
    """A block like those of `array`, with 1 in the lane `place` if there is one, and else 0."""
    count = _lanes_of(array).count

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        places = ir.Constant(ir.VectorType(ir.IntType(64), count), list(range(count)))
        is_hot = builder.icmp_signed("==", places, _spread(builder, arguments[1], count))
        block = ir.VectorType(ir.DoubleType(), count)
        return builder.select(is_hot, ir.Constant(block, [1.0] * count), ir.Constant(block, None))

    return Lanes(count)(array, types.int64), generate


def _typed(emit: Callable[..., Any], operands: tuple[Any, ...], scalar: Any = None) -> Any:
    """The signature and code of a lane-wise operation; plain numbers fill every lane."""
    lanes = next(operand for operand in operands if isinstance(operand, Lanes))

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return emit(builder, *(_spread(builder, value, lanes.count) for value in arguments))

    accepted = (lanes if isinstance(operand, Lanes) else types.float64 for operand in operands)
    return (scalar or lanes)(*accepted), generate


def _binary(emit: Callable[..., Any], scalar: Any = None) -> Any:
    return intrinsic(lambda typing_context, x, y: _typed(emit, (x, y), scalar))


def _define_operator(symbol: Callable[..., Any], emit: Callable[..., Any]) -> None:
    def result_type(x: Any, y: Any) -> Any:
        return _typed(emit, (x, y))[0] if Lanes in (type(x), type(y)) else None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _typed(emit, signature.args)[1](context, builder, signature, arguments)

    type_callable(symbol)(lambda context: result_type)
    for operands in ((Lanes, Lanes), (Lanes, types.Float), (types.Float, Lanes)):
        lower_builtin(symbol, *operands)(generate)


_define_operator(operator.add, ir.IRBuilder.fadd)
_define_operator(operator.sub, ir.IRBuilder.fsub)
_define_operator(operator.mul, ir.IRBuilder.fmul)


def _larger(builder: Any, x: Any, y: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", x, y), x, y)


def _count_at_most(builder: Any, x: Any, y: Any) -> Any:
    bits = builder.bitcast(builder.fcmp_ordered("<=", x, y), ir.IntType(x.type.count))
    return builder.ctpop(builder.zext(bits, ir.IntType(64)))


def _first_at_most(builder: Any, x: Any, y: Any) -> Any:
    """The first lane in which x ≤ y, or else the number of lanes."""
    bits = builder.bitcast(builder.fcmp_ordered("<=", x, y), ir.IntType(x.type.count))
    return builder.zext(builder.cttz(bits, cgutils.false_bit), ir.IntType(64))


larger = _binary(_larger)
first_at_most = _binary(_first_at_most, types.int64)
count_at_most = _binary(_count_at_most, types.int64)


@intrinsic
def add_product(typing_context: Any, base: Any, x: Any, y: Any) -> Any:
    """base + x·y"""
    return _typed(lambda builder, base, x, y: fused(builder, x, y, base), (base, x, y))


@intrinsic
def if_at_least(typing_context: Any, x: Any, bound: Any, then: Any, otherwise: Any) -> Any:
    def emit(builder: Any, x: Any, bound: Any, then: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">=", x, bound), then, otherwise)

    return _typed(emit, (x, bound, then, otherwise))


def _reduction(combine: Callable[..., Any]) -> Any:
    def emit(builder: Any, block: Any) -> Any:
        while (half := block.type.count // 2) > 0:
            halves = (_shuffle(builder, block, list(range(i, i + half))) for i in (0, half))
            block = combine(builder, *halves)
        return builder.extract_element(block, _INDEX(0))

    return intrinsic(lambda typing_context, block: _typed(emit, (block,), types.float64))


total = _reduction(ir.IRBuilder.fadd)
highest = _reduction(_larger)


@intrinsic
def running_total(typing_context: Any, block: Any) -> Any:
    def emit(builder: Any, sums: Any) -> Any:
        count = sums.type.count
        for half in (1, 2, 4)[: count.bit_length() - 1]:  # each upper half adds the lower's total
            sources = [(lane & -half) - 1 if lane & half else count for lane in range(count)]
            sums = builder.fadd(sums, _shuffle(builder, sums, sources))
        return sums

    return _typed(emit, (block,))


@intrinsic
def prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """Start fetching `array[index]`, or a long record's first lines, without waiting for it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INDEX, _INDEX, _INDEX])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        size = context.get_abi_sizeof(context.get_data_type(array.dtype))
        for offset in range(0, min(size, _MOST_PREFETCHED), CACHE_LINE):
            line = builder.gep(address, [_INDEX(offset)])
            builder.call(function, [line, _INDEX(0), _INDEX(3), _INDEX(1)])  # read, keep, data

    return types.void(array, types.int64), generate
