"""The description of each estimator parameter, written once for all four classes."""

import inspect
import textwrap
from collections.abc import Callable

_PARAMETERS = {
    "estimator": (
        "estimator or None",
        "What to fit on each bag. None is a fully grown decision tree.",
    ),
    "n_estimators": (
        'int or "auto"',
        'The number of members. "auto" adds them until more would no longer move the out-of-bag '
        "error; `n_estimators_` is the count.",
    ),
    "max_depth": ("int or None", "The greatest depth of a tree."),
    "min_samples_split": (
        "int or float",
        "The fewest distinct rows that a node needs to be split, or their share.",
    ),
    "min_samples_leaf": ("int or float", "The fewest distinct rows in a leaf, or their share."),
    "min_weight_fraction_leaf": ("float", "The least share of a bag's weight in a leaf."),
    "max_leaf_nodes": ("int or None", "The most leaves in a tree; the best splits are kept."),
    "min_impurity_decrease": (
        "float",
        "The least weighted decrease in impurity for which a node is split.",
    ),
    "bootstrap": ("bool", "Whether rows are drawn with replacement."),
    "bootstrap_features": ("bool", "Whether a member's features are drawn with replacement."),
    "oob_score": (
        "bool, str or callable",
        "True scores the out-of-bag rows by accuracy or R2. Also a scorer name such as "
        '"roc_auc", a '
        "`make_scorer` object, or `metric(y_true, y_pred)`. False skips them.",
    ),
    "n_jobs": (
        "int or None",
        "How many joblib workers fit and predict. The results do not depend on it.",
    ),
    "random_state": ("int, RandomState or None", "Fixes the bags and the features that are tried."),
    "verbose": ("int", "Above 0, `fit` draws a progress bar."),
    "warm_start": (
        "bool",
        "Whether `fit` keeps the members there are, and adds up to `n_estimators`.",
    ),
    "class_weight": (
        '"balanced", "balanced_subsample", dict, list of dicts or None',
        "Weights by class. They shape the bags and the trees, but do not weight the out-of-bag "
        "score.",
    ),
    "ccp_alpha": ("float", "The strength of cost-complexity pruning."),
    "max_samples": (
        "int, float or None",
        "Draws per bag, or their ratio to the number of rows (or groups). None is 1.0.",
    ),
    "monotonic_cst": (
        "array-like of int or None",
        "For each feature: 1 if the prediction may only rise, -1 only fall, else 0.",
    ),
    "engine": (
        '"auto" or "sklearn"',
        'Who grows trees. "auto" is the fast grower where it covers the settings and the input, '
        "and "
        "else the tree's own `fit`; `engine_` says which.",
    ),
    "voting": (
        '"soft" or "hard"',
        "Whether to average the members' probabilities or to count their votes.",
    ),
    "shrinkage": (
        'float or "oob"',
        "How far small nodes' values are drawn towards their ancestors': a split of that many "
        'draws counts half. "oob" chooses by out-of-bag error, and 0 is the textbook forest.',
    ),
    "splitter": (
        '"best" or "random"',
        "Whether each feature offers its best cut or, as in extra trees, a random one.",
    ),
    "trend": (
        'None or "linear"',
        'With "linear", each member learns the residual of its bag\'s linear trend, which '
        "extrapolates.",
    ),
    "categorical_features": (
        '"from_dtype", array-like or None',
        'The columns that are split by subsets of levels: names, numbers or a mask. "from_dtype" '
        "takes "
        "a frame's category and text columns. The levels of any others are ordered codes.",
    ),
}


def documented[Estimator: type](**own: tuple[str, str]) -> Callable[[Estimator], Estimator]:
    """Fill in a class docstring's `{parameters}`, from its signature and its properties."""

    def decorate(estimator: Estimator) -> Estimator:
        lines = ["Parameters", "----------"]
        for name, parameter in inspect.signature(estimator).parameters.items():
            kind, text = (_PARAMETERS | own)[name]
            lines += [f"{name} : {kind}, default={parameter.default!r}"]
            lines += textwrap.wrap(text, 88, initial_indent="    ", subsequent_indent="    ")
        lines += ["", "Attributes", "----------"]
        for name, member in inspect.getmembers(estimator, lambda own: isinstance(own, property)):
            if name.endswith("_") and not name.startswith("_"):
                lines += [name, textwrap.indent(inspect.getdoc(member) or "", "    ")]
        estimator.__doc__ = inspect.cleandoc(estimator.__doc__ or "").replace(
            "{parameters}", "\n".join(lines)
        )
        return estimator

    return decorate
