"""What a model asks of its members, whatever they are."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from skforest_ext.data.schema import Schema
from skforest_ext.data.targets import Outputs
from skforest_ext.trees.packed.forest import moments_about


class Inputs:
    """X as a model has read it: `table` for its members, and `matrix` as checked numbers."""

    def __init__(self, table: Any, make_matrix: Callable[[Any], Any]) -> None:
        self.table, self._make_matrix = table, make_matrix

    @cached_property
    def matrix(self) -> Any:
        return self._make_matrix(self.table)

    @property
    def all_rows(self) -> np.ndarray:
        return np.arange(self.table.shape[0], dtype=np.int32)


@dataclass(frozen=True, eq=False)
class Members(ABC):
    """Values come as `(n_rows, outputs.width)`. With `hard`, each member casts one vote."""

    template: Any  # unfitted, with the parameters of the last fit
    schema: Schema
    outputs: Outputs
    features: list[np.ndarray] | None  # the columns that each member got, unless all got all
    fitted: Any

    seconds_per_row: ClassVar[float]  # roughly, for one member

    def __len__(self) -> int:
        return len(self.fitted)

    def features_of(self, number: int) -> np.ndarray:
        everything = np.arange(self.schema.n_features, dtype=np.int32)
        return self.features[number] if self.features else everything

    def template_of(self, number: int) -> Any:
        return self.template

    def used_features(self, number: int) -> np.ndarray:
        """Whether the member may depend on each feature."""
        return np.ones(self.schema.n_features, bool)

    def as_trees(self) -> Any:
        raise AttributeError(
            f"This needs trees, but the members are {type(self.template).__name__}."
        )

    def has_decisions(self) -> bool:
        """Whether each has a `decision_function` for all the classes."""
        return False

    def moments(self, X: Inputs, n_jobs: int | None) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the standard deviation of the members' predictions."""
        return moments_of(self.predict_one(n, X, X.all_rows, False) for n in range(len(self)))

    @abstractmethod
    def read(self, X: Any, owner: str) -> Any:
        """X as the members take it."""

    @abstractmethod
    def numbers(self, table: Any, has_trend: bool) -> Any:
        """What `read` returned, as the numbers that `fit` drew its bags and trends from."""

    @abstractmethod
    def predict(self, X: Inputs, hard: bool, n_jobs: int | None) -> np.ndarray:
        """The mean of the members' values."""

    @abstractmethod
    def predict_one(self, number: int, X: Inputs, rows: np.ndarray, hard: bool) -> np.ndarray: ...

    @abstractmethod
    def predict_shuffled(
        self,
        number: int,
        X: Inputs,
        rows: np.ndarray,
        groups: list[list[int]],
        order: np.ndarray,
        hard: bool,
    ) -> np.ndarray:
        """As `predict_one` with each group of columns in turn put in `order`, one after another.

        Trees may give just the numbers of certain classes.
        """

    @abstractmethod
    def estimator(self, number: int, seed: int | None) -> Any:
        """One member, as a fitted scikit-learn estimator."""

    @abstractmethod
    def replaced_by(self, estimators: list[Any]) -> Self: ...

    @abstractmethod
    def gathered(self, picks: list[tuple[Any, int]], schema: Schema, outputs: Outputs) -> Self:
        """Members by their owner and number, put on these levels and classes: select, or merge."""

    @abstractmethod
    def state(self) -> tuple[Any, dict[str, Any]]:
        """To store: the packed trees, if any, and what only the user's classes can vouch for."""


def gathered_features(picks: list[tuple[Members, int]]) -> list[np.ndarray] | None:
    has_any = any(owner.features for owner, _ in picks)
    return [owner.features_of(number) for owner, number in picks] if has_any else None


def moments_of(members: Iterator[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    first, count = next(members), 1
    sums, squares = np.zeros((2, *first.shape))
    for gaps in (values - first for values in members):
        sums, squares, count = sums + gaps, squares + gaps**2, count + 1
    return moments_about(first, sums, squares, count)
