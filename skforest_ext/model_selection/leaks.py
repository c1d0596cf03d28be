"""Finding the Pipeline steps that have seen the targets of the forest's out-of-bag rows."""

from collections.abc import Iterator
from typing import Any

import joblib
from sklearn.base import clone
from sklearn.pipeline import Pipeline


def _earlier_steps(estimator: Any) -> Iterator[tuple[str, Any]]:
    while isinstance(estimator, Pipeline):
        yield from (
            (name, step) for name, step in estimator.steps[:-1] if step not in (None, "passthrough")
        )
        estimator = estimator.steps[-1][1]


def _transform(step: Any, X: Any, y: Any) -> Any:
    step = clone(step)
    step.set_params(**{name: 0 for name in step.get_params() if name.endswith("random_state")})
    return (
        step.fit_transform(X, y) if hasattr(step, "fit_transform") else step.fit(X, y).transform(X)
    )


def _ignores_y(step: Any, X: Any, output: Any) -> bool:
    """Whether it gives `output`, which it gave with y, without y too."""
    try:
        blind = joblib.hash(_transform(step, X, None))
        if blind == joblib.hash(output):
            return True
        if blind == joblib.hash(_transform(step, X, None)):
            return False
        _transform(step, X, object())  # its output varies by itself, so see if it touches y
    except Exception:
        return False
    return True


def refuse_steps_that_learn_from_y(estimator: Any, X: Any, y: Any) -> None:
    for name, step in _earlier_steps(estimator):
        is_sampler = hasattr(step, "fit_resample")
        try:
            output = None if is_sampler else _transform(step, X, y)
        except Exception:
            return  # the candidate's own fit will fail, and be reported
        if is_sampler or not _ignores_y(step, X, output):
            raise ValueError(
                f"The Pipeline step {name!r} learns from y, so the out-of-bag score would be too "
                "good. Use GridSearchCV, which refits that step in each fold."
            )
        X = output
