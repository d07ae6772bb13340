"""From installing on a running pool to uninstalling, with each core fault really made."""

import os
import re
import signal
import subprocess

import pytest

from htcondor_medic import __version__
from htcondor_medic.lab import faults
from htcondor_medic.lab.pool import wait_for
from tests.pool.harness import (
    ALICE,
    await_hooks,
    empty_queue,
    install,
    journal,
    medic,
    passes,
    report,
    slot,
    stopped,
)

SITE = """
STARTD_CRON_JOBLIST = SITE
STARTD_CRON_SITE_EXECUTABLE = /bin/echo
STARTD_CRON_SITE_ARGS = SiteProbe=7
STARTD_CRON_SITE_PERIOD = 60
JOB_TRANSFORM_NAMES = SITE
JOB_TRANSFORM_SITE = SET SiteMark 7
"""
POLICY = ("START", "IS_OWNER", "PREEMPT", "RANK", "WANT_VACATE", "STARTER_JOB_HOOK_KEYWORD")
JOB_ATTRIBUTES = (
    *("MedicFault", "MedicFaults", "MedicCause", "MedicReason", "MedicAdvice", "MedicSince"),
    *("MedicLastAction", "MedicLastActionTime", "MedicAvoid", "MedicAvoidUntil", "MedicBadHosts", "MedicReport"),
)


def medic_attributes(ads):
    return {name for ad in ads for name in ad if name.lower().startswith("medic")}


class InstallToUninstall:
    config = SITE + faults.REFUSING
    hooks = False

    @pytest.mark.ends_pool
    def test_a_claim_failure_is_found_after_installing_and_leaves_no_trace_after_uninstalling(self, pool):
        (running,) = pool.submit()
        self.install_adds_to_the_sites_lists_and_its_one_restart_spares_the_job(pool, running)
        (job,) = faults.refused_jobs(pool)
        pool.run("condor_rm", running)  # its claim becomes free just as the refused job wants one
        self.refused_claims_are_seen_from_both_sides(pool, job)
        self.the_finding_keeps_its_age_over_a_restart(pool, job)
        self.an_unchanged_finding_writes_nothing_to_the_queue(pool)
        self.uninstall_takes_every_attribute_back(pool)

    def install_adds_to_the_sites_lists_and_its_one_restart_spares_the_job(self, pool, job):
        starter = pool.starter(job)
        policy = pool.run("condor_config_val", *POLICY, check=False).stdout

        assert "condor_restart -daemon schedd" in install(pool).stdout
        pool.reconfig()
        wait_for(lambda: pool.slots('MedicStatus == "OK" && SiteProbe == 7'), "the startd's hook")
        assert any("condor_restart -daemon schedd" in gap["why"] for gap in report(pool, "check")["unchecked"])
        pool.run("condor_restart", "-daemon", "schedd")
        await_hooks(pool)

        wait_for(lambda: "Reconnect SUCCESS" in pool.log("ShadowLog"), "the job to reconnect")
        assert pool.starter(job) == starter
        assert pool.run("condor_config_val", *POLICY, check=False).stdout == policy
        assert pool.schedd('MedicStatus == "OK"')["MedicVersion"] == __version__
        assert medic(pool, "check").returncode == 0

    def refused_claims_are_seen_from_both_sides(self, pool, job):
        wait_for(lambda: pool.job(job).get("MedicFault") == "ClaimFailure", "the schedd's side")
        wait_for(lambda: pool.slots('MedicFault == "ClaimFailure" && SlotType == "Partitionable"'), "the startd's side")
        (finding,) = wait_for(lambda: pool.schedd('MedicStatus =!= "OK"').get("MedicFindings"), "the schedd's ad")
        since, host = pool.job(job)["MedicSince"], pool.slots()[0]["Machine"]
        expected = {"Fault": "ClaimFailure", "Cause": "Refused", "Host": host, "Since": since, "Jobs": 1}
        assert finding.items() >= expected.items()
        listed = pool.run("condor_q", "-allusers", "-constraint", "MedicFault isnt undefined", "-af:j", "MedicAdvice")
        assert listed.stdout.startswith(f"{job} Admin:") and "START" in listed.stdout and host in listed.stdout
        assert re.search(
            "1 (slots match and are willing|are able) to run", pool.run("condor_q", "-better-analyze", job).stdout
        )

    def the_finding_keeps_its_age_over_a_restart(self, pool, job):
        since = pool.job(job)["MedicSince"]
        faults.kill_schedd(pool)
        passes(pool, 2)
        assert wait_for(lambda: pool.job(job).get("MedicSince"), "the finding") == since

    def an_unchanged_finding_writes_nothing_to_the_queue(self, pool):
        def writes():
            pool.run("condor_rm", pool.submit("hold = true")[0])  # makes the schedd flush its log
            return (pool.folder / "spool/job_queue.log").read_text().count(" Medic")

        before = writes()
        passes(pool, 2)
        assert writes() == before > 0

    def uninstall_takes_every_attribute_back(self, pool):
        assert pool.jobs("MedicFault isnt undefined")
        assert medic(pool, "uninstall").returncode == 0
        wait_for(lambda: not medic_attributes([*pool.slots(), pool.schedd(), *pool.jobs()]), "the attributes to go")
        assert sorted(path.name for path in (pool.folder / "config.d").iterdir()) == ["10-pool.conf"]
        assert journal(pool, "opened")


