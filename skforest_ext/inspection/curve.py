"""The out-of-bag score against the number of members."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skforest_ext.inspection.replay import Replay
from skforest_ext.inspection.subject import Subject
from skforest_ext.model.oob import Tally
from skforest_ext.results import Result, plain_text, plot_text
from skforest_ext.scoring import as_scorer, name_of

# Before then, many rows have no out-of-bag member, and the score is far from where it ends.
_FIRST_SHOWN = 5


@dataclass(frozen=True, eq=False, repr=False)
class OOBCurve(Result):
    """The out-of-bag score against the number of members.

    Attributes
    ----------
    n_trees : ndarray
        1, 2, and so on.
    scores : ndarray
        The score of so many of the first members.
    metric : str
        Its name.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> import skforest_ext as sfx
    >>> X, y = load_diabetes(return_X_y=True)
    >>> forest = sfx.DecorrelatedForestRegressor(50, random_state=0).fit(X, y)
    >>> curve = sfx.oob_curve(forest, X, y)
    >>> float(curve.scores[-1]) == forest.oob_score_
    True
    """

    n_trees: np.ndarray
    scores: np.ndarray
    metric: str

    def _title(self) -> str:
        return f"Out-of-bag {self.metric} by number of trees"

    def _columns(self) -> dict[str, Any]:
        return {"n_trees": self.n_trees, "score": self.scores}

    def _draw(self, ax: Any, **options: Any) -> None:
        shown = slice(_FIRST_SHOWN - 1 if len(self.scores) > 4 * _FIRST_SHOWN else 0, None)
        ending = f"{plain_text(self.scores[-1])} at {self.n_trees[-1]} trees"
        options["label"] = f"{options['label']} ({ending})" if "label" in options else ending
        ax.plot(self.n_trees[shown], self.scores[shown], **options)
        ax.legend()
        ax.set(xlabel="trees", ylabel=f"out-of-bag {plot_text(self.metric)}")
        ax.set_xlim(left=0)
        ax.grid(alpha=0.3)


def oob_curve(model: Any, X: Any, y: Any, scoring: Any = None) -> OOBCurve:
    """The out-of-bag score after each member, without fitting again.

    Parameters
    ----------
    model : fitted estimator
        One of this package's four, or a `Pipeline` or fitted search that ends in one.
    X, y : array-like
        Its training data.
    scoring : str, scorer or metric, default=None
        As `oob_score`. None is the one that the model was fitted with.

    Returns
    -------
    curve : OOBCurve
        With `n_trees` and `scores`.
    """
    replay = Replay(Subject(model), X, y)
    scoring = replay.model.oob_scoring if scoring is None else scoring
    scorer, name = None, "accuracy" if replay.model.outputs.classes else "R2"
    if scoring is not None:
        scorer, name = as_scorer(scoring), name_of(scoring)
    tally, scores = Tally(replay.targets, replay.weights), []
    for rows, values in replay.predictions(replay.model.hard):
        tally.add(rows, values)
        scores.append(tally.score(scorer))
    return OOBCurve(np.arange(1, len(scores) + 1), np.array(scores, np.float64), name)
