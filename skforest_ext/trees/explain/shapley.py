"""Path-dependent Shapley values of trees, by quadrature.

Let each feature be known with probability t. A row then reaches a leaf with the product, over
the features on the path, of

    f = (1 - t) * cover + t * alive,

where `cover` is the share of the training weight that meets all of that feature's conditions,
and `alive` is 1 if the row does. A feature's Shapley value is the integral over t of the leaves'
values times that product times its effect, `(alive - cover) / f`. So each edge needs only to
multiply the product going down, and to credit the change in its feature's effect with all that
lies below it, coming back. The lanes hold eight values of t.
"""

import functools
import itertools
import math
from typing import NamedTuple

import numpy as np

from skforest_ext.jit.compiler import inline, keep_loops_plain, kernel
from skforest_ext.jit.lanes import LANES, aligned_empty, as_lanes, filled_like, sum_of_lanes
from skforest_ext.jit.pointers import Pointer, pointer, skip
from skforest_ext.trees.explain.stands import Stand
from skforest_ext.trees.packed.forest import PackedForest
from skforest_ext.trees.packed.walk import N_STARTS, NODE, POOL, KeyedRows, Router

_ROWS = 32
# What an edge does to a row: it was dead already, dies here, or stays alive.
_N_STATES = 3
# By level: the factors and the effects for each state, and the 1 / f to go back to.
_LANES_PER_LEVEL = 2 * _N_STATES + 1
# By level: the node, the child in hand, the rows that go right, and those alive in its feature.
_NODE, _CHILD, _RIGHT, _WAS_ALIVE, _WORDS_PER_LEVEL = range(5)


class _Work(NamedTuple):
    frames: np.ndarray
    tables: np.ndarray
    old_covers: np.ndarray
    down: np.ndarray  # by level and row: the product so far
    up: np.ndarray  # by level, column and row: the sum over the leaves below; 0 between uses
    covers: np.ndarray  # by feature, as are these two
    inverses: np.ndarray
    alive: np.ndarray  # a bit for each row


class _Nodes(NamedTuple):
    router: Router
    shares: Pointer
    values: Pointer


class _Block(NamedTuple):
    first: int
    size: int
    width: int
    out: Pointer


@inline
def _enter_edge(work: _Work, level: int, feature: int, share: float, rule: Pointer) -> None:
    """`rule` has t, 1 - t, the weights of the quadrature, and 1 / (1 - t)."""
    table, inverses = skip(as_lanes(work.tables), level * _LANES_PER_LEVEL), as_lanes(work.inverses)
    old_cover = work.old_covers[level] = work.covers[feature]
    cover = work.covers[feature] = old_cover * share
    old_inverse = table[2 * _N_STATES] = inverses[feature]
    if_dead = rule[1] * cover
    inverse = inverses[feature] = 1.0 / (if_dead + rule[0])
    old_effect = old_inverse * (1 - old_cover)
    table[0], table[3] = filled_like(inverse, share), filled_like(inverse, 0.0)
    table[1], table[4] = if_dead * old_inverse, rule[2] * (0.0 - rule[3] - old_effect)
    table[2] = (if_dead + rule[0]) * old_inverse
    table[5] = rule[2] * (inverse * (1 - cover) - old_effect)


@inline
def _credit(
    work: _Work, block: _Block, level: int, feature: int, is_leaf: bool, values: Pointer
) -> None:
    """Credit the edge with what lies below it, and undo it."""
    table = skip(as_lanes(work.tables), level * _LANES_PER_LEVEL)
    was, now = work.frames[level * _WORDS_PER_LEVEL + _WAS_ALIVE], work.alive[feature]
    down, stride = skip(as_lanes(work.down), level * block.size), block.width * block.size
    for column in range(block.width):
        up = skip(as_lanes(work.up), level * stride + column * block.size)
        out = skip(block.out, (feature * block.width + column) * block.size)
        value = values[column]
        for row in range(block.size if is_leaf and value != 0 else 0):
            state = (was >> row & 1) + (now >> row & 1)
            below = down[row] * table[state] * value
            up[row] += below
            out[row] += sum_of_lanes(below * table[_N_STATES + state])
        for row in range(0 if is_leaf else block.size):
            state, below = (was >> row & 1) + (now >> row & 1), up[stride + row]
            up[row], up[stride + row] = up[row] + below, filled_like(below, 0.0)
            out[row] += sum_of_lanes(below * table[_N_STATES + state])
    work.alive[feature], work.covers[feature] = was, work.old_covers[level]
    as_lanes(work.inverses)[feature] = table[2 * _N_STATES]


@inline
def _open(work: _Work, tree: Router, rows: KeyedRows, block: _Block, level: int, node: int) -> None:
    frame, right = skip(work.frames, level * _WORDS_PER_LEVEL), 0
    for row in range(block.size):
        right |= tree.side(node, rows, block.first + row) << row
    frame[_NODE], frame[_CHILD], frame[_RIGHT] = node, 0, right
    frame[_WAS_ALIVE] = work.alive[tree.feature_at(node)]


