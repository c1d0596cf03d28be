"""The gain of a split, and a bound on the gain of any split inside a histogram cell.

Gain is the node's weight times its decrease in impurity, summed over outputs. `left`,
`before`, `after` and `total` point at sums by channel (see `Node`), as lanes or scalars.

Squared error and Gini (the squared error of one-hot classes) share a formula. With `S` the
sum of the left rows' weighted residuals from the node's mean, the right rows' sum is `-S`:

    gain = S**2 / W_left + S**2 / W_right = S**2 * W / (W_left * W_right)

Entropy, in nats, is `sum(g(class)) - g(all classes)`, where `g` of a weight `T` with `L` on
the left is `L log L + (T - L) log(T - L) - T log T`.
"""

from typing import Any

import numpy as np

from skforest_ext.jit.compiler import inline
from skforest_ext.jit.lanes import filled_like, maximum, minimum, split_exponent, where
from skforest_ext.jit.pointers import Pointer
from skforest_ext.trees.workspace import ENTROPY, SQUARED_ERROR, Node

NO_GAIN = -np.inf
# A side lighter than this share of its node is lost in the rounding of the node's sums.
_RESOLUTION = 1e-15
_LOG_2, _SQRT_2 = float(np.log(2)), float(np.sqrt(2))


@inline
def x_log_x(x: Any) -> Any:
    """By the series of `2 atanh((m - 1) / (m + 1))`: `math.log` takes no lanes."""
    x = maximum(x, 1e-300)
    mantissa, exponent = split_exponent(x)
    z = (mantissa - _SQRT_2) / (mantissa + _SQRT_2)
    z2 = z * z
    z4 = z2 * z2
    even = 2.0 + z4 * (2 / 5 + z4 * (2 / 9 + z4 * (2 / 13 + z4 * (2 / 17))))
    odd = 2 / 3 + z4 * (2 / 7 + z4 * (2 / 11 + z4 * (2 / 15 + z4 * (2 / 19))))
    return x * (z * (even + z2 * odd) + (exponent + 0.5) * _LOG_2)


@inline
def _sides_log(left: Any, total: Any) -> Any:
    """`g` without its `T log T`, which is the same for every split of a node."""
    return x_log_x(left) + x_log_x(total - left)


@inline
def _weight_of(node: Node, sums: Pointer) -> Any:
    weight = sums[0]
    for channel in range(1, node.n_weight_channels):
        weight += sums[channel]
    return weight


@inline
def _weight_product(node: Node, left_weight: Any) -> Any:
    least = node.weight * _RESOLUTION
    return maximum(left_weight, least) * maximum(node.weight - left_weight, least)


@inline
def entropy_offset(node: Node, total: Pointer, n_outputs: int) -> float:
    """What to add to `split_gain` under entropy to get the gain itself."""
    offset = n_outputs * x_log_x(node.weight)
    for channel in range(node.n_target_channels):
        offset -= x_log_x(total[channel])
    return offset


@inline
def split_gain(node: Node, left: Pointer, total: Pointer) -> Any:
    """The gain (under entropy: less `entropy_offset`), or `NO_GAIN` if a leaf is too small."""
    left_weight = _weight_of(node, left)
    gain = filled_like(left_weight, 0.0)
    if node.criterion == ENTROPY:
        for channel in range(node.n_target_channels):
            gain += _sides_log(left[channel], total[channel])
        gain -= node.n_outputs * _sides_log(left_weight, filled_like(gain, node.weight))
    else:
        if node.criterion == SQUARED_ERROR:
            for channel in range(1, node.n_target_channels, 2):
                residual = left[channel] - left[channel + 1]
                gain += residual * residual
        else:
            share = left_weight * (1.0 / node.weight)
            for channel in range(node.n_target_channels):
                residual = left[channel] - total[channel] * share
                gain += residual * residual
        gain = gain * node.weight / _weight_product(node, left_weight)
    if node.min_weight_leaf > 0:
        lighter = minimum(left_weight, node.weight - left_weight)
        gain = where(lighter >= node.min_weight_leaf, gain, NO_GAIN)
    if node.min_samples_leaf > 1:
        n_left = left[node.n_target_channels]
        gain = where(minimum(n_left, node.size - n_left) >= node.min_samples_leaf, gain, NO_GAIN)
    return gain


@inline
def _squared_reach(
    node: Node, before: Pointer, after: Pointer, total: Pointer, start: Any, end: Any
) -> Any:
    """The most `S**2` can be: the cell's rows of one sign all go left, and none of the other."""
    squares = filled_like(start, 0.0)
    if node.criterion == SQUARED_ERROR:
        for up in range(1, node.n_target_channels, 2):
            reach = maximum(after[up] - before[up + 1], after[up + 1] - before[up])
            squares += reach * reach
    else:
        for channel in range(node.n_target_channels):
            share, inside = total[channel] * (1.0 / node.weight), after[channel] - before[channel]
            reach = maximum(
                after[channel] - share * (start + inside), share * (end - inside) - before[channel]
            )
            squares += reach * reach
    return squares


@inline
def _entropy_bound(
    node: Node, before: Pointer, after: Pointer, total: Pointer, start: Any, end: Any
) -> Any:
    """`g` is convex, so each class stays below its chord, and all classes near theirs."""
    width, weight = end - start, filled_like(start, node.weight)
    at_start = _sides_log(start, weight)
    slope = (_sides_log(end, weight) - at_start) / width
    # Over a stretch h that starts at x, x log x sags below its chord by less than both
    # h**2 / (8 x) and h / e.
    sag = width * width / maximum(8.0 * start, np.e * width)
    sag += width * width / maximum(8.0 * (weight - end), np.e * width)
    bound = node.n_outputs * (sag - at_start)
    for channel in range(node.n_target_channels):
        all_left = _sides_log(after[channel], total[channel])
        all_left -= slope * (after[channel] - before[channel])
        bound += maximum(_sides_log(before[channel], total[channel]), all_left)
    return bound


@inline
def gain_bound(node: Node, before: Pointer, after: Pointer, total: Pointer) -> Any:
    """No split between the rows of the cell from `before` to `after` has a higher gain."""
    start, end = _weight_of(node, before), _weight_of(node, after)
    least_leaf = max(node.min_weight_leaf, node.min_samples_leaf * node.lightest_row)
    if node.criterion == ENTROPY:
        bound = _entropy_bound(node, before, after, total, start, end)
    else:
        # W_left * W_right is concave, so it is least at one end of the cell.
        product = minimum(
            _weight_product(node, maximum(start + node.lightest_row, least_leaf)),
            _weight_product(node, minimum(end - node.lightest_row, node.weight - least_leaf)),
        )
        bound = _squared_reach(node, before, after, total, start, end) * node.weight / product
    has_two_rows = end - start > 1.5 * node.lightest_row
    leaves_fit = (end > least_leaf) & (start < node.weight - least_leaf)
    return where(has_two_rows & leaves_fit, bound, NO_GAIN)
