"""The legal actions, from `info["action_mask"]` and `action_masks()`, for one copy or many."""

from collections.abc import Callable
from typing import Any

import numpy as np

from asyncrl import wrappers

type Mask = Any  # as the environment gives it
KEY, METHOD = "action_mask", "action_masks"


class MaskReader:
    """An action is legal if both sources allow it, unless one of them may be out of date.

    Args:
        layers: of one copy, or none if it lives in another process.
        ask: calls `action_masks()`, if there is such a method.
        parse: turns a source's answer into a flag for each action.
        is_taxi: its `info` only marks the actions that do nothing.
    """

    def __init__(
        self,
        layers: list[Any],
        ask: Callable[[], Mask] | None,
        parse: Callable[[Mask], np.ndarray],
        is_taxi: bool,
    ) -> None:
        self.ask, self._parse, self._is_hidden = ask, parse, not layers
        self.reads_info, self.prefers_info = not is_taxi, False
        # A wrapper that renumbers the actions mends one source: its own method, or else `info`.
        if ask and any(map(wrappers.may_change_steps, layers[:-1])):
            self.prefers_info = owner_of_method(layers) is layers[-1]
            self.reads_info &= self.prefers_info

    def __call__(self, reported: Mask | None) -> np.ndarray | None:
        """`reported` is what `info` holds."""
        if reported is None or not self.reads_info:
            return self._parse(self.ask()) if self.ask else None
        reported = self._parse(reported)
        if self.prefers_info or not self.ask:
            return reported
        if not self._is_hidden:
            return reported & self._parse(self.ask())
        try:
            asked = self._parse(self.ask())
        except ValueError:  # it is for the actions of a layer inside
            return reported
        is_shuffled = asked.sum(axis=-1, keepdims=True) == reported.sum(axis=-1, keepdims=True)
        return reported & (asked | is_shuffled)


def owner_of_method(layers: list[Any]) -> Any:
    return next((layer for layer in layers if callable(getattr(layer, METHOD, None))), None)
