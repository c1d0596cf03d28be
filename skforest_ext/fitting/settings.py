"""An estimator's parameters, as fitting needs them."""

from typing import Any, NamedTuple

from skforest_ext.trees.grower.rules import is_covered
from skforest_ext.trees.native.parameters import is_tree


class Sampling(NamedTuple):
    """The parameters that decide which rows are drawn."""

    max_samples: Any
    replace: bool
    class_weight: Any


class Settings(NamedTuple):
    owner: str
    classify: bool
    template: Any
    n_estimators: int | str
    sampling: Sampling
    balance_each_bag: bool
    features_per_member: Any
    bootstrap_features: bool
    tune_max_features: bool
    shrinkage: float | str
    engine: str
    hard: bool
    has_trend: bool
    categorical_features: Any
    oob_score: Any
    root_seed: int
    n_jobs: int | None

    def uses_grower(self, n_outputs: int) -> bool:
        """Whether this package's own grower will grow the members."""
        is_possible = is_tree(self.template) and is_covered(self.template, n_outputs)
        return is_possible and self.engine == "auto"
