"""Whether a fit may continue an earlier model, and which members keep their bags."""

import warnings

from skforest_ext.ensemble.job import Grown
from skforest_ext.ensemble.model import Model
from skforest_ext.ensemble.recipe import Recipe
from skforest_ext.ensemble.templates import is_tree
from skforest_ext.ensemble.training_set import TrainingSet


def check_continuation(earlier: Model, recipe: Recipe, data: TrainingSet) -> None:
    if isinstance(recipe.n_estimators, int) and recipe.n_estimators < len(earlier):
        raise ValueError(
            f"n_estimators={recipe.n_estimators} must be larger or equal to "
            f"len(estimators_)={len(earlier)} when warm_start==True"
        )
    if not earlier.outputs.has_classes_of(data.targets.outputs):
        raise ValueError(
            "warm_start needs the same outputs and classes as before. The model has "
            f"{earlier.outputs.classes or earlier.outputs.count}, "
            f"y has {data.targets.outputs.classes or data.targets.outputs.count}."
        )
    if recipe.n_estimators == len(earlier):
        warnings.warn(
            "Warm-start fitting without increasing n_estimators does not fit new trees.",
            stacklevel=5,
        )


def members_to_keep(earlier: Model | None, recipe: Recipe, data: TrainingSet) -> list[Grown]:
    """The earlier members, if their bags are bags of this very training set."""
    if (
        earlier is None
        or earlier.bags is None
        or earlier.bags.bag_fingerprint != data.bag_fingerprint
    ):
        return []
    is_alike = is_tree(earlier.members.template) == is_tree(recipe.template)
    if (
        earlier.schema != data.schema
        or not is_alike
        or (earlier.trends is not None) != recipe.has_trend
    ):
        return []
    nothing = [None] * len(earlier)
    trends = nothing if earlier.trends is None else earlier.trends
    parts = (
        earlier.bags.seeds.tolist(),
        earlier.members.fitted,
        earlier.members.features or nothing,
        trends,
    )
    return [Grown(*part) for part in zip(*parts, strict=True)]
