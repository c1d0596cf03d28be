"""Draws the pictures of docs/why-forests-work.md: `python examples/why_forests_work.py FOLDER`."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib import pyplot

import skforest_ext as sfx

folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
rng, n = np.random.default_rng(0), 1500
area = rng.lognormal(4.7, 0.3, n)
X = pd.DataFrame(
    {
        "area": area,
        "rooms": np.round(area / 25 + rng.normal(0, 0.7, n)),
        "plot": area * rng.lognormal(1, 0.3, n),
        "age": rng.integers(0, 100, n),
        "km to centre": rng.exponential(5, n),
        "garage": rng.random(n) < 0.5,
        "house number": rng.integers(1, 500, n),
        "noise": rng.normal(size=n),
    }
)
y = 2.5 * area + 0.1 * X["plot"] - 0.8 * X["age"] - 6 * X["km to centre"] + 25 * X["garage"]
y += 100 + rng.normal(0, 50, n)
forests = {
    "bagging: all 8 features": sfx.OOBBaggingRegressor(n_estimators=200, random_state=0),
    "forest: 3 per split": sfx.DecorrelatedForestRegressor(200, max_features=3, random_state=0),
    "forest: 1 per split": sfx.DecorrelatedForestRegressor(200, max_features=1, random_state=0),
}


def new_axes(**options):
    return pyplot.subplots(layout="constrained", **({"figsize": (7, 3.6)} | options))[1]


roots, variances, curves = (
    new_axes(ncols=3, sharex=True, sharey=True, figsize=(8, 2.8)),
    new_axes(),
    new_axes(),
)
for (label, forest), ax, color in zip(forests.items(), roots, ("C0", "C1", "C2"), strict=True):
    forest.fit(X, y)
    firsts = np.bincount([tree.tree_.feature[0] for tree in forest.estimators_], minlength=8)
    ax.barh(X.columns[::-1], firsts[::-1] / 2, color=color)
    ax.set(title=label, xlabel="% of first splits")
    variance = sfx.variance_decomposition(forest, X, y, random_state=0)
    variance.plot(variances, label=label, color=color)
    sfx.oob_curve(forest, X, y).plot(curves, label=label, color=color)
    found = sfx.forest_diagnostics(forest, X, y)
    print(
        f"{label}: tree MSE {found.tree_error:.0f}, correlation {found.correlation:.2f}, "
        f"rho {variance.rho:.3f}, floor {variance.floor:.0f}, forest MSE {found.oob_error:.0f}"
    )
importance = sfx.oob_importance(forests["forest: 3 per split"], X, y, random_state=0).plot()
for name, ax in {
    "roots": roots[0],
    "variance": variances,
    "curve": curves,
    "importance": importance,
}.items():
    ax.figure.savefig(folder / f"{name}.png", dpi=90)
