"""What the `metrics` argument may hold, and what each entry means."""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

from sklearn.metrics import get_scorer, get_scorer_names

from skforest_ext.scoring import as_scorer, is_metric, scorer_parts

# The metrics that pool from sums, with scikit-learn's scorer for each.
SUM_METRICS = {
    "mae": "neg_mean_absolute_error",
    "mse": "neg_mean_squared_error",
    "rmse": "neg_root_mean_squared_error",
    "mape": "neg_mean_absolute_percentage_error",
    "r2": "r2",
    "accuracy": "accuracy",
    "log_loss": "neg_log_loss",
    "brier": "neg_brier_score",
}


class Metric(NamedTuple):
    name: str
    sign: int  # 1 if higher is better, -1 if lower is, 0 if that is not known
    sum_name: str | None  # its entry in SUM_METRICS, if it has one
    scorer: Any = None  # for any other
    scorer_sign: int = 1  # what turns the scorer's result into natural units

    @property
    def key(self) -> str:
        """Its key in `scoring=`, under which scikit-learn sees a value to maximise."""
        return f"neg_{self.name}" if self.sign < 0 else self.name

    @property
    def methods(self) -> tuple[str, ...]:
        """The estimator's methods that can serve it, best first."""
        if self.sum_name is not None:
            return ("predict_proba",) if self.sum_name in ("log_loss", "brier") else ("predict",)
        return scorer_parts(self.scorer).methods


@functools.cache
def _scorer_names_by_function() -> dict[Any, str]:
    """Of the scorers that call their metric with its defaults."""
    scorers = {name: scorer_parts(get_scorer(name)) for name in get_scorer_names()}
    return {parts.function: name for name, parts in scorers.items() if not parts.options}


def _sum_name(name: str) -> str | None:
    wanted = name.strip().lower().removeprefix("neg_")
    for short, long in SUM_METRICS.items():
        if wanted in (short, long.removeprefix("neg_")):
            return short
    return None


def _from_name(name: str) -> Metric:
    short = _sum_name(name)
    if short is not None:
        return Metric(short, -1 if SUM_METRICS[short].startswith("neg_") else 1, short)
    bare = name.strip().lower().removeprefix("neg_")
    for known, sign in ((bare, 1), (f"neg_{bare}", -1)):
        if known in get_scorer_names():
            return Metric(bare, sign, None, get_scorer(known), sign)
    raise ValueError(
        f"{name!r} is not a metric. Use one of {', '.join(SUM_METRICS)}, "
        "or a name from sklearn.metrics.get_scorer_names()."
    )


def _from_entry(entry: Any) -> Metric:
    if isinstance(entry, Metric):
        return entry
    if isinstance(entry, str):
        return _from_name(entry)
    if not callable(entry):
        raise TypeError(f"A metric is a name, a function or a scorer, not {entry!r}.")
    scorer = as_scorer(entry)
    parts = scorer_parts(scorer)
    name = getattr(parts.function, "__name__", "score").strip("<>")
    if not is_metric(entry):
        return Metric(name, parts.sign, None, scorer, parts.sign)
    known = _scorer_names_by_function().get(entry)
    if known is not None and _sum_name(known):
        return _from_name(known)
    return Metric(name, 0 if known is None else _from_name(known).sign, None, scorer)


def read_metrics(metrics: Any) -> list[Metric]:
    """From one entry, a list of them, or a dict that names them."""
    if isinstance(metrics, Mapping):
        found = [_from_entry(entry)._replace(name=name) for name, entry in metrics.items()]
    else:
        found = [*map(_from_entry, metrics if isinstance(metrics, list | tuple) else [metrics])]
    names = [metric.name for metric in found]
    if not names or len(set(names)) < len(names):
        raise ValueError(
            f"Give at least one metric, and each once or under its own name in a dict: {names}."
        )
    return found


def find_metric(metrics: list[Metric], name: str) -> Metric:
    """By its name, its key, or another name for the same thing."""
    for metric in metrics:
        if name in (metric.name, metric.key):
            return metric
    for metric in metrics:
        if name.lower() in (metric.name, metric.key) or (metric.sum_name or "") == _sum_name(name):
            return metric
    raise KeyError(
        f"{name!r} is not among the metrics: {', '.join(metric.name for metric in metrics)}."
    )
