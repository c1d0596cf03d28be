"""Permutation importance, on the ensemble's own out-of-bag prediction."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from scipy import special
from sklearn.utils import check_random_state, check_scalar

from skforest_ext.inspection.judge import Judge
from skforest_ext.inspection.replay import Replay
from skforest_ext.inspection.subject import Subject
from skforest_ext.model.oob import add_to_rows
from skforest_ext.parallel import even_spans, map_in_threads
from skforest_ext.results import Result, plot_text
from skforest_ext.scoring import name_of

_MAX_BARS = 20
_MOST_LENDERS = 24
_MOST_SUMS = 2**24  # predictions that one thread adds up at a time


@dataclass(frozen=True, eq=False, repr=False)
class OOBImportance(Result):
    """By how much the out-of-bag score worsens when a feature is shuffled.

    The arrays are in the order of the features; the table lists the most important first.

    Attributes
    ----------
    feature_names : list
        The features, or the groups of them.
    importances : ndarray of shape (n_features, n_repeats)
        The rise in squared error or Brier score, or the loss by `scoring`.
    importances_mean, importances_std : ndarray of shape (n_features,)
        Its mean and standard deviation over the repeats.
    standard_error : ndarray of shape (n_features,)
        That of the mean, over rows or groups.
    p_values : ndarray of shape (n_features,)
        One-sided: the chance of such a mean if shuffling the feature did no harm.
    metric : str
        The name of what was scored.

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
    standard_error: np.ndarray
    p_values: np.ndarray
    metric: str

    @property
    def importances_mean(self) -> np.ndarray:
        return self.importances.mean(axis=1)

    @property
    def importances_std(self) -> np.ndarray:
        return self.importances.std(axis=1)

    def __getitem__(self, feature: Any) -> float:
        return float(dict(zip(self.feature_names, self.importances_mean, strict=True))[feature])

    def _title(self) -> str:
        return f"Loss in out-of-bag {self.metric} when a feature is shuffled"

    def _columns(self) -> dict[str, Any]:
        order = np.argsort(-self.importances_mean, kind="stable")
        return {
            "feature": [str(self.feature_names[i]) for i in order],
            "importance": self.importances_mean[order],
            "standard_error": self.standard_error[order],
            "p_value": self.p_values[order],
        }

    def _figure_height(self) -> float:
        return 1.2 + 0.3 * min(len(self.feature_names), _MAX_BARS)

    def _draw(self, ax: Any, **options: Any) -> None:
        names, means, errors, _ = (column[:_MAX_BARS] for column in self._columns().values())
        ax.barh(range(len(names)), means, xerr=2 * errors, **options)
        ax.set_yticks(range(len(names)), [*map(plot_text, names)])
        ax.axvline(0, color="0.3", linewidth=0.8)
        ax.set_ylim(len(names) - 0.5, -0.5)
        ax.set_xlabel(f"loss in out-of-bag {plot_text(self.metric)}, with two standard errors")
        if len(self.feature_names) > _MAX_BARS:
            ax.set_title(f"the top {_MAX_BARS} of {len(self.feature_names)} features")


def _read_names(feature_names: Any, known: list[str]) -> list[str]:
    if feature_names is None:
        return known
    names = [*map(str, feature_names)]
    if not len(set(names)) == len(names) == len(known):
        raise ValueError(f"feature_names must hold {len(known)} different names.")
    return names


def _read_groups(feature_groups: Any, names: list[str]) -> tuple[list[Any], list[list[int]]]:
    if feature_groups is None:
        return list(names), [[column] for column in range(len(names))]
    places: dict[Any, int] = {name: column for column, name in enumerate(names)}
    if not len(feature_groups):
        raise ValueError("feature_groups must hold at least one group.")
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


