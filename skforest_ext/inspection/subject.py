"""What is being inspected: one of the estimators, perhaps inside Pipelines and searches."""

from functools import cached_property
from typing import Any

from sklearn.utils.validation import check_is_fitted

from skforest_ext.ensemble.base import check_is_ours, fitted_model
from skforest_ext.model.model import Model
from skforest_ext.model_selection.calibration import OOBCalibratedClassifier
from skforest_ext.model_selection.wrappers import transform_by, transformers_of, unwrap
from skforest_ext.trees.native.parameters import is_tree
from skforest_ext.trees.packed.forest import PackedForest


class Subject:
    def __init__(self, given: Any, may_be_calibrated: bool = False) -> None:
        self.steps, self.estimator = unwrap(given)
        self.calibrator = None
        if isinstance(self.estimator, OOBCalibratedClassifier):
            if not may_be_calibrated:
                raise TypeError(
                    "This looks at the members, whose mean is not the calibrated probability. For "
                    "the forest before calibration, pass the OOBCalibratedClassifier's estimator_."
                )
            check_is_fitted(self.estimator)
            self.calibrator, (steps, self.estimator) = (
                self.estimator,
                unwrap(self.estimator.estimator_),
            )
            self.steps += steps
        self.owner = type(self.estimator).__name__
        check_is_ours(self.estimator)

    @cached_property
    def model(self) -> Model:
        return fitted_model(self.estimator)

    def transform(self, X: Any) -> Any:
        """X as it reaches the estimator."""
        return transform_by(self.steps, X)

    def trees(self, purpose: str) -> PackedForest:
        members = self.model.members
        if not is_tree(members.template):
            raise TypeError(
                f"{purpose} needs trees, but the members are {type(members.template).__name__}."
            )
        return members.as_trees().fitted

    @cached_property
    def feature_names(self) -> list[str]:
        """Of what reaches the estimator."""
        schema, names = self.model.schema, None
        for step in transformers_of(self.steps):
            try:
                names = step.get_feature_names_out(names)
            except AttributeError:  # it cannot say, but a later step may
                names = None
        if schema.names or names is None or len(names) != schema.n_features:
            return schema.names or [f"x{column}" for column in range(schema.n_features)]
        return [*map(str, names)]