class Installed:
    config = SITE

    @pytest.fixture(autouse=True)
    def _empty_queue(self, pool):
        empty_queue(pool)

    def test_pool_counts_the_jobs_by_diagnosis(self, pool):
        pool.submit("hold = true", count=2)
        wait_for(lambda: report(pool, "pool")["conditions"] == {"Held": 2}, "the diagnoses")

    def test_users_cannot_forge_the_job_attributes(self, pool):
        later = "+MedicReason = ifThenElse(JobStatus == 2, 1, undefined)"
        jobs = pool.submit(
            f'+MedicFault = "BlackHole"\n+MedicAdvice = "for job $(ProcId) alone"\n{later}\nhold = true', count=2
        )
        ads = pool.jobs()
        assert [ad["SiteMark"] for ad in ads] == [7, 7] and not medic_attributes(ads)
        assert pool.run("condor_qedit", jobs[0], "MedicFault", '"x"', user=ALICE, check=False).returncode

    def test_each_attribute_is_taken_from_a_job_that_brings_it_alone_or_materializes_late(self, pool):
        for name in JOB_ATTRIBUTES:
            pool.submit(f"+{name.lower()} = NotYetDefined\nhold = true")
        pool.submit('+MedicCause = "of $(ProcId)"\nmax_materialize = 2\nrequirements = false', count=2)
        wait_for(lambda: len(pool.jobs()) == len(JOB_ATTRIBUTES) + 2, "the late jobs")
        assert not medic_attributes(pool.jobs())

    def test_the_transform_skips_a_job_that_forges_nothing(self, pool):
        before = len(pool.log("SchedLog"))
        (job,) = pool.submit("hold = true")
        logged = [line for line in pool.log("SchedLog")[before:].splitlines() if "transform" in line]
        assert f"for {job}:" in logged[-1] and not any("MEDIC" in line for line in logged)

    def test_a_stuck_removal_names_its_shadow_and_clears_when_the_shadow_goes_on(self, pool):
        (job,) = faults.stuck_removals(pool)
        shadow = pool.shadow(job)

        wait_for(lambda: pool.job(job).get("MedicFault") == "StuckRemoval", "the stuck removal")
        ad = pool.job(job)
        assert (ad["MedicCause"], ad["MedicSince"]) == ("ShadowHung", ad["EnteredCurrentStatus"])
        assert str(shadow) in ad["MedicReason"]
        assert "-forcex" in ad["MedicAdvice"]
        assert "StuckRemoval" in next(
            line for line in pool.run("cq", "-nobatch", user=ALICE).stdout.split("\n") if job in line.split()
        )
        wait_for(lambda: pool.schedd('MedicFault == "StuckRemoval"'), "the schedd's ad")

        os.kill(shadow, signal.SIGCONT)
        wait_for(
            lambda: pool.schedd('MedicStatus == "OK" && MedicFault is undefined && MedicNumJobs == 0'), "it to clear"
        )
        assert not pool.job(job)

    @pytest.mark.ends_pool
    def test_a_forgotten_claim_is_marked_on_its_slot_alone(self, pool):
        (name,) = faults.idle_claims(pool)
        faults.kill_schedd(pool)

        orphan = wait_for(lambda: slot(pool, name, 'MedicCause == "Forgotten"'), "the orphan")
        listed = pool.run("condor_status", "-constraint", 'MedicFault == "OrphanedClaim"', "-af", "Name", "MedicReason")
        assert listed.stdout == f"{name} {orphan['MedicReason']}\n"
        assert orphan["MedicFaults"] == ["OrphanedClaim"]
        assert re.search("condor_vacate|condor_medic heal", orphan["MedicAdvice"])
        assert pool.slots('SlotType == "Partitionable" && MedicStatus == "OK" && MedicFault is undefined')


@pytest.mark.main_path
class TestInstallToUninstallOn25(InstallToUninstall):
    version = "25"


@pytest.mark.main_path
@pytest.mark.repeat_on_23
class TestInstallToUninstallOn23(InstallToUninstall):
    version = "23"


@pytest.mark.main_path
class TestInstalledOn25(Installed):
    version = "25"

    def test_the_master_becomes_ready(self, pool):
        wait_for(lambda: "IsReady = true" in pool.run("condor_who", "-quick").stdout, "the watcher to tell its master")


@pytest.mark.main_path
@pytest.mark.repeat_on_23
class TestInstalledOn23(Installed):
    version = "23"


