import os
import signal
from collections import Counter

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")

# A shell starts a background command with SIGINT ignored, and the commands that the tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """The classes with the most tests on real daemons start first. The unit tests then fill the wait for the last."""
    sizes = Counter(item.parent for item in items)
    items.sort(key=lambda item: ("pool" not in item.nodeid.split("/"), -sizes[item.parent]))


@pytest.fixture(autouse=True)
def _no_real_pool(monkeypatch):
    """A command that a test runs outside its own pool must not find this host's."""
    monkeypatch.setenv("CONDOR_CONFIG", os.devnull)
