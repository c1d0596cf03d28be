"""Timing, memory, and printing tables."""

import multiprocessing
import statistics
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, wait
from typing import Any

import numpy as np
import psutil

THREADS = 2


def seconds(function: Callable[[], Any], budget: float = 3.0, most: int = 200) -> float:
    """The median of as many calls as start within `budget` seconds."""
    times: list[float] = []
    while sum(times) < budget and len(times) < most:
        started = time.perf_counter()
        function()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def ratio(
    slow: Callable[[], Any], fast: Callable[[], Any], rounds: int = 3, warm: bool = True
) -> float:
    """The median ratio of two times, taken in turns so that a drifting machine slows both."""
    if warm:
        fast()
    return statistics.median(seconds(slow, 0.2) / seconds(fast, 0.2) for _ in range(rounds))


class PeakMemory:
    """How far the process's resident memory rose, in `bytes`."""

    def __enter__(self) -> PeakMemory:
        self.bytes, self._done = 0, threading.Event()
        self._start = psutil.Process().memory_info().rss
        self._watcher = threading.Thread(target=self._watch)
        self._watcher.start()
        return self

    def _watch(self) -> None:
        process, is_last = psutil.Process(), False
        while not is_last:
            is_last = self._done.wait(0.004)
            self.bytes = max(self.bytes, process.memory_info().rss - self._start)

    def __exit__(self, *_: Any) -> None:
        self._done.set()
        self._watcher.join()


def in_own_process(function: Callable[..., Any], *arguments: Any) -> Any:
    """Stops the process before it exhausts the machine's memory."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        future = pool.submit(function, *arguments)
        while not wait([future], timeout=0.25).done:
            if psutil.virtual_memory().available < 2**30:
                for child in multiprocessing.active_children():
                    child.kill()
                raise MemoryError("It needs more memory than this machine has.")
        return future.result()


def geometric_mean(values: Any) -> float:
    return float(np.exp(np.mean(np.log(list(values)))))


def cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:#.3g}".rstrip(".")
    return "" if value is None else str(value)


def print_table(title: str, rows: list[dict[str, Any]]) -> None:
    """As Markdown."""
    names = list(dict.fromkeys(name for row in rows for name in row))
    print(f"\n{title}\n\n| {' | '.join(names)} |\n|{'---|' * len(names)}")
    for row in rows:
        print(f"| {' | '.join(cell(row.get(name)) for name in names)} |", flush=True)


def mean_and_error(
    losses: np.ndarray, weights: np.ndarray | None, units: np.ndarray
) -> tuple[float, float]:
    """The weighted mean, and its standard error when `units` are independent."""
    shares = np.ones(len(losses)) if weights is None else weights
    shares = shares / shares.sum()
    mean = shares @ losses
    return float(mean), float(np.linalg.norm(np.bincount(units, shares * (losses - mean))))
