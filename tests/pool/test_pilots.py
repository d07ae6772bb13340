"""Pilots behind CCB, with nothing installed on them: the site is blamed, and what has left is forgotten."""

import json
import re
import time

import pytest

from htcondor_medic.lab.pool import wait_for
from tests.pool import outages
from tests.pool.harness import assert_none, empty_queue, install, journal, passes, report, set_knobs, stopped
from tests.pool.network import Network, resets
from tests.pool.other_sites import (
    add_pilot,
    answer,
    at_sites,
    await_mark,
    fail_every_job,
    finding,
    new_connections_from,
    no_findings,
    on_node,
    start_well_then_spread,
)

FOUR_JOBS = (
    "NUM_CPUS = 1\nNUM_SLOTS_TYPE_1 = 1\nSLOT_TYPE_1 = 100%\nSLOT_TYPE_1_PARTITIONABLE = false\nCLAIM_WORKLIFE = 0\n"
    "START = $(START) && (JobStarts ?: 0) < 4\n"
)
"""A pilot that cannot fail enough jobs to prove anything alone."""


def blamed(cm, fault):
    def found():
        return [one["blame"] for one in report(cm, "pool")["findings"] if one["fault"] == fault]

    return wait_for(found, f"{fault} in the pool's view", 120)


class TestSitesThatFailJobs:
    def build(self):
        with Network(outages.TIMERS + "MEDIC_PERIOD = 6\n") as network:  # a job that lasts a period seems to run well
            install(network.central_manager())
            network.access_point()
            add_pilot(network, "good", "A", "NUM_CPUS = 2")
            for name in ("b1", "b2", "b3"):
                fail_every_job(add_pilot(network, name, "B", FOUR_JOBS))
            yield network.start()

    def test_a_site_is_blamed_though_no_node_proves_it(self, network):
        cm, ap = network["cm"], network["ap"]
        start_well_then_spread(ap, "B", 60)
        found = finding(ap, "BlackHole", "Site")
        assert found["site"] == "B" and "support of B" in found["advice"]
        assert set(found["hosts"]) == {network[name].name for name in ("b1", "b2", "b3")}
        assert blamed(cm, "BlackHole") == [{"kind": "site", "name": "B"}]
        assert answer(ap, found["jobs"][0], "BlackHole", "Site")["who"] == "Admin"


