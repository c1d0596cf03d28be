import threading

import pytest

from skforest_ext.parallel import even_spans, map_in_threads, stream_in_threads


def test_results_come_in_order_from_threads_that_run_at_once():
    barrier = threading.Barrier(3, timeout=30)

    def square(item):
        barrier.wait()
        return item * item

    assert map_in_threads(square, range(30), 3) == [item * item for item in range(30)]


def test_a_task_may_use_threads_itself():
    def total(count):
        return sum(map_in_threads(abs, range(count), 2))

    assert map_in_threads(total, range(20), 2) == [sum(range(count)) for count in range(20)]


def test_an_error_in_another_thread_reaches_the_caller():
    barrier, caller = threading.Barrier(2, timeout=30), threading.current_thread()

    def fail_elsewhere(_):
        barrier.wait()
        if threading.current_thread() is not caller:
            raise KeyError("elsewhere")

    with pytest.raises(KeyError, match="elsewhere"):
        map_in_threads(fail_elsewhere, range(2), 2)


def test_closing_the_stream_leaves_the_rest_undone():
    gate, caller, started = threading.Event(), threading.current_thread(), []

    def task(item):
        started.append(item)
        if item and threading.current_thread() is not caller:
            gate.wait(30)
        if item and threading.current_thread() is caller:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        list(stream_in_threads(task, range(100), 2))
    gate.set()
    assert len(started) <= 3


def test_spans_cover_all_items_and_none_is_empty():
    assert even_spans(10, 3) == [(0, 3), (3, 6), (6, 10)]
    assert even_spans(2, 5) == [(0, 1), (1, 2)]
