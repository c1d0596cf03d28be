"""Checking y, and turning the members' numbers back into the user's labels and shapes."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import check_array
from sklearn.utils.multiclass import check_classification_targets

from skforest_ext.checks import as_labels, is_missing, number_labels
from skforest_ext.jit.gate import admit_count, require
from skforest_ext.scoring import Predictions

MAX_CLASSES = 10_000


@dataclass(frozen=True, eq=False)
class Outputs:
    """What a model predicts. Its values are `(n_rows, width)`: by output, then by class."""

    count: int
    classes: list[np.ndarray] | None  # by output; None for regression

    def __post_init__(self) -> None:
        admit_count(self.count, "outputs", 1, 2**31)
        if self.classes is not None:
            require(len(self.classes) == self.count, "classes")
            require(all(own.ndim == 1 and len(own) for own in self.classes), "classes")
            require(all(np.all(own[1:] > own[:-1]) for own in self.classes), "classes")

    @property
    def n_classes(self) -> int:
        """The most of any output; 0 for regression."""
        return max(map(len, self.classes)) if self.classes else 0

    @property
    def width(self) -> int:
        return self.count * max(self.n_classes, 1)

    def one_or_all(self, by_output: list[Any]) -> Any:
        return by_output[0] if self.count == 1 else by_output

    def has_classes_of(self, other: Outputs) -> bool:
        mine, theirs = ([labels.tolist() for labels in o.classes or []] for o in (self, other))
        return self.count == other.count and mine == theirs

    def shares(self, values: np.ndarray) -> list[np.ndarray]:
        """The class probabilities of each output."""
        if self.count == 1:
            return [values]
        by_output = values.reshape(len(values), self.count, -1)
        return [by_output[:, i, : len(labels)] for i, labels in enumerate(self.classes or [])]

    def named_columns(self) -> dict[int, Any]:
        """The columns of the values that mean something: classes, outputs, or pairs of both."""
        if self.classes is None:
            return {output: output for output in range(self.count)}
        return {
            output * self.n_classes + place: label if self.count == 1 else (output, label)
            for output, labels in enumerate(self.classes)
            for place, label in enumerate(labels.tolist())
        }

    def shown(self, values: np.ndarray) -> np.ndarray:
        """With only those columns on the last axis; in a regression of one output, without it."""
        if self.classes is None and self.count == 1:
            return values[..., 0]
        columns = list(self.named_columns())
        return values if len(columns) == self.width else values[..., columns]

    def shown_quantiles(self, values: np.ndarray, are_several: bool) -> np.ndarray:
        """Without the axis of a lone output, or of a quantile that was given as a number."""
        return values[:, 0 if self.count == 1 else slice(None), slice(None) if are_several else 0]

    def ideal_values(self, numbers: np.ndarray) -> np.ndarray:
        """What a model without error would give for these targets."""
        if self.classes is None:
            return numbers
        return (numbers[:, :, None] == np.arange(self.n_classes)).reshape(len(numbers), -1) * 1.0

    def predicted(self, values: np.ndarray) -> np.ndarray:
        if self.classes is None:
            return values[:, 0] if self.count == 1 else values
        pairs = zip(self.classes, self.shares(values), strict=True)
        labels = [classes.take(shares.argmax(axis=1)) for classes, shares in pairs]
        return labels[0] if self.count == 1 else np.column_stack(labels)

    def predictions(self, values: np.ndarray) -> Predictions:
        if self.classes is None:
            return Predictions(self.predicted(values))
        return Predictions(
            self.predicted(values),
            self.one_or_all(self.classes),
            self.one_or_all(self.shares(values)),
        )


@dataclass(frozen=True, eq=False)
class Targets:
    outputs: Outputs
    given: np.ndarray  # the user's labels, in the user's shape
    numbers: np.ndarray  # float64, (n_rows, n_outputs); classes are numbered from 0


def read_targets(y: Any, n_rows: int, classify: bool, owner: str) -> Targets:
    if y is None:
        raise ValueError(
            f"This {owner} estimator requires y to be passed, but the target y is None."
        )
    if sparse.issparse(y):
        raise ValueError("sparse multilabel-indicator for y is not supported.")
    y = as_labels(y)  # scikit-learn's own check would make floats of nullable types
    if y.dtype == object and is_missing(y).any():
        raise ValueError("Input y contains NaN.")
    is_plain = y.ndim == 1 and y.size and y.dtype.kind in "fiub"
    if not (is_plain and np.isfinite(y).all()):
        y = check_array(y, ensure_2d=False, dtype=None if classify else np.float64, input_name="y")
    if y.ndim == 0 or len(y) != n_rows:
        raise ValueError(
            "Found input variables with inconsistent numbers of samples: "
            f"{[n_rows, y.size if y.ndim == 0 else len(y)]}"
        )
    if y.shape[1:] == (1,):
        warnings.warn(
            "A column-vector y was passed when a 1d array was expected. Please change the "
            "shape of y to (n_samples,), for example using ravel().",
            DataConversionWarning,
            stacklevel=4,
        )
        y = y[:, 0]
    table = y.reshape(n_rows, -1)
    if not classify:
        numbers = np.ascontiguousarray(table, np.float64)
        return Targets(Outputs(table.shape[1], None), numbers.reshape(y.shape), numbers)
    classes, codes = zip(*(number_labels(column, "y") for column in table.T), strict=True)
    if y.dtype.kind not in "iubU":
        for column in table.T:
            check_classification_targets(as_labels(column))
    if max(map(len, classes)) > MAX_CLASSES:
        raise ValueError(f"y has {max(map(len, classes)):,} classes; the limit is {MAX_CLASSES:,}.")
    return Targets(
        Outputs(len(classes), list(classes)), y, np.column_stack(codes).astype(np.float64)
    )
