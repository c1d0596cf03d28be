"""The criteria by the names that users give them."""

from typing import Any

from skforest_ext.trees.criteria.absolute_error import AbsoluteError
from skforest_ext.trees.criteria.base import Criterion
from skforest_ext.trees.criteria.entropy import Entropy
from skforest_ext.trees.criteria.gini import Gini
from skforest_ext.trees.criteria.poisson import Poisson
from skforest_ext.trees.criteria.squared_error import SquaredError

_CRITERIA = SquaredError, AbsoluteError, Poisson, Gini, Entropy
_BY_NAME = {name: criterion for criterion in _CRITERIA for name in criterion.names}


def criterion_named(name: Any, n_outputs: int = 1, n_classes: int = 0) -> Any:
    return _BY_NAME.get(name, Criterion)(n_outputs, max(n_classes, 1))
