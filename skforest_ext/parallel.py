"""When threads are worth using, and how work is shared among them.

`joblib.Parallel` starts new threads for each call and looks for results every 10 ms, which is
longer than most predictions take. So its threading backend is kept alive, and the calling thread
works beside it.
"""

import atexit
import functools
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from itertools import pairwise
from typing import Any

from joblib.parallel import SequentialBackend, ThreadingBackend, get_active_backend

# A shorter job is over by the time another thread has woken.
MIN_PARALLEL_SECONDS = 300e-6
# A quicker task spends most of its time in Python, where threads only hinder each other.
_MIN_TASK_SECONDS = 100e-6


def local_threads(n_jobs: int | None) -> int:
    """What `n_jobs` means in this process. The active backend's own count may be a cluster's."""
    backend, configured = get_active_backend()
    if isinstance(backend, SequentialBackend):
        return 1
    return int(ThreadingBackend().effective_n_jobs(configured if n_jobs is None else n_jobs))


def count_threads(n_jobs: int | None, seconds: float, n_tasks: int = 1) -> int:
    """How many threads to give a job that would take about `seconds` on one."""
    if seconds < MIN_PARALLEL_SECONDS or seconds < n_tasks * _MIN_TASK_SECONDS:
        return 1
    return min(local_threads(n_jobs), 1 + int(seconds / MIN_PARALLEL_SECONDS))


def even_spans(n_items: int, n_spans: int) -> list[tuple[int, int]]:
    """The start and stop of each, none of them empty."""
    return list(pairwise(sorted({n_items * i // n_spans for i in range(n_spans + 1)})))


@functools.cache
def _backend(process: int, n_threads: int) -> Any:
    """A forked process has none of its parent's threads, so it gets its own."""
    backend = ThreadingBackend()
    backend.configure(n_threads)
    atexit.register(backend.terminate)
    return backend


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], n_threads: int
) -> list[Result]:
    """Map over `items` in this process, whichever backend joblib is set to."""
    return list(stream_in_threads(function, items, n_threads))


def stream_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], n_threads: int
) -> Iterator[Result]:
    """As `map_in_threads`, but each result comes as soon as it is its turn."""
    if n_threads == 1:
        yield from map(function, items)
        return
    waiting: deque[tuple[Item, Future[Result]]] = deque((item, Future()) for item in items)
    results = deque(result for _, result in waiting)

    def do_next() -> bool:
        try:
            item, result = waiting.popleft()
        except IndexError:
            return False
        try:
            result.set_result(function(item))
        except BaseException as error:
            result.set_exception(error)
            raise
        return True

    def do_all() -> None:
        while do_next():
            pass

    try:
        backend = _backend(os.getpid(), 1 << (n_threads - 1).bit_length())  # few sizes, few pools
        for _ in range(min(n_threads, len(results)) - 1):
            backend.submit(do_all)
        while results:
            if results[0].done() or not do_next():
                yield results.popleft().result()
    finally:
        waiting.clear()
