"""Drawing outcomes in constant time, by Walker's alias method.

On a large model a step costs what its cache misses cost. So slots are small, rewards lie
apart from them, and a state's slots can be fetched before its action is known.
"""

from typing import NamedTuple

import numpy as np

from asyncrl.jit import Kernel, Records, aligned_zeros, compiled, inline
from asyncrl.jit.compiler import CACHE_LINE
from asyncrl.jit.lanes import prefetch
from asyncrl.jit.primitives import below, choose, normal, seldom, uniform
from asyncrl.mdp.transitions import Transitions

_PADDING_ALLOWED = 2**16  # slots that are cheap, however ragged the model
FITS_OWN_CACHE, _FITS_SHARED_CACHE = 2**19, 2**24  # bytes, on a typical processor
_LINES_PER_STEP = 4


@compiled
class Sampler(NamedTuple):
    slots: Records  # by state, slot and action; by pair and slot if `width` is 0
    width: int  # slots per pair, or 0 if that varies too much to pad
    offsets: np.ndarray
    n_actions: int
    rewards: np.ndarray  # per pair, or per slot and side
    reward_per_pair: bool
    noise: np.ndarray  # each pair's reward deviation; empty if all are 0
    starts: Records
    refresh_stride: int  # slots per cache line, or 0 where keeping them cached would not pay

    def start(self, seed: np.uint64) -> tuple[int, np.uint64]:
        place, coin, seed = below(len(self.starts), seed)
        return _resolve(self.starts[np.uint64(place)], coin)[0] >> 1, seed

    def step(self, state: int, action: int, seed: np.uint64) -> tuple[int, float, bool, np.uint64]:
        """The next state, the reward, whether the episode ends, and the next seed."""
        pair = np.uint64(state * self.n_actions + action)
        if self.width:
            place, coin, seed = below(self.width, seed)
            index = np.uint64((state * self.width + place) * self.n_actions + action)
        else:
            first = self.offsets[pair]
            place, coin, seed = below(self.offsets[pair + np.uint64(1)] - first, seed)
            index = np.uint64(first + place)
        outcome, side = _resolve(self.slots[index], coin)
        reward = self.rewards[pair if self.reward_per_pair else index + index + side]
        if len(self.noise):
            seldom()
            deviation, seed = normal(seed)
            reward += self.noise[pair] * deviation
        return outcome >> 1, reward, outcome & 1 != 0, seed

    def look_ahead(self, state: int, seed: np.uint64, cursor: int) -> int:
        """Fetch what a step from `state` will read, if one draw comes first, whatever its action.

        Also touch the slots at `cursor`, and return where to go on. A slot is drawn so seldom
        that, on a busy machine, it has left the shared cache by then.
        """
        first = (state * self.width + below(self.width, uniform(seed)[1])[0]) * self.n_actions
        prefetch(self.slots, first)
        prefetch(self.slots, first + self.n_actions - 1)
        prefetch(self.rewards, state * self.n_actions)
        if self.refresh_stride:
            for _ in range(_LINES_PER_STEP):
                prefetch(self.slots, cursor)
                cursor += self.refresh_stride
        return cursor if cursor < len(self.slots) else 0


@inline
def _resolve(slot: Records, coin: np.uint64) -> tuple[int, np.uint64]:
    """The outcome and its side. The next step waits for this, so it does not branch or reload."""
    is_alias = coin >= slot.keep
    outcome = choose(is_alias, np.int64(slot.outcome[1]), np.int64(slot.outcome[0]))
    return outcome, np.uint64(is_alias)


