"""What a user writes into the SchedLog and the ShadowLog, by way of a hold reason, is never taken for a message.

Bob writes. Alice has idle jobs that match both `ep1` and `ep2`, so that steering would have somewhere to send them.
"""

import contextlib
import re
import time

import pytest

from htcondor_medic.lab.pool import wait_for
from tests.pool import forged
from tests.pool.harness import ALICE, BOB, EVERY_REMEDY, PERIOD, assert_none, journal, passes, past_grace, stopped
from tests.pool.network import Network

ROUNDS = 4


def hold_and_release(ap, job, reason):
    ap.run("condor_hold", "-reason", reason, job, user=BOB)
    ap.run("condor_release", job, user=BOB)


def jobs_that_write(network, lines):
    """Running jobs of Bob's. Each ends when its file is deleted, and its shadow then logs the lines."""
    ap = network["ap"]
    waits = ap.write("waits", '#!/bin/sh\nwhile [ -e "$1" ]; do sleep 0.3; done\n', 0o755)
    gates = [ap.write(f"work/gate{proc}", "") for proc in range(ROUNDS)]
    description = f"executable = {waits}\narguments = {ap.work}/gate$(Process)\n{forged.as_submit_commands(lines)}"
    jobs = ap.submit_to(network["own"], description, count=ROUNDS, user=BOB)
    for job in jobs:
        network["own"].starter(job)
    return gates


def times_logged(ap, log, line):
    return len(re.findall(rf"(?m)^\d\d/\d\d/\d\d \d\d:\d\d:\d\d {re.escape(line)}$", ap.log(log)))


@contextlib.contextmanager
def a_full_pool(network):
    for name in ("ep1", "ep2"):
        network[name].starter(network["ap"].submit_to(network[name], user=BOB)[0])
    yield


@contextlib.contextmanager
def a_concurrency_limit(network):
    network["own"].starter(network["ap"].submit_to(network["own"], "concurrency_limits = licence", user=BOB)[0])
    yield


def a_stopped_negotiator(network):
    return stopped(network["cm"].pid("negotiator"))


class TestHoldReasons:
    def build(self):
        with Network(EVERY_REMEDY + "LICENCE_LIMIT = 1\n") as network:
            network.central_manager()
            network.access_point()
            for name, cpus in (("ep1", 1), ("ep2", 1), ("own", ROUNDS + 1)):
                network.execute_point(name, f"NUM_CPUS = {cpus}")
            yield network.start()

    @pytest.fixture
    def idle(self, network):
        """Alice's jobs. They are held until the test has made the reason for which they will stay idle."""
        ap = network["ap"]
        description = 'hold = true\nconcurrency_limits = licence\nrequirements = regexp("^ep", TARGET.Machine)'
        yield ap.submit(description, count=8)
        ap.run("condor_rm", "-all")
        wait_for(lambda: not ap.jobs() and not ap.slots('State != "Unclaimed"'), "free slots")

    def assert_untouched(self, ap, began):
        past_grace(ap, time.time() - PERIOD)
        assert_none(journal(ap, "opened", "intent", since=began))
        assert len(ap.jobs(f'Owner == "{ALICE}" && JobStatus == 1 && MedicAvoid is undefined')) == 8

    def test_a_message_inside_a_line_is_no_finding(self, network, idle, began):
        ap, crash = network["ap"], "Caught signal 11"
        refusal = f"Request was NOT accepted for claim {forged.slot_on(network['ep1'])} for {ALICE} {idle[0]}"
        (job,) = ap.submit("requirements = false", user=BOB)
        missing = f"should_transfer_files = yes\ntransfer_input_files = {crash} in condor_schedd(1).txt"
        with a_concurrency_limit(network):
            ap.run("condor_release", ALICE)
            for _ in range(ROUNDS):
                (held,) = ap.submit_to(network["own"], f"{missing}\nskip_filechecks = true", user=BOB)
                hold_and_release(ap, job, crash)
                hold_and_release(ap, job, refusal)
                wait_for(lambda held=held: ap.job(held)["JobStatus"] == 5, "the missing file to be noticed")
                passes(ap, 1)
            assert min(ap.log("SchedLog").count(text) for text in (crash, refusal)) >= ROUNDS
            assert ap.log("ShadowLog").count(crash) >= ROUNDS
            self.assert_untouched(ap, began)

    @pytest.mark.parametrize(
        "kept_idle_by",
        [
            a_full_pool,
            a_concurrency_limit,
            a_stopped_negotiator,
        ],
    )
    def test_whole_forged_lines_are_no_finding(self, network, idle, began, kept_idle_by):
        ap, ep1, ep2, own = (network[name] for name in ("ap", "ep1", "ep2", "own"))
        for_schedd, for_shadow = forged.schedd_lines(idle, ep1, ep2), forged.shadow_lines(idle, ep1, ep2, own)
        (job,) = ap.submit("requirements = false", user=BOB)
        gates = jobs_that_write(network, for_shadow)
        with kept_idle_by(network):
            ap.run("condor_release", ALICE)
            for gate in gates:
                hold_and_release(ap, job, forged.as_reason(for_schedd))
                gate.unlink()
                passes(ap, 1)
            self.assert_untouched(ap, began)
        assert min(times_logged(ap, "SchedLog", line) for line in for_schedd) >= ROUNDS
        assert min(times_logged(ap, "ShadowLog", line) for line in for_shadow) >= ROUNDS
