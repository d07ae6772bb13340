"""Steering: it moves jobs that cannot start on one host to the others, and leaves no trace."""

import contextlib
import fcntl
import time

import pytest

from htcondor_medic.lab.pool import wait_for
from tests.pool.harness import ALICE, BOB, journal, medic, outcomes, passes, set_knobs
from tests.pool.network import Network, all_clear, diagnosis, published, resets

STEERING = "MEDIC_HEAL = ClaimFailure, BlackHole\nMEDIC_HEAL_AFTER = 3\n"
FAILING_HOOK = """#!/bin/sh
echo 'HookStatusCode = 300'
echo 'HookStatusMessage = "no such data set"'
"""


def requirements(ap, job):
    return ap.job(job)["Requirements"]


@contextlib.contextmanager
def hooks_locked_out(ap):
    with open(ap.folder / "log/medic/schedd/lock", "w") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX)
        yield


def remove_all(ap):
    """Without force, which would leave the slots claimed for a while."""
    ap.run("condor_rm", "-all", check=False)
    wait_for(lambda: not ap.jobs(), "an empty queue")


def runs_on(ap, host, *jobs):
    wait_for(
        lambda: all(ap.job(job).get("RemoteHost", "").endswith(f"@{host.name}") for job in jobs), f"{jobs} to run", 120
    )


class RefusedClaims:
    """The negotiator prefers the host that resets every claim, and the good one takes only jobs with +Welcome."""

    def build(self):
        with Network(version=self.version) as network:
            network.central_manager(config='NEGOTIATOR_PRE_JOB_RANK = Machine == "bad.example.org"')
            ap = network.access_point(config=STEERING)
            bad = network.execute_point("bad")
            network.execute_point("good", "START = TARGET.Welcome =?= true")
            network.start()
            bad.firewall(resets(ap))
            yield network

    @pytest.fixture(autouse=True)
    def _empty_queue(self, network):
        remove_all(network["ap"])

    def test_a_job_is_steered_once_the_knob_names_the_fault_and_gets_its_requirements_back(self, network):
        ap = network["ap"]
        set_knobs(ap, "MEDIC_HEAL = SAFE")
        (job,) = ap.submit("+Welcome = true")
        original = requirements(ap, job)
        self.nothing_is_done_to_it(network, job)

        set_knobs(ap)
        runs_on(ap, network["good"], job)
        assert [entry["worked"] for entry in wait_for(lambda: outcomes(ap, job), "the outcome")] == [True]
        assert network["bad"].name in ap.job(job)["MedicLastAction"]
        self.the_original_requirements_come_back_unless_the_owner_has_changed_them(network, job, original)

    def nothing_is_done_to_it(self, network, job):
        ap = network["ap"]
        original = requirements(ap, job)
        diagnosis(ap, job, "ClaimFailure", "Reset")
        passes(ap, 3)
        assert requirements(ap, job) == original and ap.job(job)["JobStatus"] == 1 and "MedicAvoid" not in ap.job(job)
        assert not any(job in intent["jobs"] for intent in journal(ap, "intent"))

    def the_original_requirements_come_back_unless_the_owner_has_changed_them(self, network, job, original):
        ap = network["ap"]
        (edited,) = ap.submit("+Welcome = true")
        runs_on(ap, network["good"], edited)
        ap.run("condor_qedit", edited, "Requirements", "TARGET.Memory > 1", user=ALICE)
        assert requirements(ap, job) != original
        ap.run("condor_qedit", "-constraint", "MedicAvoidUntil > 0", "MedicAvoidUntil", str(int(time.time())))
        wait_for(lambda: not ap.jobs("MedicAvoid isnt undefined"), "the steering to end")
        assert requirements(ap, job) == original
        assert requirements(ap, edited) == "/Expr(TARGET.Memory > 1)/"
        assert len(ap.jobs("JobStatus == 2 && NumShadowStarts == 1")) == 2

    def test_a_job_is_never_steered_away_from_the_last_host_that_it_matches(self, network):
        self.nothing_is_done_to_it(network, network["ap"].submit()[0])

    def test_a_cluster_that_waits_behind_its_first_job_is_steered_in_one_action(self, network):
        ap, good = network["ap"], network["good"]
        (blocker,) = ap.submit_to(good, "+Welcome = true\nrequest_cpus = 4")
        runs_on(ap, good, blocker)
        jobs = ap.submit("+Welcome = true\nrequest_cpus = 4", count=60)
        wait_for(lambda: jobs in [intent["jobs"] for intent in journal(ap, "intent")], "one action for them all", 120)
        passes(ap, 2)
        assert len(ap.jobs("MedicAvoid isnt undefined")) == len(jobs)
        ap.run("condor_rm", blocker)
        wait_for(lambda: ap.jobs("MedicAvoid isnt undefined && JobStatus == 2"), "one of them to run")

    @pytest.mark.ends_pool
    def test_it_expires_while_no_hook_runs_and_uninstalling_takes_the_clause_off(self, network):
        ap, bad = network["ap"], network["bad"]
        (job,) = ap.submit("+Welcome = true")
        original = requirements(ap, job)
        runs_on(ap, network["good"], job)
        set_knobs(ap, "MEDIC_HEAL =")
        ap.run("condor_hold", job)
        # Released before its shadow has gone, a job can drop off the schedd's list of runnable jobs.
        wait_for(lambda: "RemoteHost" not in ap.job(job), "the shadow to go")
        bad.firewall()
        set_knobs(network["good"], "START = false")
        with hooks_locked_out(ap):
            ap.run("condor_qedit", job, "MedicAvoidUntil", str(until := int(time.time()) + 6))
            ap.run("condor_release", job)
            runs_on(ap, bad, job)
            assert ap.job(job)["JobCurrentStartDate"] >= until
            assert requirements(ap, job) != original
            ap.run("condor_qedit", job, "MedicAvoidUntil", str(int(time.time()) + 90))
        assert medic(ap, "uninstall", "--config-dir", ap.folder / "config.d").returncode == 0
        assert requirements(ap, job) == original
        assert not [name for name in ap.job(job) if name.startswith("Medic")]


