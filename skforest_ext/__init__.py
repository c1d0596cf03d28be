"""Fast bagging and random forests for scikit-learn, with out-of-bag scores to trust."""

from skforest_ext.ensemble.bagging import OOBBaggingClassifier, OOBBaggingRegressor
from skforest_ext.ensemble.base import merge_forests
from skforest_ext.ensemble.forest import DecorrelatedForestClassifier, DecorrelatedForestRegressor
from skforest_ext.inspection.curve import oob_curve
from skforest_ext.inspection.diagnostics import forest_diagnostics
from skforest_ext.inspection.importance import oob_importance
from skforest_ext.inspection.variance import variance_decomposition
from skforest_ext.model_selection.out_of_fold import cross_validate_oof
from skforest_ext.model_selection.scorers import FoldAggregator, OOFScorer
from skforest_ext.model_selection.search import OOBSearchCV
from skforest_ext.model_selection.table import OOFTable

__version__ = "0.1.0"

__all__ = [
    "DecorrelatedForestClassifier",
    "DecorrelatedForestRegressor",
    "FoldAggregator",
    "OOBBaggingClassifier",
    "OOBBaggingRegressor",
    "OOBSearchCV",
    "OOFScorer",
    "OOFTable",
    "cross_validate_oof",
    "forest_diagnostics",
    "merge_forests",
    "oob_curve",
    "oob_importance",
    "variance_decomposition",
]