def build(lists: Transitions, initial: np.ndarray, reward_std: np.ndarray) -> Sampler:
    counts, n_actions = lists.counts, reward_std.shape[1]
    width = int(counts.max())
    if width * len(counts) > 1.25 * counts.sum() + _PADDING_ALLOWED:
        width = 0
    n_slots = width * len(counts) or len(lists.rewards)
    rewards = lists.rewards.take(lists.offsets[:-1], mode="clip")
    per_pair = _pays_by_pair(lists)
    side_rewards = np.zeros(0 if per_pair else 2 * n_slots)
    [states] = np.nonzero(initial)
    nothing = np.zeros(len(states))
    starts = Transitions(np.array([0, len(states)]), states, initial[states], nothing, nothing)
    slots = _alias_table(lists, n_slots, width, n_actions, side_rewards)
    needs_refreshing = FITS_OWN_CACHE < slots.nbytes <= _FITS_SHARED_CACHE
    return Sampler(
        slots=slots,
        width=width,
        offsets=lists.offsets,
        n_actions=n_actions,
        rewards=rewards if per_pair else side_rewards,
        reward_per_pair=per_pair,
        noise=reward_std.flatten() if reward_std.any() else np.zeros(0),
        starts=_alias_table(starts.typed(len(initial)).frozen(), len(states), 0, 1, np.zeros(0)),
        refresh_stride=CACHE_LINE // slots.itemsize if needs_refreshing else 0,
    )


@Kernel
def _pays_by_pair(lists: Transitions) -> bool:
    """Whether all the outcomes of each pair have one reward."""
    for pair in range(len(lists.offsets) - 1):
        for k in range(lists.offsets[pair] + 1, lists.offsets[pair + 1]):
            if lists.rewards[k] != lists.rewards[k - 1]:
                return False
    return True


def _alias_table(
    lists: Transitions, n_slots: int, width: int, n_actions: int, rewards: np.ndarray
) -> Records:
    # A slot gives its own outcome (side 0) with probability keep/2³², else its alias (side 1).
    # An outcome is twice the next state, plus 1 if it ends the episode.
    outcome = np.uint16 if lists.next_states.max() < 2**15 else np.uint32
    layout = np.dtype([("outcome", outcome, 2), ("keep", np.uint32)], align=True)
    slots = aligned_zeros((n_slots,), layout)
    longest = int(lists.counts.max())
    _fill(lists, width, n_actions, slots, rewards, np.zeros(longest), np.zeros(longest, np.int64))
    return slots


@Kernel
def _fill(
    lists: Transitions,
    width: int,
    n_actions: int,
    slots: Records,
    rewards: np.ndarray,
    mass: np.ndarray,
    stacks: np.ndarray,
) -> None:
    """Vose's construction. `stacks` holds light slots at its left, and heavy ones at its right."""
    for pair in range(len(lists.offsets) - 1):
        first, count = lists.offsets[pair], lists.offsets[pair + 1] - lists.offsets[pair]
        if count == 0:
            continue
        base, stride, size = first, 1, count
        if width:
            action = pair % n_actions
            base, stride, size = (pair - action) * width + action, n_actions, width
        n_light, heavy_top = 0, size
        for k in range(size):
            mass[k] = lists.probabilities[first + k] * size if k < count else 0.0
            for side in range(2):  # until it has an alias, either side is its own
                _set_side(slots, rewards, base + k * stride, side, lists, first + min(k, count - 1))
            if mass[k] < 1.0:
                stacks[n_light] = k
                n_light += 1
            else:
                heavy_top -= 1
                stacks[heavy_top] = k
        while n_light > 0 and heavy_top < size:
            light, heavy = stacks[n_light - 1], stacks[heavy_top]
            slots[base + light * stride].keep = max(mass[light], 0.0) * 2**32
            _set_side(slots, rewards, base + light * stride, 1, lists, first + heavy)
            mass[heavy] -= 1.0 - mass[light]
            if mass[heavy] < 1.0:
                stacks[n_light - 1] = heavy
                heavy_top += 1
            else:
                n_light -= 1


@inline
def _set_side(
    slots: Records, rewards: np.ndarray, index: int, side: int, lists: Transitions, outcome: int
) -> None:
    slots[index].outcome[side] = 2 * lists.next_states[outcome] + lists.terminated[outcome]
    if len(rewards):
        rewards[2 * index + side] = lists.rewards[outcome]
