"""Drawing outcomes in constant time by Walker's alias method, one cache line per draw."""

from typing import Any, NamedTuple

import numpy as np

from asyncrl.jit import Kernel, Records, aligned_zeros, compiled, inline
from asyncrl.jit.primitives import normal, uniform
from asyncrl.mdp.transitions import Transitions

# A slot gives its own outcome (side 0) with probability `keep`, and else its alias (side 1).
_SLOT = np.dtype(
    [
        ("reward", np.float64, 2),
        ("next_state", np.uint32, 2),
        ("keep", np.float32),
        ("terminated", np.bool_, 2),
    ],
    align=True,
)
_PADDING_ALLOWED = 2**16  # slots that are cheap, however ragged the model


@compiled
class Sampler(NamedTuple):
    slots: Records
    offsets: np.ndarray
    width: int  # slots per pair; 0 if that varies, which costs a look at `offsets`
    n_actions: int
    starts: Records
    noise: np.ndarray  # each pair's reward deviation; empty if all are 0

    def start(self, seed: np.uint64) -> tuple[int, np.uint64]:
        u, seed = uniform(seed)
        return _draw(self.starts, 0, len(self.starts), u)[0], seed

    def step(self, state: int, action: int, seed: np.uint64) -> tuple[int, float, bool, np.uint64]:
        """The next state, the reward, whether the episode ends, and the next seed."""
        pair = np.uint64(state * self.n_actions + action)
        u, seed = uniform(seed)
        if self.width:
            next_state, reward, ended = _draw(self.slots, np.int64(pair) * self.width, self.width, u)
        else:
            first, last = self.offsets[pair], self.offsets[pair + np.uint64(1)]
            next_state, reward, ended = _draw(self.slots, first, last - first, u)
        if len(self.noise):
            deviation, seed = normal(seed)
            reward += self.noise[pair] * deviation
        return next_state, reward, ended, seed


@inline
def _draw(slots: Records, first: Any, count: int, u: float) -> tuple[int, float, bool]:
    position = u * count
    slot = slots[np.uint64(first + int(position))]
    side = np.uint8(position - int(position) >= slot.keep)
    return int(np.int64(slot.next_state[side])), slot.reward[side], slot.terminated[side]


def build(transitions: Transitions, initial: np.ndarray, reward_std: np.ndarray) -> Sampler:
    counts = transitions.counts
    width = int(counts.max())
    if width * len(counts) > 1.25 * counts.sum() + _PADDING_ALLOWED:
        width = 0
    [states] = np.nonzero(initial)
    nothing = np.zeros(len(states))
    starts = Transitions(np.array([0, len(states)]), states, initial[states], nothing, nothing)
    return Sampler(
        slots=_alias_table(transitions, width),
        offsets=transitions.offsets,
        width=width,
        n_actions=reward_std.shape[1],
        starts=_alias_table(starts.typed(len(initial)).frozen(), 0),
        noise=reward_std.flatten() if reward_std.any() else np.zeros(0),
    )


def _alias_table(transitions: Transitions, width: int) -> Records:
    counts = transitions.counts
    slots = aligned_zeros((width * len(counts) or len(transitions.rewards),), _SLOT)
    longest = int(counts.max())
    _fill(transitions, width, slots, np.zeros(longest), np.zeros(longest, np.int64))
    return slots


@Kernel
def _fill(lists: Transitions, width: int, slots: Records, mass: Any, stacks: Any) -> None:
    """Vose's construction. `stacks` holds the light slots at its left and the heavy at its right."""
    for pair in range(len(lists.offsets) - 1):
        first, count = lists.offsets[pair], lists.offsets[pair + 1] - lists.offsets[pair]
        if count == 0:
            continue
        base, size = (pair * width, width) if width else (first, count)
        n_light, heavy_top = 0, size
        for k in range(size):
            mass[k] = lists.probabilities[first + k] * size if k < count else 0.0
            _set_side(slots[base + k], 0, lists, first + min(k, count - 1))
            slots[base + k].keep = 1.0
            if mass[k] < 1.0:
                stacks[n_light] = k
                n_light += 1
            else:
                heavy_top -= 1
                stacks[heavy_top] = k
        while n_light > 0 and heavy_top < size:
            light, heavy = stacks[n_light - 1], stacks[heavy_top]
            slots[base + light].keep = mass[light]
            _set_side(slots[base + light], 1, lists, first + heavy)
            mass[heavy] -= 1.0 - mass[light]
            if mass[heavy] < 1.0:
                stacks[n_light - 1] = heavy
                heavy_top += 1
            else:
                n_light -= 1


@inline
def _set_side(slot: Records, side: Any, lists: Transitions, outcome: int) -> None:
    slot.next_state[side] = lists.next_states[outcome]
    slot.reward[side] = lists.rewards[outcome]
    slot.terminated[side] = lists.terminated[outcome]
