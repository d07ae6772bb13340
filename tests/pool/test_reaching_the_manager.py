"""Findings reach the central manager while the daemons' own ads are an hour apart, and end only on evidence."""

import json
import os
import signal

from htcondor_medic.lab.pool import wait_for
from tests.pool import outages
from tests.pool.harness import assert_none, install, journal, medic, passes, report, stopped
from tests.pool.network import Network, diagnosis, resets
from tests.pool.outages import (
    add_health_check,
    await_notification,
    await_watcher,
    keep_notifications,
    notifications,
    set_health,
    subjects,
    watcher_ad,
    watcher_pid,
)

FAILS_ON_BAD = "#!/bin/sh\ncase $(hostname) in bad*) exit 127;; esac\nsleep $1\n"


def in_pool(cm, fault):
    return [finding for finding in report(cm, "pool")["findings"] if finding["fault"] == fault]


def with_watcher(network):
    cm = keep_notifications(network.central_manager())
    install(cm)
    return cm


def offered(ap, jobs):
    """Releases held jobs. A release is the one thing that has the schedd tell the negotiator of its jobs at once."""
    ap.run("condor_release", *jobs)
    return jobs


def bound_for(ap, host, description=""):
    (job,) = offered(ap, ap.submit_to(host, f"hold = true\n{description}"))
    return job


class TestAScheddThatSeldomUpdates:
    def build(self):
        with Network("STARTD_CONTACT_TIMEOUT = 4\nSCHEDD_INTERVAL = 3600\n") as network:
            cm = with_watcher(network)
            ap = network.access_point()
            network.execute_point("walled")
            add_health_check(network.execute_point("ep", hooks=True))
            network.start()
            await_watcher(cm, ap)
            ap.submit("hold = true")
            yield network

    def test_a_firewall_is_announced_with_its_words_and_cleared_only_when_the_port_works(self, network, began):
        cm, ap, walled = network["cm"], network["ap"], network["walled"]
        walled.firewall(resets(ap))
        job = bound_for(ap, walled)
        reason = diagnosis(ap, job, "ClaimFailure", "Reset")["MedicReason"]
        await_notification(cm, "Warning: ClaimFailure (Reset)", began)
        assert reason in [finding["reason"] for finding in in_pool(cm, "ClaimFailure")]
        wait_for(lambda: "ClaimFailure" in watcher_ad(cm).get("MedicFaults", ()), "the watcher's ad")
        assert walled.name in medic(cm, "explain", "--name", ap.name, job).stdout

        ap.run("condor_rm", job)
        wait_for(lambda: "not been seen to work" in medic(ap, "check", "--cached").stdout, "the failures to stop", 120)
        passes(cm)
        assert_none(journal(ap, "closed", since=began))
        assert not [subject for subject in subjects(cm, began) if subject.startswith("Cleared: ClaimFailure")]

        walled.firewall()
        assert await_notification(cm, "Cleared: ClaimFailure", began) == [
            f"Cleared: ClaimFailure (Reset), host {walled.name}"
        ]
        passes(ap, 2)  # or the next test's failures would continue these, after a long pause

    def test_a_finding_that_the_admin_ends_is_announced_as_not_retested(self, network, began):
        cm, ap, walled = network["cm"], network["ap"], network["walled"]
        walled.firewall(resets(ap))
        try:
            job = bound_for(ap, walled)
            await_notification(cm, "Warning: ClaimFailure", began)
            ap.run("condor_rm", job)
            wait_for(lambda: "not been seen to work" in medic(ap, "check", "--cached").stdout, "no more failures", 120)
            assert "are cleared" in medic(ap, "reopen", walled.name).stdout
            assert wait_for(lambda: subjects(cm, began)[-1].endswith("not retested"), "the notification")
            assert "reopen" in notifications(cm, began)[-1]["findings"][0]["not_retested"]
        finally:
            walled.firewall()

    def test_a_finding_that_opens_and_ends_between_two_passes_of_the_watcher_is_not_lost(self, network, began):
        cm, ep = network["cm"], network["ep"]
        with stopped(watcher_pid(cm)):
            set_health(ep, "no CVMFS")
            wait_for(lambda: ep.own_slots('MedicFault == "NodeUnhealthy"'), "the finding")
            set_health(ep, None)
            wait_for(lambda: ep.own_slots("MedicFault is undefined && MedicEnded isnt undefined"), "its end")
        await_notification(cm, "Cleared: NodeUnhealthy", began)
        (new,) = (one for one in notifications(cm, began) if one["subject"].startswith("Warning: NodeUnhealthy"))
        assert "no CVMFS" in new["findings"][0]["reason"]
        assert "NodeUnhealthy" in medic(cm, "history").stdout

    def test_the_queue_is_not_written_while_the_findings_stay_the_same(self, network):
        ap, walled = network["ap"], network["walled"]
        walled.firewall(resets(ap))
        try:
            job = bound_for(ap, walled, "request_memory = 77")
            diagnosis(ap, job, "ClaimFailure", "Reset")
            passes(ap, 2)

            def writes():
                return (ap.folder / "spool/job_queue.log").read_text(errors="replace").count(" MedicReport ")

            before = writes()
            passes(ap, 3)
            assert writes() == before
            assert ap.run("condor_qedit", job, "MedicReport", "[]", user=ap.user, check=False).returncode
        finally:
            walled.firewall()
            wait_for(lambda: not report(ap, "check", "--cached")["findings"], "the finding to end", 120)
            wait_for(lambda: not in_pool(network["cm"], "ClaimFailure"), "the pool to know")
            passes(network["cm"], 2)


