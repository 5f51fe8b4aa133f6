"""TensorBoard logs, written without PyTorch or TensorFlow."""

from asyncrl.logging.reader import Series, read_log

__all__ = ["Series", "read_log"]
