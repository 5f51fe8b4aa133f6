"""Chosen rows of a model, interleaved eight at a time so that SIMD backs them up together.

A loop over one short row spends more on starting and stopping than on arithmetic. Here one loop
serves a block of rows, which are padded with zeros to the longest of them. A row far longer than
usual would pad its block too much, so it is left out and backed up alone.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from asyncrl.exact.rows import Rows, dot
from asyncrl.jit import inline
from asyncrl.jit.lanes import WIDEST, Lanes, add_product, load, prefetch

NO_ROW = -1
_LOOKAHEAD = 16  # rows


class Blocks(NamedTuple):
    rows: Rows  # the whole model
    rewards: np.ndarray
    widest: int  # the most entries that a block takes of a row
    picks: np.ndarray  # the rows that are packed
    offsets: np.ndarray  # of each block
    targets: np.ndarray
    weights: np.ndarray
    bases: np.ndarray  # each pick's reward, or all its backup if it is left out; −inf for NO_ROW
    is_left_out: np.ndarray
    left_out: np.ndarray  # their places, up to the first NO_ROW

    @classmethod
    def empty(cls, rows: Rows, rewards: np.ndarray, n_places: int) -> Blocks:
        """With room for any `n_places` rows, which fill whole blocks. Unused room is free."""
        n_entries, n_rows = len(rows.weights), int(np.count_nonzero(np.isfinite(rewards)))
        widest = 2 * n_entries // n_rows + 4
        room = min(widest * n_places, WIDEST * n_entries)
        return cls(
            rows=rows,
            rewards=rewards,
            widest=widest,
            picks=np.full(n_places, NO_ROW),
            offsets=np.zeros(n_places // WIDEST + 1, np.int64),
            targets=np.empty(room, np.uint32),
            weights=np.empty(room),
            bases=np.full(n_places, -np.inf),
            is_left_out=np.zeros(n_places, bool),
            left_out=np.full(n_places + 1, NO_ROW),
        )


def whole_blocks(n_rows: int) -> int:
    return -(-n_rows // WIDEST) * WIDEST


@inline
def pack(blocks: Blocks, picks: np.ndarray) -> None:
    """Make `blocks` hold the rows `picks`, copying only those that are not there yet."""
    has_moved = is_relisted = False
    for block in range(len(blocks.offsets) - 1):
        first, is_stale, width = block * WIDEST, has_moved, 0
        for place in range(np.uint64(first), np.uint64(first + WIDEST)):
            is_stale |= picks[place] != blocks.picks[place]
        if not is_stale:
            continue
        for lane in range(WIDEST):
            length = _length(blocks.rows, picks[first + lane])
            is_long = length > blocks.widest
            is_relisted |= is_long != blocks.is_left_out[first + lane]
            blocks.is_left_out[first + lane], width = is_long, max(width, 0 if is_long else length)
        end = blocks.offsets[block] + width * WIDEST
        moves_next, blocks.offsets[block + 1] = end != blocks.offsets[block + 1], end
        for lane in range(WIDEST):
            if has_moved or moves_next or picks[first + lane] != blocks.picks[first + lane]:
                fetch(blocks.rows, picks[min(first + lane + _LOOKAHEAD, len(picks) - 1)])
                _copy(
                    blocks, picks[first + lane], first + lane, blocks.offsets[block] + lane, width
                )
        has_moved = moves_next
    if is_relisted:
        n_listed = 0
        for index in range(len(picks)):
            blocks.left_out[n_listed] = index
            n_listed += blocks.is_left_out[index]
        blocks.left_out[n_listed] = NO_ROW


@inline
def _length(rows: Rows, pick: int) -> int:
    return 0 if pick == NO_ROW else np.int64(rows.offsets[pick + 1] - rows.offsets[pick]).item()


@inline
def _copy(blocks: Blocks, pick: int, place: int, begin: int, width: int) -> None:
    rows, blocks.picks[place] = blocks.rows, pick
    blocks.bases[place] = -np.inf if pick == NO_ROW else blocks.rewards[pick]
    first = np.int64(rows.offsets[max(pick, 0)])
    length = 0 if blocks.is_left_out[place] else _length(rows, pick)
    for k in range(width):
        slot, source = np.uint64(begin + k * WIDEST), np.uint64(first + k)
        blocks.targets[slot] = rows.targets[source] if k < length else 0
        blocks.weights[slot] = rows.weights[source] if k < length else 0.0


@inline
def back_up_long_rows(blocks: Blocks, gamma: float, V: np.ndarray) -> None:
    """Must come before `back_up` whenever V is new."""
    for place in blocks.left_out:
        if place == NO_ROW:
            break
        pick = blocks.picks[place]
        blocks.bases[place] = blocks.rewards[pick] + gamma * dot(blocks.rows, pick, V)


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
    return load(blocks.bases, block * WIDEST) + gamma * ahead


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
