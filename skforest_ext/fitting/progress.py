"""Telling the user and scikit-learn's callbacks how far a fit has come."""

import sys
import time
from collections.abc import Iterator
from typing import Any, TypeVar

Member = TypeVar("Member")
_BAR_WIDTH, _REDRAW_SECONDS = 30, 0.2


def with_bar(members: Iterator[Member], title: str, total: int | None) -> Iterator[Member]:
    """Draw a bar on stderr as `members` pass; only a count if `total` is not known."""
    started, drawn, count = time.monotonic(), -_REDRAW_SECONDS, 0

    def draw(end: str) -> None:
        filled = _BAR_WIDTH * count // total if total else 0
        bar = f"[{'#' * filled:{_BAR_WIDTH}}] {count}/{total}" if total else count
        print(
            f"\r{title} {bar} members, {time.monotonic() - started:.1f} s",
            end=end,
            file=sys.stderr,
            flush=True,
        )

    try:
        for member in members:
            count += 1
            if time.monotonic() - drawn >= _REDRAW_SECONDS:
                drawn = time.monotonic()
                draw("")
            yield member
    finally:
        draw("\n")


def with_subtasks(members: Iterator[Member], context: Any, estimator: Any) -> Iterator[Member]:
    """Report each member as a finished task. A callback may ask to stop at any of them."""
    for member in members:
        task = context.subcontext(task_name="member").call_on_fit_task_begin(estimator=estimator)
        yield member
        if task.call_on_fit_task_end(estimator=estimator):
            return
