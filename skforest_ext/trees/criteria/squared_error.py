"""Squared error. The channels are the weight, and each output's residuals of either sign.

With `S` the sum of the left rows' weighted residuals from the node's mean, the right rows' sum
is `-S`:

    gain = S**2 / W_left + S**2 / W_right = S**2 * W / (W_left * W_right)

Inside a cell, `S**2` is highest if its rows of one sign all go left, and none of the other.
"""

from typing import Any

from skforest_ext.jit.compiler import inline
from skforest_ext.jit.lanes import filled_like, maximum, minimum
from skforest_ext.jit.pointers import Pointer, skip
from skforest_ext.trees.criteria.base import Entries, GrownCriterion, Node, Rows
from skforest_ext.trees.criteria.limits import least_leaf_weight

# A side lighter than this share of its node is lost in the rounding of the node's sums.
_RESOLUTION = 1e-15


@inline
def weight_product(node: Node, left_weight: Any) -> Any:
    least = node.rows.weight * _RESOLUTION
    return maximum(left_weight, least) * maximum(node.rows.weight - left_weight, least)


@inline
def least_weight_product(node: Node, start: Any, end: Any) -> Any:
    """`W_left * W_right` is concave, so it is least at one end of a cell."""
    least_leaf = least_leaf_weight(node)
    return minimum(
        weight_product(node, maximum(start + node.lightest_row, least_leaf)),
        weight_product(node, minimum(end - node.lightest_row, node.rows.weight - least_leaf)),
    )


@inline
def mean_above_first(rows: Rows, output: int) -> float:
    """Measured from the first value, so that a large offset costs no precision."""
    values, total = skip(rows.targets, output * rows.stride), 0.0 if output else rows.first_excess
    for i in range(rows.size if output else 0):
        total += rows.weights[i] * (values[i] - values[0])
    return total / rows.weight


class SquaredError(GrownCriterion):
    names = ("squared_error",)
    unit_power, ignores_offset, predicts_means, pools_leaves = 2, True, True, True

    def count_channels(self) -> int:
        return 1 + 2 * self.n_outputs

    @inline
    def enter(self, rows: Rows, entries: Entries, stamp: int) -> tuple[int, int, int]:
        for output in range(self.n_outputs):
            values = skip(rows.targets, output * rows.stride)
            channels = skip(entries.channels, (output + 1) * rows.stride)
            amounts = skip(entries.amounts, (output + 1) * rows.stride)
            first, mean = values[0], mean_above_first(rows, output)
            entries.means[output] = first + mean
            for i in range(rows.size):
                residual = values[i] - first - mean
                entries.channels[i], entries.amounts[i] = 0, rows.weights[i]
                channels[i] = 1 + 2 * output + (residual < 0)
                amounts[i] = rows.weights[i] * abs(residual)
        return 1, 1 + 2 * self.n_outputs, 1 + self.n_outputs

    @inline
    def gain(self, node: Node, left: Pointer, total: Pointer, left_weight: Any) -> Any:
        squares = filled_like(left_weight, 0.0)
        for output in range(self.n_outputs):
            up = 1 + 2 * output
            residual = left[up] - left[up + 1]
            squares += residual * residual
        return squares * node.rows.weight / weight_product(node, left_weight)

    @inline
    def bound(
        self, node: Node, before: Pointer, after: Pointer, total: Pointer, start: Any, end: Any
    ) -> Any:
        squares = filled_like(start, 0.0)
        for output in range(self.n_outputs):
            up = 1 + 2 * output
            reach = maximum(after[up] - before[up + 1], after[up + 1] - before[up])
            squares += reach * reach
        return squares * node.rows.weight / least_weight_product(node, start, end)

    @inline
    def count_directions(self, node: Node) -> int:
        return self.n_outputs

    @inline
    def side_values(self, node: Node, left: Pointer, total: Pointer, left_weight: Any) -> Any:
        residual, mean = left[1] - left[2], node.means[0]
        return residual / left_weight + mean, mean - residual / (node.rows.weight - left_weight)

    @inline
    def leaf_value(self, rows: Rows, out: Pointer) -> float:
        impurity = 0.0
        for output in range(self.n_outputs):
            values = skip(rows.targets, output * rows.stride)
            mean = mean_above_first(rows, output)
            out[output] = values[0] + mean
            for i in range(rows.size):
                residual = values[i] - values[0] - mean
                impurity += rows.weights[i] * residual * residual / rows.weight
        return impurity

    @inline
    def start_direction(self, node: Node, direction: Pointer) -> None:
        for up in range(1, node.n_target_channels, 2):
            direction[up], direction[up + 1] = 1.0 / up, -1.0 / up

    @inline
    def tidy_direction(self, node: Node, direction: Pointer) -> None:
        direction[0] = 0.0
        for up in range(1, node.n_target_channels, 2):
            direction[up] -= direction[up + 1]
            direction[up + 1] = -direction[up]
