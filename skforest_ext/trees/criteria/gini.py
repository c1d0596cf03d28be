"""Gini impurity: the squared error of one-hot classes, with that criterion's gain and bound."""

from typing import Any

from skforest_ext.jit.compiler import inline
from skforest_ext.jit.lanes import filled_like, maximum
from skforest_ext.jit.pointers import Pointer
from skforest_ext.trees.criteria.base import Node
from skforest_ext.trees.criteria.classes import ClassCriterion
from skforest_ext.trees.criteria.squared_error import least_weight_product, weight_product


@inline
def _free_channels(node: Node) -> tuple[int, float]:
    """Of two classes, one's residuals are the other's with the sign changed."""
    is_pair = node.n_weight_channels == node.n_target_channels == 2
    return (1, 2.0) if is_pair else (node.n_target_channels, 1.0)


class Gini(ClassCriterion):
    names = ("gini",)

    @inline
    def impurity_of(self, share: float) -> float:
        return share * (1 - share)

    @inline
    def gain(self, node: Node, left: Pointer, total: Pointer, left_weight: Any) -> Any:
        n_free, factor = _free_channels(node)
        squares, share = filled_like(left_weight, 0.0), left_weight * (1.0 / node.rows.weight)
        for channel in range(n_free):
            residual = left[channel] - total[channel] * share
            squares += residual * residual
        return squares * (factor * node.rows.weight) / weight_product(node, left_weight)

    @inline
    def bound(
        self, node: Node, before: Pointer, after: Pointer, total: Pointer, start: Any, end: Any
    ) -> Any:
        (n_free, factor), squares = _free_channels(node), filled_like(start, 0.0)
        for channel in range(n_free):
            share = total[channel] * (1.0 / node.rows.weight)
            inside = after[channel] - before[channel]
            reach = maximum(
                after[channel] - share * (start + inside), share * (end - inside) - before[channel]
            )
            squares += reach * reach
        return squares * (factor * node.rows.weight) / least_weight_product(node, start, end)
