"""Finding the Pipeline steps that have seen the targets of the forest's out-of-bag rows."""

from typing import Any

import joblib
from sklearn.base import clone

from skforest_ext.model_selection.wrappers import Steps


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


def refuse_steps_that_learn_from_y(steps: Steps, X: Any, y: Any) -> None:
    for name, step in steps:
        is_sampler = hasattr(step, "fit_resample")
        try:
            output = None if is_sampler else _transform(step, X, y)
        except Exception:
            return  # the candidate's own fit will fail, and be reported
        if is_sampler or not _ignores_y(step, X, output):
            raise ValueError(
                f"The Pipeline step {name!r} learns from y, so out-of-bag figures would be too "
                "good. Use cross-validation, such as GridSearchCV, which refits it in each fold."
            )
        X = output
