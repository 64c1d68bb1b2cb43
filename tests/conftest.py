import os
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from fastprob import _kernels

settings.register_profile(
    "quick",
    max_examples=25,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("quick")


def levels_to_test():
    if os.environ.get("FASTPROB_SIMD"):
        return [_kernels.level]
    emulated = ["emulated"] if find_spec("fastprob._kernels.sweep_emulated") else []
    return _kernels.supported_levels() + emulated


@pytest.fixture(params=levels_to_test())
def instruction_set(request):
    """Run the test once on every instruction set that this machine runs."""
    before = _kernels.level
    _kernels.use(request.param)
    yield request.param
    _kernels.use(before)


@pytest.fixture(scope="session")
def data_folder():
    """Public data that no package ships."""
    if not os.environ.get("FASTPROB_TEST_DATA"):
        pytest.skip("FASTPROB_TEST_DATA is not set")
    return Path(os.environ["FASTPROB_TEST_DATA"])
