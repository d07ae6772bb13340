"""A healthy host lacks what some owners' jobs need. Healing must cost the other owners' jobs nothing."""

import time

import pytest

from htcondor_medic.lab.pool import wait_for
from tests.pool import outages
from tests.pool.harness import ALICE, BOB, CAROL, install, journal, passes, report, set_knobs
from tests.pool.network import Network, published

NEEDS_A_LIBRARY = '#!/bin/sh\ncase $(hostname) in lacking.*) exit 1;; esac\nexec sleep "$1"\n'
CLOSED = "MedicQuarantinedUntil > time()"
PERIOD, FIRST_TRIAL = 6, 15


def sweep(network, user, count, description=""):
    """Its first four jobs run well on `good`, once the next four have failed on `lacking`. The rest wait."""
    ap = network["ap"]
    where = 'Machine == (ProcId < 4 || ProcId >= Elsewhere ? "good.example.org" : "lacking.example.org")'
    program = ap.write("needs-a-library", NEEDS_A_LIBRARY, 0o755)
    jobs = ap.submit(
        f"executable = {program}\n+Elsewhere = {count}\nrequirements = {where} && (ProcId >= 4 || Go =?= true)\n"
        + description,
        count=count,
        user=user,
    )
    wait_for(lambda: not ap.job(jobs[7]), "the first failures")
    ap.run("condor_qedit", jobs[0].partition(".")[0], "Go", "true")
    return jobs


def steered(ap, owner):
    return ap.jobs(f'Owner == "{owner}" && MedicAvoid isnt undefined')


class TestOneOwner:
    def build(self):
        with Network(outages.TIMERS) as network:
            cm = network.central_manager()
            install(cm)
            network.access_point(config=f"MEDIC_HEAL = BlackHole\nMEDIC_HEAL_AFTER = 0\nMEDIC_PERIOD = {PERIOD}")
            network.execute_point("lacking", "NUM_CPUS = 2")
            # The collector's ad of it stays recent for longer than the test waits.
            good = network.execute_point("good", "NUM_CPUS = 5")
            network["ap"].configure("20-updates", "STARTD.UPDATE_INTERVAL = 300")
            network.start()
            outages.await_watcher(cm, good)
            yield network

    @pytest.mark.ends_pool
    def test_only_her_jobs_are_steered_and_only_while_their_other_host_is_there(self, network):
        ap, lacking, good = network["ap"], network["lacking"], network["good"]
        # Carol's first job has a bad input, and her second runs well on `good`. The others wait for room there.
        script = ap.write("bad-input", '#!/bin/sh\n[ "$1" = 0 ] && exit 1\nexec sleep 3600\n', 0o755)
        where = f'Machine == (ProcId == 0 ? "{lacking.name}" : "{good.name}") && (ProcId > 0 || Go =?= true)'
        of_carol = ap.submit(
            f"executable = {script}\narguments = $(Process)\nrequest_memory = ProcId == 0 ? 128 : 5000\n"
            f"requirements = {where}",
            count=6,
            user=CAROL,
        )
        good.starter(of_carol[1])
        sweep(network, ALICE, 50, "+Elsewhere = 40\nrequest_memory = ProcId < 40 ? 128 : 5000")
        wait_for(lambda: steered(ap, ALICE), "the steering", 120)
        ap.run("condor_qedit", of_carol[0], "Go", "true")
        wait_for(lambda: not ap.job(of_carol[0]), "Carol's one failure")
        wait_for(lambda: any(of_carol[0] in one["jobs"] for one in report(ap, "check", "--cached")["findings"]), "it")
        passes(ap, 3)
        assert len(ap.jobs(f'Owner == "{CAROL}" && JobStatus == 1')) == 4 and not steered(ap, CAROL)
        assert not {job for intent in journal(ap, "intent") for job in intent["jobs"]} & set(of_carol)

        wait_for(lambda: steered(ap, ALICE), "jobs that are steered")
        until = int(time.time()) + 30 * PERIOD  # as if it had just begun, so that it cannot end by the clock
        ap.run("condor_qedit", "-constraint", "MedicAvoidUntil > 0", "MedicAvoidUntil", str(until))
        outages.power_off(good)
        wait_for(lambda: not ap.jobs("JobStatus == 1 && MedicAvoid isnt undefined"), "the steering to end", 90)
        assert time.time() < until and good.name in {slot["Machine"] for slot in ap.slots()}
        actions = len(journal(ap, "intent"))
        passes(ap, 2)
        assert len(journal(ap, "intent")) == actions


class TestTwoOwners:
    def build(self):
        with Network() as network:
            install(network.central_manager())
            network.access_point(config="MEDIC_PERIOD = 10")  # a failing job that outlasts a period counts as good
            lacking = network.execute_point("lacking", "MEDIC_HEAL = BlackHole\nNUM_CPUS = 2", hooks=True)
            install(lacking, "--quarantine")
            network.execute_point("good", "NUM_CPUS = 8")
            yield network.start()

    @pytest.mark.ends_pool
    def test_a_third_owners_job_is_tried_at_once_and_opens_the_host(self, network):
        ap, lacking = network["ap"], network["lacking"]
        set_knobs(lacking, f"MEDIC_PERIOD = {PERIOD}")
        for user in (ALICE, BOB):
            ap.run("condor_hold", "-constraint", "JobStatus == 1", check=False)
            sweep(network, user, 300)
            wait_for(lambda: ("BlackHole", "JobsExitAtOnce", lacking.name) in published(ap), "the finding", 120)
        wait_for(lambda: lacking.own_slots(f"{CLOSED} && MedicTrialAt == JobStarts"), "the closing", 120)
        (closing,) = journal(lacking, "intent")
        ap.run("condor_release", ALICE)
        starts = lacking.log("StartLog").count("Remote job ID is")
        passes(lacking, 1)
        refusals = ap.log("SchedLog").count("Request was NOT accepted")
        passes(lacking, 1)
        assert lacking.log("StartLog").count("Remote job ID is") == starts
        assert ap.log("SchedLog").count("Request was NOT accepted") == refusals, "the negotiator must not match them"
        assert not ap.jobs('regexp("GlobalJobId|Medic", AutoClusterAttrs)') and ap.jobs("size(AutoClusterAttrs) > 0")

        (job,) = ap.submit_to(lacking, user=CAROL)
        lacking.starter(job)
        assert ap.job(job)["JobCurrentStartDate"] < closing["time"] + FIRST_TRIAL * PERIOD
        ap.run("condor_rm", "-constraint", "JobStatus == 1")
        (outcome,) = wait_for(lambda: journal(lacking, "outcome"), "the host to open", 90)
        assert outcome["worked"]
        wait_for(lambda: not lacking.own_slots(CLOSED), "the collector to know")
        found = [*report(ap, "diagnose", ap.folder / "log/ShadowLog")["findings"], *journal(ap, "opened")]
        assert {one["fault"] for one in found} == {"BlackHole"}, "a closed host is right to refuse jobs"
