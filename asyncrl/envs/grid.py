"""Grid worlds from a text map, and their pictures."""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from asyncrl import validation
from asyncrl.mdp import FiniteMDP
from asyncrl.mdp.transitions import Transitions, check_size

MOVES = {"left": (0, -1), "down": (1, 0), "right": (0, 1), "up": (-1, 0)}  # FrozenLake's order
_DEFAULT_MAP = """
    ........
    .#.##.#.
    .#....#.
    S......G
    ..HHHH..
"""
_COLOURS = {"#": (60, 60, 70), "G": (90, 180, 110), "H": (215, 95, 85), "S": (205, 220, 245)}
_FLOOR, _OTHER, _AGENT = (245, 245, 240), (240, 210, 120), (40, 90, 200)


@dataclass(frozen=True, eq=False)
class GridMap:
    """A model whose states are the open cells of a map, labelled (row, column)."""

    mdp: FiniteMDP
    cells: np.ndarray  # the map's characters

    def text(self, state: int) -> str:
        cells = self.cells.copy()
        cells[self._place(state)] = "@"
        return "".join("".join(row) + "\n" for row in cells)

    def image(self, state: int) -> np.ndarray:
        side = int(np.clip(1024 // max(self.cells.shape), 1, 32))
        colours = np.where((self.cells == ".")[..., None], _FLOOR, _OTHER).astype(np.uint8)
        for symbol, colour in _COLOURS.items():
            colours[self.cells == symbol] = colour
        pixels = colours.repeat(side, axis=0).repeat(side, axis=1)
        if side > 4:
            pixels[::side] = pixels[:, ::side] = 200
        top, left = (side * coordinate for coordinate in self._place(state))
        rim = side // 4
        pixels[top + rim : top + side - rim, left + rim : left + side - rim] = _AGENT
        return pixels

    def _place(self, state: int) -> tuple[int, int]:
        return tuple(np.argwhere(self.cells != "#")[state])


def grid_world(
    layout: str | Sequence[str] = _DEFAULT_MAP,
    slip: float = 0.1,
    rewards: Mapping[str, float] | None = None,
    step_reward: float = 0.0,
    terminal: str = "GH",
    gamma: float = 0.99,
) -> GridMap:
    """`#` is a wall, `.` or `F` floor and `S` a start (by default any floor).

    Moving onto a symbol pays its entry in `rewards`, by default +1 for `G` and −1 for `H`, on
    top of `step_reward`. The symbols in `terminal` end the episode. With probability `slip` a
    move veers to one side or the other.
    """
    slip = validation.number("slip", slip, 0, 1)
    payoffs = {".": 0.0, "S": 0.0, "G": 1.0, "H": -1.0, **(rewards or {})}
    if not all(isinstance(symbol, str) and len(symbol) == 1 for symbol in (*payoffs, *terminal)):
        raise ValueError("rewards and terminal must name single characters of the map")
    cells = _parse(layout, {"#", *payoffs, *terminal})
    places = np.argwhere(cells != "#")
    symbols, states = cells[cells != "#"], np.arange(len(places))
    check_size(4 * len(places), 12 * len(places))
    numbers = np.full(np.add(cells.shape, 2), -1)
    numbers[tuple(places.T + 1)] = states
    neighbours = np.stack([numbers[tuple((places + 1 + move).T)] for move in MOVES.values()], 1)
    neighbours = np.where(neighbours < 0, states[:, None], neighbours)
    successors = neighbours[:, (np.arange(4)[:, None] + np.array([0, -1, 1])) % 4].ravel()
    prizes = np.zeros(len(places))
    for symbol, payoff in payoffs.items():
        prizes[symbols == symbol] = validation.number(f"the reward of {symbol!r}", payoff)
    lists = Transitions(
        offsets=np.arange(4 * len(places) + 1) * 3,
        next_states=successors,
        probabilities=np.tile([1 - slip, slip / 2, slip / 2], 4 * len(places)),
        rewards=validation.number("step_reward", step_reward) + prizes[successors],
        terminated=np.zeros(len(successors), bool),
    )
    starts = symbols == "S"
    mdp = FiniteMDP(
        lists,
        None,
        gamma,
        initial=starts / starts.sum() if starts.any() else None,
        terminal=np.isin(symbols, list(terminal)),
        action_mask=np.ones((len(places), 4), bool),
        state_labels=map(tuple, places.tolist()),
        action_labels=MOVES,
    )
    return GridMap(mdp, cells)


def _parse(layout: str | Sequence[str], known: set[str]) -> np.ndarray:
    text = textwrap.dedent(layout if isinstance(layout, str) else "\n".join(layout))
    lines = ["".join(line.split()) for line in text.splitlines() if line.strip()]
    meanings = {symbol.lower(): symbol for symbol in known} | {"F": ".", "f": "."}
    meanings |= {symbol: symbol for symbol in known}
    for number, line in enumerate(lines, start=1):
        if len(line) != len(lines[0]):
            raise ValueError(
                f"row {number} of the map has {len(line)} cells and row 1 has {len(lines[0])}; "
                "spaces do not count, so write floor as '.'"
            )
        if unknown := set(line) - set(meanings):
            raise ValueError(f"row {number} of the map has {min(unknown)!r}: give it a reward")
    cells = np.array([[meanings[symbol] for symbol in line] for line in lines])
    if cells.size == 0 or (cells == "#").all():
        raise ValueError("the map has no open cell")
    return cells
