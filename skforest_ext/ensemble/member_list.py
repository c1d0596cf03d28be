"""`estimators_`: a model's members, with packed trees rebuilt as scikit-learn's on access."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from skforest_ext.model.merge import merge_models, select_members, without_bags
from skforest_ext.model.model import Model

WHY_ASSIGNED = "its estimators_ were assigned"


class MemberList(Sequence[Any]):
    """A read-only list. Slices and sums of it can be assigned back to `estimators_`."""

    def __init__(self, model: Model, numbers: Sequence[int] | None = None) -> None:
        self._model = model
        self._numbers = range(len(model)) if numbers is None else numbers

    def __len__(self) -> int:
        return len(self._numbers)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return MemberList(self._model, self._numbers[index])
        if np.ndim(index):
            return MemberList(self._model, np.array(self._numbers)[index].tolist())
        return self._model.estimator(self._numbers[index])

    def __add__(self, other: Any) -> MemberList:
        own = self.as_model()
        return MemberList(merge_models([own, model_with_members(own, other)], WHY_ASSIGNED))

    def __radd__(self, other: list[Any]) -> list[Any]:
        return other + list(self)

    def __repr__(self) -> str:
        return f"<{len(self)} fitted {type(self._model.members.template).__name__}>"

    def as_model(self) -> Model:
        return select_members(self._model, self._numbers, WHY_ASSIGNED)


def model_with_members(model: Model, estimators: Any) -> Model:
    """A model like `model`, but of `estimators`."""
    if isinstance(estimators, MemberList):
        other = estimators.as_model()
        if (other.outputs.classes is None) != (model.outputs.classes is None):
            raise ValueError("A classifier's and a regressor's members cannot be exchanged.")
        return dataclasses.replace(other, hard=model.hard)
    estimators = list(estimators)
    if not estimators:
        raise ValueError("An ensemble needs at least one member.")
    if model.members.features or model.trends is not None:
        raise ValueError(
            "Each member has its own features or trend, which a plain list loses. "
            "Assign a slice of estimators_, or estimators_[list_of_numbers]."
        )
    return without_bags(
        model, WHY_ASSIGNED, members=model.members.replaced_by(estimators), shrinkage=0.0
    )
