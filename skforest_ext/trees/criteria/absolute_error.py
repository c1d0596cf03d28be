"""Absolute error about the median, of one output.

It does not add up over rows, so there is no histogram. A node's rows lie sorted by target, one
way or the other. Taking them out of a linked list one by one moves the median a step or so each
time, which gives the cost of every side in linear time.
"""

from numba import int64

from skforest_ext.jit.compiler import inline
from skforest_ext.jit.lanes import where
from skforest_ext.jit.pointers import Pointer, skip
from skforest_ext.trees.criteria.base import Entries, Node, Rows
from skforest_ext.trees.criteria.squared_error import SquaredError


class AbsoluteError(SquaredError):
    names = ("absolute_error",)
    unit_power, predicts_means, pools_leaves, adds_up = 1, False, False, False

    @inline
    def _median(self, rows: Rows) -> float:
        """With exactly half the weight up to a row, it lies halfway to the next row."""
        middle, below = 0, rows.weights[0]
        while below < rows.weight / 2 and middle < rows.size - 1:
            middle += 1
            below += rows.weights[middle]
        after = min(middle + (below == rows.weight / 2), rows.size - 1)
        return rows.targets[middle] / 2 + rows.targets[after] / 2

    @inline
    def enter(self, rows: Rows, entries: Entries, stamp: int) -> tuple[int, int, int]:
        """Only levels are ordered by these: the residuals' signs."""
        median = entries.means[0] = self._median(rows)
        for i in range(rows.size):
            entries.channels[i], entries.amounts[i] = 0, rows.weights[i]
            entries.channels[rows.stride + i] = 1 + (rows.targets[i] < median)
            entries.amounts[rows.stride + i] = rows.weights[i] * (rows.targets[i] != median)
        return 1, 3, 2

    @inline
    def leaf_value(self, rows: Rows, out: Pointer) -> float:
        out[0], cost = self._median(rows), 0.0
        for i in range(rows.size):
            cost += rows.weights[i] * abs(rows.targets[i] - out[0])
        return cost / rows.weight

    @inline
    def side_costs(
        self, node: Node, order: Pointer, step: int, links: Pointer, out: Pointer
    ) -> None:
        """Take the rows out in the order `order[0], order[step], ...`, given in words' low halves.

        `out[3 * k]` on are the cost, weight and median of what is left after `k` of them.
        """
        rows, centre = node.rows, node.means[0]
        size, weights, targets = rows.size, rows.weights, rows.targets
        sign = 1.0 if targets[0] <= targets[size - 1] else -1.0
        before, after = skip(links, 1), skip(links, size + 3)
        weight, total = rows.weight, 0.0
        for i in range(size):
            before[i], after[i] = i - 1, i + 1
            total += weights[i] * (targets[i] - centre)
        middle, weight_below, sum_below = 0, 0.0, 0.0
        for k in range(size):
            while weight_below > weight / 2 and before[middle] >= 0:
                middle = int64(before[middle])
                weight_below -= weights[middle]
                sum_below -= weights[middle] * (targets[middle] - centre)
            while weight_below + weights[middle] < weight / 2 and after[middle] < size:
                weight_below += weights[middle]
                sum_below += weights[middle] * (targets[middle] - centre)
                middle = int64(after[middle])
            cost = (targets[middle] - centre) * (2 * weight_below - weight) + total - 2 * sum_below
            other = where(weight_below == weight / 2, before[middle], middle)
            other = where(weight_below + weights[middle] == weight / 2, after[middle], other)
            median = targets[middle] / 2 + targets[min(max(other, 0), size - 1)] / 2
            out[3 * k], out[3 * k + 1], out[3 * k + 2] = sign * cost, weight, median

            i = order[k * step] & 2**32 - 1
            if i == middle and after[i] < size:
                middle = int64(after[i])
            elif i == middle and before[i] >= 0:
                middle = int64(before[i])
                weight_below -= weights[middle]
                sum_below -= weights[middle] * (targets[middle] - centre)
            elif i < middle:
                weight_below -= weights[i]
                sum_below -= weights[i] * (targets[i] - centre)
            weight, total = weight - weights[i], total - weights[i] * (targets[i] - centre)
            after[before[i]], before[after[i]] = after[i], before[i]
