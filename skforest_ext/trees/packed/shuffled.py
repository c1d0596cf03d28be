"""Walking one tree again and again, each time with other columns shuffled."""

import itertools
from typing import Any

import numpy as np

from skforest_ext.jit.compiler import kernel
from skforest_ext.jit.gate import admit
from skforest_ext.jit.pointers import pointer
from skforest_ext.trees.packed.forest import ONE_TREE, PackedTree, Shape
from skforest_ext.trees.packed.keys import ALL_ROWS, make_keys
from skforest_ext.trees.packed.walk import find_leaves


@kernel
def _walk_shuffled(
    tree: Any,
    keys: np.ndarray,
    columns: np.ndarray,
    ends: np.ndarray,
    order: np.ndarray,
    spare: np.ndarray,
    out: np.ndarray,
) -> None:
    """`spare` is a copy of `keys`. Group `g` has `columns[ends[g]:ends[g + 1]]`."""
    (n_rows, width, n_sides), (nodes, layout, starts, pool, has_subsets, all_rows) = (
        keys.shape,
        tree,
    )
    for group in range(out.shape[0]):
        for is_shuffling in (True, False):
            for column in columns[ends[group] : ends[group + 1]]:
                for at in range((1 + column) * n_sides, (2 + column) * n_sides):
                    for row in range(n_rows):
                        lender = pointer(order)[row] if is_shuffling else row
                        pointer(spare)[row * width * n_sides + at] = pointer(keys)[
                            lender * width * n_sides + at
                        ]
            if is_shuffling:
                find_leaves(
                    nodes,
                    layout,
                    starts,
                    pool,
                    has_subsets,
                    spare,
                    all_rows,
                    False,
                    out[group : group + 1],
                )


def find_shuffled_leaves(
    tree: PackedTree, shape: Shape, X: np.ndarray, groups: list[list[int]], order: np.ndarray
) -> np.ndarray:
    """For each group of columns, the rows' leaves when those columns are in `order`."""
    keys, out = make_keys(X, tree.layout.is_float64), np.empty((len(groups), len(X)), np.int32)
    columns, ends = (
        np.array([*itertools.chain(*groups)], np.int64),
        np.cumsum([0, *map(len, groups)]),
    )
    admit(columns, "shuffled columns", np.int64, (None,), (0, X.shape[1] - 1))
    order = admit(order, "shuffled rows", np.int64, (len(X),), (0, len(X) - 1))
    parts = tree.nodes, tree.layout[:], ONE_TREE, tree.pool, shape.has_subsets, ALL_ROWS
    _walk_shuffled(parts, keys, columns, ends, order, keys.copy(), out)
    return out
