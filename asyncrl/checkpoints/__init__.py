"""An agent as a JSON header and named arrays, in this format version or an earlier one."""

from asyncrl.checkpoints.arguments import can_store
from asyncrl.checkpoints.checkpoint import Checkpoint

__all__ = ["Checkpoint", "can_store"]