class TestOrphansOnStaticSlots:
    static = "NUM_SLOTS_TYPE_1 = 2\nSLOT_TYPE_1 = 50%\nSLOT_TYPE_1_PARTITIONABLE = false\n"
    config = static + "MASTER_SCHEDD_BACKOFF_CONSTANT = 3000"

    def test_a_slot_that_the_schedd_believes_is_running_a_job(self, pool):
        job = faults.ghost_job(pool)
        name, shadow = pool.job(job)["RemoteHost"], pool.shadow(job)

        wait_for(lambda: slot(pool, name, 'MedicFault == "OrphanedClaim" && MedicCause == "GhostJob"'), "the orphan")
        wait_for(lambda: pool.job(job).get("MedicFault") == "GhostJob", "the ghost")
        assert f"kill -KILL {shadow}" in pool.job(job)["MedicAdvice"]

        os.kill(shadow, signal.SIGKILL)
        wait_for(
            lambda: not pool.slots("MedicFault isnt undefined") and "MedicFault" not in pool.job(job), "both to clear"
        )
        pool.run("condor_rm", job)

    @pytest.mark.ends_pool
    def test_a_hung_schedd_is_told_from_one_that_is_gone(self, pool):
        (name,) = faults.idle_claims(pool)
        self.a_hung_schedd_is_named_by_check_by_cq_and_by_its_idle_claim(pool, name)
        os.kill(pool.pid("schedd"), signal.SIGKILL)

        wait_for(lambda: slot(pool, name, 'State == "Claimed" && MedicCause == "ScheddGone"'), "the orphan")
        verdict = report(pool, "check")
        assert [finding["cause"] for finding in verdict["findings"]] == ["NotRunning", "ScheddGone"]
        assert verdict["unchecked"]

    def a_hung_schedd_is_named_by_check_by_cq_and_by_its_idle_claim(self, pool, name):
        with stopped(pool.pid("schedd")) as schedd:
            cq = subprocess.Popen(pool.command("cq"), env=pool.environment, stderr=subprocess.PIPE, text=True)
            verdict = report(pool, "check")
            wait_for(lambda: slot(pool, name, 'MedicCause == "ScheddHung"'), "the startd to say so")
            complaint = cq.communicate()[1]

        (finding,) = verdict["findings"]
        assert (verdict["status"], finding["fault"], finding["cause"]) == ("Critical", "ScheddUnresponsive", "Stopped")
        assert f"kill -CONT {schedd}" in finding["advice"] and "job_queue.log" in finding["advice"]
        assert "ScheddUnresponsive" in complaint and "job_queue.log" in complaint
        wait_for(lambda: slot(pool, name, 'MedicStatus == "OK" && Activity == "Idle"'), "the finding to clear")


def lock_finding(pool, **options):
    (finding,) = [found for found in report(pool, "check", **options)["findings"] if found["fault"] == "InstanceLock"]
    return finding


class TestInstanceLockWithAMaster:
    def test_the_masters_own_lock_is_quiet_even_after_it_kept_a_second_one_out(self, pool, began):
        assert pool.run("condor_master", "-f", check=False).returncode
        passes(pool)
        assert not journal(pool, "opened", since=began)
        assert report(pool, "check")["status"] == "OK"

    def test_a_stopped_master_is_named_to_any_account(self, pool):
        with stopped(pool.pid("master")) as master:
            finding = lock_finding(pool, user=ALICE)
            wait_for(lambda: pool.slots('MedicCause == "MasterStopped" && MedicStatus == "Critical"'), "the hook")
        assert (finding["cause"], finding["severity"]) == ("MasterStopped", "Critical")
        assert f"kill -CONT {master}" in finding["advice"]
        passes(pool, 1)

    @pytest.mark.ends_pool
    def test_a_lock_deleted_under_a_live_master_and_then_a_second_master(self, pool):
        first = pool.pid("master")
        faults.delete_lock(pool)
        assert str(first) in lock_finding(pool)["reason"]
        wait_for(lambda: pool.schedd('MedicFault == "InstanceLock" && MedicCause == "Deleted"'), "the hook")

        pool.run("condor_master", _CONDOR_DAEMON_LIST="MASTER", _CONDOR_USE_SHARED_PORT="false")
        wait_for(lambda: lock_finding(pool)["cause"] == "TwoMasters", "the second master")


class TestInstanceLockWithEveryDaemonDown:
    @pytest.fixture(autouse=True)
    def _down(self, pool):
        pool.kill()

    def test_a_left_over_file_that_nobody_holds_is_quiet(self, pool):
        verdict = report(pool, "check")
        assert (pool.folder / "lock/InstanceLock").exists()
        assert (verdict["status"], [found["cause"] for found in verdict["findings"]]) == (
            "Critical",
            ["MasterNotRunning"],
        )

    def test_a_foreign_holder_is_named(self, pool):
        with faults.foreign_lock(pool) as holder:
            assert pool.run("condor_master", "-f", check=False).returncode
            finding = lock_finding(pool)
            assert medic(pool, "check").returncode == 2
        assert finding["cause"] == "ForeignHolder" and str(holder) in finding["reason"]

    @pytest.mark.ends_pool
    def test_a_file_that_condor_cannot_open(self, pool):
        os.chown(pool.folder / "lock/InstanceLock", 0, 0)
        assert pool.run("condor_master", "-f", check=False).returncode
        assert lock_finding(pool)["cause"] == "Unopenable"
