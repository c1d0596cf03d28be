"""Whether a fit may continue an earlier model, and which members keep their bags."""

import dataclasses
import warnings
from typing import NamedTuple

from skforest_ext.fitting.bag_fitter import Grown
from skforest_ext.fitting.settings import Settings
from skforest_ext.fitting.training_set import TrainingSet
from skforest_ext.model.merge import merge_models
from skforest_ext.model.model import Model
from skforest_ext.trees.native.parameters import is_tree


def _check_continuation(earlier: Model, settings: Settings, data: TrainingSet) -> None:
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
            stacklevel=6,
        )


def _has_bags_of(earlier: Model, settings: Settings, data: TrainingSet) -> bool:
    """Whether the earlier members' bags are bags of this very training set."""
    return (
        earlier.bags is not None
        and earlier.bags.bag_fingerprint == data.bag_fingerprint
        and earlier.schema == data.schema
        and is_tree(earlier.members.template) == is_tree(settings.template)
        and (earlier.trends is not None) == settings.has_trend
    )


class Start(NamedTuple):
    """What a fit starts from."""

    kept: list[Grown]
    # Members grown on other rows may have seen any of these, so none counts as out of bag.
    foreign: Model | None = None

    @property
    def n_members(self) -> int:
        return len(self.foreign or self.kept)

    def joined_with(self, model: Model) -> Model:
        if self.foreign is None:
            return model
        why = "warm_start added members on other rows, weights, groups or sampling parameters"
        return merge_models([dataclasses.replace(self.foreign, hard=model.hard), model], why)


def plan_start(earlier: Model | None, settings: Settings, data: TrainingSet) -> Start:
    if earlier is None:
        return Start([])
    _check_continuation(earlier, settings, data)
    if not (earlier.bags and _has_bags_of(earlier, settings, data)):
        if settings.n_estimators == "auto":
            raise ValueError(
                'n_estimators="auto" cannot continue a model that was fitted on other data.'
            )
        return Start([], earlier)
    members, nothing = earlier.members, [None] * len(earlier)
    trends = nothing if earlier.trends is None else earlier.trends
    parts = (
        members.fitted,
        members.features or nothing,
        trends,
        map(members.template_of, range(len(earlier))),
    )
    return Start([Grown(*part) for part in zip(earlier.bags.seeds.tolist(), *parts, strict=True)])
