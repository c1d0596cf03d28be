"""Telling the user and scikit-learn's callbacks how far a fit has come."""

from collections.abc import Iterator
from typing import Any


def with_bar[Member](
    items: Iterator[Member], title: str, total: int | None, unit: str = "members"
) -> Iterator[Member]:
    """Draw a bar on stderr as `items` pass; only a count if `total` is not known."""
    from tqdm import tqdm  # slow to import

    return iter(tqdm(items, title, total, unit=f" {unit}"))


def with_subtasks[Member](
    members: Iterator[Member], context: Any, estimator: Any
) -> Iterator[Member]:
    """Report each member as a finished task. A callback may ask to stop at any of them."""
    for member in members:
        task = context.subcontext(task_name="member").call_on_fit_task_begin(estimator=estimator)
        yield member
        if task.call_on_fit_task_end(estimator=estimator):
            return
