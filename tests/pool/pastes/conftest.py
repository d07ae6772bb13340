import pytest

pytest.register_assert_rewrite("tests.pool.pastes.harness")


@pytest.fixture
def pool(pool):
    """Each test starts with no job of another."""
    pool.run("condor_rm", "-all", check=False)
    return pool
