"""Every result prints, becomes a frame and plots, and the user's text stays text."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold

import skforest_ext as sfx
from skforest_ext.results import plain_text
from tests.helpers import linear_data

AWKWARD = "<b>$\\bad{$\x1b[2J"


def all_results():
    X, y = linear_data()
    frame, groups = (
        pd.DataFrame(X, columns=[AWKWARD, "b", "c"]),
        np.where(y > 1, AWKWARD, AWKWARD + "2"),
    )
    regressor, classifier = (
        sfx.DecorrelatedForestRegressor(30).fit(frame, y),
        sfx.DecorrelatedForestClassifier(30).fit(X, y > 0),
    )
    table = sfx.cross_validate_oof(Ridge(), X, y, cv=GroupKFold(2), groups=groups, version=AWKWARD)
    scorer = sfx.FoldAggregator({AWKWARD: "mae"})
    search = GridSearchCV(Ridge(), {"alpha": [1, 100]}, scoring=scorer, refit=False).fit(X, y)
    return {
        "importance": sfx.oob_importance(regressor, frame, y),
        "shap": sfx.shap_values(regressor, frame),
        "dependence": sfx.partial_dependence(regressor, frame, AWKWARD),
        "map": sfx.partial_dependence(regressor, frame, ["b", AWKWARD]),
        "paired": sfx.compare_oof({AWKWARD: table, AWKWARD + "2": table}),
        "by group": table.summarize(by="group"),
        "comparison": scorer.compare(search),
        "table": table,
        "coverage": table.coverage,
        "curve": sfx.oob_curve(regressor, frame, y),
        "margins": sfx.forest_diagnostics(classifier, X, y > 0),
        "residuals": sfx.forest_diagnostics(regressor, frame, y),
        "variance": sfx.variance_decomposition(regressor, frame, y, n_refits=10),
    }


@pytest.mark.filterwarnings("error:Glyph")
def test_results_print_convert_and_plot():
    for number, result in enumerate(all_results().values()):
        frame = result.to_frame()
        assert result.to_frame("polars").shape == frame.shape
        assert plain_text(frame.columns[0]) in repr(result)
        assert len(repr(result).splitlines()) < 30
        assert "\x1b" not in repr(result)
        assert "<b>$" not in result._repr_html_()
        assert ("&lt;b&gt;$" in result._repr_html_()) == (number < 8)
        ax = result.plot()
        ax.figure.canvas.draw()
        assert ax.has_data()
        assert result.plot(ax, color="k", alpha=0.5) is ax
        pyplot.close(ax.figure)
