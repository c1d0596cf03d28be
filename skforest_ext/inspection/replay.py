"""A fitted model with its training data again, from which to redo its out-of-bag predictions."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from skforest_ext.data.targets import read_targets
from skforest_ext.inspection.subject import Subject
from skforest_ext.jit.gate import require
from skforest_ext.model.oob import Tally
from skforest_ext.model_selection.leaks import refuse_steps_that_learn_from_y
from skforest_ext.model_selection.wrappers import inexactness
from skforest_ext.parallel import count_threads, stream_in_threads
from skforest_ext.sampling.hashing import checksum, hash_rows
from skforest_ext.scoring import as_scorer

# How far inexact steps may move the out-of-bag predictions, as a share of their variance.
_LEAST_GAP, _GAP_PER_SLACK = 0.02, 10


class Replay:
    def __init__(self, subject: Subject, X: Any, y: Any) -> None:
        self.model = model = subject.model
        owner, self._n_jobs = subject.owner, subject.estimator.n_jobs
        if model.bags is None:
            raise ValueError(f"This {owner} does not know its out-of-bag rows: {model.why_no_oob}.")
        refuse_steps_that_learn_from_y(subject.steps, X, y)
        self.bags, self.weights = model.bags, model.bags.weights
        self.X = model.read(subject.transform(X), owner)
        self.n_rows = self.X.table.shape[0]
        self.targets = read_targets(y, self.n_rows, model.outputs.classes is not None, owner)
        is_same = checksum(hash_rows(self.X.matrix, self.targets)) == self.bags.fingerprint
        slack = 0.0 if is_same else inexactness(subject.steps, X, y)
        if not (is_same or (slack and self._gives_the_stored_figures(slack))):
            advice = " To tell that after a step such as PCA, the model needs its oob_score."
            raise ValueError(
                "X and y must be the training data of this model, with the rows in the same order."
                + advice * bool(slack and not model.oob)
            )
        require(len(self.bags.sampler.row_units) == self.n_rows, "stored bags' rows")
        require(self.targets.outputs.width == model.outputs.width, "stored classes")

    def _gives_the_stored_figures(self, slack: float) -> bool:
        """A step's `transform` need not repeat its `fit_transform` exactly; PCA's does not."""
        model, oob = self.model, self.model.oob
        if oob is None or oob.values.shape != (self.n_rows, self.targets.outputs.width):
            return False
        rows = np.flatnonzero(oob.counts)
        stored, again = Tally(self.targets, self.weights), Tally(self.targets, self.weights)
        stored.add(rows, oob.values[rows])
        scorer = None if model.oob_scoring is None else as_scorer(model.oob_scoring)
        if not np.allclose(stored.score(scorer), oob.score, 1e-9, 1e-12, equal_nan=True):
            return False
        for own, values in self.predictions(model.hard):
            again.add(own, values)
        gap = np.mean((again.means(rows) - oob.values[rows]) ** 2)
        return bool(
            gap <= min(_LEAST_GAP + _GAP_PER_SLACK * slack, 1) * oob.values[rows].var(axis=0).mean()
        )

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
