"""Members that are not trees, in a plain list."""

import dataclasses
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.utils import _safe_indexing
from sklearn.utils.parallel import Parallel, delayed

from skforest_ext.classes import align_shares, shares_by_output
from skforest_ext.data.schema import Schema
from skforest_ext.data.tables import shuffled_tables, take_columns
from skforest_ext.data.targets import Outputs
from skforest_ext.model.members.base import Inputs, Members, gathered_features
from skforest_ext.parallel import local_threads
from skforest_ext.sampling.hashing import content_matrix


def values_of(member: Any, X: Any, outputs: Outputs, hard: bool) -> np.ndarray:
    """Predictions, or probabilities on the ensemble's classes, some of which it may lack."""
    shape = X.shape[0], outputs.count
    if outputs.classes is None:
        return np.asarray(member.predict(X), np.float64).reshape(shape)
    if hard or not hasattr(member, "predict_proba"):
        pairs = zip(np.asarray(member.predict(X)).reshape(shape).T, outputs.classes, strict=True)
        shares, known = [own[:, None] == classes for own, classes in pairs], outputs.classes
    else:
        shares, known = shares_by_output(member.predict_proba(X), member.classes_, outputs.count)
    return align_shares(shares, known, outputs.classes)


class EstimatorMembers(Members):
    seconds_per_row = 2e-6

    def _columns_for(self, number: int, table: Any) -> Any:
        return take_columns(table, self.features[number] if self.features else None)

    def _values(self, number: int, table: Any, hard: bool) -> np.ndarray:
        return values_of(self.fitted[number], self._columns_for(number, table), self.outputs, hard)

    def _average(self, ask: Callable[[int], np.ndarray], n_jobs: int | None) -> np.ndarray:
        """Summed in the members' order."""
        parallel = Parallel(local_threads(n_jobs), "threading", return_as="generator")
        return np.asarray(sum(parallel(map(delayed(ask), range(len(self)))))) / len(self)

    def has_decisions(self) -> bool:
        return all(
            hasattr(member, "decision_function") and len(member.classes_) == self.outputs.width
            for member in self.fitted
        )

    def decisions(self, X: Inputs, n_jobs: int | None) -> np.ndarray:
        return self._average(
            lambda n: self.fitted[n].decision_function(self._columns_for(n, X.table)), n_jobs
        )

    def read(self, X: Any, owner: str) -> Any:
        return self.schema.align(X, owner)

    def numbers(self, table: Any, has_trend: bool) -> Any:
        return self.schema.encode(table, "the trend") if has_trend else content_matrix(table)

    def predict(self, X: Inputs, hard: bool, n_jobs: int | None) -> np.ndarray:
        return self._average(lambda number: self._values(number, X.table, hard), n_jobs)

    def predict_one(self, number: int, X: Inputs, rows: np.ndarray, hard: bool) -> np.ndarray:
        return self._values(number, _safe_indexing(X.table, rows), hard)

    def predict_shuffled(
        self,
        number: int,
        X: Inputs,
        rows: np.ndarray,
        groups: list[list[int]],
        order: np.ndarray,
        hard: bool,
    ) -> np.ndarray:
        tables = shuffled_tables(_safe_indexing(X.table, rows), groups, order)
        return np.concatenate([self._values(number, table, hard) for table in tables])

    def estimator(self, number: int, seed: int | None) -> Any:
        return self.fitted[number]

    def replaced_by(self, estimators: list[Any]) -> Self:
        return dataclasses.replace(self, fitted=estimators)

    def gathered(self, picks: list[tuple[Any, int]], schema: Schema, outputs: Outputs) -> Self:
        fitted = [owner.fitted[number] for owner, number in picks]
        return type(self)(self.template, schema, outputs, gathered_features(picks), fitted)

    def state(self) -> tuple[Any, dict[str, Any]]:
        return None, {"template": self.template, "estimators": self.fitted}
