"""Chosen rows of a model, interleaved eight at a time so that SIMD backs them up together.

A loop over one short row spends more on starting and stopping than on arithmetic. Here one loop
serves a block of rows, which are padded with zeros to the longest of them.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from asyncrl.exact.rows import Rows
from asyncrl.jit import inline
from asyncrl.jit.lanes import WIDEST, Lanes, add_product, load, prefetch

NO_ROW = -1
_LOOKAHEAD = 16  # rows


class Blocks(NamedTuple):
    offsets: np.ndarray  # of each block
    targets: np.ndarray
    weights: np.ndarray
    rewards: np.ndarray  # of each row; −inf where there is none
    picks: np.ndarray  # the rows that are packed

    @classmethod
    def empty(cls, n_rows: int, room: int) -> "Blocks":
        """`n_rows` fill whole blocks, which hold at most `room` entries in all."""
        offsets = np.zeros(n_rows // WIDEST + 1, np.int64)
        rewards, picks = np.full(n_rows, -np.inf), np.full(n_rows, NO_ROW)
        return cls(offsets, np.empty(room, np.uint32), np.empty(room), rewards, picks)


def whole_blocks(n_rows: int) -> int:
    return -(-n_rows // WIDEST) * WIDEST


@inline
def pack(rows: Rows, rewards: np.ndarray, picks: np.ndarray, blocks: Blocks) -> None:
    """Make `blocks` hold the rows `picks`, copying only those that are not there yet."""
    has_moved = False
    for block in range(len(blocks.offsets) - 1):
        first, is_stale, width = block * WIDEST, has_moved, 0
        for place in range(np.uint64(first), np.uint64(first + WIDEST)):
            is_stale |= picks[place] != blocks.picks[place]
        if not is_stale:
            continue
        for lane in range(WIDEST):
            width = max(width, _length(rows, picks[first + lane]))
        begin = blocks.offsets[block]
        moves_next = begin + width * WIDEST != blocks.offsets[block + 1]
        blocks.offsets[block + 1] = begin + width * WIDEST
        for lane in range(WIDEST):
            pick = picks[first + lane]
            if has_moved or moves_next or pick != blocks.picks[first + lane]:
                fetch(rows, picks[min(first + lane + _LOOKAHEAD, len(picks) - 1)])
                _copy(rows, pick, blocks, begin + lane, width)
                blocks.picks[first + lane] = pick
                blocks.rewards[first + lane] = -np.inf if pick == NO_ROW else rewards[pick]
        has_moved = moves_next


@inline
def _length(rows: Rows, pick: int) -> int:
    return 0 if pick == NO_ROW else np.int64(rows.offsets[pick + 1] - rows.offsets[pick]).item()


@inline
def _copy(rows: Rows, pick: int, blocks: Blocks, begin: int, width: int) -> None:
    first, length = np.int64(rows.offsets[max(pick, 0)]), _length(rows, pick)
    for k in range(width):
        slot, source = np.uint64(begin + k * WIDEST), np.uint64(first + k)
        blocks.targets[slot] = rows.targets[source] if k < length else 0
        blocks.weights[slot] = rows.weights[source] if k < length else 0.0


@inline
def fetch(rows: Rows, row: int) -> None:
    """Start loading a row that will be needed soon."""
    first = np.int64(rows.offsets[np.uint64(max(row, 0))])
    prefetch(rows.targets, first)
    prefetch(rows.weights, first)


@inline
def back_up(blocks: Blocks, block: int, gamma: float, V: np.ndarray) -> Any:
    """r + γ·P·V for the rows of one block, with the same rounding as `rows.dot` gives."""
    ahead, k = zeros(), blocks.offsets[np.uint64(block)]
    while k < blocks.offsets[np.uint64(block + 1)]:
        ahead = add_product(ahead, load(blocks.weights, k), _gather(V, blocks.targets, k))
        k += WIDEST
    return load(blocks.rewards, block * WIDEST) + gamma * ahead


@intrinsic
def zeros(typing_context: Any) -> Any:
    return Lanes(WIDEST)(), lambda *_: ir.Constant(ir.VectorType(ir.DoubleType(), WIDEST), None)


@intrinsic
def _gather(typing_context: Any, values: Any, indices: Any, start: Any) -> Any:
    """`values[indices[start:start + 8]]`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        table = context.make_array(values)(context, builder, arguments[0]).data
        places = context.make_array(indices)(context, builder, arguments[1]).data
        block = ir.Constant(ir.VectorType(ir.DoubleType(), WIDEST), None)
        for lane in map(ir.IntType(64), range(WIDEST)):
            index = builder.load(builder.gep(places, [builder.add(arguments[2], lane)]))
            value = builder.load(builder.gep(table, [builder.zext(index, lane.type)]))
            block = builder.insert_element(block, value, lane)
        return block

    return Lanes(WIDEST)(values, indices, types.int64), generate
