"""Fitting members in parallel, on whichever backend joblib is set to."""

import copy
import math
import warnings
from collections.abc import Iterator
from typing import Any, Self

import joblib
from joblib.parallel import get_active_backend
from sklearn.utils import parallel as sklearn_parallel

from skforest_ext.fitting.bag_fitter import BagFitter, Grown, Variation
from skforest_ext.parallel import count_threads, even_spans, stream_in_threads

# How long a task in another process should take, to outweigh the cost of handing it out.
_REMOTE_TASK_SECONDS = 0.1


def _grow_batch(fitter: Any, variation: Variation | None, seeds: list[int]) -> list[Grown]:
    # On a cluster of one thread, joblib runs this here, on the future.
    if not isinstance(fitter, BagFitter):
        fitter = fitter.result()
    return [*map(fitter.varied(variation).grow, seeds)]


def _unchanged(fitter: BagFitter) -> BagFitter:
    return fitter


def _send_to_cluster(fitter: BagFitter, backend: Any) -> Any:
    """A Dask future of the fitter, which each worker fetches once.

    Unlike scattered data, the result of a task is made again if its only holder dies.
    """
    client = backend.client
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        future = client.submit(_unchanged, fitter, pure=False)
    # Or the scheduler would queue short tasks on the one worker that has the data.
    fetches = [
        client.submit(id, future, workers=[worker], allow_other_workers=True, pure=False)
        for worker in client.nthreads()
    ]
    with backend.retrieval_context():  # a worker that waits must give up its thread
        client.gather(fetches)
    return future


class Runner:
    """Grows a fitter's members on whichever backend joblib is set to."""

    def __init__(self, fitter: BagFitter, n_jobs: int | None, is_local: bool = False) -> None:
        self.fitter, self._n_jobs = fitter, n_jobs
        self._variation: Variation | None = None
        # Trees release the GIL. Other estimators may not, and need scikit-learn's settings.
        is_other = not fitter.learner.releases_gil
        self._tools = sklearn_parallel if is_other else joblib
        self._prefer = None if is_other else "threads"
        self._backend = get_active_backend(prefer=self._prefer)[0]
        self._is_threaded = not is_other and (
            is_local or getattr(self._backend, "uses_threads", False)
        )
        self._n_workers = 1 if self._is_threaded else joblib.effective_n_jobs(n_jobs)
        is_remote = not self._is_threaded and hasattr(self._backend, "client")
        self._shipped = _send_to_cluster(fitter, self._backend) if is_remote else fitter

    def varied(self, variation: Variation) -> Self:
        other = copy.copy(self)
        other.fitter, other._variation = self.fitter.varied(variation), variation
        return other

    def grow(self, seeds: list[int]) -> Iterator[Grown]:
        """The members in the order of their seeds, each as soon as it is ready."""
        if not seeds:
            return
        seconds, n_workers = self.fitter.learner.seconds, self._n_workers
        if self._is_threaded:
            n_threads = count_threads(self._n_jobs, seconds * len(seeds), len(seeds))
            yield from stream_in_threads(self.fitter.grow, seeds, n_threads)
            return
        n_batches = n_workers * math.ceil(seconds * len(seeds) / n_workers / _REMOTE_TASK_SECONDS)
        spans = even_spans(len(seeds), len(seeds) if n_workers == 1 else n_batches)
        parallel = self._tools.Parallel(
            self._n_jobs,
            prefer=self._prefer,
            return_as="generator" if self._backend.supports_return_generator else "list",
        )
        batches = (seeds[start:stop] for start, stop in spans)
        for batch in parallel(
            self._tools.delayed(_grow_batch)(self._shipped, self._variation, b) for b in batches
        ):
            yield from batch
