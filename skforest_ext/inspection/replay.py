"""A fitted model with its training data again, from which to redo its out-of-bag predictions."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from skforest_ext.data.targets import read_targets
from skforest_ext.ensemble.base import fitted_model
from skforest_ext.jit.gate import require
from skforest_ext.parallel import count_threads, stream_in_threads
from skforest_ext.sampling.hashing import checksum, hash_rows


class Replay:
    def __init__(self, estimator: Any, X: Any, y: Any) -> None:
        self.model, owner = fitted_model(estimator), type(estimator).__name__
        model = self.model
        if model.bags is None:
            raise ValueError(f"This {owner} does not know its out-of-bag rows: {model.why_no_oob}.")
        self.bags, self.weights, self._n_jobs = model.bags, model.bags.weights, estimator.n_jobs
        self.X = model.read(X, owner)
        self.n_rows = self.X.table.shape[0]
        self.targets = read_targets(y, self.n_rows, model.outputs.classes is not None, owner)
        if checksum(hash_rows(self.X.matrix, self.targets)) != self.bags.fingerprint:
            raise ValueError(
                "X and y must be the training data of this model, with the rows in the same order."
            )
        require(len(self.bags.sampler.row_units) == self.n_rows, "stored bags' rows")
        require(self.targets.outputs.width == model.outputs.width, "stored classes")

    def out_of_bag(self, number: int) -> np.ndarray:
        sampler = self.bags.sampler
        if not sampler.leaves_units_out:
            raise ValueError("No row is out of bag, as with bootstrap=False on all rows.")
        return sampler.out_of_bag(sampler.draw(int(self.bags.seeds[number])))

    def count_threads(self, n_passes: int) -> int:
        """For so many passes of each member over its rows."""
        seconds = self.model.members.seconds_per_row * self.n_rows * len(self.model)
        return count_threads(self._n_jobs, seconds * n_passes, 2 * len(self.model) * n_passes)

    def predictions(self, hard: bool) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each member's out-of-bag rows, and its values for them."""

        def predict(number: int) -> tuple[np.ndarray, np.ndarray]:
            rows = self.out_of_bag(number)
            if not len(rows):
                return rows, np.empty((0, self.model.outputs.width))
            return rows, self.model.predict_member(number, self.X, rows, hard)

        return stream_in_threads(predict, range(len(self.model)), self.count_threads(1))

    def weights_of(self, rows: np.ndarray) -> np.ndarray:
        return np.ones(len(rows)) if self.weights is None else self.weights[rows]
