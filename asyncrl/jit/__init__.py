"""The compiled building blocks that rules and drivers are written with."""

from asyncrl.jit.compiler import Kernel, Records, aligned_zeros, compiled, inline
from asyncrl.jit.primitives import flush

__all__ = ["Kernel", "Records", "aligned_zeros", "compiled", "flush", "inline"]
