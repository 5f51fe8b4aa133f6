"""One Gymnasium environment."""

from collections.abc import Sequence
from typing import Any

from asyncrl import wrappers
from asyncrl.adapters import masks, usage
from asyncrl.adapters.base import Adapter
from asyncrl.aliases import Environment
from asyncrl.spaces import Numbering


class SingleEnv(Adapter):
    can_step = True
    why_stepped = None

    def __init__(self, env: Environment) -> None:
        super().__init__(env)
        self.copies, self._layers = [env], wrappers.layers(env)

    def attribute(self, name: str) -> Sequence[Any]:
        return [getattr(layer, name) for layer in self._layers if hasattr(layer, name)][:1]

    def mask_reader(self, actions: Numbering) -> masks.MaskReader:
        ask = getattr(masks.owner_of_method(self._layers), masks.METHOD, None)
        is_taxi = bool(self.attribute("fickle_passenger"))
        return masks.MaskReader(self._layers, ask, actions.mask, is_taxi)

    def usage(self) -> list[object]:
        return usage.of_layers(self._layers)
