"""A table of states and actions as a picture, with labelled axes and a colour scale.

Pixels are places in one palette. The axes are drawn once, and each point only fills them in.
"""

import functools
import importlib.util
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

type Labels = Sequence[Hashable]

_SHADES, _NO_VALUE, _WHITE, _BLACK = 239, 239, 240, 255  # places in the palette
_RAMP = np.array([(13, 22, 64), (38, 96, 150), (62, 170, 150), (190, 220, 110), (255, 250, 200)])
_COLOURS = np.column_stack([np.interp(np.linspace(0, 4, _SHADES), range(5), c) for c in _RAMP.T])
_GREYS = np.repeat([128, *np.linspace(255, 0, _BLACK - _WHITE + 1)], 3)
_PALETTE = np.append(_COLOURS, _GREYS).astype(np.uint8).tobytes()
_WIDTH, _HEIGHT = 288, 192  # of the cells, as near as may be: TensorBoard's cards are about so wide
_LINE, _GAP, _NUMBER_WIDTH = 12, 3, 64
_LONGEST_LABEL = 16


class _Axes(NamedTuple):
    pixels: np.ndarray
    top: int
    left: int
    across: int  # pixels for each state
    down: int  # and for each action


def draw(
    table: np.ndarray, shown: np.ndarray, low: float, high: float,
    states: Labels | None, actions: Labels | None,
) -> Image.Image:  # fmt: skip
    """States from left to right and actions from top to bottom, dark at `low`."""
    states = range(table.shape[0]) if states is None else states
    actions = range(table.shape[1]) if actions is None else actions
    axes = _axes(tuple(states), tuple(actions))
    shades = (_SHADES - 1) * ((table - low) / ((high - low) or 1.0)).clip(0, 1)
    cells = np.where(shown, shades, _NO_VALUE).astype(np.uint8).T
    pixels = axes.pixels.copy()
    _paste(pixels, cells.repeat(axes.across, 1).repeat(axes.down, 0), axes.top, axes.left)
    least, most = (np.hstack([_text(digit) for digit in f"{x:.3g}"]) for x in (low, high))
    _paste(pixels, least, 0, axes.left + _NUMBER_WIDTH - _GAP - least.shape[1])
    _paste(pixels, most, 0, axes.left + 2 * _NUMBER_WIDTH + _GAP)
    picture = Image.fromarray(pixels)
    picture.putpalette(_PALETTE)
    return picture


@functools.lru_cache(maxsize=16)
def _axes(states: Labels, actions: Labels) -> _Axes:
    across, down = max(1, _WIDTH // len(states)), int(np.clip(_HEIGHT // len(actions), 1, _LINE))
    width, height = across * len(states), down * len(actions)
    rows = {i: _label(actions[i]) for i in _spaced(len(actions), down, _LINE)}
    columns = _state_labels(states, across)
    top, left = _LINE + 2 * _GAP, _LINE + 2 * _GAP + max(text.shape[1] for text in rows.values())
    below = top + height + _GAP
    bottom = below + max(len(text) for text in columns.values())
    shape = bottom + _LINE, left + max(width, 3 * _NUMBER_WIDTH) + _LINE
    pixels = np.full(shape, _WHITE, np.uint8)
    scale = np.linspace(0, _SHADES - 1, _NUMBER_WIDTH).astype(np.uint8)
    _paste(pixels, np.tile(scale, (_LINE - _GAP, 1)), 2, left + _NUMBER_WIDTH)
    for i, text in rows.items():
        _paste(pixels, text, top + i * down + (down - _LINE) // 2, left - _GAP - text.shape[1])
    for i, text in columns.items():
        middle = left + i * across + across // 2
        pixels[below - _GAP : below, middle] = _BLACK
        _paste(pixels, text, below, middle - text.shape[1] // 2)
    side, foot = np.rot90(_text("action")), _text("state")
    _paste(pixels, side, top + (height - len(side)) // 2, 0)
    _paste(pixels, foot, bottom, left + (width - foot.shape[1]) // 2)
    return _Axes(pixels, top, left, across, down)


def _state_labels(states: Labels, across: int) -> dict[int, np.ndarray]:
    """Level if they are short, or else turned on their sides, so that more of them fit."""
    turned = {i: _label(states[i]) for i in _spaced(len(states), across, _LINE)}
    room = max(text.shape[1] for text in turned.values()) + _GAP
    if room <= max(across, 2 * _LINE):
        return {i: _label(states[i]) for i in _spaced(len(states), across, room)}
    return {i: np.rot90(text) for i, text in turned.items()}


def _spaced(count: int, size: int, room: int) -> range:
    """As many of `count` cells as leave `room` pixels for each one's label."""
    strides = (digit * 10**power for power in range(9) for digit in (1, 2, 5))
    return range(0, count, next(stride for stride in strides if stride * size >= room))


def _label(label: Hashable) -> np.ndarray:
    text, kept = " ".join(str(label).split()), _LONGEST_LABEL // 2
    return _text(text if len(text) <= _LONGEST_LABEL else f"{text[: kept - 1]}…{text[-kept:]}")


@functools.lru_cache(maxsize=256)
def _text(text: str) -> np.ndarray:
    ink = Image.new("L", (round(_font().getlength(text)), _LINE))
    ImageDraw.Draw(ink).text((0, 0), text, 255, _font())
    return _WHITE + np.asarray(ink) // 16


@functools.cache
def _font() -> ImageFont.FreeTypeFont:
    """Matplotlib's, which has far more alphabets than Pillow's; it is found without an import."""
    package = importlib.util.find_spec("matplotlib")
    folder = Path(str(package and package.origin)).parent / "mpl-data" / "fonts" / "ttf"
    return ImageFont.truetype(folder / "DejaVuSans.ttf", 10)  # or else the system's of that name


def _paste(pixels: np.ndarray, part: np.ndarray, top: int, left: int) -> None:
    place = pixels[max(top, 0) :, max(left, 0) :][: part.shape[0], : part.shape[1]]
    place[...] = part[: place.shape[0], : place.shape[1]]
