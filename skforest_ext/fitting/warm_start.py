"""Whether a fit may continue an earlier model, and which members keep their bags."""

import warnings

from skforest_ext.fitting.bag_fitter import Grown
from skforest_ext.fitting.settings import Settings
from skforest_ext.fitting.training_set import TrainingSet
from skforest_ext.model.model import Model
from skforest_ext.trees.native.parameters import is_tree


def check_continuation(earlier: Model, settings: Settings, data: TrainingSet) -> None:
    if isinstance(settings.n_estimators, int) and settings.n_estimators < len(earlier):
        raise ValueError(
            f"n_estimators={settings.n_estimators} must be larger or equal to "
            f"len(estimators_)={len(earlier)} when warm_start==True"
        )
    if not earlier.outputs.has_classes_of(data.targets.outputs):
        raise ValueError(
            "warm_start needs the same outputs and classes as before. The model has "
            f"{earlier.outputs.classes or earlier.outputs.count}, "
            f"y has {data.targets.outputs.classes or data.targets.outputs.count}."
        )
    if settings.n_estimators == len(earlier):
        warnings.warn(
            "Warm-start fitting without increasing n_estimators does not fit new trees.",
            stacklevel=5,
        )


def members_to_keep(earlier: Model | None, settings: Settings, data: TrainingSet) -> list[Grown]:
    """The earlier members, if their bags are bags of this very training set."""
    if (
        earlier is None
        or earlier.bags is None
        or earlier.bags.bag_fingerprint != data.bag_fingerprint
    ):
        return []
    is_alike = is_tree(earlier.members.template) == is_tree(settings.template)
    if (
        earlier.schema != data.schema
        or not is_alike
        or (earlier.trends is not None) != settings.has_trend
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
