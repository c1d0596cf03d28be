"""Hierarchical shrinkage (Agarwal and others, 2022): each split counts by its weight.

    value(child) = value(parent) + (mean(child) - mean(parent)) / (1 + strength / weight(parent))

The trees keep their raw leaves, from which the shrunk values are derived.
"""

import dataclasses
from typing import NamedTuple

import numpy as np

from skforest_ext.jit.compiler import keep_loops_plain, kernel
from skforest_ext.jit.gate import FINITE, NOT_NEGATIVE, admit
from skforest_ext.jit.lanes import as_lanes, filled_like, where
from skforest_ext.jit.pointers import pointer, skip
from skforest_ext.parallel import count_threads, map_in_threads
from skforest_ext.trees.packed.forest import PackedForest, PackedTree, Shape, Shrunk
from skforest_ext.trees.packed.leaves import index_leaves
from skforest_ext.trees.packed.walk import LEAF

_SECONDS_PER_VALUE = 8e-9


class _Tree(NamedTuple):
    """A packed tree, as the kernel takes it."""

    nodes: np.ndarray
    steps_word: int
    steps_mask: int
    shared: np.ndarray
    own_values: np.ndarray
    leaf_weights: np.ndarray
    has_classes: bool


class Lineage(NamedTuple):
    """By node: its parent, weight and mean. `order` has the leaves, and then the splits."""

    parents: np.ndarray
    weights: np.ndarray
    means: np.ndarray
    order: np.ndarray


@kernel
def _trace(tree: _Tree, lineage: Lineage) -> None:
    keep_loops_plain()
    (n_nodes, n_words), width, n_leaves = tree.nodes.shape, lineage.means.shape[1], 0
    tree, (parents, weights, means, order) = pointer(tree), pointer(lineage)
    for slot in range(n_nodes):  # the splits come last to first, so children before parents
        is_leaf = tree.nodes[slot * n_words + tree.steps_word] == 0
        order[where(is_leaf, n_leaves, n_nodes - 1 - slot + n_leaves)] = slot
        n_leaves += is_leaf
    for leaf in range(n_leaves):
        slot = order[leaf]
        item, mean = tree.nodes[slot * n_words], skip(means, slot * width)
        weights[slot] = tree.leaf_weights[leaf]
        if item & 1:
            for column in range(width):
                mean[column] = tree.own_values[(item >> 1) * width + column]
        elif tree.has_classes:
            for column in range(width):
                mean[column] = column == item >> 1
        else:
            mean[0] = tree.shared[item >> 1]
    for place in range(n_leaves, n_nodes):
        slot = order[place]
        left = slot + (tree.nodes[slot * n_words + tree.steps_word] & tree.steps_mask)
        parents[left] = parents[left + 1] = slot
        weights[slot] = weights[left] + weights[left + 1]
        share = weights[left + 1] / weights[slot]
        for column in range(left * width, (left + 1) * width):
            gap = means[column + width] - means[column]
            means[column + (slot - left) * width] = means[column] + share * gap


def trace_lineage(tree: PackedTree, shape: Shape) -> Lineage:
    size, layout = len(tree.nodes), tree.layout
    parents, order = np.empty((2, size), np.int32)
    lineage = Lineage(parents, np.empty(size), np.empty((size, shape.width)), order)
    values = tree.shared, tree.own_values, tree.leaf_weights.astype(np.float64)
    _trace(
        _Tree(tree.nodes, layout.steps_word, layout.steps_mask, *values, shape.n_classes > 0),
        lineage,
    )
    return lineage


@kernel
def _shrink(lineage: Lineage, strength: float, values: np.ndarray, leaves: np.ndarray) -> None:
    keep_loops_plain()
    (n_nodes, width), (parents, weights, means, order) = values.shape, pointer(lineage)
    out = pointer(values)
    for column in range(width):
        out[column] = means[column]
    for left in range(1, n_nodes, 2):
        parent = parents[left]
        kept = weights[parent] / (weights[parent] + strength)
        for column in range(width):
            above, mean = out[parent * width + column], means[parent * width + column]
            at = left * width + column
            out[at] = above + (means[at] - mean) * kept
            out[at + width] = above + (means[at + width] - mean) * kept
    for leaf in range(leaves.shape[0]):
        for column in range(width):
            pointer(leaves)[leaf * width + column] = out[order[leaf] * width + column]


def shrunk_values(
    tree: PackedTree, shape: Shape, strength: float, leaves: np.ndarray | None = None
) -> np.ndarray:
    """Every node's value. Those of the leaves also go to `leaves`."""
    lineage = trace_lineage(tree, shape)
    values = np.empty_like(lineage.means)
    _shrink(lineage, strength, values, values[:0] if leaves is None else leaves)
    return values


def with_shrinkage(
    forest: PackedForest, strengths: np.ndarray, n_jobs: int | None = None
) -> PackedForest:
    """The forest that predicts with a strength for each tree."""
    admit(strengths, "strengths of shrinkage", np.float64, (len(forest),), NOT_NEGATIVE)
    if not strengths.any():
        return forest
    # A negative one would take a value outside those that it lies between.
    admit(forest.leaf_weights, "leaves' weights", np.number, (None,), NOT_NEGATIVE)
    values, ends = np.empty((len(forest.leaf_rows), forest.shape.width)), forest.starts[:, LEAF]

    def shrink(number: int) -> None:
        leaves = values[ends[number] : ends[number + 1]]
        shrunk_values(forest[number], forest.shape, float(strengths[number]), leaves)

    seconds = _SECONDS_PER_VALUE * 2 * values.size
    map_in_threads(shrink, range(len(forest)), count_threads(n_jobs, seconds, len(forest)))
    admit(values, "shrunk values", np.float64, values.shape, FINITE)
    index = index_leaves(forest.nodes, forest.layout)
    return dataclasses.replace(forest, shrunk=Shrunk(strengths, values, index))


@kernel
def add_trial_errors(
    lineage: Lineage,
    leaves: np.ndarray,
    places: np.ndarray,
    truths: np.ndarray,
    scales: np.ndarray,
    strengths: np.ndarray,
    errors: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Under eight strengths at once, add the errors of `leaves` against `truths[places]`.

    Each column's are times its scale.

    `sums` has, by place, lanes for each column's errors and then for their squares. `errors` is
    scratch space for one place.
    """
    keep_loops_plain()
    width, (parents, weights, means, _) = truths.shape[1], pointer(lineage)
    strength, error = as_lanes(pointer(strengths))[0], as_lanes(pointer(errors))
    for i in range(leaves.size):
        node, place = pointer(leaves)[i], pointer(places)[i]
        for column in range(width):
            error[column] = filled_like(
                strength, means[column] - pointer(truths)[place * width + column]
            )
        while node:
            parent = parents[node]
            kept = weights[parent] / (strength + weights[parent])
            for column in range(width):
                error[column] += kept * (
                    means[node * width + column] - means[parent * width + column]
                )
            node = parent
        totals = skip(as_lanes(pointer(sums)), place * (width + 1))
        for column in range(width):
            error[column] *= scales[column]
            totals[column] += error[column]
            totals[width] += error[column] * error[column]
