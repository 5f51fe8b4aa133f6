"""Finite Markov decision processes, and the ways to make one."""

from asyncrl.mdp.model import FiniteMDP

__all__ = ["FiniteMDP"]
