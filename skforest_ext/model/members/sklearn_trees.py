"""Members as scikit-learn's fitted trees, and such trees as members."""

from collections.abc import Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils.validation import check_is_fitted

from skforest_ext.data.levels import as_level
from skforest_ext.data.schema import Schema
from skforest_ext.data.targets import Outputs
from skforest_ext.trees.grower.rules import features_per_split
from skforest_ext.trees.native import bridge
from skforest_ext.trees.packed.forest import NO_VALUES, PackedForest, PackedTree, Shape, join_trees
from skforest_ext.trees.packed.unpacked import UnpackedTree, pack_tree, unpack_tree


def check_sklearn_holds(schema: Schema) -> None:
    for column in schema.subsets:
        levels = schema.levels[column]
        is_mixed = len({isinstance(level, str) for level in levels}) > 1
        if is_mixed or len(levels) > bridge.MAX_SKLEARN_LEVELS:
            raise ValueError(
                f"Column {schema.label(column)} has subset splits, which scikit-learn's trees "
                f"cannot hold past {bridge.MAX_SKLEARN_LEVELS} levels, or if those mix numbers "
                "and words. Fit with categorical_features=None to use its levels as ordered codes."
            )


def table_of_levels(schema: Schema, columns: Sequence[int], named: bool) -> Any:
    """A small table with every level in it, from which scikit-learn learns our codes."""
    n_rows = int(schema.subset_sizes.max())
    values = [
        (schema.levels[column] * n_rows)[:n_rows] if column in schema.subsets else [0.0] * n_rows
        for column in columns
    ]
    backend = nw.dependencies.get_pandas() or nw.dependencies.get_polars()
    if named and schema.names and backend:
        return backend.DataFrame(dict(zip(schema.names, values, strict=True)))
    has_text = any(isinstance(level, str) for own in values for level in own)
    return np.array(values, object if has_text else None).T


def rebuild_tree(
    tree: UnpackedTree, template: Any, columns: np.ndarray, schema: Schema, outputs: Outputs
) -> Any:
    """`template`, fitted, for a table of `columns` alone."""
    check_sklearn_holds(schema)
    places, n_levels = np.zeros(schema.n_features, np.int64), schema.subset_sizes[columns]
    places[columns] = np.arange(len(columns))
    if tree.criterion != "custom":
        template.criterion = tree.criterion
    sizes = [*map(len, outputs.classes or [])] or [1] * outputs.count
    estimator = bridge.to_sklearn_tree(
        tree._replace(features=places[tree.features]), template, sizes, n_levels
    )
    estimator.max_features_ = features_per_split(template.max_features, len(columns))
    if n_levels.any():
        bridge.teach_levels(estimator, table_of_levels(schema, columns.tolist(), named=False))
    return estimator


def _labels_of(estimator: Any, outputs: Outputs) -> list[np.ndarray]:
    """A forest's tree numbers its classes; a tree fitted alone has the labels themselves."""
    labels, known = [], estimator.classes_ if outputs.count > 1 else [estimator.classes_]
    for own, classes in zip(known, outputs.classes or [], strict=True):
        labels.append(classes if own.tolist() == list(range(len(classes))) else own)
        if not set(labels[-1].tolist()) <= set(classes.tolist()):
            raise ValueError(f"A tree has the classes {own}, but the ensemble has {classes}.")
    return labels


def _pack_faithfully(tree: UnpackedTree, shape: Shape, shared: np.ndarray) -> PackedTree:
    """The impurities of a tree that was shrunk do not follow from its leaves, so they are kept."""
    packed = pack_tree(tree, shape, shared)
    if np.isclose(unpack_tree(packed, shape).impurities[0], tree.impurities[0], 1e-6, 0):
        return packed
    return pack_tree(tree._replace(pools_leaves=False), shape, shared)


def pack_sklearn_trees(
    estimators: Sequence[Any],
    schema: Schema,
    outputs: Outputs,
    shape: Shape,
    features: list[np.ndarray] | None = None,
) -> PackedForest:
    trees = []
    for number, estimator in enumerate(estimators):
        if not bridge.is_plain_tree(estimator):
            raise ValueError(
                f"Only scikit-learn's own trees can be packed, not {type(estimator).__name__}."
            )
        check_is_fitted(estimator)
        columns = np.arange(schema.n_features) if features is None else features[number]
        found = (estimator.n_features_in_, estimator.n_outputs_, hasattr(estimator, "classes_"))
        if found != (len(columns), outputs.count, outputs.classes is not None):
            raise ValueError(
                "A tree differs from the ensemble in its features, its outputs or its task."
            )
        tree = bridge.from_sklearn_tree(
            estimator, schema.subset_sizes[columns] if schema.subsets else None
        )
        tree = tree._replace(features=columns[np.maximum(tree.features, 0)])
        if outputs.classes:
            tree = tree.with_classes(_labels_of(estimator, outputs), outputs.classes)
        trees.append(tree)
    shared = NO_VALUES
    if shape.width == 1 and not shape.n_classes:
        shared = np.unique(
            np.concatenate([t.values[(t.left < 0) & (t.impurities == 0), 0] for t in trees])
        )
    return join_trees([_pack_faithfully(tree, shape, shared) for tree in trees], shape)


def check_reads_alike(tree: Any, schema: Schema) -> None:
    names = list(getattr(tree, "feature_names_in_", []))
    if names and schema.names and names != schema.names:
        raise ValueError(f"A tree has the features {names}, but the ensemble has {schema.names}.")
    levels = {c: [*map(as_level, own)] for c, own in bridge.learnt_levels(tree).items()}
    if levels != {column: schema.levels[column] for column in schema.subsets}:
        raise ValueError(
            "A tree has other categorical levels than the ensemble. To align them, use "
            "merge_forests or `estimators_ += other.estimators_`."
        )
