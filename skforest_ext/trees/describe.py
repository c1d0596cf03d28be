"""What a node's targets come to: entries for its histogram, or the value of its leaf."""

import numpy as np
from numba import int64

from skforest_ext.jit.compiler import inline
from skforest_ext.jit.pointers import Pointer, skip
from skforest_ext.trees.criteria import x_log_x
from skforest_ext.trees.workspace import GINI, SQUARED_ERROR, Rules, Workspace

_LOG_2 = float(np.log(2))


@inline
def weigh(
    rules: Rules, capacity: int, weights: Pointer, targets: Pointer, size: int
) -> tuple[float, bool]:
    """The rows' total weight, and whether they all have the same targets."""
    weight, is_pure = 0.0, True
    for i in range(size):
        weight += weights[i]
    for output in range(rules.n_outputs):
        values = skip(targets, output * capacity)
        for i in range(1, size):
            is_pure &= values[i] == values[0]
    return weight, is_pure


@inline
def _mean_above_first(weights: Pointer, values: Pointer, size: int, weight: float) -> float:
    """Measured from the first value, so that a large offset costs no precision."""
    total = 0.0
    for i in range(1, size):
        total += weights[i] * (values[i] - values[0])
    return total / weight


@inline
def enter_residuals(
    rules: Rules, work: Workspace, weights: Pointer, targets: Pointer, size: int, weight: float
) -> None:
    for i in range(size):
        work.channels[i], work.amounts[i] = 0, weights[i]
    for output in range(rules.n_outputs):
        values = skip(targets, output * work.capacity)
        channels = skip(work.channels, (output + 1) * work.capacity)
        amounts = skip(work.amounts, (output + 1) * work.capacity)
        first, mean = values[0], _mean_above_first(weights, values, size, weight)
        for i in range(size):
            residual = values[i] - first - mean
            channels[i] = 1 + 2 * output + (residual < 0)
            amounts[i] = weights[i] * abs(residual)


@inline
def enter_classes(
    rules: Rules, work: Workspace, weights: Pointer, targets: Pointer, size: int, stamp: int
) -> tuple[int, int]:
    """Give each class that is present a channel. Count the first output's, and all."""
    n_first = n_present = 0
    for output in range(rules.n_outputs):
        values = skip(targets, output * work.capacity)
        channels = skip(work.channels, output * work.capacity)
        amounts = skip(work.amounts, output * work.capacity)
        for i in range(size):
            label = output * rules.n_classes + int64(values[i])
            if work.class_stamps[label] != stamp:
                work.class_stamps[label], work.class_channels[label] = stamp, n_present
                n_present += 1
            channels[i], amounts[i] = work.class_channels[label], weights[i]
        if output == 0:
            n_first = n_present
    return n_first, n_present


@inline
def enter_counts(work: Workspace, entry: int, channel: int, size: int) -> None:
    for i in range(entry * work.capacity, entry * work.capacity + size):
        work.channels[i], work.amounts[i] = channel, 1.0


@inline
def leaf_value(
    rules: Rules,
    capacity: int,
    weights: Pointer,
    targets: Pointer,
    size: int,
    weight: float,
    out: Pointer,
) -> float:
    """Write the means or class shares to `out`; return the impurity as scikit-learn has it."""
    impurity = 0.0
    for output in range(rules.n_outputs):
        values = skip(targets, output * capacity)
        if rules.criterion == SQUARED_ERROR:
            mean = _mean_above_first(weights, values, size, weight)
            out[output] = values[0] + mean
            for i in range(size):
                residual = values[i] - values[0] - mean
                impurity += weights[i] * residual * residual / weight
            continue
        shares = skip(out, output * rules.n_classes)
        for label in range(rules.n_classes):
            shares[label] = 0.0
        for i in range(size):
            shares[int64(values[i])] += weights[i]
        for label in range(rules.n_classes):
            share = shares[label] = shares[label] / weight
            if 0 < share < 1:
                impurity += (
                    share * (1 - share) if rules.criterion == GINI else -x_log_x(share) / _LOG_2
                )
    return impurity / rules.n_outputs
