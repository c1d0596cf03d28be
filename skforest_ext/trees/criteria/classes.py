"""What criteria for classes share. Each class that is present has a channel for its weight."""

from abc import abstractmethod
from typing import Any

import numpy as np
from numba import int64

from skforest_ext.jit.compiler import inline
from skforest_ext.jit.pointers import Pointer, skip
from skforest_ext.trees.criteria.base import Entries, GrownCriterion, Node, Rows


class ClassCriterion(GrownCriterion):
    predicts_means = pools_leaves = True

    @abstractmethod
    def impurity_of(self, share: float) -> float:
        """What a class with this share of a leaf adds to its impurity."""

    def count_channels(self) -> int:
        return self.n_outputs * self.n_classes

    @inline
    def enter(self, rows: Rows, entries: Entries, stamp: int) -> tuple[int, int, int]:
        if self.n_outputs == 1 and self.n_classes == 2:  # a node that is split has both
            for i in range(rows.size):
                entries.channels[i], entries.amounts[i] = np.int32(rows.targets[i]), rows.weights[i]
            return 2, 2, 1
        n_first = n_present = 0
        for output in range(self.n_outputs):
            values = skip(rows.targets, output * rows.stride)
            channels = skip(entries.channels, output * rows.stride)
            amounts = skip(entries.amounts, output * rows.stride)
            for i in range(rows.size):
                label = output * self.n_classes + int64(values[i])
                if entries.class_stamps[label] != stamp:
                    entries.class_stamps[label], entries.class_channels[label] = stamp, n_present
                    n_present += 1
                channels[i], amounts[i] = entries.class_channels[label], rows.weights[i]
            if output == 0:
                n_first = n_present
        return n_first, n_present, self.n_outputs

    @inline
    def side_values(self, node: Node, left: Pointer, total: Pointer, left_weight: Any) -> Any:
        return left[1] / left_weight, (total[1] - left[1]) / (node.rows.weight - left_weight)

    @inline
    def leaf_value(self, rows: Rows, out: Pointer) -> float:
        impurity = 0.0
        for output in range(self.n_outputs):
            values = skip(rows.targets, output * rows.stride)
            shares = skip(out, output * self.n_classes)
            for label in range(self.n_classes):
                shares[label] = 0.0
            for i in range(rows.size):
                shares[int64(values[i])] += rows.weights[i]
            for label in range(self.n_classes):
                share = shares[label] = shares[label] / rows.weight
                if 0 < share < 1:
                    impurity += self.impurity_of(share)
        return impurity

    @inline
    def count_directions(self, node: Node) -> int:
        return node.n_target_channels - self.n_outputs

    @inline
    def start_direction(self, node: Node, direction: Pointer) -> None:
        for channel in range(node.n_target_channels):
            direction[channel] = 1.0 / (channel + 1)

    @inline
    def tidy_direction(self, node: Node, direction: Pointer) -> None:
        """Any weights of the classes are one."""