class TestAScheddWithNoJobs:
    """Its findings come with its ad. The watcher's period is an hour."""

    def build(self):
        with Network("SCHEDD_INTERVAL = 3\n") as network:
            cm = with_watcher(network)
            cm.configure("70-period", "MEDIC_PERIOD = 3600")
            outages.small_disk(network.access_point(), "spool")
            network.execute_point("ep")
            yield network.start()

    def test_its_update_starts_a_pass_only_if_its_findings_have_changed(self, network, began):
        cm, ap = network["cm"], network["ap"]
        verdict = cm.folder / "log/medic/watcher/verdict.json"
        wait_for(lambda: verdict.exists() and cm.schedd('MedicStatus == "OK"'), "the schedd's ad")
        before = verdict.stat().st_mtime_ns
        os.kill(watcher_pid(cm), signal.SIGHUP)
        wait_for(lambda: verdict.stat().st_mtime_ns != before, "a pass that knows the schedd")
        quiet = verdict.stat().st_mtime_ns
        with outages.filled(ap, "spool", leave=0.04):
            await_notification(cm, "Warning: DiskFull (Spool)", began)
            wait_for(lambda: verdict.stat().st_mtime_ns != quiet, "the end of the pass that sent it")
            before, looks = verdict.stat().st_mtime_ns, cm.log("CollectorLog").count("TotalJobAds == 0")
            wait_for(lambda: cm.log("CollectorLog").count("TotalJobAds == 0") >= looks + 2, "two more queries")
            assert verdict.stat().st_mtime_ns == before


class TestClustersOfOneProgram:
    """A small cluster often goes whole to the host that fails it."""

    def build(self):
        with Network("SCHEDD_INTERVAL = 3600\n") as network:
            cm = with_watcher(network)
            ap = network.access_point()
            network.execute_point("good", "NUM_CPUS = 16\nSTART = TARGET.Half =?= 0")
            network.execute_point("bad", "START = TARGET.Half =?= 1")
            network.start()
            await_watcher(cm, ap)
            ap.submit("hold = true")
            yield network

    def test_one_bad_cluster_blames_no_host_and_cluster_after_cluster_does(self, network, began):
        cm, ap = network["cm"], network["ap"]
        program = ap.write("work/analyse", FAILS_ON_BAD, 0o755)

        def submit(half, count):
            return ap.submit(f"executable = {program}\narguments = 900\n+Half = {half}\nhold = true", count=count)

        offered(ap, [*(job for _ in range(8) for job in submit(0, 2)), *submit(1, 12)])
        wait_for(
            lambda: (len(ap.jobs("Half >= 0")), len(ap.jobs("JobStatus == 2"))) == (16, 16),
            "the one cluster to fail",
            120,
        )
        passes(ap)
        assert_none(journal(ap, "opened"))

        failed = offered(ap, [job for _ in range(8) for job in submit(1, 2)])
        await_notification(cm, "Critical: BlackHole", began)
        (finding,) = in_pool(cm, "BlackHole")
        assert finding["host"] == network["bad"].name and "must be submitted again" in finding["advice"]
        wait_for(lambda: not ap.job(failed[0]), "the job to leave the queue")
        answers = [report(host, "explain", "--name", ap.name, failed[0])["answers"][0] for host in (ap, cm)]
        assert [(one["diagnosis"], one["who"]) for one in answers] == [("BlackHole", "Admin")] * 2
        assert wait_for(
            lambda: [list(one["owners"]) for one in report(cm, "history")["incidents"]] == [[ap.user]], "it"
        )


class TestRunningJobsThatAreCutOff:
    def build(self):
        with Network("UPDATE_INTERVAL = 3\n") as network:
            network.central_manager()
            network.access_point(config="UPDATE_INTERVAL = 300")  # what its hook expects of the startds
            network.execute_point("walled")
            network.execute_point("dies")
            yield network.start()

    def test_a_firewalled_host_that_is_full_is_a_finding_and_one_that_has_died_is_not_this_one(self, network):
        ap, walled, dies = network["ap"], network["walled"], network["dies"]
        jobs = [*ap.submit_to(walled, count=4), *ap.submit_to(dies, count=4)]
        wait_for(lambda: len(ap.jobs("JobCurrentStartExecutingDate > 0")) == len(jobs), "the jobs to run", 120)
        dies.kill()
        walled.firewall(resets(ap))
        ap.run("condor_restart", "-daemon", "schedd")

        def cut_off():
            findings = json.loads(medic(ap, "check", "--cached", "--json").stdout)["findings"]
            return [(one["host"], one["jobs"]) for one in findings if one["cause"] == "CutOff"]

        assert wait_for(cut_off, "the finding", 120) == [(walled.name, jobs[:4])]
        passes(ap)
        assert cut_off() == [(walled.name, jobs[:4])]
        with outages.collector_restarted_without(network["cm"], walled):
            passes(ap, 3)
            assert_none(journal(ap, "closed"))
        walled.firewall()
        wait_for(lambda: not cut_off(), "the finding to end")
