"""The variance of an ensemble's prediction, split into what more members remove and what stays.

At a fixed x, B members have the variance `rho * sigma2 + (1 - rho) * sigma2 / B` over
training sets. Resamples of the data stand in for those. With L members per refit, W the mean
variance within a refit, and C the variance of the refits' means less W / L:
`sigma2 = C + W` and `rho = C / sigma2`.
"""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import _safe_indexing, check_random_state, check_scalar, indexable

from skforest_ext.classes import align_shares
from skforest_ext.ensemble.base import fitted_model
from skforest_ext.inspection.replay import Replay
from skforest_ext.inspection.subject import Subject
from skforest_ext.model_selection.folds import final_step, fit_parameters
from skforest_ext.results import Result, plain_text

_MEMBERS_PER_REFIT = 4
_MAX_EVALUATED = 1000
_TABLE_SIZES = (1, 3, 10, 30, 100, 300, 1000)


@dataclass(frozen=True, eq=False, repr=False)
class VarianceDecomposition(Result):
    """The variance of a prediction over training sets, and what more members leave of it.

    Attributes
    ----------
    rho : float
        The correlation of two members.
    sigma2 : float
        One member's variance.
    floor : float
        The variance that no number of members removes.

    Examples
    --------
    >>> from skforest_ext import VarianceDecomposition
    >>> float(VarianceDecomposition(rho=0.25, sigma2=8.0).variance(3))
    4.0
    """

    rho: float
    sigma2: float

    @property
    def floor(self) -> float:
        """The variance that no number of members removes."""
        return self.rho * self.sigma2

    def variance(self, n_trees: Any) -> Any:
        """The variance of the mean of `n_trees` members.

        Parameters
        ----------
        n_trees : int or array-like
            Numbers of members.

        Returns
        -------
        variance : float or ndarray
            One for each.
        """
        return self.floor + (self.sigma2 - self.floor) / np.asarray(n_trees, np.float64)[()]

    def _title(self) -> str:
        names = ("rho", "sigma2", "floor")
        return ", ".join(f"{name} {plain_text(getattr(self, name))}" for name in names)

    def _columns(self) -> dict[str, Any]:
        return {"n_trees": list(_TABLE_SIZES), "variance": self.variance(_TABLE_SIZES)}

    def _draw(self, ax: Any, **options: Any) -> None:
        sizes = np.geomspace(1, _TABLE_SIZES[-1], 100)
        (line,) = ax.plot(sizes, self.variance(sizes), **options)
        label = f"floor {plain_text(self.floor)} (rho {self.rho:.3f})"
        ax.axhline(self.floor, color=line.get_color(), linestyle=":", label=label)
        ax.set(
            xscale="log",
            yscale="log" if self.floor > 0 else "linear",
            xlabel="trees",
            ylabel="variance of a prediction",
        )
        ax.set_xticks(_TABLE_SIZES, [*map(str, _TABLE_SIZES)])
        ax.legend()


