"""Features for linear learners.

A learner takes a matrix with one row per state, dense or sparse, or a function of the
observation. The functions here make matrices; the classes are functions on a Box.
"""

from asyncrl.features.box import BoxFeatures, Fourier, RandomFourier, TileCoding
from asyncrl.features.given import as_matrix, dense, evaluate, tabulate
from asyncrl.features.tabular import aggregation, one_hot, random

__all__ = [
    "BoxFeatures",
    "Fourier",
    "RandomFourier",
    "TileCoding",
    "aggregation",
    "as_matrix",
    "dense",
    "evaluate",
    "one_hot",
    "random",
    "tabulate",
]
