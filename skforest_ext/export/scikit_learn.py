"""To and from scikit-learn's own fitted forests."""

import dataclasses
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.utils.validation import check_is_fitted

from skforest_ext.data.columns import LEVEL, NUMBER, parse
from skforest_ext.data.levels import as_level
from skforest_ext.data.schema import Schema
from skforest_ext.data.targets import Outputs
from skforest_ext.model.members.sklearn_trees import pack_sklearn_trees, table_of_levels
from skforest_ext.model.members.trees import TreeMembers, shape_of
from skforest_ext.model.model import Model
from skforest_ext.trees.native import bridge
from skforest_ext.trees.native.parameters import is_tree, template_of


def _is_misread(schema: Schema, column: int) -> bool:
    """Whether scikit-learn could take the column's own values for the numbers in the trees.

    It refuses plain text by itself, and then `encode` serves, unless other columns must stay
    levels.
    """
    if schema.kinds[column] != LEVEL:
        return True
    kinds = {parsed and parsed[0] for parsed in map(parse, schema.levels[column])}
    if column in schema.subsets:
        return bool(kinds - {None, NUMBER})
    return not schema.lookups[column].are_own_codes and (None not in kinds or bool(schema.subsets))


def _why_not_convertible(model: Model, subset_splits: bool) -> str | None:
    if not is_tree(model.members.template):
        return "its members are not trees"
    if model.hard:
        return 'scikit-learn\'s forests vote softly; fit with voting="soft"'
    if model.trends is not None:
        return "scikit-learn's forests have no linear trend; fit with trend=None"
    if model.schema.subsets and not subset_splits:
        return (
            f"column {model.schema.label(model.schema.subsets[0])} has subset splits, which SHAP, "
            "Treelite and skl2onnx ignore without an error. Use shap_values or to_onnx(), or fit "
            "with categorical_features=None; for scikit-learn alone, pass subset_splits=True"
        )
    for column in model.schema.kinds:
        if _is_misread(model.schema, column):
            return (
                f"scikit-learn would read column {model.schema.label(column)} as other numbers "
                "than the trees compare; fit again on encode(X), and convert that model"
            )
    if model.needs_float64:
        return (
            "a column needs float64, such as a timestamp or a long id, and scikit-learn's trees "
            "cast to float32; subtract an offset from that column, or cast X to float32, and fit "
            "again"
        )
    return None


def to_sklearn_forest(model: Model, parameters: dict[str, Any], subset_splits: bool) -> Any:
    """`parameters` are carried over where scikit-learn's forest has them."""
    from sklearn import ensemble  # slow to import, and needed nowhere else

    reason = _why_not_convertible(model, subset_splits)
    if reason:
        raise ValueError(f"This model cannot be converted faithfully: {reason}.")
    schema, outputs = model.schema, model.outputs
    # Each tree of a scikit-learn forest takes all the columns.
    widened = dataclasses.replace(model, members=dataclasses.replace(model.members, features=None))
    trees = [widened.estimator(number) for number in range(len(model))]
    forest = (
        ensemble.RandomForestClassifier() if outputs.classes else ensemble.RandomForestRegressor()
    )
    parameters = model.members.template.get_params() | parameters | {"n_estimators": len(model)}
    forest.set_params(
        **{name: parameters[name] for name in parameters.keys() & forest.get_params()}
    )
    forest.estimators_, forest.estimator_ = trees, clone(forest.estimator)
    forest.n_features_in_, forest.n_outputs_ = schema.n_features, outputs.count
    if schema.names:
        forest.feature_names_in_ = np.array(schema.names, object)
    if outputs.classes:
        forest.classes_ = outputs.one_or_all([labels.copy() for labels in outputs.classes])
        forest.n_classes_ = outputs.one_or_all([len(labels) for labels in outputs.classes])
    bridge.mark_categorical(forest, schema.subset_sizes)
    if schema.subsets:
        bridge.teach_levels(forest, table_of_levels(schema, range(schema.n_features), named=True))
        for tree in forest.estimators_:  # the forest hands them codes
            bridge.mark_categorical(tree, schema.subset_sizes)
    return forest


def from_sklearn_forest(forest: Any, classify: bool) -> Model:
    from sklearn import ensemble

    task = "Classifier" if classify else "Regressor"
    known = [f"{family}{task}" for family in ("RandomForest", "ExtraTrees", "Bagging")]
    if type(forest) not in [getattr(ensemble, name) for name in known]:
        raise ValueError(
            f"Only a fitted {' or '.join(known)} can be converted, not {type(forest).__name__}."
        )
    check_is_fitted(forest)
    trees, names = list(forest.estimators_), getattr(forest, "feature_names_in_", None)
    levels = {
        column: [*map(as_level, values)] for column, values in bridge.learnt_levels(forest).items()
    }
    if not levels and any(getattr(tree, "is_categorical_", None) is not None for tree in trees):
        raise ValueError("Bagged trees that each number their own levels cannot be converted.")
    schema = Schema(
        int(forest.n_features_in_),
        None if names is None else [*map(str, names)],
        dict.fromkeys(levels, LEVEL),
        levels,
        list(levels),
    )
    n_outputs, classes = int(getattr(trees[0], "n_outputs_", 1)), None
    if is_classifier(forest):
        classes = [
            np.array(labels) for labels in (forest.classes_ if n_outputs > 1 else [forest.classes_])
        ]
    outputs, features = Outputs(n_outputs, classes), None
    if hasattr(forest, "estimators_features_") and (
        forest.bootstrap_features or len(forest.estimators_features_[0]) < schema.n_features
    ):
        features = [np.array(own, np.int32) for own in forest.estimators_features_]
    packed = pack_sklearn_trees(trees, schema, outputs, shape_of(schema, outputs, False), features)
    templates = [*map(template_of, trees)]
    template = clone(templates[0]).set_params(random_state=None)
    members = TreeMembers(template, schema, outputs, features, packed, templates)
    return Model(members, "sklearn", False, False, why_no_oob="it was made by from_sklearn")
