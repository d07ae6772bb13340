import pytest

from tests.accounts import make_accounts
from tests.pool.harness import running_pool


@pytest.fixture(scope="session", autouse=True)
def _accounts():
    make_accounts()


@pytest.fixture(scope="class")
def pool(request):
    """One pool for a class of tests, which may set `config`, `version` and `hooks`."""
    options = {
        name: getattr(request.cls, name) for name in ("config", "version", "hooks") if hasattr(request.cls, name)
    }
    with running_pool(**options) as pool:
        yield pool


@pytest.fixture(scope="class")
def network(request):
    """One pool of several hosts for a class of tests, whose `build` yields it."""
    yield from request.cls().build()
