import os

import matplotlib
import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from tests.helpers import ESTIMATORS

matplotlib.use("Agg")
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
    max_examples=int(os.environ.get("HYPOTHESIS_EXAMPLES", 60)),
)
settings.load_profile("seeded")


@pytest.fixture(params=ESTIMATORS, ids=lambda estimator: estimator.__name__)
def Estimator(request):
    return request.param


@pytest.fixture(params=["auto", "sklearn"])
def engine(request):
    return request.param


@pytest.fixture
def rng():
    return np.random.default_rng(0)
