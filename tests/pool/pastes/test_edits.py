"""The edits that let a job past a machine's START, and those that change its executable."""

import shutil

from htcondor_medic import commands
from tests.pool.pastes.harness import RELEASED, await_success, paste, pastes, told
from tests.pool.stuck_jobs.case import await_running


class TestEdits:
    hooks = False
    config = """
MaxJobRuntime = 86400
STARTD_ATTRS = MaxJobRuntime
START = (TARGET.RequestCpus < 2 || TARGET.WantBigLab =?= true) && (TARGET.MaxRuntime ?: 0) <= MY.MaxJobRuntime
"""

    @pastes(commands.SET_ATTRIBUTE)
    def test_the_attribute_that_start_wants_is_set(self, pool):
        job, other = pool.submit("request_cpus = 2", count=2)
        paste(pool, told(pool, job, "RefusedByPolicy")["command"])
        await_running(pool, job)
        assert pool.job(job)["WantBigLab"] is True and "WantBigLab" not in pool.job(other)

    @pastes(commands.SET_ATTRIBUTE)
    def test_a_value_is_brought_within_what_start_allows(self, pool):
        job, other = pool.submit("+MaxRuntime = 604800", count=2)
        paste(pool, told(pool, job, "RefusedByPolicy")["command"])
        await_running(pool, job)
        assert pool.job(other)["MaxRuntime"] == 604800

    @pastes(commands.MAKE_EXECUTABLE, commands.RELEASE)
    def test_a_script_is_made_executable(self, pool):
        path = pool.write("work/my script.sh", "#!/bin/sh\nsleep 2\n", 0o644)
        if pool.user:
            shutil.chown(path, pool.user)
        (job,) = pool.submit(f"executable = {path}\nshould_transfer_files = NO")
        assert paste(pool, told(pool, job, "Held")["command"]).changed in ({job: RELEASED}, {})
        await_success(pool, job)
