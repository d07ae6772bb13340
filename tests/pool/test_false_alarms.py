"""Things that fail as they should, or through one user's own mistake. No daemon and no host is at fault."""

import os
import shutil
import signal
import time

import pytest

from htcondor_medic.lab.pool import wait_for
from tests.pool.harness import BOB, EVERY_REMEDY, assert_none, journal, passes, past_grace
from tests.pool.network import DOMAIN, Network

ROUNDS = 4
STARTD_KILLS = "is not responding to the request to hardkill its job"
NEEDS_INPUT = '#!/bin/sh\n[ "$1" -lt 7 ] && exec sleep 3600\nsleep 1\nexit 1\n'


class TestNoDaemonIsAtFault:
    def build(self):
        with Network(EVERY_REMEDY + "PERIODIC_EXPR_INTERVAL = 2\nKILLING_TIMEOUT = 2\n") as network:
            network.central_manager()
            network.access_point()
            for name in ("ep1", "ep2"):
                network.execute_point(name, hooks=True)
            yield network.start()

    @pytest.fixture(autouse=True)
    def _empty_queue(self, network):
        ap = network["ap"]
        ap.run("condor_rm", "-all", check=False)
        wait_for(lambda: not ap.jobs() and not ap.slots('State != "Unclaimed"'), "free slots")

    def assert_quiet(self, network, began):
        past_grace(network["ap"], time.time() - 3)
        assert_none([entry for name in ("ap", "ep1", "ep2") for entry in journal(network[name], "opened", since=began)])

    def test_a_user_who_is_refused_admin_commands(self, network, began):
        ap, ep = network["ap"], network["ep1"]
        (ap.folder / "bob").mkdir()
        token = ap.write("bob/token", ap.run("condor_token_create", "-identity", f"{BOB}@{DOMAIN}").stdout, 0o600)
        shutil.chown(token, BOB)
        for _ in range(ROUNDS):
            ap.run("condor_reconfig", user=BOB, check=False)
            ap.run("condor_vacate", ep.name, user=BOB, check=False, _CONDOR_SEC_TOKEN_DIRECTORY=str(token.parent))
            passes(ap, 1)
        denied = f"PERMISSION DENIED to {BOB}@{DOMAIN}"
        assert min(ap.log("MasterLog").count(denied), ep.log("StartLog").count(denied)) >= ROUNDS
        self.assert_quiet(network, began)

    def test_a_job_that_is_held_and_released_over_and_over(self, network, began):
        ap = network["ap"]
        missing = "should_transfer_files = yes\ntransfer_input_files = missing.dat\nskip_filechecks = true"
        (job,) = ap.submit(f"{missing}\nperiodic_release = true")
        wait_for(lambda: ap.job(job).get("NumHolds", 0) >= 2 * ROUNDS, "the holds", 120)
        self.assert_quiet(network, began)

    def test_evictions_that_end_with_the_startd_killing_the_starter(self, network, began):
        ap, ep = network["ap"], network["ep1"]
        before = ep.log("StartLog").count(STARTD_KILLS)
        jobs = ap.submit_to(ep, count=ROUNDS)
        for starter, job in [(ep.starter(job), job) for job in jobs]:
            os.kill(starter, signal.SIGSTOP)
            ap.run("condor_qedit", job, "Requirements", "false")  # a starter that ended well would end the series
            ep.run("condor_vacate", "-fast", "-name", ap.job(job)["RemoteHost"])
            wait_for(lambda starter=starter: starter not in ep.processes(), "the startd to kill the starter")
            passes(ep, 1)
        assert ep.log("StartLog").count(STARTD_KILLS) - before >= ROUNDS
        self.assert_quiet(network, began)

    def test_jobs_that_are_held_because_their_program_is_missing(self, network, began):
        ap, ep = network["ap"], network["ep2"]
        for _ in range(ROUNDS):
            ap.submit_to(ep, "executable = /missing/program\nskip_filechecks = true")
            passes(ep, 1)
        wait_for(lambda: len(ap.jobs("HoldReasonCode == 6")) == ROUNDS, "the holds")
        wait_for(lambda: not ep.own_slots("DynamicSlot"), "the starters to end, which the startd may have to kill")
        self.assert_quiet(network, began)

    def test_one_users_failing_jobs_that_all_pass_through_the_only_free_slot(self, network, began):
        ap = network["ap"]
        program = ap.write("needs-input", NEEDS_INPUT, 0o755)
        ap.submit(f"executable = {program}\narguments = $(Process)", count=60)
        wait_for(lambda: len(ap.jobs("ProcId < 7 && JobStatus == 2")) == 7, "the good jobs to run")
        history = ("condor_history", "-constraint", "ExitCode == 1", "-af", "LastRemoteHost")
        wait_for(lambda: len(ap.run(*history).stdout.split()) >= 10, "ten jobs to fail", 120)
        assert len(set(ap.run(*history).stdout.split())) == 1
        self.assert_quiet(network, began)
