"""Any criterion's gain and bound, under the limits on a leaf."""

from typing import Any

from skforest_ext.jit.compiler import inline
from skforest_ext.jit.lanes import minimum, where
from skforest_ext.jit.pointers import Pointer
from skforest_ext.trees.criteria.base import NO_GAIN, Node


@inline
def weight_of(node: Node, sums: Pointer) -> Any:
    weight = sums[0]
    for channel in range(1, node.n_weight_channels):
        weight += sums[channel]
    return weight


@inline
def least_leaf_weight(node: Node) -> float:
    return max(node.min_weight_leaf, node.min_samples_leaf * node.lightest_row)


@inline
def split_gain(node: Node, left: Pointer, total: Pointer, signs: Any) -> Any:
    """`NO_GAIN` if a leaf is too small, or the sides go against the features' `signs`."""
    left_weight = weight_of(node, left)
    gain = node.criterion.gain(node, left, total, left_weight)
    if node.extras.is_constrained():
        low, high = node.criterion.side_values(node, left, total, left_weight)
        gain = where(node.extras.allows(node.slot, signs, low, high), gain, NO_GAIN)
    if node.min_weight_leaf > 0:
        lighter = minimum(left_weight, node.rows.weight - left_weight)
        gain = where(lighter >= node.min_weight_leaf, gain, NO_GAIN)
    if node.min_samples_leaf > 1:
        n_left = left[node.n_target_channels]
        fewer = minimum(n_left, node.rows.size - n_left)
        gain = where(fewer >= node.min_samples_leaf, gain, NO_GAIN)
    return gain


@inline
def gain_bound(node: Node, before: Pointer, after: Pointer, total: Pointer) -> Any:
    """No split between the rows of the cell from `before` to `after` has a higher gain."""
    start, end, least = weight_of(node, before), weight_of(node, after), least_leaf_weight(node)
    bound = node.criterion.bound(node, before, after, total, start, end)
    has_two_rows = end - start > 1.5 * node.lightest_row
    leaves_fit = (end > least) & (start < node.rows.weight - least)
    return where(has_two_rows & leaves_fit, bound, NO_GAIN)
