"""Jobs that get their claim and then fail on the way to running, and whose fault that is."""

import time

import pytest

from htcondor_medic.lab.pool import wait_for
from tests.pool.harness import events, journal, past_grace
from tests.pool.network import Network, diagnosis, published, slot_diagnosis

TRANSFERS = "should_transfer_files = yes\ntransfer_input_files = /etc/passwd\n"


def break_starter(host):
    """Its starters take their jobs, and die on a signal while they prepare them. Gives the file that has them die."""
    trigger, ready = host.write("starters-die", ""), host.work / "preparing"
    hook = host.write("prepare", f"#!/bin/sh\n[ ! -e {trigger} ] || {{ touch {ready}; sleep 60; }}\n", 0o755)
    killer = f"while [ -e {trigger} ]; do sleep 0.5; rm {ready} 2>/dev/null && kill -SEGV $$ && break; done"
    real = f'exec {host.release}/sbin/condor_starter "$@"'
    starter = host.write("starter", f'#!/bin/sh\n[ "$1" = -classad ] || ({killer}) &\n{real}\n', 0o755)
    host.configure(
        "60-starter", f"STARTER = {starter}\nSTARTER_JOB_HOOK_KEYWORD = SITE\nSITE_HOOK_PREPARE_JOB = {hook}"
    )
    return trigger


class Flapping:
    def build(self):
        with Network(version=self.version) as network:
            network.central_manager()
            ap = network.access_point()
            network.trigger = break_starter(network.execute_point("crashes", hooks=True))
            blocked, healthy = (network.execute_point(name, hooks=True) for name in ("blocked", "healthy"))
            network.start()
            ap.firewall(f"ip saddr {blocked.ip} tcp flags & (syn|ack) == syn reject with tcp reset")
            (network.lost,) = ap.submit_to(network["crashes"], "log = lost.log")
            (network.flapping,) = ap.submit_to(blocked, TRANSFERS)
            (network.held,) = ap.submit_to(
                healthy, "should_transfer_files = yes\ntransfer_input_files = /etc/shadow\nskip_filechecks = true"
            )
            yield network

    def test_a_starter_that_dies_before_the_job_runs_is_blamed_and_the_job_is_not(self, network):
        ap, host = network["ap"], network["crashes"]
        ad = diagnosis(ap, network.lost, "LostStarter", "Vanished")
        assert host.name in ad["MedicReason"]
        assert "StarterLog" in ad["MedicAdvice"]
        seen = events(ap, "lost.log")
        assert seen.count("022") >= 2 and seen.count("024") >= 2 and "001" not in seen
        wait_for(lambda: ("LostStarter", "Vanished", host.name) in published(ap), "the schedd's ad")

    def test_the_execute_point_names_the_signal(self, network):
        ad = slot_diagnosis(network["crashes"], "LostStarter", "Crashed")
        assert "signal 11" in ad["MedicReason"]

    def test_a_starter_that_cannot_connect_back_is_named_with_the_address_that_it_needs(self, network):
        ap, host = network["ap"], network["blocked"]
        ad = diagnosis(ap, network.flapping, "ShadowException", "NoConnectionBack")
        assert host.name in ad["MedicAdvice"] and f"{ap.ip}:9618" in ad["MedicAdvice"]
        wait_for(lambda: ("ShadowException", "NoConnectionBack", host.name) in published(ap), "the schedd's ad")

    def test_the_host_of_such_starters_has_no_finding_of_its_own(self, network):
        host = network["blocked"]
        wait_for(lambda: host.log("StartLog").count("exited with status 4") >= 5, "five starters to abort", 180)
        past_grace(host, time.time())
        assert not journal(host, "opened")

    def test_an_error_that_puts_its_job_on_hold_is_no_finding(self, network):
        ap = network["ap"]
        wait_for(lambda: ap.job(network.held)["JobStatus"] == 5, "the hold")
        past_grace(ap, ap.job(network.held)["EnteredCurrentStatus"])
        assert not journal(network["healthy"], "opened")
        assert not any(network.held in entry["details"]["jobs"] for entry in journal(ap, "opened"))

    @pytest.mark.ends_pool
    def test_both_clear_once_the_hosts_are_fixed(self, network):
        ap = network["ap"]
        wait_for(lambda: {fault for fault, _, _ in published(ap)} == {"LostStarter", "ShadowException"}, "both", 120)
        slot_diagnosis(network["crashes"], "LostStarter", "Crashed")
        network.trigger.unlink()
        ap.firewall()
        network["crashes"].starter(network.lost)
        network["blocked"].starter(network.flapping)
        wait_for(lambda: ap.schedd('MedicStatus == "OK"') and not ap.jobs("MedicFault isnt undefined"), "no finding")
        wait_for(lambda: not ap.slots("MedicFault isnt undefined"), "no finding on a slot")


class TestFlapping(Flapping):
    version = "25"


@pytest.mark.repeat_on_23
class TestFlappingOn23(Flapping):
    version = "23"
