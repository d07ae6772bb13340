"""A black hole on the execute point's own slots, and its quarantine."""

import fcntl
import time

import pytest

from htcondor_medic.lab.pool import wait_for
from tests.pool.harness import ALICE, BOB, empty_queue, install, journal, medic, passes, report, set_knobs
from tests.pool.network import Network, published, slot_diagnosis
from tests.pool.other_sites import no_findings

HEALING = "MEDIC_HEAL = BlackHole\nMEDIC_HEAL_AFTER = 3600\nMEDIC_PERIOD = 2\nNUM_CPUS = 3\n"
CLOSED = "MedicQuarantinedUntil > time()"


def node(network, name):
    """An execute point with the policy. While the file `broken` exists, every job that starts there exits 127."""
    host = network.execute_point(name, HEALING, hooks=True)
    wrapper = host.write("wrapper", f'#!/bin/sh\n[ -e {host.folder}/broken ] && exit 127\nexec "$@"\n', 0o755)
    host.configure("60-wrapper", f"USER_JOB_WRAPPER = {wrapper}\nPREEMPT = !($(START))")
    install(host, "--quarantine")
    return host


def job_starts(host):
    return (host.folder / "log/StartLog").read_text().count("Remote job ID is")


def advice_says(host, words):
    wait_for(lambda: any(words in slot.get("MedicAdvice", "") for slot in host.own_slots()), words, 90)
    assert not host.own_slots(CLOSED)


def await_closed(host):
    return wait_for(lambda: host.own_slots(CLOSED), "the quarantine", 90)[0]


def await_open(host):
    wait_for(lambda: not host.own_slots(CLOSED), "the end of the quarantine", 90)


class TestTwoOwners:
    def build(self):
        with Network() as network:
            install(network.central_manager())
            network.access_point()
            node(network, "bad")
            network.execute_point("good", "NUM_CPUS = 8")
            yield network.start()

    @pytest.mark.ends_pool
    def test_it_takes_two_owners_evicts_nothing_lets_one_job_in_and_ends_by_hand(self, network):
        ap, bad, good = network["ap"], network["bad"], network["good"]
        (survivor,) = ap.submit_to(bad)
        bad.starter(survivor)
        time.sleep(1)  # so that it began before the failures, by a clock that counts whole seconds
        bad.write("broken", "")

        def sweep(user, count):
            """Its first four jobs run well elsewhere, after the first of the others have failed."""
            where = f'ProcId < 4 ? "{good.name}" : "{bad.name}"'
            jobs = ap.submit(
                f"requirements = Machine == ({where}) && (ProcId >= 4 || Go =?= true)", count=count, user=user
            )
            wait_for(lambda: not ap.job(jobs[7]), "the first failures")
            ap.run("condor_qedit", jobs[0].partition(".")[0], "Go", "true")

        sweep(ALICE, 400)
        wait_for(lambda: ("BlackHole", "JobsExitAtOnce", bad.name) in published(ap), "the schedd's finding", 120)
        ap.run("condor_rm", "-constraint", "JobStatus == 1")
        ap.submit("executable = /bin/false", count=8, user=BOB)
        wait_for(lambda: not ap.jobs(f'Owner == "{BOB}"'), "jobs that fail everywhere to end")
        passes(bad)
        assert not journal(bad, "opened"), "one owner's proof and another's bad jobs must not be enough"

        forged = f'{{[Host = "{bad.name}"; Cause = "JobsHeld"; Users = {{"{ALICE}", "{BOB}"}}]}}'
        (forger,) = ap.submit(f"hold = true\n+MedicBadHosts = {forged}")
        ap.run("condor_qedit", forger, "MedicBadHosts", forged, user=ALICE, check=False)
        assert "JobsHeld" not in str(ap.job(forger).get("MedicBadHosts"))

        set_knobs(ap, "SCHEDD_INTERVAL = 300")  # so that the node can learn of it only from the queue
        sweep(BOB, 400)
        slot_diagnosis(bad, "BlackHole", "JobsExitAtOnce")
        assert "exit with an error" in await_closed(bad)["MedicQuarantine"]
        assert [one["host"] for one in report(ap, "pool")["findings"] if one["fault"] == "BlackHole"] == [bad.name]

        passes(bad, 1)
        before = job_starts(bad)
        wait_for(lambda: job_starts(bad) > before, "the trial job", 120)
        passes(bad, 4)
        assert job_starts(bad) == before + 1 and bad.own_slots(CLOSED)
        assert (ap.job(survivor)["JobStatus"], ap.job(survivor)["NumShadowStarts"]) == (2, 1)

        (bad.folder / "broken").unlink()
        ap.run("condor_rm", "-constraint", "JobStatus == 1")
        assert "cleared" in medic(bad, "reopen").stdout
        await_open(bad)
        no_findings(ap, 60)
        assert [entry["worked"] for entry in journal(bad, "outcome")] == [True]


