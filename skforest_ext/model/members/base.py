"""The fitted members of an ensemble: packed trees, or a list of any other estimators."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing
from sklearn.utils.parallel import Parallel, delayed

from skforest_ext.data.tables import take_columns
from skforest_ext.data.targets import Outputs
from skforest_ext.parallel import local_threads
from skforest_ext.trees.packed.forest import PackedForest
from skforest_ext.trees.packed.nodes import decode_nodes
from skforest_ext.trees.packed.unpacked import UnpackedTree, unpack_tree


@dataclass(frozen=True, eq=False)
class TreeMembers:
    template: Any
    features: list[np.ndarray] | None  # the columns that each member got, unless all got all
    fitted: PackedForest
    templates: list[Any]  # what each tree was grown from; `template` is that of the last fit

    def predict(self, X: Any, hard: bool, n_jobs: int | None) -> np.ndarray:
        return self.fitted.predict(X, hard, n_jobs)

    def predict_one(self, number: int, X: Any, rows: np.ndarray, hard: bool) -> np.ndarray:
        return self.fitted[number].predict(self.fitted.shape, X, rows, hard)

    def unpacked(self, number: int) -> UnpackedTree:
        return unpack_tree(self.fitted[number], self.fitted.shape)

    def used_features(self, number: int) -> np.ndarray:
        """Whether the tree splits on each feature."""
        fields = decode_nodes(self.fitted[number].nodes, self.fitted.layout)
        return np.bincount(fields.features, fields.children, self.fitted.shape.n_features) > 0

    def importances(self) -> np.ndarray:
        """Each feature's share of the decrease in impurity, averaged over the trees."""
        totals = np.zeros(self.fitted.shape.n_features)
        for tree in map(self.unpacked, range(len(self.fitted))):
            gains = np.bincount(tree.features, np.maximum(tree.gains(), 0), len(totals))
            totals += gains / (gains.sum() or 1.0)
        return totals / (totals.sum() or 1.0)


@dataclass(frozen=True, eq=False)
class EstimatorMembers:
    template: Any
    features: list[np.ndarray] | None
    fitted: list[Any]
    outputs: Outputs

    @staticmethod
    def values_of(member: Any, X: Any, outputs: Outputs, hard: bool) -> np.ndarray:
        """Predictions, or probabilities on the ensemble's classes, some of which it may lack."""
        n_rows = X.shape[0]
        if outputs.classes is None:
            return np.asarray(member.predict(X), np.float64).reshape(n_rows, outputs.count)
        values = np.zeros((n_rows, outputs.count, outputs.n_classes))
        if hard or not hasattr(member, "predict_proba"):
            predicted = np.asarray(member.predict(X)).reshape(n_rows, outputs.count)
            for output, classes in enumerate(outputs.classes):
                values[
                    np.arange(n_rows), output, np.searchsorted(classes, predicted[:, output])
                ] = 1
            return values.reshape(n_rows, -1)
        shares, known = member.predict_proba(X), member.classes_
        if outputs.count == 1:
            shares, known = [shares], [known]
        elif not isinstance(shares, list):  # multilabel: a column for each label's positive class
            shares, known = (
                [np.c_[1 - share, share] for share in shares.T],
                [[0, 1]] * outputs.count,
            )
        for output, classes in enumerate(outputs.classes):
            is_known = np.isin(known[output], classes)
            columns = np.searchsorted(classes, np.asarray(known[output])[is_known])
            values[:, output, columns] = shares[output][:, is_known]
        return values.reshape(n_rows, -1)

    def _columns_for(self, number: int, X: Any) -> Any:
        return take_columns(X, self.features[number] if self.features else None)

    def average(
        self, respond: Callable[[Any, Any], np.ndarray], X: Any, n_jobs: int | None
    ) -> np.ndarray:
        """The mean of `respond(member, its columns of X)`, summed in the members' order."""

        def ask(number: int) -> np.ndarray:
            return respond(self.fitted[number], self._columns_for(number, X))

        parallel = Parallel(local_threads(n_jobs), "threading", return_as="generator")
        responses = parallel(map(delayed(ask), range(len(self.fitted))))
        return np.asarray(sum(responses)) / len(self.fitted)

    def predict(self, X: Any, hard: bool, n_jobs: int | None) -> np.ndarray:
        return self.average(
            lambda member, X: self.values_of(member, X, self.outputs, hard), X, n_jobs
        )

    def predict_one(self, number: int, X: Any, rows: np.ndarray, hard: bool) -> np.ndarray:
        X = self._columns_for(number, _safe_indexing(X, rows))
        return self.values_of(self.fitted[number], X, self.outputs, hard)


Members = TreeMembers | EstimatorMembers
