"""Every split of a tree against the best that scikit-learn finds on its rows."""

import numpy as np
from numpy.testing import assert_allclose
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from skforest_ext import DecorrelatedForestClassifier, DecorrelatedForestRegressor

REGRESSION = ("squared_error", "poisson", "absolute_error")
CRITERIA = (*REGRESSION, "gini", "entropy")


def single_tree(criterion, **limits):
    Forest = (
        DecorrelatedForestRegressor if criterion in REGRESSION else DecorrelatedForestClassifier
    )
    return Forest(
        1, criterion=criterion, max_features=None, bootstrap=False, random_state=0, **limits
    )


def gain_at(tree, node):
    mass = tree.weighted_n_node_samples * tree.impurity
    left, right = tree.children_left[node], tree.children_right[node]
    return mass[node] - mass[left] - mass[right] if left >= 0 else None


def check_every_node(
    X, y, weights, criterion, min_samples_leaf=1, min_weight_fraction_leaf=0.0, max_nodes=80
):
    forest = single_tree(
        criterion,
        min_samples_leaf=min_samples_leaf,
        min_weight_fraction_leaf=min_weight_fraction_leaf,
    )
    forest.fit(X, y, sample_weight=weights, groups=np.arange(len(X)))
    assert forest.engine_ == "fast"
    tree, paths = forest.estimators_[0].tree_, forest.decision_path(X)[0].tocsc()
    Stump = DecisionTreeRegressor if criterion in REGRESSION else DecisionTreeClassifier
    by_size = np.argsort(-tree.n_node_samples, kind="stable")
    for node in np.r_[
        by_size[: max_nodes // 2], by_size[max_nodes // 2 :: 1 + 2 * len(by_size) // max_nodes]
    ]:
        rows = paths[:, [node]].indices
        if criterion == "poisson" and not y[rows].any(axis=0).all():
            assert gain_at(tree, node) is None
            continue
        least_share = min_weight_fraction_leaf * weights.sum() / weights[rows].sum()
        stump = (
            Stump(
                criterion=criterion,
                max_depth=1,
                min_samples_leaf=min_samples_leaf,
                min_weight_fraction_leaf=min(least_share, 0.5),
            )
            .fit(X[rows], y[rows], sample_weight=weights[rows])
            .tree_
        )
        assert tree.n_node_samples[node] == len(rows)
        assert_allclose(tree.weighted_n_node_samples[node], weights[rows].sum())
        assert_allclose(tree.impurity[node], stump.impurity[0], atol=1e-9)
        best = gain_at(stump, 0) if least_share <= 0.5 and stump.impurity[0] > 1e-12 else None
        if gain_at(tree, node) is None or best is None:
            assert (gain_at(tree, node) or 0) < 1e-9
            assert best is None
        else:
            assert_allclose(gain_at(tree, node), best, rtol=1e-9, atol=1e-9)
