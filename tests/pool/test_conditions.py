"""The quick ones of the cases in `stuck_jobs`."""

import pytest

from tests.pool.stuck_jobs import CASES
from tests.pool.stuck_jobs.case import observe, stage_for

SHARED = [case for case in CASES if case.is_shared]
ALONE = [case for case in CASES if case.in_ci]


@pytest.fixture(scope="class")
def made():
    """All the troubles are made first, so that they ripen side by side."""
    with stage_for(SHARED[0]) as pool:
        yield pool, {case.title: case.make(pool) for case in SHARED}


class TestInOnePool:
    @pytest.mark.parametrize("case", SHARED, ids=str)
    def test_the_owner_is_told_the_true_reason(self, made, case):
        pool, jobs = made
        answer, amiss = observe(case, pool, jobs[case.title])
        assert not amiss, answer


@pytest.mark.parametrize("case", ALONE, ids=str)
def test_the_owner_is_told_the_true_reason(case):
    with stage_for(case) as stage:
        answer, amiss = observe(case, stage, case.make(stage))
    assert not amiss, answer