def _resample_units(
    generator: Any, rows_by_unit: np.ndarray, sizes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The rows of as many units as there are, and a new unit for each draw.

    If a unit drawn twice were taken for a copy and merged, `rho` would be a quarter off.
    """
    drawn = generator.randint(len(sizes), size=len(sizes))
    units, ends = np.repeat(np.arange(len(drawn)), sizes[drawn]), np.cumsum(sizes[drawn])
    return rows_by_unit[np.cumsum(sizes)[drawn][units] - ends[units] + np.arange(len(units))], units


def _member_values(refit: Any, X_eval: Any, classes: list[np.ndarray] | None) -> np.ndarray:
    """As `(members, rows, columns)`, on all `classes` although the refit may lack some."""
    model = fitted_model(refit)
    X = model.read(X_eval, type(refit).__name__)
    values = [model.predict_member(n, X, X.all_rows, model.hard) for n in range(len(model))]
    if classes and model.outputs.classes:
        values = [
            align_shares(model.outputs.shares(own), model.outputs.classes, classes)
            for own in values
        ]
    return np.array(values)


def variance_decomposition(
    estimator: Any,
    X: Any,
    y: Any,
    X_eval: Any = None,
    random_state: Any = None,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    n_refits: int = 150,
) -> VarianceDecomposition:
    """Estimate `rho`, `sigma2` and the floor, by refitting small ensembles on resampled data.

    For classifiers the variance is that of the probabilities, summed over the classes.

    Parameters
    ----------
    estimator : estimator
        One of this package's four, or a `Pipeline` or fitted search that ends in one. It is not
        changed, and earlier steps are fitted only once. If it is fitted, X and y must be its
        training data, and the weights and groups of that fit count.
    X, y : array-like
        The training data.
    X_eval : array-like, default=None
        The rows at which to measure. The default is up to 1,000 rows of X, each in the refits
        that left it out.
    random_state : int, RandomState or None, default=None
        Fixes the resamples and the refits.
    sample_weight, groups : array-like of shape (n_samples,), default=None
        For an estimator that is not fitted.
    n_refits : int, default=150
        How many ensembles of four members to fit.

    Returns
    -------
    decomposition : VarianceDecomposition
        With `rho`, `sigma2` and `floor`.
    """
    subject = Subject(estimator)
    check_scalar(n_refits, "n_refits", Integral, min_val=10)
    X, y = indexable(X, y)
    generator, template = check_random_state(random_state), clone(subject.estimator)
    if not subject.estimator.__sklearn_is_fitted__():
        estimator = clone(estimator)
        final_step(estimator)[1].set_params(oob_score=bool(subject.steps), verbose=0)
        subject = Subject(estimator.fit(X, y, **fit_parameters(estimator, sample_weight, groups)))
    elif sample_weight is not None or groups is not None:
        raise ValueError("A fitted estimator brings its own sample_weight and groups.")
    replay, estimator, X = Replay(subject, X, y), subject.estimator, subject.transform(X)
    X_eval = None if X_eval is None else subject.transform(X_eval)
    template.set_params(
        n_estimators=_MEMBERS_PER_REFIT, oob_score=False, warm_start=False, verbose=0
    )
    if template.max_features == "oob":
        template.set_params(max_features=estimator.max_features_)
    if getattr(template, "shrinkage", 0) == "oob":
        template.set_params(shrinkage=estimator.shrinkage_)

    class_weight = getattr(template, "class_weight", None)
    if isinstance(class_weight, dict):  # a partial one is refused where a resample lacks its class
        template.class_weight = dict.fromkeys(estimator.classes_.tolist(), 1) | class_weight

    # A row with its copies is one observation, and the weight that its copies gave it stays.
    sampler, outputs, n_rows = replay.bags.sampler, replay.model.outputs, len(replay.targets.given)
    weights = replay.weights_of(np.arange(n_rows))
    kept, units = sampler.observations()
    is_drawn = (units < sampler.n_units) & (weights[kept] > 0)
    kept, units = kept[is_drawn], units[is_drawn]
    rows_by_unit, sizes = kept[np.argsort(units, kind="stable")], np.bincount(units)
    row_weights = weights / (1 if sampler.row_spans is None else np.maximum(sampler.row_spans, 1))
    evaluated, is_counted = None, np.bincount(kept, minlength=n_rows) > 1  # as many new rows are
    if X_eval is None:
        evaluated = generator.permutation(kept)[:_MAX_EVALUATED]
        X_eval = _safe_indexing(X, evaluated)

    counts: Any = 0
    within = first = sums = squares = np.zeros(1)
    for refit in range(n_refits):
        rows, units = _resample_units(generator, rows_by_unit, sizes)
        template.set_params(random_state=generator.randint(2**31))
        shares = row_weights[rows] * (1 if replay.bags.is_grouped else np.bincount(units)[units])
        template.fit(
            _safe_indexing(X, rows), replay.targets.given[rows], sample_weight=shares, groups=units
        )
        values = _member_values(template, X_eval, outputs.classes)
        counted = (
            np.ones((values.shape[1], 1))
            if evaluated is None
            else ~np.isin(evaluated, rows[~is_counted[rows]])[:, None]
        )
        first = first if refit else values.mean(axis=0)  # squares about it keep their precision
        gaps = (values.mean(axis=0) - first) * counted
        counts, sums, squares = counts + counted, sums + gaps, squares + gaps**2
        within = within + values.var(axis=0, ddof=1) * counted

    usable = counts[:, 0] > 1
    if not usable.any():
        raise ValueError("Too few rows or groups to leave any out of a resample: give X_eval.")
    counts, sums, squares, within = (part[usable] for part in (counts, sums, squares, within))
    by_row = [within / counts, (squares - sums**2 / counts) / (counts - 1)]
    judged = None if evaluated is None else row_weights[evaluated][usable]
    inside, between = np.average(np.sum(by_row, axis=2), axis=1, weights=judged) / outputs.count
    common = max(between - inside / _MEMBERS_PER_REFIT, 0.0)
    return VarianceDecomposition(float(common / (common + inside or 1.0)), float(common + inside))
