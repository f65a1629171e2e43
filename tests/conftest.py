import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from dissim._kernels import dispatch

settings.register_profile(
    "quick",
    derandomize=True,
    max_examples=30,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("quick")


@pytest.fixture(params=dispatch.usable_isas())
def isa(request):
    """Runs a test on every instruction set that this machine has."""
    before = dispatch.selected_isa()
    dispatch.select_isa(request.param)
    yield request.param
    dispatch.select_isa(before)


@pytest.fixture(params=[np.float32, np.float64], ids=["f32", "f64"])
def dtype(request):
    return request.param


@pytest.fixture
def rng():
    return np.random.default_rng(20021212)
