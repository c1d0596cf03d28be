"""Cutting a grown tree back."""

import heapq

import numpy as np

from skforest_ext.trees.packed.unpacked import UnpackedTree


def keep_best_splits(tree: UnpackedTree, max_leaves: int) -> UnpackedTree:
    """The tree that growing best first would have given."""
    gains, left = tree.gains(), np.full(len(tree.left), -1)
    frontier = [(0.0, 0)] if tree.left[0] >= 0 else []
    while frontier and max_leaves > 1:
        node = heapq.heappop(frontier)[1]
        left[node] = tree.left[node]
        max_leaves -= 1
        for child in (tree.left[node], tree.right[node]):
            if tree.left[child] >= 0:
                heapq.heappush(frontier, (-gains[child], child))
    return tree._replace(left=left)
