"""Features for linear learners.

A learner takes a matrix with one row per state, dense or sparse, or a function of the
observation. The functions here make matrices; the classes are functions on a Box.
"""

from asyncrl.features.bounded import Fourier, RandomFourier, TileCoding
from asyncrl.features.box import BoxFeatures
from asyncrl.features.given import as_matrix, dense, evaluate, tabulate
from asyncrl.features.hashed import HashedTiles
from asyncrl.features.smooth import SmoothBasis
from asyncrl.features.tabular import aggregation, one_hot, random

__all__ = [
    "BoxFeatures",
    "Fourier",
    "HashedTiles",
    "RandomFourier",
    "SmoothBasis",
    "TileCoding",
    "aggregation",
    "as_matrix",
    "dense",
    "evaluate",
    "one_hot",
    "random",
    "tabulate",
]
