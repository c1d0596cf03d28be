"""Half the Poisson deviance."""

import numpy as np

from skforest_ext.trees.criteria.base import Criterion


class Poisson(Criterion):
    names = ("poisson",)
    unit_power, predicts_means = 1, True

    def check_targets(self, y: np.ndarray, has_trend: bool) -> None:
        if has_trend:
            raise ValueError("A trend leaves negative residuals, which Poisson regression refuses.")
        if y.min() < 0:
            raise ValueError(
                "Some value(s) of y are negative which is not allowed for Poisson regression."
            )
        if not y.any():
            raise ValueError(
                "Sum of y is not strictly positive which is necessary for Poisson regression."
            )
