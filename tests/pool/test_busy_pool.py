"""Daemons that are busy, or have just restarted, are not broken. The commands must not say that they are."""

import json
import os
import signal
import subprocess
import time

import pytest

from htcondor_medic.lab.pool import wait_for
from tests.pool.harness import ALICE, report, stopped
from tests.pool.network import Network

CHECKS = 30
ASKINGS = 12
LONG_CYCLE, SHORT_CYCLES = 45, 15
NO_NEGOTIATOR = 'MyType = "Query"\nTargetType = "Negotiator"\nName = "cm.example.org"\nRequirements = true\n'


def diagnosis_of(ap, job, *options):
    (answer,) = json.loads(ap.run("cq", "--why", job, "-json", *options, user=ALICE, check=False).stdout)["answers"]
    return answer["diagnosis"]


class TestABusyMaster:
    config = "DAEMON_LIST = MASTER COLLECTOR\nMEDIC_PERIOD = 60"

    def test_it_is_never_taken_for_two(self, pool):
        """It runs at one reading of /proc, and sleeps at the next."""
        asking = pool.command("sh", "-c", "while condor_config_val -master LOG; do :; done")
        with subprocess.Popen(asking, env=pool.environment, stdout=subprocess.DEVNULL) as loop:
            found = [one["cause"] for _ in range(CHECKS) for one in report(pool, "check")["findings"]]
            was_busy = loop.poll() is None
            loop.kill()
        assert was_busy and not found


class TestAFullPool:
    """One job runs and one waits. The only execute point updates its ad as seldom as by default."""

    def build(self):
        with Network("COLLECTOR_HOST = cm.example.org, cm2.example.org\n") as network:
            network.central_manager(config="NEGOTIATOR_TIMEOUT = 300")
            network.central_manager("cm2", "DAEMON_LIST = MASTER COLLECTOR")
            ap = network.access_point(hooks=False)
            network.access_point("slow", hooks=False)
            ep = network.execute_point("ep", "NUM_CPUS = 1\nUPDATE_INTERVAL = 300")
            network.start()
            running, network.waiting = ap.submit(count=2)
            ep.starter(running)
            wait_for(lambda: diagnosis_of(ap, network.waiting) == "Busy", "the job to wait for the slot", 90)
            yield network

    def test_a_long_negotiation_cycle_is_no_outage(self, network):
        """The negotiator waits for another schedd, for over five times as long as its cycles have been apart."""
        cm, ap, slow = network["cm"], network["ap"], network["slow"]
        slow.submit()
        wait_for(lambda: slow.ip in cm.log("NegotiatorLog"), "the negotiator to know of the other schedd")
        cycles = {}

        def since_last_cycle():
            finished = cm.log("NegotiatorLog").count("Finished Negotiation Cycle")
            return time.monotonic() - cycles.setdefault(finished, time.monotonic())

        with stopped(slow.pid("schedd")):
            wait_for(lambda: since_last_cycle() > LONG_CYCLE, "a long cycle", 120)
            assert diagnosis_of(ap, network.waiting) in ("Busy", "Unexplained")
            assert since_last_cycle() > LONG_CYCLE
        slow.run("condor_rm", "-all")
        wait_for(lambda: diagnosis_of(ap, network.waiting) == "Busy", "cycles to be short again")

    def test_a_collector_that_has_missed_the_negotiators_ad_does_not_make_it_missing(self, network):
        ap, second = network["ap"], network["cm2"]
        second.run("condor_advertise", "-pool", second.name, "INVALIDATE_NEGOTIATOR_ADS", stdin=NO_NEGOTIATOR)
        wait_for(lambda: not ap.run("condor_status", "-pool", second.name, "-negotiator").stdout, "the ad to go")
        with stopped(network["cm"].pid("negotiator")):
            time.sleep(SHORT_CYCLES)
            assert diagnosis_of(ap, network.waiting, "-pool", second.name) in ("Busy", "Unexplained")

    @pytest.mark.ends_pool
    def test_one_of_two_collectors_that_has_restarted_and_lists_no_slots_is_no_outage(self, network):
        ap, second = network["ap"], network["cm2"]
        os.kill(old := second.pid("collector"), signal.SIGTERM)
        listing = ("condor_status", "-pool", second.name, "-af", "Name")
        wait_for(lambda: second.pid("collector") != old and not ap.run(*listing, check=False).returncode, "a new one")
        assert {diagnosis_of(ap, network.waiting) for _ in range(ASKINGS)} == {"Busy"}
        assert not ap.run(*listing).stdout
