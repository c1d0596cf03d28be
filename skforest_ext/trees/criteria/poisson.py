"""Half the Poisson deviance, from the same sums of residuals as squared error.

A side of weight `W`, whose residuals from the node's mean `m` sum to `R`, gains

    W m h(1 + R / (W m)),    where h(u) = u log u - u + 1.

That rises with the size of `R` and falls with `W`, which bounds a cell. As in scikit-learn, no
side may have only zeros.
"""

from typing import Any

import numpy as np
from scipy import special

from skforest_ext.jit.compiler import inline
from skforest_ext.jit.lanes import filled_like, maximum, minimum, where
from skforest_ext.jit.pointers import Pointer, skip
from skforest_ext.trees.criteria.base import NO_GAIN, Node, Pooled, Rows
from skforest_ext.trees.criteria.entropy import x_log_x
from skforest_ext.trees.criteria.limits import least_leaf_weight
from skforest_ext.trees.criteria.squared_error import SquaredError, mean_above_first

_LOG_2 = float(np.log(2))
_ROUNDING = 1e-13  # of the node's sum; a side with less has none


@inline
def _side_gain(residual: Any, expected: Any) -> Any:
    expected = maximum(maximum(expected, 0.0 - residual), 1e-300)  # no sum is below zero
    return expected * x_log_x(residual / expected + 1.0) * _LOG_2 - residual


@inline
def _both_gains(residual: Any, mean: float, left_weight: Any, right_weight: Any) -> Any:
    return _side_gain(residual, left_weight * mean) + _side_gain(
        0.0 - residual, right_weight * mean
    )


class Poisson(SquaredError):
    names = ("poisson",)
    unit_power, ignores_offset, may_forbid_cuts = 1, False, True

    def check_targets(self, y: np.ndarray, has_trend: bool) -> None:
        if has_trend:
            raise ValueError("A trend leaves negative residuals, which Poisson regression refuses.")
        if y.min() < 0:
            raise ValueError(
                "Some value(s) of y are negative which is not allowed for Poisson regression."
            )
        if not y.any():
            raise ValueError(
                "Sum of y is not strictly positive which is necessary for Poisson regression."
            )

    def pooled_impurities(self, nodes: Pooled) -> np.ndarray:
        """The mean of `y log y`, less that of the mean."""
        scales = np.where(nodes.values[0] > 0, nodes.values[0], 1)
        logs = special.xlogy(nodes.values, nodes.values / scales).sum(axis=1)
        return nodes.mean_of_leaves(nodes.variances + logs) - logs

    @inline
    def gain(self, node: Node, left: Pointer, total: Pointer, left_weight: Any) -> Any:
        gain, right_weight = filled_like(left_weight, 0.0), node.rows.weight - left_weight
        for output in range(self.n_outputs):
            residual, mean = left[1 + 2 * output] - left[2 + 2 * output], node.means[output]
            smaller = minimum(left_weight * mean + residual, right_weight * mean - residual)
            gain += _both_gains(residual, mean, left_weight, right_weight)
            gain = where(smaller > _ROUNDING * mean * node.rows.weight, gain, NO_GAIN)
        return gain

    @inline
    def bound(
        self, node: Node, before: Pointer, after: Pointer, total: Pointer, start: Any, end: Any
    ) -> Any:
        bound, least = filled_like(start, 0.0), least_leaf_weight(node)
        left = maximum(start + node.lightest_row, least)
        right = maximum(node.rows.weight - end + node.lightest_row, least)
        for output in range(self.n_outputs):
            up, mean = 1 + 2 * output, node.means[output]
            bound += maximum(
                _both_gains(after[up] - before[up + 1], mean, left, right),
                _both_gains(before[up] - after[up + 1], mean, left, right),
            )
        return bound

    @inline
    def leaf_value(self, rows: Rows, out: Pointer) -> float:
        impurity = 0.0
        for output in range(self.n_outputs):
            values = skip(rows.targets, output * rows.stride)
            mean = out[output] = max(values[0] + mean_above_first(rows, output), 0.0)
            for i in range(rows.size):
                if values[i] > 0 and mean > 0:
                    impurity += rows.weights[i] * values[i] * np.log(values[i] / mean)
        return impurity / rows.weight
