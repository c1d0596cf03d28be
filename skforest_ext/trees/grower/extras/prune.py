"""Cutting a grown tree back by cost and complexity."""

import numpy as np

from skforest_ext.jit.compiler import kernel
from skforest_ext.trees.packed.unpacked import UnpackedTree


@kernel
def _prune(left: np.ndarray, costs: np.ndarray) -> None:
    """`costs` come as each node's as a leaf, and become the least of its subtree."""
    for node in range(left.size - 1, -1, -1):
        if left[node] >= 0:
            as_split = costs[left[node]] + costs[left[node] + 1]
            left[node] = left[node] if as_split < costs[node] else -1
            costs[node] = min(costs[node], as_split)


def pruned(tree: UnpackedTree, ccp_alpha: float) -> UnpackedTree:
    """The smallest subtree with the least impurity plus `ccp_alpha` for each leaf."""
    left = tree.left.copy()
    if ccp_alpha:
        _prune(left, tree.weights / tree.weights[0] * tree.impurities + ccp_alpha)
    return tree._replace(left=left)
