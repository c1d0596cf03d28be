"""Absolute error about the median."""

from skforest_ext.trees.criteria.base import Criterion


class AbsoluteError(Criterion):
    names = ("absolute_error",)
    unit_power, ignores_offset = 1, True
