"""Strength, correlation and the error bound of Breiman (2001), "Random forests", out of bag."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skforest_ext.inspection.replay import Replay
from skforest_ext.inspection.subject import Subject
from skforest_ext.model.oob import Tally
from skforest_ext.results import Result, plain_text


@dataclass(frozen=True, eq=False, repr=False)
class ForestDiagnostics(Result):
    """How good the members are alone, and how alike their errors are.

    Attributes
    ----------
    correlation : float
        Of two members' margins (classes) or residuals (regression) over the rows.
    error_bound : float
        What `oob_error` would stay below; for classes it can exceed 1.
    oob_error : float
        The share of rows that the members' votes get wrong, or the mean squared error.
    tree_errors : ndarray
        The same for each member alone.
    tree_error : float
        Their mean.
    margins : ndarray or None
        For classes: each row's share of right votes less that of the best wrong class.
    strength : float or None
        For classes: the mean margin.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> import skforest_ext as sfx
    >>> X, y = load_diabetes(return_X_y=True)
    >>> forest = sfx.DecorrelatedForestRegressor(50, random_state=0).fit(X, y)
    >>> diagnostics = sfx.forest_diagnostics(forest, X, y)
    >>> diagnostics.oob_error < diagnostics.tree_error
    True
    """

    correlation: float
    error_bound: float
    oob_error: float
    tree_errors: np.ndarray
    margins: np.ndarray | None = None
    strength: float | None = None

    @property
    def tree_error(self) -> float:
        """The mean error of one member."""
        return float(np.nanmean(self.tree_errors))

    def _title(self) -> str:
        return "Out-of-bag diagnostics; errors are " + (
            "mean squared" if self.margins is None else "shares of rows"
        )

    def _columns(self) -> dict[str, Any]:
        names = ["strength", "correlation", "tree_error", "oob_error", "error_bound"][
            self.margins is None :
        ]
        return {"statistic": names, "value": [getattr(self, name) for name in names]}

    def _draw(self, ax: Any, **options: Any) -> None:
        if self.margins is None:
            ax.hist(
                self.tree_errors[~np.isnan(self.tree_errors)],
                **{"bins": 20, "label": "single trees"} | options,
            )
            ax.axvline(self.oob_error, color="C1", label=f"forest: {plain_text(self.oob_error)}")
            ax.set(xlabel="out-of-bag mean squared error", ylabel="trees")
            ax.set_xlim(left=0)
        else:
            ax.hist(
                self.margins[~np.isnan(self.margins)], **{"bins": np.linspace(-1, 1, 21)} | options
            )
            ax.axvspan(
                -1, 0, color="C3", alpha=0.08, zorder=0, label=f"wrong: {self.oob_error:.1%}"
            )
            ax.axvline(self.strength, color="C1", label=f"strength: {self.strength:.2f}")
            ax.set(xlabel="out-of-bag margin", ylabel="rows")
        ax.set_title(
            f"correlation {self.correlation:.2f}, error bound {plain_text(self.error_bound)}"
        )
        ax.legend()


def _mean(values: np.ndarray, weights: np.ndarray) -> float:
    total = weights.sum()
    return float((values * weights).sum() / total) if total else np.nan


def _diagnose_regressor(replay: Replay) -> ForestDiagnostics:
    y, tally, errors = replay.targets.numbers, Tally(replay.targets, replay.weights), []
    for rows, values in replay.predictions(hard=False):
        tally.add(rows, values)
        errors.append(_mean(((values - y[rows]) ** 2).mean(axis=1), replay.weights_of(rows)))
    rows, tree_errors = np.flatnonzero(tally.counts), np.array(errors)
    error = _mean(((tally.means() - y)[rows] ** 2).mean(axis=1), replay.weights_of(rows))
    correlation = float(error / np.nanmean(np.sqrt(tree_errors)) ** 2) if error else np.nan
    bound = correlation * float(np.nanmean(tree_errors)) if error else 0.0
    return ForestDiagnostics(correlation, bound, error, tree_errors)


def _diagnose_classifier(replay: Replay) -> ForestDiagnostics:
    if replay.model.outputs.count > 1:
        raise ValueError("Margins are defined for one output only.")
    truth = replay.targets.numbers[:, 0].astype(np.intp)
    tally = Tally(replay.targets, replay.weights)
    ballots = []
    for rows, votes in replay.predictions(hard=True):
        tally.add(rows, votes)
        ballots.append((rows, (votes @ np.arange(votes.shape[1])).astype(np.int16)))
    shares, everyone, voted = tally.means(), np.arange(len(truth)), np.flatnonzero(tally.counts)
    weights = replay.weights_of(voted)
    error = _mean((shares.argmax(axis=1) != truth)[voted], weights)
    margins = shares[everyone, truth]
    shares[everyone, truth] = -1
    rivals = shares.argmax(axis=1)
    margins -= np.maximum(shares[everyone, rivals], 0)

    strength = _mean(margins[voted], weights)
    right, rival = np.array(
        [
            [_mean(votes == side[rows], replay.weights_of(rows)) for rows, votes in ballots]
            for side in (truth, rivals)
        ]
    )
    # A member's raw margin is 1, -1 or 0, so its variance is p1 + p2 - (p1 - p2)**2.
    spread = float(np.nanmean(np.sqrt(np.maximum(right + rival - (right - rival) ** 2, 0))))
    if not spread:
        return ForestDiagnostics(np.nan, error, error, 1 - right, margins, strength)
    correlation = _mean((margins[voted] - strength) ** 2, weights) / spread**2
    bound = correlation * (1 - strength**2) / strength**2 if strength > 0 else np.inf
    return ForestDiagnostics(correlation, bound, error, 1 - right, margins, strength)


def forest_diagnostics(model: Any, X: Any, y: Any) -> ForestDiagnostics:
    """The members' strength and correlation on their out-of-bag rows, and the bound they imply.

    Parameters
    ----------
    model : fitted estimator
        One of this package's four, or a `Pipeline` or fitted search that ends in one.
    X, y : array-like
        Its training data.

    Returns
    -------
    diagnostics : ForestDiagnostics
        With `correlation`, `error_bound` and the errors.
    """
    replay = Replay(Subject(model), X, y)
    return (
        _diagnose_classifier(replay)
        if replay.model.outputs.classes
        else _diagnose_regressor(replay)
    )
