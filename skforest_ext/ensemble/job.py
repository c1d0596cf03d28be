"""Fitting members in parallel, from drawing the bag to predicting its out-of-bag rows."""

import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import joblib
import numpy as np
from joblib.parallel import get_active_backend
from sklearn.utils import parallel as sklearn_parallel

from skforest_ext.ensemble.bootstrap import Bootstrap, draw_features
from skforest_ext.ensemble.learners import Learner, OtherLearner
from skforest_ext.ensemble.oob import Tally
from skforest_ext.ensemble.training_set import balancing_factors
from skforest_ext.ensemble.trend import TrendDesign, average_trends
from skforest_ext.jit.gate import FINITE, admit
from skforest_ext.magnitudes import multiply_weights
from skforest_ext.parallel import count_threads, even_spans, stream_in_threads

# How long a task in another process should take, to outweigh the cost of handing it out.
_REMOTE_TASK_SECONDS = 0.1
# A quicker tree spends most of its time in Python, where threads only hinder each other.
_MIN_THREAD_SECONDS = 100e-6


class Grown(NamedTuple):
    seed: int
    member: Any
    features: np.ndarray | None
    trend: np.ndarray | None
    oob_rows: np.ndarray | None = None
    oob_values: np.ndarray | None = None

    def count_in(self, tally: Tally | None) -> "Grown":
        """Add the out-of-bag predictions to `tally`, and let go of them."""
        if tally is not None and self.oob_rows is not None and self.oob_values is not None:
            tally.add(self.oob_rows, self.oob_values)
        return Grown(*self[:4])


@dataclass(frozen=True, eq=False)
class Job:
    """All that a worker needs to turn seeds into members."""

    learner: Learner
    bootstrap: Bootstrap
    wants_oob: bool
    hard: bool = False
    feature_draws: tuple[int, int, bool] | None = None  # of how many, how many, with replacement
    balanced_codes: np.ndarray | None = None  # classes to balance within each bag
    design: TrendDesign | None = None
    trend_data: tuple[np.ndarray, np.ndarray] | None = None  # the caller's rows: X and y

    def _trend_values(self, trend: np.ndarray) -> np.ndarray:
        assert self.trend_data is not None
        return average_trends(trend[None]).predict(self.trend_data[0])

    def grow(self, seed: int) -> Grown:
        counts = self.bootstrap.sampler.draw(seed)
        weights = self.bootstrap.row_weights(counts)
        if self.balanced_codes is not None:
            weights = multiply_weights([*balancing_factors(self.balanced_codes, weights), weights])
        features = draw_features(seed, *self.feature_draws) if self.feature_draws else None
        trend = residuals = offsets = None
        if self.design is not None and self.trend_data is not None:
            trend = self.design.fit(weights, features)
            offsets = self._trend_values(trend)
            residuals = (self.trend_data[1] - offsets)[self.bootstrap.sources]
            admit(residuals, "trend's residuals", np.float64, (len(weights), None), FINITE)
        member = self.learner.learn(weights, features, seed, residuals)
        return self._with_oob(Grown(seed, member, features, trend), counts, offsets)

    def revisit(self, grown: Grown) -> Grown:
        """Predict the out-of-bag rows of a member that an earlier fit grew on this data."""
        offsets = None if grown.trend is None else self._trend_values(grown.trend)
        return self._with_oob(grown, self.bootstrap.sampler.draw(grown.seed), offsets)

    def _with_oob(self, grown: Grown, counts: np.ndarray, offsets: np.ndarray | None) -> Grown:
        rows = self.bootstrap.sampler.out_of_bag(counts) if self.wants_oob else ()
        if not len(rows):
            return grown
        values = self.learner.predict(grown.member, grown.features, np.asarray(rows), self.hard)
        return Grown(
            *grown[:4], np.asarray(rows), values if offsets is None else values + offsets[rows]
        )


def _grow_batch(job: Any, seeds: list[int]) -> list[Grown]:
    if not isinstance(job, Job):  # on a cluster of one thread, joblib runs this here, on the future
        job = job.result()
    return [job.grow(seed) for seed in seeds]


def _unchanged(job: Job) -> Job:
    return job


def _send_to_cluster(job: Job, backend: Any) -> Any:
    """A Dask future of the job, which each worker fetches once.

    Unlike scattered data, the result of a task is made again if its only holder dies.
    """
    client = backend.client
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        future = client.submit(_unchanged, job, pure=False)
    # Or the scheduler would queue short tasks on the one worker that has the data.
    fetches = [
        client.submit(id, future, workers=[worker], allow_other_workers=True, pure=False)
        for worker in client.nthreads()
    ]
    with backend.retrieval_context():  # a worker that waits must give up its thread
        client.gather(fetches)
    return future


class Runner:
    """Grows a job's members on whichever backend joblib is set to."""

    def __init__(self, job: Job, n_jobs: int | None) -> None:
        self._job, self._n_jobs = job, n_jobs
        # Trees release the GIL. Other estimators may not, and need scikit-learn's settings.
        is_other = isinstance(job.learner, OtherLearner)
        self._tools = sklearn_parallel if is_other else joblib
        self._prefer = None if is_other else "threads"
        self._backend = get_active_backend(prefer=self._prefer)[0]
        self._is_threaded = not is_other and getattr(self._backend, "uses_threads", False)
        self._n_workers = 1 if self._is_threaded else joblib.effective_n_jobs(n_jobs)
        is_remote = hasattr(self._backend, "client")
        self._shipped = _send_to_cluster(job, self._backend) if is_remote else job

    def grow(self, seeds: list[int]) -> Iterator[Grown]:
        """The members in the order of their seeds, each as soon as it is ready."""
        if not seeds:
            return
        seconds, n_workers = self._job.learner.seconds, self._n_workers
        if self._is_threaded:
            n_threads = count_threads(self._n_jobs, seconds * len(seeds))
            yield from stream_in_threads(
                self._job.grow, seeds, n_threads if seconds > _MIN_THREAD_SECONDS else 1
            )
            return
        n_batches = n_workers * math.ceil(seconds * len(seeds) / n_workers / _REMOTE_TASK_SECONDS)
        spans = even_spans(len(seeds), len(seeds) if n_workers == 1 else n_batches)
        parallel = self._tools.Parallel(
            self._n_jobs,
            prefer=self._prefer,
            return_as="generator" if self._backend.supports_return_generator else "list",
        )
        batches = (seeds[start:stop] for start, stop in spans)
        for batch in parallel(self._tools.delayed(_grow_batch)(self._shipped, b) for b in batches):
            yield from batch
