"""Entropy. In bits, the gain is `sum(g(class)) - g(all classes)`.

`g` of a weight `T` with `L` on the left is `L log L + (T - L) log(T - L) - T log T`.
"""

from typing import Any

import numpy as np
from scipy import special

from skforest_ext.jit.compiler import inline
from skforest_ext.jit.lanes import filled_like, maximum, split_exponent
from skforest_ext.jit.pointers import Pointer
from skforest_ext.trees.criteria.base import Node, Pooled
from skforest_ext.trees.criteria.classes import ClassCriterion

_LOG_2, _SQRT_2 = float(np.log(2)), float(np.sqrt(2))


@inline
def x_log_x(x: Any) -> Any:
    """To base 2, by the series of `2 atanh((m - 1) / (m + 1))`: `math.log` takes no lanes."""
    x = maximum(x, 1e-300)
    mantissa, exponent = split_exponent(x)
    z = (mantissa - _SQRT_2) / (mantissa + _SQRT_2)
    z2 = z * z
    z4 = z2 * z2
    even = 2.0 + z4 * (2 / 5 + z4 * (2 / 9 + z4 * (2 / 13 + z4 * (2 / 17))))
    odd = 2 / 3 + z4 * (2 / 7 + z4 * (2 / 11 + z4 * (2 / 15 + z4 * (2 / 19))))
    return x * (z * (even + z2 * odd) * (1 / _LOG_2) + (exponent + 0.5))


@inline
def _sides_log(left: Any, total: Any) -> Any:
    """`g` without its `T log T`, which is the same for every split of a node."""
    return x_log_x(left) + x_log_x(total - left)


class Entropy(ClassCriterion):
    names = ("entropy", "log_loss")

    def pooled_impurities(self, nodes: Pooled) -> np.ndarray:
        return special.entr(nodes.values).sum(axis=1) / _LOG_2

    @inline
    def impurity_of(self, share: float) -> float:
        return -x_log_x(share)

    @inline
    def gain(self, node: Node, left: Pointer, total: Pointer, left_weight: Any) -> Any:
        gain = filled_like(left_weight, 0.0)
        for channel in range(node.n_target_channels):
            gain += _sides_log(left[channel], total[channel])
        return gain - self.n_outputs * _sides_log(left_weight, filled_like(gain, node.rows.weight))

    @inline
    def bound(
        self, node: Node, before: Pointer, after: Pointer, total: Pointer, start: Any, end: Any
    ) -> Any:
        """`g` is convex, so each class stays below its chord, and all classes near theirs."""
        width, weight = end - start, filled_like(start, node.rows.weight)
        at_start = _sides_log(start, weight)
        slope = (_sides_log(end, weight) - at_start) / width
        # Over a stretch h that starts at x, x log x sags below its chord by less than both
        # h**2 / (8 x) and h / e, in nats.
        sag = width * width / maximum(8.0 * start, np.e * width)
        sag += width * width / maximum(8.0 * (weight - end), np.e * width)
        bound = self.n_outputs * (sag * (1 / _LOG_2) - at_start)
        for channel in range(node.n_target_channels):
            all_left = _sides_log(after[channel], total[channel])
            all_left -= slope * (after[channel] - before[channel])
            bound += maximum(_sides_log(before[channel], total[channel]), all_left)
        return bound

    @inline
    def idle_gain(self, node: Node, total: Pointer) -> float:
        gain = -self.n_outputs * x_log_x(node.rows.weight)
        for channel in range(node.n_target_channels):
            gain += x_log_x(total[channel])
        return gain