class TestRefusedClaims(RefusedClaims):
    version = "25"


@pytest.mark.repeat_on_23
class TestRefusedClaimsOn23(RefusedClaims):
    version = "23"


class TestBlackHole:
    """Alice's jobs fail on one host, which the negotiator prefers. Bob's fail on every host."""

    def build(self):
        with Network() as network:
            network.central_manager(config='NEGOTIATOR_PRE_JOB_RANK = Machine == "hole.example.org"')
            network.access_point()
            for name, cpus in (("hole", 16), ("good", 7), ("fine", 3)):
                host = network.execute_point(name, f"NUM_CPUS = {cpus}")
                hook = host.write("prepare", FAILING_HOOK, 0o755)
                host.configure("60-hook", f"BROKEN_HOOK_PREPARE_JOB = {hook}")
            network.start()
            hole = network["hole"]
            hole.run("mount", "-t", "tmpfs", "-o", "ro", "scratch", hole.folder / "execute")
            yield network

    def test_short_jobs_are_no_finding(self, network):
        ap = network["ap"]
        ap.submit_to(network["good"], "arguments = 0", count=4)
        ap.submit('executable = /bin/false\nrequirements = Machine != "hole.example.org"', count=12, user=BOB)
        wait_for(lambda: not ap.jobs(), "the short jobs to end")
        passes(ap)
        assert not journal(ap, "opened")

    @pytest.mark.ends_pool
    def test_a_broken_host_beside_broken_jobs(self, network):
        self.the_host_is_blamed_for_jobs_that_run_elsewhere_and_the_owner_for_those_that_fail_everywhere(network)
        self.steering_moves_the_healthy_jobs_and_leaves_the_broken_ones_alone(network)

    def the_host_is_blamed_for_jobs_that_run_elsewhere_and_the_owner_for_those_that_fail_everywhere(self, network):
        ap, hole = network["ap"], network["hole"]
        network.jobs = ap.submit(
            'request_cpus = 4\nrequirements = ProcId > 0 || Machine == "good.example.org"', count=4
        )
        one_each = 'requirements = Machine == strcat({"hole", "good", "fine"}[ProcId], ".example.org")'
        broken = ap.submit(f'+HookKeyword = "BROKEN"\n{one_each}', count=3, user=BOB)
        ad = diagnosis(ap, network.jobs[1], "BlackHole", "ScratchDir")
        assert hole.name in ad["MedicReason"]
        assert ad["MedicAdvice"].startswith("Admin:") and hole.name in ad["MedicAdvice"]
        for job in broken[1:]:
            ad = diagnosis(ap, job, "ShadowException", "FailsEverywhere")
            assert "no such data set" in ad["MedicReason"] and ad["MedicAdvice"].startswith("Owner:")
        diagnosis(ap, broken[0], "BlackHole", "ScratchDir")
        both = {("BlackHole", "ScratchDir", hole.name), ("ShadowException", "FailsEverywhere", None)}
        wait_for(lambda: published(ap) == both, "just these two on the schedd's ad")

    def steering_moves_the_healthy_jobs_and_leaves_the_broken_ones_alone(self, network):
        ap = network["ap"]
        set_knobs(ap, STEERING)
        wait_for(lambda: len(ap.jobs(f'MedicAvoid == "{network["hole"].name}"')) == 3, "the steering", 120)
        ap.run("condor_rm", network.jobs[0])
        wait_for(lambda: ap.jobs('MedicAvoid isnt undefined && regexp("@good", RemoteHost)'), "a steered job to run")
        assert not ap.jobs(f'Owner == "{BOB}" && MedicAvoid isnt undefined')
        ap.run("condor_rm", BOB)
        still_broken = {("BlackHole", "ScratchDir", network["hole"].name)}
        wait_for(lambda: published(ap) == still_broken, "only the host's finding to stay", 120)

        network["hole"].run("umount", network["hole"].folder / "execute")
        ap.submit_to(network["hole"])
        all_clear(ap)
