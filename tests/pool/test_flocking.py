"""A schedd that flocks: its jobs are judged in every pool, and a pool that cannot serve it is named."""

import time

import pytest

from htcondor_medic.lab.pool import wait_for
from tests.pool import outages
from tests.pool.harness import assert_none, empty_queue, journal, passes, set_knobs
from tests.pool.network import Network, resets
from tests.pool.other_sites import (
    FAR_MACHINE,
    TO_FAR_POOL,
    answer,
    await_mark,
    finding,
    new_connections_from,
    no_findings,
)


class TestFlocking:
    def build(self):
        with Network(outages.TIMERS) as network:
            network.central_manager()
            far = network.central_manager("far")
            network.access_point(config=f"FLOCK_TO = {far.name}\n")
            network.execute_point("ep", "NUM_CPUS = 1")
            network.execute_point("far-ep", FAR_MACHINE, manager="far")
            yield network.start()

    @pytest.fixture
    def ap(self, network):
        yield network["ap"]
        empty_queue(network["ap"])
        no_findings(network["ap"])

    def test_a_job_is_judged_in_the_pool_that_takes_it_or_comes_nearest(self, network, ap, began):
        far = network["far"].name
        *running, waiting = ap.submit(TO_FAR_POOL, count=3)
        (big,), (misspelt,) = ap.submit("request_cpus = 3"), ap.submit('requirements = Pool == "fat"')
        wait_for(lambda: len(ap.jobs("JobStatus == 2")) == len(running), "two jobs to flock", 180)

        sentence = f"The pool {far} lists this schedd, negotiates for its owner, and has 1 machine for it."
        busy = answer(ap, waiting, "Busy", "MachinesInUse", sentence)
        assert [(one["pool"], one["takes_it"]) for one in busy["machines"]] == [(far, True), (None, False)]

        await_mark(ap, big, "TooBig")
        assert answer(ap, big, "TooBig", "Cpus", f"In the pool {far}")["waiting_helps"] is False
        await_mark(ap, misspelt, "NoMatch")
        passes(ap)
        assert_none(journal(ap, "opened", since=began))

    def test_a_far_collector_that_is_down_is_found_by_its_name_and_takes_the_marks_away(self, network, ap):
        far = network["far"]
        (job,) = ap.submit("request_cpus = 3")
        far.kill()
        try:
            found = finding(ap, "CollectorUnreachable", "Down")
            assert (found["host"], found["severity"]) == (far.name, "Warning") and "FLOCK_TO" in found["advice"]
            assert answer(ap, job, "TooBig", "Cpus", "could not be asked")["waiting_helps"] is None
        finally:
            far.start()

    def test_a_far_collector_that_refuses_the_schedd_is_named_with_its_knob(self, network, ap):
        far = network["far"]
        far.kill()
        far.configure("70-test", f"DENY_ADVERTISE_SCHEDD = */{ap.ip}")
        far.start()
        try:
            (job,) = ap.submit(TO_FAR_POOL)
            found = finding(ap, "MatchmakingStalled", "FlockingRefused")
            assert found["host"] == far.name and "FLOCK_FROM" in found["advice"]
            answer(ap, job, "MatchmakingStalled", "FlockingRefused")
        finally:
            far.kill()
            far.configure("70-test", "")
            far.start()
        wait_for(lambda: ap.job(job)["JobStatus"] == 2, "the job to flock", 180)

    def test_a_far_hosts_finding_outlasts_a_restart_of_its_collector(self, network, ap, began):
        far, host = network["far"], network["far-ep"]
        set_knobs(ap, "UPDATE_INTERVAL = 30")  # its hook then takes a collector for new during a minute
        host.firewall(resets(ap))
        try:
            ap.submit(TO_FAR_POOL)
            assert finding(ap, "ClaimFailure", "Reset")["host"] == host.name
            empty_queue(ap)
            age = ("condor_status", "-collector", "-af", "StatsLifetime")
            wait_for(lambda: int(network["cm"].run(*age).stdout) > 60, "the home pool's collector to be old", 120)
            with outages.collector_restarted_without(far, host):
                passes(ap, 3)
                assert_none([one for one in journal(ap, "closed", since=began) if one["fault"] == "ClaimFailure"])
                set_knobs(ap)
                no_findings(ap)
            assert any("has left the pool" in one["text"] for one in journal(ap, "closed", since=began))
        finally:
            host.firewall()
        wait_for(host.own_slots, "its ads", 120)

    def test_a_far_pool_that_cannot_reach_the_access_point_is_named(self, network, ap):
        far = network["far"]
        ap.firewall(f"{new_connections_from(far)} reject with tcp reset")
        try:
            far.run("condor_restart", "-daemon", "negotiator")  # it keeps its connection
            (job,) = ap.submit(TO_FAR_POOL + "request_memory = 1\nrequest_cpus = 2", count=2)[1:]
            assert f"{ap.ip}:9618" in finding(ap, "MatchmakingStalled", "FlockingFails")["advice"]
            await_mark(ap, job, "MatchmakingStalled")
        finally:
            ap.firewall()
        no_findings(ap)

    @pytest.mark.ends_pool
    def test_a_pool_that_was_taken_out_of_flock_to_comes_back_without_its_old_trouble(self, network, ap):
        far = network["far"]
        ap.firewall(f"{new_connections_from(far)} reject with tcp reset")
        far.run("condor_restart", "-daemon", "negotiator")
        ap.submit(TO_FAR_POOL + "request_cpus = 3")
        finding(ap, "MatchmakingStalled", "FlockingFails")
        set_knobs(ap, "FLOCK_TO =")
        no_findings(ap)
        far.kill()
        ap.firewall()
        back = time.time()
        set_knobs(ap)
        finding(ap, "CollectorUnreachable", "Down")
        passes(ap)
        assert [one["fault"] for one in journal(ap, "opened", since=back)] == ["CollectorUnreachable"]
        set_knobs(ap, "FLOCK_TO =")
