"""An estimator's parameters, as fitting needs them."""

from typing import Any, NamedTuple

from skforest_ext.fitting.training_set import Sampling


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
    engine: str
    hard: bool
    has_trend: bool
    categorical_features: Any
    oob_score: Any
    root_seed: int
    n_jobs: int | None
