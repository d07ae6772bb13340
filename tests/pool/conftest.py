"""The tests of a class share one pool, and pass in any order.

A test leaves the pool fit for the others. One that cannot is marked `ends_pool`, and the next test gets a new pool.
That takes time, so such a test stands last in its class.
"""

import contextlib
import time

import pytest

from tests.accounts import make_accounts
from tests.pool.harness import running_pool


class Shared:
    """A context that is entered when a test first needs it, and again after it was ended."""

    def __init__(self):
        self._stack, self._value = contextlib.ExitStack(), None

    def lend(self, request, make):
        self._value = self._value or self._stack.enter_context(make())
        yield self._value
        if request.node.get_closest_marker("ends_pool"):
            self.close()

    def close(self):
        self._value = None
        self._stack.close()


@pytest.fixture(scope="session", autouse=True)
def _accounts():
    make_accounts()


@pytest.fixture(scope="class")
def _shared():
    with contextlib.closing(Shared()) as shared:
        yield shared


@pytest.fixture
def pool(request, _shared):
    """A pool on one host. The test's class may set `config`, `version` and `hooks`."""
    options = {
        name: getattr(request.cls, name) for name in ("config", "version", "hooks") if hasattr(request.cls, name)
    }
    yield from _shared.lend(request, lambda: running_pool(**options))


@pytest.fixture
def network(request, _shared):
    """A pool of several hosts, which the `build` of the test's class yields."""
    yield from _shared.lend(request, contextlib.contextmanager(request.instance.build))


@pytest.fixture
def began():
    """When the test began. What the journal has from before that is another test's."""
    return time.time()
