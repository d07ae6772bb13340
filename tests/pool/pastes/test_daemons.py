"""The commands for the admin bring back one daemon, and leave the others and the running jobs alone."""

import pytest

from htcondor_medic import commands
from htcondor_medic.lab import faults
from htcondor_medic.lab.pool import wait_for
from tests.pool.harness import checked, is_running, medic, stopped
from tests.pool.pastes.harness import paste, paste_without_a_queue, pastes
from tests.pool.stuck_jobs.case import await_running

DAEMONS = ("master", "collector", "negotiator", "schedd", "startd")


def found(pool, fault, cause):
    """Waits until `check` has such a finding. Gives its command, which must stand on a line of its own in the text."""
    command = checked(pool, fault, cause)["command"]
    assert command in map(str.strip, medic(pool, "check").stdout.split("\n"))
    return command


def pids(pool, but=None):
    return {daemon: pool.pid(daemon) for daemon in DAEMONS if daemon != but}


def assert_jobs_start(pool):
    wait_for(lambda: not pool.run("condor_q", check=False).returncode, "the schedd")
    await_running(pool, *pool.submit("concurrency_limits = needs_a_new_match"))


class TestDaemons:
    @pastes(commands.KILL_SHADOW)
    def test_a_ghost_jobs_shadow_is_killed_and_no_other_process(self, pool):
        (healthy,) = pool.submit()
        starter, ghost = pool.starter(healthy), faults.ghost_job(pool)
        shadow, command = pool.shadow(ghost), found(pool, "GhostJob", "ShadowHung")
        paste(pool, command, user=None)
        wait_for(lambda: pool.job(ghost)["NumShadowStarts"] == 2 and pool.starter(ghost), "the job to run again")
        paste(pool, command.replace(str(shadow), str(starter)), user=None, status=1)  # as if the pid were used again
        assert pool.starter(healthy) == starter

    @pytest.mark.parametrize(
        ("daemon", "fault", "cause"),
        [
            ("master", "InstanceLock", "MasterStopped"),
            ("schedd", "ScheddUnresponsive", "Stopped"),
            ("startd", "DaemonDown", "Stopped"),
        ],
    )
    @pastes(commands.RESUME_PROCESS)
    def test_a_stopped_daemon_is_resumed(self, pool, daemon, fault, cause):
        before = pids(pool)
        with stopped(before[daemon]):
            assert paste_without_a_queue(pool, found(pool, fault, cause)) == ""
            assert pool.run("ps", "-o", "state=", str(before[daemon])).stdout.strip() != "T"
        assert pids(pool) == before

    @pytest.mark.parametrize("daemon", ["negotiator", "schedd"])
    @pastes(commands.START_DAEMON)
    def test_a_daemon_that_was_turned_off_is_started(self, pool, daemon):
        before = pids(pool, but=daemon)
        pool.run("condor_off", "-fast", "-daemon", daemon)
        wait_for(lambda: not is_running(pool, daemon), "it to end")
        paste_without_a_queue(pool, found(pool, "DaemonDown", "TurnedOff"))
        assert_jobs_start(pool)
        assert pids(pool, but=daemon) == before