@inline
def _explain_block(
    work: _Work, nodes: _Nodes, rows: KeyedRows, block: _Block, rule: Pointer
) -> None:
    tree, shares, values = nodes
    down, level, child, is_new = as_lanes(work.down), 0, 0, True
    for row in range(block.size):
        down[row] = filled_like(rule[0], 1.0)
    while level >= 0:
        if is_new:
            _open(work, tree, rows, block, level, child)
        frame = skip(work.frames, level * _WORDS_PER_LEVEL)
        node, side, was = frame[_NODE], frame[_CHILD], frame[_WAS_ALIVE]
        feature, child, is_leaf = tree.feature_at(node), tree.left_of(node) + (side & 1), False
        if side < 2:
            now = work.alive[feature] = was & (frame[_RIGHT] ^ side - 1)
            _enter_edge(work, level, feature, shares[child], rule)
            frame[_CHILD], is_leaf = side + 1, tree.feature_at(child) < 0
            if not is_leaf:
                table = skip(as_lanes(work.tables), level * _LANES_PER_LEVEL)
                own = skip(down, level * block.size)
                for row in range(block.size):
                    own[block.size + row] = own[row] * table[(was >> row & 1) + (now >> row & 1)]
                level, is_new = level + 1, True
                continue
        else:
            level -= 1
            feature = tree.feature_at(work.frames[max(level, 0) * _WORDS_PER_LEVEL + _NODE])
        is_new = False
        if level >= 0:
            _credit(work, block, level, feature, is_leaf, skip(values, child * block.width))
    for at in range(block.width * block.size):
        as_lanes(work.up)[at] = filled_like(rule[0], 0.0)


@kernel
def _explain(
    trees: Router,
    starts: np.ndarray,
    shares: np.ndarray,
    values: np.ndarray,
    rows: KeyedRows,
    rules: np.ndarray,
    scratch: _Work,
    out: np.ndarray,
) -> None:
    """`out` has block after block, each by feature, column and row."""
    keep_loops_plain()
    n_rows, width, work, keys = len(rows.keys), values.shape[1], pointer(scratch), pointer(rows)
    (words, layout, pool), first_node = pointer(trees), pointer(starts)[NODE]
    for number in range(len(starts)):
        start = skip(pointer(starts), number * N_STARTS)
        tree = Router(skip(words, start[NODE] * layout.n_words), layout, skip(pool, start[POOL]))
        root = start[NODE] - first_node
        nodes = _Nodes(tree, skip(pointer(shares), root), skip(pointer(values), root * width))
        for first in range(0, n_rows * (tree.feature_at(0) >= 0), _ROWS):
            own = skip(pointer(out), first * scratch.covers.size * width)
            for group in range(rules.size // (4 * LANES)):
                rule = skip(as_lanes(pointer(rules)), 4 * group)
                if n_rows == width == 1:  # given as constants, the loops vanish
                    _explain_block(work, nodes, keys, _Block(0, 1, 1, own), rule)
                else:
                    _explain_block(
                        work,
                        nodes,
                        keys,
                        _Block(first, min(_ROWS, n_rows - first), width, own),
                        rule,
                    )


@functools.cache
def _quadrature(n_groups: int) -> np.ndarray:
    points, weights = np.polynomial.legendre.leggauss(n_groups * LANES)
    parts = np.array([1 + points, 1 - points, weights, 4 / (1 - points)]) / 2
    rules = aligned_empty(parts.size, np.float64)
    rules[:] = parts.reshape(4, n_groups, LANES).swapaxes(0, 1).ravel()
    return rules


def shapley_values(forest: PackedForest, stand: Stand, X: KeyedRows, is_exact: bool) -> np.ndarray:
    """The sum over the stand's trees, by row, feature and free column.

    Eight points are exact for paths of up to 16 features, and nearly always far beyond. With
    `is_exact` it takes as many as the worst case, `t ** n_features`, needs for full precision.
    """
    n_features, n_rows, width = forest.shape.n_features, len(X.keys), stand.values.shape[1]
    depth, size = max(stand.depth, 1), min(n_rows, _ROWS)
    longest = min(depth, n_features) if is_exact else 1
    rules = _quadrature(math.ceil(min(longest / 2, 3 * math.sqrt(longest)) / LANES))
    ends = [
        *itertools.accumulate(
            LANES * n
            for n in (depth * _LANES_PER_LEVEL, depth * size, depth * size * width, n_features)
        )
    ]
    tables, down, up, inverses, _ = np.split(aligned_empty(ends[-1], np.float64), ends)
    up[:], inverses[:] = 0, 1
    frames, out = (
        np.empty(depth * _WORDS_PER_LEVEL, np.int64),
        np.zeros(n_rows * n_features * width),
    )
    work = _Work(
        frames,
        tables,
        np.empty(depth),
        down,
        up,
        np.ones(n_features),
        inverses,
        np.full(n_features, -1),
    )
    trees = Router(forest.nodes.view(np.uint32), forest.layout, forest.pool)
    _explain(trees, stand.starts, stand.shares, stand.values, X, rules, work, out)
    step = size * n_features * width
    blocks = (
        out[top : top + step].reshape(n_features, width, -1) for top in range(0, len(out), step)
    )
    return np.concatenate([block.transpose(2, 0, 1) for block in blocks])
