"""Logged transitions, and the ways to get them."""

from asyncrl.trajectory.log import Trajectory

__all__ = ["Trajectory"]
