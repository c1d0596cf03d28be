"""A forest in runs of trees, each with what Shapley values need of its nodes."""

import weakref
from typing import Any, NamedTuple

import numpy as np

from skforest_ext.jit.compiler import kernel
from skforest_ext.jit.gate import admit
from skforest_ext.jit.pointers import pointer
from skforest_ext.parallel import even_spans
from skforest_ext.trees.packed.forest import PackedForest, Shape
from skforest_ext.trees.packed.shrinkage import trace_lineage

_NODES_PER_STAND = 2**16
# A forest whose stands hold no more numbers than this keeps them, for the next call.
_MOST_KEPT = 2**24
_KEPT: weakref.WeakKeyDictionary[PackedForest, dict[Any, Stand]] = weakref.WeakKeyDictionary()


class Stand(NamedTuple):
    starts: np.ndarray
    shares: np.ndarray  # by node: of its parent's weight
    values: np.ndarray  # by node; only the leaves' count
    total: np.ndarray  # of the trees' means
    depth: int


def free_columns(shape: Shape) -> int:
    """The shares of one output's classes sum to 1, so the last follows from the rest."""
    return shape.width - (shape.n_outputs == 1 and shape.n_classes > 1)


@kernel
def _deepest(parents: np.ndarray, depths: np.ndarray) -> int:
    own, deepest = pointer(depths), 0
    own[0] = 0
    for left in range(1, parents.size, 2):
        own[left] = own[left + 1] = own[pointer(parents)[left]] + 1
        deepest = max(deepest, own[left])
    return deepest


def stand_spans(forest: PackedForest) -> list[tuple[int, int]]:
    return even_spans(len(forest), 1 + len(forest.nodes) * forest.shape.width // _NODES_PER_STAND)


def _survey(forest: PackedForest, number: int, hard: bool) -> tuple[Any, ...]:
    tree = forest[number]
    parents, weights, values, order = trace_lineage(tree, forest.shape)
    parents[0], leaves = 0, order[: len(tree.leaf_rows)]
    with np.errstate(all="ignore"):
        shares = weights / weights[parents]
    admit(shares, "weights of a tree's nodes", np.float64, (None,), (0, 1))
    own = forest.values_at(number, leaves, hard)
    mean = np.einsum("i,ij->j", weights[leaves] / weights[0], own)
    # An offset changes nothing but the rounding, and shares of zero can be skipped.
    values[leaves] = own if forest.shape.n_classes else own - mean
    depth = _deepest(parents, np.empty_like(parents))
    return shares, values[:, : free_columns(forest.shape)], mean, depth


def stand_of(forest: PackedForest, span: tuple[int, int], hard: bool) -> Stand:
    is_kept = len(forest.nodes) * (1 + free_columns(forest.shape)) <= _MOST_KEPT
    kept = _KEPT.setdefault(forest, {}) if is_kept else {}
    if (span, hard) not in kept:
        shares, values, means, depths = zip(
            *(_survey(forest, n, hard) for n in range(*span)), strict=True
        )
        parts = np.concatenate(shares), np.concatenate(values), np.sum(means, axis=0), max(depths)
        kept[span, hard] = Stand(forest.starts[span[0] : span[1]].copy(), *parts)
    return kept[span, hard]
