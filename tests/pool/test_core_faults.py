"""From installing on a running pool to uninstalling, with each core fault really made."""

import os
import re
import signal
import subprocess

import pytest

from htcondor_medic import __version__
from htcondor_medic.attributes import OF_ACTIONS, OF_FINDINGS
from htcondor_medic.lab import faults
from htcondor_medic.lab.pool import wait_for
from tests.pool.harness import (
    ALICE,
    await_hooks,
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


class MainPath:
    config = SITE + faults.REFUSING
    hooks = False

    def test_install_adds_to_the_sites_lists_and_its_one_restart_spares_running_jobs(self, pool):
        (job,) = pool.submit()
        starter = pool.starter(job)
        policy = pool.run("condor_config_val", *POLICY, check=False).stdout

        assert "condor_restart -daemon schedd" in install(pool).stdout
        pool.reconfig()
        wait_for(lambda: pool.slots('MedicStatus == "OK" && SiteProbe == 7'), "the startd's hook")
        assert "condor_restart -daemon schedd" in report(pool, "check")["unchecked"][0]["why"]
        pool.run("condor_restart", "-daemon", "schedd")
        await_hooks(pool)

        wait_for(lambda: "Reconnect SUCCESS" in pool.log("ShadowLog"), "the job to reconnect")
        assert pool.starter(job) == starter
        assert pool.run("condor_config_val", *POLICY, check=False).stdout == policy
        assert pool.schedd('MedicStatus == "OK"')["MedicVersion"] == __version__
        assert medic(pool, "check").returncode == 0
        pool.run("condor_rm", job)

    def test_users_cannot_forge_the_job_attributes(self, pool):
        later = "+MedicReason = ifThenElse(JobStatus == 2, 1, undefined)"
        pool.submit(
            f'+MedicFault = "BlackHole"\n+MedicAdvice = "for job $(ProcId) alone"\n{later}\nhold = true', count=2
        )
        ads = pool.jobs("JobStatus == 5")
        assert [(ad["SiteMark"], [name for name in ad if name.startswith("Medic")]) for ad in ads] == [(7, [])] * 2
        assert pool.run(
            "condor_qedit", f"{ads[0]['ClusterId']}.0", "MedicFault", '"x"', user=ALICE, check=False
        ).returncode
        pool.run("condor_rm", "-all")

    def test_each_attribute_is_taken_from_a_job_that_brings_it_alone_or_materializes_late(self, pool):
        for name in (*OF_FINDINGS, *OF_ACTIONS, "MedicAvoid", "MedicAvoidUntil"):
            pool.submit(f"+{name.lower()} = NotYetDefined\nhold = true")
        pool.submit('+MedicCause = "of $(ProcId)"\nmax_materialize = 2\nrequirements = false', count=2)
        wait_for(lambda: len(pool.jobs("JobStatus != 3")) == 12, "the late jobs")
        assert [name for ad in pool.jobs() for name in ad if name.lower().startswith("medic")] == []
        pool.run("condor_rm", "-all")

    def test_the_transform_passes_over_a_job_that_forges_nothing(self, pool):
        before = len(pool.log("SchedLog"))
        (job,) = pool.submit("hold = true")
        logged = [line for line in pool.log("SchedLog")[before:].splitlines() if "transform" in line]
        assert f"for {job}:" in logged[-1] and not any("MEDIC" in line for line in logged)
        pool.run("condor_rm", job)

    def test_a_forgotten_claim_is_marked_on_its_slot_alone(self, pool):
        (name,) = faults.idle_claims(pool)
        faults.kill_schedd(pool)

        orphan = wait_for(lambda: slot(pool, name, 'MedicCause == "Forgotten"'), "the orphan")
        listed = pool.run("condor_status", "-constraint", 'MedicFault == "OrphanedClaim"', "-af", "Name", "MedicReason")
        assert listed.stdout == f"{name} {orphan['MedicReason']}\n"
        assert orphan["MedicFaults"] == ["OrphanedClaim"]
        assert "condor_vacate" in orphan["MedicAdvice"]
        assert pool.slots('SlotType == "Partitionable" && MedicStatus == "OK" && MedicFault is undefined')

    def test_a_stuck_removal_names_its_shadow_and_keeps_its_age_over_a_restart_of_the_hook(self, pool):
        (job,) = faults.stuck_removals(pool)
        shadow = pool.shadow(job)

        wait_for(lambda: pool.job(job).get("MedicFault") == "StuckRemoval", "the stuck removal")
        ad = pool.job(job)
        assert (ad["MedicCause"], ad["MedicSince"]) == ("ShadowHung", ad["EnteredCurrentStatus"])
        assert f"pid {shadow}" in ad["MedicReason"]
        assert "nothing is lost" in ad["MedicAdvice"]
        assert "StuckRemoval" in next(
            line for line in pool.run("cq", "-nobatch", user=ALICE).stdout.split("\n") if job in line
        )
        wait_for(lambda: pool.schedd('MedicFault == "StuckRemoval"'), "the schedd's ad")

        os.kill(shadow, signal.SIGCONT)
        wait_for(
            lambda: pool.schedd('MedicStatus == "OK" && MedicFault is undefined && MedicNumJobs == 0'), "it to clear"
        )
        assert not pool.job(job)

    def test_refused_claims_are_seen_from_both_sides_and_keep_their_age_over_a_restart(self, pool):
        (leaving,) = pool.submit()
        pool.starter(leaving)
        (job,) = faults.refused_jobs(pool)
        pool.run("condor_rm", leaving)  # its claim falls free just as the job wants one

        wait_for(lambda: pool.job(job).get("MedicFault") == "ClaimFailure", "the schedd's side")
        wait_for(lambda: pool.slots('MedicFault == "ClaimFailure" && SlotType == "Partitionable"'), "the startd's side")
        (finding,) = wait_for(lambda: pool.schedd('MedicStatus =!= "OK"').get("MedicFindings"), "the schedd's ad")
        since, host = pool.job(job)["MedicSince"], pool.slots()[0]["Machine"]
        assert finding == {"Fault": "ClaimFailure", "Cause": "Refused", "Host": host, "Since": since, "Jobs": 1}
        listed = pool.run("condor_q", "-allusers", "-constraint", "MedicFault isnt undefined", "-af:j", "MedicAdvice")
        assert listed.stdout.startswith(f"{job} Admin: START on {host}")
        assert re.search(
            "1 (slots match and are willing|are able) to run", pool.run("condor_q", "-better-analyze", job).stdout
        )

        faults.kill_schedd(pool)
        passes(pool, 2)
        assert wait_for(lambda: pool.job(job).get("MedicSince"), "the finding") == since

    def test_an_unchanged_finding_writes_nothing_to_the_queue(self, pool):
        def writes():
            pool.run("condor_rm", pool.submit("hold = true")[0])  # makes the schedd flush its log
            return (pool.folder / "spool/job_queue.log").read_text().count(" Medic")

        before = writes()
        passes(pool, 2)
        assert writes() == before > 0

    def test_uninstall_takes_every_attribute_back(self, pool):
        assert pool.jobs("MedicFault isnt undefined")

        assert medic(pool, "uninstall").stdout.count("has retired") == 2

        def left():
            ads = [*pool.slots(), pool.schedd(), *pool.jobs()]
            return {name for ad in ads for name in ad if name.startswith("Medic")}

        wait_for(lambda: not left(), "the attributes to go")
        assert sorted(path.name for path in (pool.folder / "config.d").iterdir()) == ["10-pool.conf"]
        assert journal(pool, "opened")


@pytest.mark.main_path
class TestOn25(MainPath):
    version = "25"


@pytest.mark.main_path
class TestOn23(MainPath):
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

    def test_a_hung_schedd_is_named_by_check_by_cq_and_by_its_idle_claims(self, pool):
        (name,) = faults.idle_claims(pool)
        with stopped(pool.pid("schedd")) as schedd:
            cq = subprocess.Popen(pool.command("cq"), env=pool.environment, stderr=subprocess.PIPE, text=True)
            verdict = report(pool, "check")
            wait_for(lambda: slot(pool, name, 'MedicCause == "ScheddHung"'), "the startd to say so")
            complaint = cq.communicate()[1]

        (finding,) = verdict["findings"]
        assert (verdict["status"], finding["fault"], finding["cause"]) == ("Critical", "ScheddUnresponsive", "Stopped")
        assert f"kill -CONT {schedd}" in finding["advice"]
        assert "do not delete job_queue.log" in finding["advice"]
        assert "ScheddUnresponsive" in complaint and "job_queue.log" in complaint
        wait_for(lambda: slot(pool, name, 'MedicStatus == "OK" && Activity == "Idle"'), "the finding to clear")

    def test_a_schedd_that_is_gone_is_not_taken_for_a_hung_one(self, pool):
        os.kill(pool.pid("schedd"), signal.SIGKILL)

        wait_for(lambda: pool.slots('State == "Claimed" && MedicCause == "ScheddGone"'), "the orphan")
        verdict = report(pool, "check")
        assert [finding["cause"] for finding in verdict["findings"]] == ["ScheddGone"]
        assert any("not running" in gap["why"] for gap in verdict["unchecked"])


class TestInstanceLock:
    def finding(self, pool, **options):
        (finding,) = [
            found for found in report(pool, "check", **options)["findings"] if found["fault"] == "InstanceLock"
        ]
        return finding

    def test_the_running_masters_own_lock_is_quiet_even_after_it_kept_a_second_one_out(self, pool):
        assert pool.run("condor_master", "-f", check=False).returncode
        passes(pool)
        assert not journal(pool, "opened")
        assert report(pool, "check")["status"] == "OK"

    def test_a_stopped_master_is_named_to_any_account(self, pool):
        with stopped(pool.pid("master")) as master:
            finding = self.finding(pool, user=ALICE)
            wait_for(lambda: pool.slots('MedicCause == "MasterStopped" && MedicStatus == "Critical"'), "the hook")
        assert (finding["cause"], finding["severity"]) == ("MasterStopped", "Critical")
        assert f"kill -CONT {master}" in finding["advice"]

    def test_a_lock_deleted_under_a_live_master_and_then_a_second_master(self, pool):
        first = pool.pid("master")
        faults.delete_lock(pool)
        assert f"pid {first}" in self.finding(pool)["reason"]
        wait_for(lambda: pool.schedd('MedicFault == "InstanceLock" && MedicCause == "Deleted"'), "the hook")

        pool.run("condor_master", _CONDOR_DAEMON_LIST="MASTER", _CONDOR_USE_SHARED_PORT="false")
        wait_for(lambda: self.finding(pool)["cause"] == "TwoMasters", "the second master")

    def test_a_left_over_file_that_nobody_holds_is_quiet(self, pool):
        pool.kill()
        verdict = report(pool, "check")
        assert (pool.folder / "lock/InstanceLock").exists()
        assert (verdict["status"], verdict["findings"]) == ("Unknown", [])

    def test_a_foreign_holder_is_named_with_every_daemon_down(self, pool):
        with faults.foreign_lock(pool) as holder:
            assert pool.run("condor_master", "-f", check=False).returncode
            finding = self.finding(pool)
            assert medic(pool, "check").returncode == 2
        assert finding["cause"] == "ForeignHolder"
        assert f"pid {holder}, which is alive" in finding["reason"]

    def test_a_file_that_condor_cannot_open(self, pool):
        os.chown(pool.folder / "lock/InstanceLock", 0, 0)
        assert pool.run("condor_master", "-f", check=False).returncode
        assert self.finding(pool)["cause"] == "Unopenable"
