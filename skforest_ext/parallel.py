"""When threads are worth starting, and how work is shared among them."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from joblib import Parallel, delayed, effective_n_jobs

Item = TypeVar("Item")
Result = TypeVar("Result")

# joblib looks for finished tasks every 10 ms, so shorter jobs end sooner on one thread.
MIN_PARALLEL_SECONDS = 0.025


def count_threads(n_jobs: int | None, seconds: float) -> int:
    """How many threads to give a job that would take about `seconds` on one."""
    return 1 if seconds < MIN_PARALLEL_SECONDS else int(effective_n_jobs(n_jobs))


def map_in_threads(
    function: Callable[[Item], Result], items: Iterable[Item], n_threads: int
) -> list[Result]:
    """Map over `items` in this process, whichever backend joblib is set to."""
    return list(stream_in_threads(function, items, n_threads))


def stream_in_threads(
    function: Callable[[Item], Result], items: Iterable[Item], n_threads: int
) -> Iterator[Result]:
    """As `map_in_threads`, but each result comes as soon as it is its turn."""
    if n_threads == 1:
        return map(function, items)
    parallel = Parallel(n_threads, backend="threading", return_as="generator")
    return parallel(delayed(function)(item) for item in items)