class TestNoJobCanCauseIt:
    """On the oldest series. One owner's jobs are enough here, and nothing need run well elsewhere."""

    def build(self):
        with Network(version="23") as network:
            network.central_manager()
            network.access_point(hooks=False)
            node(network, "bad")
            node(network, "other")
            yield network.start()

    @pytest.mark.ends_pool
    def test_the_safeguards_and_a_trial_that_goes_well(self, network):
        cm, ap, bad, other = (network[name] for name in ("cm", "ap", "bad", "other"))
        set_knobs(bad, "MEDIC_HEAL_DRY_RUN = true")
        set_knobs(other, "START = false")
        (survivor,) = ap.submit_to(bad)
        bad.starter(survivor)
        time.sleep(1)  # so that it began before the failures, by a clock that counts whole seconds
        bad.run("mount", "-t", "tmpfs", "-o", "ro", "scratch", bad.folder / "execute")
        ap.submit_to(bad, count=3)
        assert "read-only" in slot_diagnosis(bad, "BlackHole", "ScratchDir")["MedicReason"]
        ap.run("condor_rm", "-constraint", f"ClusterId > {survivor.partition('.')[0]}")

        advice_says(bad, "Dry run")
        assert [entry["text"] for entry in journal(bad, "dry-run")] == [f"close {bad.name} to new jobs"]
        set_knobs(bad)
        advice_says(bad, "no watcher")
        install(cm)
        cm.reconfig()
        advice_says(bad, "has not granted")
        passes(bad, 4)
        assert not bad.own_slots(CLOSED), "it is the last open machine"
        set_knobs(other)
        await_closed(bad)

        medic(bad, "pause", "--reason", "a test")
        await_open(bad)
        medic(bad, "resume")
        await_closed(bad)

        with open(bad.folder / "log/medic/startd/lock", "w") as lock:
            fcntl.lockf(lock, fcntl.LOCK_EX)
            await_open(bad)
        await_closed(bad)

        set_knobs(other, "START = false")  # which takes the grant away, and must not be counted as a failed attempt
        await_open(bad)
        set_knobs(other)
        await_closed(bad)
        assert (ap.job(survivor)["JobStatus"], ap.job(survivor)["NumShadowStarts"]) == (2, 1)

        (other.folder / "wrapper").unlink()
        ap.submit_to(other, count=3)
        slot_diagnosis(other, "BlackHole", "StarterDies")
        empty_queue(ap)
        advice_says(other, "has not granted")
        wait_for(lambda: "CommonCause" in [one["cause"] for one in report(cm, "pool")["findings"]], "the common cause")
        assert bad.own_slots(CLOSED) and not other.own_slots(CLOSED)

        bad.run("umount", bad.folder / "execute")
        ap.submit_to(bad, count=3)
        wait_for(lambda: len(ap.jobs("JobStatus == 2")) == 3 and not bad.own_slots(CLOSED), "the reopening", 120)
        assert [entry["worked"] for entry in journal(bad, "outcome")] == [False, False, False, True]