def _shuffled_means(replay: Replay, groups: list[list[int]], seed: list[int]) -> np.ndarray:
    """The out-of-bag values as they are, and then with each group shuffled anew for each member."""
    model, n_groups = replay.model, len(groups) + 1
    sums, counts = np.zeros((n_groups, replay.n_rows, model.outputs.width)), np.zeros(replay.n_rows)
    spans = replay.bags.sampler.row_spans  # a row of counts borrows a value for many observations
    n_rounds = 1 if spans is None else min(round(np.average(spans, weights=spans)), _MOST_LENDERS)
    for number, turn in itertools.product(range(len(model)), range(n_rounds)):
        unseen, generator = replay.out_of_bag(number), np.random.default_rng([*seed, number, turn])
        rows = unseen = unseen[replay.weights_of(unseen) > 0]
        if not len(rows):
            continue
        places: Any = slice(None)
        if spans is not None:  # too few to lend each other their values
            rows, places = replay.X.all_rows, unseen
        order, weights = generator.permutation(len(rows)), replay.weights_of(rows)
        if replay.weights is not None:  # a heavy row lends its value as often as its copies would
            order = generator.choice(len(rows), len(rows), p=weights / weights.sum())
        values = model.predict_shuffled(number, replay.X, rows, [[], *groups], order, model.hard)
        values = values.reshape(n_groups, len(rows), *values.shape[1:])[:, places]
        cells = (np.arange(n_groups)[:, None] * replay.n_rows + unseen).ravel()
        add_to_rows(
            cells, values.reshape(len(cells), *values.shape[2:]), sums.reshape(-1, sums.shape[2])
        )
        counts[unseen] += 1
    sums /= np.where(counts, counts, np.nan)[:, None]
    return sums


def oob_importance(
    model: Any,
    X: Any,
    y: Any,
    n_repeats: int = 1,
    feature_groups: Any = None,
    random_state: Any = None,
    *,
    scoring: Any = None,
    feature_names: Any = None,
) -> OOBImportance:
    """Shuffle each feature among each member's out-of-bag rows, and score their mean.

    Unlike `feature_importances_`, it gives noise no credit for having many values.

    Parameters
    ----------
    model : fitted estimator
        One of this package's four, or a `Pipeline` or fitted search that ends in one.
    X, y : array-like
        Its training data.
    n_repeats : int, default=1
        How often to do it all, with other shuffles.
    feature_groups : dict or list, default=None
        Lists of features, by name or number, to shuffle together. A dict names them.
    random_state : int, RandomState or None, default=None
        Fixes the shuffles.
    scoring : str, scorer or metric, default=None
        As `oob_score`. None is the squared error, or for classes the Brier score.
    feature_names : array-like of str, default=None
        Names for the columns of an array.

    Returns
    -------
    importance : OOBImportance
        With `importances_mean`, `standard_error` and `p_values`.
    """
    check_scalar(n_repeats, "n_repeats", Integral, min_val=1)
    subject = Subject(model)
    replay, seed = Replay(subject, X, y), check_random_state(random_state).randint(2**31)
    if scoring is True:
        scoring = "accuracy" if replay.model.outputs.classes else "r2"
    names, groups = _read_groups(feature_groups, _read_names(feature_names, subject.feature_names))

    def judge_block(span: tuple[int, int]) -> list[tuple[list[float], float, float]]:
        block, losses = groups[span[0] : span[1]], []
        for repeat in range(n_repeats):
            plain, *shuffled = _shuffled_means(replay, block, [seed, repeat])
            judge = Judge(replay, scoring, plain, seed)
            losses.append([*map(judge.losses, shuffled)])
        return [
            ([*map(judge.mean_of, own)], judge.standard_error(np.mean(own, axis=0)), judge.freedom)
            for own in zip(*losses, strict=True)
        ]

    n_threads = replay.count_threads(len(groups))
    n_sums = len(groups) * replay.n_rows * (replay.model.outputs.width + n_repeats)
    spans = even_spans(len(groups), n_threads * math.ceil(n_sums / _MOST_SUMS / n_threads))
    judged = itertools.chain(*map_in_threads(judge_block, spans, n_threads))
    importances, errors, freedom = map(np.array, zip(*judged, strict=True))
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = np.where(importances.any(axis=1), importances.mean(axis=1) / errors, -np.inf)
    # Rows predict each other, which doubles the variance under the null. The squared error makes
    # up for that: it falls when shuffling a useless feature smooths the predictions.
    ratios /= 1 if scoring is None else math.sqrt(2)
    default = "Brier score" if replay.model.outputs.classes else "squared error"
    metric = default if scoring is None else name_of(scoring)
    return OOBImportance(names, importances, errors, special.stdtr(freedom, -ratios), metric)
