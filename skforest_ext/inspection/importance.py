"""Permutation importance, member by member on the rows that each did not see."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_random_state, check_scalar

from skforest_ext.data.schema import Schema
from skforest_ext.inspection.replay import Replay
from skforest_ext.results import Result, plot_text

_MAX_BARS = 20


@dataclass(frozen=True, eq=False, repr=False)
class OOBImportance(Result):
    """By how much a member's out-of-bag error rises when a feature is shuffled.

    The arrays are in the order of the features; the table lists the most important first.

    Attributes
    ----------
    feature_names : list
        The features, or the groups of them.
    importances : ndarray of shape (n_features, n_members)
        The rise in mean squared error, or in the share of rows misclassified.
    importances_mean, importances_std, standard_error : ndarray of shape (n_features,)
        Its mean and standard deviation over the members, and the standard error of that mean.
    metric : str
        The name of the error.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> import skforest_ext as sfx
    >>> X, y = load_diabetes(return_X_y=True)
    >>> forest = sfx.DecorrelatedForestRegressor(50, random_state=0).fit(X, y)
    >>> importance = sfx.oob_importance(forest, X, y, random_state=0)
    >>> importance["x2"] > importance["x0"]
    True
    """

    feature_names: list[Any]
    importances: np.ndarray
    metric: str

    @property
    def importances_mean(self) -> np.ndarray:
        return self.importances.mean(axis=1)

    @property
    def importances_std(self) -> np.ndarray:
        return self.importances.std(axis=1)

    @property
    def standard_error(self) -> np.ndarray:
        return self.importances_std / np.sqrt(self.importances.shape[1] - 1 or np.nan)

    def __getitem__(self, feature: Any) -> float:
        return float(dict(zip(self.feature_names, self.importances_mean, strict=True))[feature])

    def _title(self) -> str:
        return f"Rise in a tree's out-of-bag {self.metric} when a feature is shuffled"

    def _columns(self) -> dict[str, Any]:
        order = np.argsort(-self.importances_mean, kind="stable")
        return {
            "feature": [str(self.feature_names[i]) for i in order],
            "importance": self.importances_mean[order],
            "standard_error": self.standard_error[order],
        }

    def _figure_height(self) -> float:
        return 1.2 + 0.3 * min(len(self.feature_names), _MAX_BARS)

    def _draw(self, ax: Any, **options: Any) -> None:
        names, means, errors = (column[:_MAX_BARS] for column in self._columns().values())
        ax.barh(range(len(names)), means, xerr=2 * errors, **options)
        ax.set_yticks(range(len(names)), [*map(plot_text, names)])
        ax.axvline(0, color="0.3", linewidth=0.8)
        ax.set_ylim(len(names) - 0.5, -0.5)
        ax.set_xlabel(f"rise in out-of-bag {self.metric}, with two standard errors")
        if len(self.feature_names) > _MAX_BARS:
            ax.set_title(f"the top {_MAX_BARS} of {len(self.feature_names)} features")


def _read_groups(feature_groups: Any, schema: Schema) -> tuple[list[Any], list[list[int]]]:
    names = schema.names or [f"x{column}" for column in range(schema.n_features)]
    if feature_groups is None:
        return list(names), [[column] for column in range(schema.n_features)]
    places: dict[Any, int] = {name: column for column, name in enumerate(names)}
    is_named = isinstance(feature_groups, Mapping)
    groups = []
    for group in feature_groups.values() if is_named else feature_groups:
        features = [group] if isinstance(group, str | Integral) else list(group)
        unknown = [
            f
            for f in features
            if f not in places and not (isinstance(f, Integral) and 0 <= int(f) < len(names))
        ]
        if unknown or not features:
            raise ValueError(
                f"A feature group must list names or numbers of features; these are not: {unknown}."
            )
        groups.append(sorted({places[f] if f in places else int(f) for f in features}))
    return list(feature_groups) if is_named else [
        " + ".join(names[c] for c in group) for group in groups
    ], groups


def _member_importances(
    replay: Replay,
    groups: list[list[int]],
    n_repeats: int,
    seed: int,
    number: int,
    rows: np.ndarray,
) -> np.ndarray | None:
    model, rows = replay.model, rows[replay.weights_of(rows) > 0]
    if not len(rows):
        return None
    y, weights = replay.targets.numbers[rows], replay.weights_of(rows)
    shares = weights / weights.sum() / y.shape[1]
    truth = np.arange(y.size).reshape(y.shape) * model.outputs.n_classes + y.clip(0, 2**31).astype(
        np.intp
    )

    def error(values: np.ndarray) -> float:
        errors = 1 - values.take(truth) if model.outputs.classes else (values - y) ** 2
        return float(np.einsum("ij,i->", errors, shares))

    generator = np.random.default_rng([seed, number])
    orders = [generator.permutation(len(rows)) for _ in range(n_repeats)]
    shuffles = [([], orders[0]), *((columns, order) for order in orders for columns in groups)]
    baseline, *errors = map(error, model.predict_shuffled(number, replay.X, rows, shuffles, True))
    return (np.reshape(errors, (n_repeats, -1)) - baseline).sum(axis=0) / n_repeats


def oob_importance(
    model: Any,
    X: Any,
    y: Any,
    n_repeats: int = 1,
    feature_groups: Any = None,
    random_state: Any = None,
) -> OOBImportance:
    """Shuffle each feature among each member's out-of-bag rows, and see the error rise.

    Unlike `feature_importances_`, it gives noise no credit for having many values.

    Parameters
    ----------
    model : fitted estimator
        One of this package's four.
    X, y : array-like
        Its training data.
    n_repeats : int, default=1
        Shuffles per member and feature.
    feature_groups : dict or list, default=None
        Lists of features, by name or number, to shuffle together. A dict names them.
    random_state : int, RandomState or None, default=None
        Fixes the shuffles.

    Returns
    -------
    importance : OOBImportance
        With `importances_mean` and `standard_error`.
    """
    check_scalar(n_repeats, "n_repeats", Integral, min_val=1)
    replay, seed = Replay(model, X, y), check_random_state(random_state).randint(2**31)
    names, groups = _read_groups(feature_groups, replay.model.schema)
    by_member = replay.map_members(
        lambda number, rows: _member_importances(replay, groups, n_repeats, seed, number, rows),
        n_passes=n_repeats * len(groups),
    )
    importances = [rises for rises in by_member if rises is not None]
    if not importances:
        raise ValueError("No row of any weight is out of bag.")
    return OOBImportance(
        names,
        np.array(importances).T,
        "error rate" if replay.model.outputs.classes else "squared error",
    )
