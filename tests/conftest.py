import os

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _no_real_pool(monkeypatch):
    """A command that a test runs outside its own pool must not find this host's."""
    monkeypatch.setenv("CONDOR_CONFIG", os.devnull)
