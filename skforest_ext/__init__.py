"""Fast bagging and random forests for scikit-learn, with out-of-bag scores to trust."""

from skforest_ext.ensemble.bagging import OOBBaggingClassifier, OOBBaggingRegressor
from skforest_ext.ensemble.base import merge_forests
from skforest_ext.ensemble.forest import DecorrelatedForestClassifier, DecorrelatedForestRegressor
from skforest_ext.inspection.curve import OOBCurve, oob_curve
from skforest_ext.inspection.diagnostics import ForestDiagnostics, forest_diagnostics
from skforest_ext.inspection.effects.dependence import PartialDependence, partial_dependence
from skforest_ext.inspection.effects.shap import ShapValues, shap_values
from skforest_ext.inspection.importance import OOBImportance, oob_importance
from skforest_ext.inspection.proximity import proximity
from skforest_ext.inspection.quantiles import oob_quantiles
from skforest_ext.inspection.variance import VarianceDecomposition, variance_decomposition
from skforest_ext.model_selection.calibration import OOBCalibratedClassifier
from skforest_ext.model_selection.out_of_fold import cross_validate_oof
from skforest_ext.model_selection.scorers import FoldAggregator, OOFScorer
from skforest_ext.model_selection.search import OOBSearchCV
from skforest_ext.model_selection.summary import Comparison, CVSummary, MetricSummary
from skforest_ext.model_selection.table import Coverage, OOFTable
from skforest_ext.model_selection.table.paired import compare_oof
from skforest_ext.model_selection.table.procedures import OOFComparison, ProcedureSummary

__version__ = "0.2.0"

__all__ = [
    "CVSummary",
    "Comparison",
    "Coverage",
    "DecorrelatedForestClassifier",
    "DecorrelatedForestRegressor",
    "FoldAggregator",
    "ForestDiagnostics",
    "MetricSummary",
    "OOBBaggingClassifier",
    "OOBBaggingRegressor",
    "OOBCalibratedClassifier",
    "OOBCurve",
    "OOBImportance",
    "OOBSearchCV",
    "OOFComparison",
    "OOFScorer",
    "OOFTable",
    "PartialDependence",
    "ProcedureSummary",
    "ShapValues",
    "VarianceDecomposition",
    "compare_oof",
    "cross_validate_oof",
    "forest_diagnostics",
    "merge_forests",
    "oob_curve",
    "oob_importance",
    "oob_quantiles",
    "partial_dependence",
    "proximity",
    "shap_values",
    "variance_decomposition",
]
