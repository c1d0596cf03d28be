"""Choosing how far to shrink the grown trees, from their out-of-bag rows."""

import dataclasses
from typing import Any

import numpy as np

from skforest_ext.fitting.growth import Growth
from skforest_ext.fitting.settings import Settings
from skforest_ext.fitting.training_set import TrainingSet
from skforest_ext.fitting.tuning.trial import Trial, weight_of_a_draw
from skforest_ext.model.model import Model
from skforest_ext.trees.criteria.catalogue import criterion_named
from skforest_ext.trees.packed.shrinkage import with_shrinkage

STRENGTHS = np.array([0.0, 1, 3, 10, 30, 100, 300, 1000])
# A smaller gain is not worth the pure leaves of a clean problem.
_LEAST_GAIN = 0.005
# A shrunk leaf holds a share of every class, so past this many a model would grow too large.
MAX_SHRUNK_CLASSES = 64


def why_not_shrinkable(tree: Any) -> str | None:
    if tree.monotonic_cst is not None:
        return "shrunk trees would break monotonic_cst"
    if not criterion_named(tree.criterion).predicts_means:
        return f"the leaves of criterion={tree.criterion!r} are not means"
    return None


def settle_shrinkage(settings: Settings, data: TrainingSet, earlier: list[Any]) -> Settings:
    """Turn "oob" into 0 where there is nothing to choose. `earlier` are kept trees' templates."""
    if settings.shrinkage == 0:
        return settings
    why = next(filter(None, map(why_not_shrinkable, [settings.template, *earlier])), None)
    if why and settings.shrinkage != "oob":
        raise ValueError(f'shrinkage={settings.shrinkage} cannot be used: {why}. Use 0 or "oob".')
    is_possible = not (why or settings.hard) and data.bootstrap.sampler.leaves_units_out
    is_possible &= data.targets.outputs.n_classes <= MAX_SHRUNK_CLASSES
    return (
        settings if is_possible or settings.shrinkage != "oob" else settings._replace(shrinkage=0)
    )


def shrink(model: Model, growth: Growth, settings: Settings, data: TrainingSet) -> Model:
    strength = settings.shrinkage
    if isinstance(strength, str):
        errors = Trial(settings, data).errors(growth, STRENGTHS, len(model)).sum(axis=0)
        strength = STRENGTHS[errors.argmin()] * (errors.min() < (1 - _LEAST_GAIN) * errors[0])
    if not strength:
        return model
    strengths = np.full(len(model), strength * weight_of_a_draw(data.bootstrap))
    forest = with_shrinkage(model.members.fitted, strengths, data.n_jobs)
    members = dataclasses.replace(model.members, fitted=forest)
    return dataclasses.replace(model, members=members, shrinkage=float(strength))
