"""Members that are trees, in a packed forest."""

import dataclasses
import itertools
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import clone

from skforest_ext.data.schema import Schema
from skforest_ext.data.tables import shuffled_tables
from skforest_ext.data.targets import Outputs
from skforest_ext.model.members.base import Inputs, Members, gathered_features
from skforest_ext.model.members.sklearn_trees import (
    check_reads_alike,
    pack_sklearn_trees,
    rebuild_tree,
)
from skforest_ext.trees.native.parameters import narrowed, template_of, tree_to_state
from skforest_ext.trees.packed.codec import forest_to_state, squeeze
from skforest_ext.trees.packed.forest import PackedForest, PackedTree, Shape, join_trees
from skforest_ext.trees.packed.nodes import used_features
from skforest_ext.trees.packed.shrinkage import shrunk_values, with_shrinkage
from skforest_ext.trees.packed.shuffled import find_shuffled_leaves
from skforest_ext.trees.packed.unpacked import UnpackedTree, pack_tree, unpack_tree


def shape_of(schema: Schema, outputs: Outputs, needs_float64: bool) -> Shape:
    has_subsets = bool(schema.subsets)
    return Shape(schema.n_features, outputs.count, outputs.n_classes, needs_float64, has_subsets)


@dataclass(frozen=True, eq=False)
class TreeMembers(Members):
    fitted: PackedForest
    templates: list[Any]  # what each tree was grown from

    seconds_per_row = 20e-9

    def template_of(self, number: int) -> Any:
        return self.templates[number]

    def as_trees(self) -> Self:
        return self

    def strength_of(self, number: int) -> float:
        return float(self.fitted.shrunk.strengths[number]) if self.fitted.shrunk else 0.0

    def unpacked(self, number: int) -> UnpackedTree:
        """With the values that it predicts."""
        packed, shape = self.fitted[number], self.fitted.shape
        tree, strength = unpack_tree(packed, shape), self.strength_of(number)
        return tree._replace(values=shrunk_values(packed, shape, strength)) if strength else tree

    def used_features(self, number: int) -> np.ndarray:
        return used_features(self.fitted[number].nodes, self.fitted.layout, self.schema.n_features)

    def importances(self) -> np.ndarray:
        """Each feature's share of the decrease in impurity, averaged over the trees."""
        totals = np.zeros(self.schema.n_features)
        for tree in map(self.unpacked, range(len(self))):
            gains = np.bincount(tree.features, np.maximum(tree.gains(), 0), len(totals))
            totals += gains / (gains.sum() or 1.0)
        return totals / (totals.sum() or 1.0)

    def moments(self, X: Inputs, n_jobs: int | None) -> tuple[np.ndarray, np.ndarray]:
        return self.fitted.moments(X.table, n_jobs)

    def read(self, X: Any, owner: str) -> Any:
        return self.schema.encode(X, owner)

    def numbers(self, table: Any, has_trend: bool) -> Any:
        return table

    def predict(self, X: Inputs, hard: bool, n_jobs: int | None) -> np.ndarray:
        return self.fitted.predict(X.table, hard, n_jobs)

    def predict_one(self, number: int, X: Inputs, rows: np.ndarray, hard: bool) -> np.ndarray:
        leaves = self.fitted[number].find_leaves(self.fitted.shape, X.matrix, rows)
        return self.fitted.values_at(number, leaves, hard)

    def predict_shuffled(
        self,
        number: int,
        X: Inputs,
        rows: np.ndarray,
        groups: list[list[int]],
        order: np.ndarray,
        hard: bool,
    ) -> np.ndarray:
        tree, shape, is_used = self.fitted[number], self.fitted.shape, self.used_features(number)
        matters, table = np.array([is_used[columns].any() for columns in groups]), X.matrix[rows]
        felt = [[], *itertools.compress(groups, matters)]
        if sparse.issparse(table):
            tables, everyone = shuffled_tables(table, felt, order), X.all_rows[: len(rows)]
            leaves = np.array([tree.find_leaves(shape, own, everyone) for own in tables])
        else:
            leaves = find_shuffled_leaves(tree, shape, table, felt, order)
        return self.fitted.values_at(number, leaves[matters.cumsum() * matters].ravel(), hard, True)

    def estimator(self, number: int, seed: int | None) -> Any:
        columns = self.features_of(number)
        template = narrowed(clone(self.templates[number]), columns, self.schema.n_features)
        if seed is not None:
            template.random_state = seed % 2**32
        return rebuild_tree(self.unpacked(number), template, columns, self.schema, self.outputs)

    def replaced_by(self, estimators: list[Any]) -> Self:
        for tree in estimators:
            check_reads_alike(tree, self.schema)
        forest = pack_sklearn_trees(estimators, self.schema, self.outputs, self.fitted.shape)
        return dataclasses.replace(self, fitted=forest, templates=[*map(template_of, estimators)])

    def _aligned(self, number: int, schema: Schema, outputs: Outputs) -> PackedTree:
        """One tree, with these numbers for its levels and classes."""
        if self.schema == schema and self.outputs.has_classes_of(outputs):
            return self.fitted[number]
        tree = unpack_tree(self.fitted[number], self.fitted.shape)
        for column in self.schema.subsets:
            places = {level: code for code, level in enumerate(schema.levels[column])}
            codes = np.array([places[level] for level in self.schema.levels[column]])
            own = (node for node in tree.subsets if tree.features[node] == column)
            tree.subsets.update({node: codes[tree.subsets[node]] for node in own})
        if self.outputs.classes and outputs.classes:
            tree = tree.with_classes(self.outputs.classes, outputs.classes)
        shape = shape_of(schema, outputs, self.fitted.shape.needs_float64)  # joining widens it
        return pack_tree(tree, shape, self.fitted[number].shared)

    def gathered(self, picks: list[tuple[Any, int]], schema: Schema, outputs: Outputs) -> Self:
        trees = [owner._aligned(number, schema, outputs) for owner, number in picks]
        templates = [owner.templates[number] for owner, number in picks]
        strengths = np.array([owner.strength_of(number) for owner, number in picks])
        forest = with_shrinkage(join_trees(trees, shape_of(schema, outputs, False)), strengths)
        return type(self)(
            self.template, schema, outputs, gathered_features(picks), forest, templates
        )

    def state(self) -> tuple[Any, dict[str, Any]]:
        """Each run of trees that share a template has it once, with their number."""
        runs = ([*run] for _, run in itertools.groupby(self.templates, id))
        templates = [[tree_to_state(run[0]), len(run)] for run in runs]
        own = {"template": tree_to_state(self.template), "templates": templates}
        strengths = squeeze(np.array([*map(self.strength_of, range(len(self)))]))
        return forest_to_state(self.fitted) | {"strengths": strengths}, own