class TestPilotsThatComeAndGo:
    def build(self):
        with Network(outages.TIMERS) as network:
            install(network.central_manager())
            network.access_point()
            add_pilot(network, "good", "A", "NUM_CPUS = 2")
            fail_every_job(add_pilot(network, "bad", "B", "NUM_CPUS = 1"))
            for name in ("c1", "c2"):
                add_pilot(network, name, "C")
            yield network.start()

    @pytest.fixture
    def ap(self, network):
        yield network["ap"]
        empty_queue(network["ap"])

    def test_a_finding_on_a_pilot_ends_when_it_leaves(self, network, ap, began):
        start_well_then_spread(ap, "B", 100)
        found = finding(ap, "BlackHole", "JobsExitAtOnce")
        assert "It is a pilot at B." in found["reason"] and "START" not in found["advice"]
        network["bad"].run("condor_off", "-fast", "-daemon", "startd")
        no_findings(ap)
        wait_for(lambda: any("have left" in one["text"] for one in journal(ap, "closed", since=began)), "the reason")

    @pytest.mark.parametrize("treatment", ["reject with tcp reset", "drop"])
    def test_claims_behind_ccb_are_found_while_no_other_claim_is_made(self, network, ap, treatment):
        pilots = network["c1"], network["c2"]
        ap.firewall(f"{new_connections_from(*pilots)} {treatment}")
        try:
            jobs = [job for pilot in pilots for job in ap.submit(at_sites("C") + on_node(pilot))]
            wait_for(lambda: finding(ap, "ClaimFailure", "BrokerFailed").get("site") == "C", "the site", 120)
            wait_for(lambda: blamed(network["cm"], "ClaimFailure") == [{"kind": "site", "name": "C"}], "one finding")
        finally:
            ap.firewall()
        wait_for(lambda: all(ap.job(job)["JobStatus"] == 2 for job in jobs), "the jobs to run", 400)
        no_findings(ap)

    def test_a_sites_finding_outlasts_a_collector_that_is_down_or_has_just_restarted(self, network, ap):
        cm, pilots = network["cm"], (network["c1"], network["c2"])
        set_knobs(ap, "UPDATE_INTERVAL = 300")  # what its hook expects of the startds
        ap.firewall(f"{new_connections_from(*pilots)} reject with tcp reset")
        try:
            for pilot in pilots:
                ap.submit(at_sites("C") + on_node(pilot))
            wait_for(lambda: finding(ap, "ClaimFailure", "BrokerFailed").get("site") == "C", "the site", 120)
            empty_queue(ap)
            passes(ap, 2)
            standing = time.time()
            cm.firewall(resets(ap))
            passes(ap, 2)
            with outages.collector_restarted_without(cm, *pilots):
                passes(ap, 3)
                changes = journal(ap, "opened", "closed", since=standing)
                assert_none([one for one in changes if one["fault"] == "ClaimFailure"])
                set_knobs(ap)
                no_findings(ap)
            assert any("has left the pool" in one["text"] for one in journal(ap, "closed", since=standing))
        finally:
            ap.firewall()
            cm.firewall()
        wait_for(lambda: all(pilot.own_slots() for pilot in pilots), "the pilots' ads", 120)

    def test_a_job_is_marked_once_no_pilot_of_several_days_was_large_enough(self, ap):
        (job,) = ap.submit(at_sites("A") + "request_memory = 64 GB")
        assert answer(ap, job, "TooBig", "Memory", "Others may yet come")["waiting_helps"] is None
        path, today = ap.folder / "log/medic/schedd/conditions.json", int(time.time() // 86400)

        def remembers():
            stored = json.loads(path.read_text())
            days = {str(today - ago): {"memory": 16 * 1024} for ago in (1, 2)}
            stored["offered_by_pilots"].update(days)
            ap.write("aged", json.dumps(stored)).rename(path)
            passes(ap, 2)
            return days.keys() <= json.loads(path.read_text())["offered_by_pilots"].keys()

        wait_for(remembers, "the hook to take up the earlier days", 120)
        await_mark(ap, job, "TooBig")
        said = answer(ap, job, "TooBig", "Memory", "none had more than 16 GB")
        assert (said["waiting_helps"], said["command"]) == (None, None)

    def test_a_job_that_would_outlive_the_pilots_is_told_how_long_they_have(self, network, ap):
        pilot, lifetime = network["good"], "time() + (TARGET.MaxWallTimeMins ?: 0) * 60 < GLIDEIN_ToDie"
        ends = f"GLIDEIN_ToDie = {int(time.time()) + 1800}\nSTARTD_ATTRS = $(STARTD_ATTRS) GLIDEIN_ToDie\n"
        set_knobs(pilot, f"{ends}START = $(START) && {lifetime}")
        wait_for(lambda: pilot.slots("GLIDEIN_ToDie > 0"), "the pilot's end")
        (job,) = ap.submit(at_sites("A") + "+MaxWallTimeMins = 2880")
        said = answer(ap, job, "RefusedByPolicy", "Start", "2 days")
        assert re.search(r"\b(2\d|30) min", said["reason"]) and said["waiting_helps"] is None
        set_knobs(pilot)

    def test_a_pilot_whose_ad_has_stopped_is_not_free(self, network, ap, began):
        pilot = network["good"]
        wait_for(lambda: not pilot.own_slots("DynamicSlot"), "the earlier claims to end", 120)
        with stopped(pilot.pid("startd")):
            (job,) = ap.submit(at_sites("A") + 'requirements = GLIDEIN_Site == "A"')
            answer(ap, job, "NoMatch", "Requirement", "Others may yet come")
            assert pilot.own_slots()
        assert_none(journal(ap, "opened", since=began))
