"""The commands that change a job cure it, and those that only read show what they promise."""

import shutil
import sys

import pytest

from htcondor_medic import commands
from htcondor_medic.lab.pool import wait_for
from tests.pool.harness import ALICE, BOB, report
from tests.pool.pastes.harness import HELD, RELEASED, await_status, await_success, paste, pastes, told
from tests.pool.stuck_jobs.case import SHARED_POOL, TRANSFER, UNWANTED, await_running, backdate, cluster, script

GREEDY = f"exec {sys.executable} -c 'import time; x = b\"x\" * 140_000_000; time.sleep(3000)'"


class TestIdleJobs:
    config, hooks = f"{SHARED_POOL}MEMORY = 8000", False

    @pytest.mark.parametrize(
        ("asked", "attribute"),
        [
            ("request_memory = 64GB", "RequestMemory"),
            ("request_cpus = 64", "RequestCpus"),
            ("request_disk = 500TB", "RequestDisk"),
            ("request_widgets = 3", "RequestWidgets"),
        ],
    )
    @pastes(commands.SET_REQUEST)
    def test_a_smaller_request_lets_the_job_run(self, pool, asked, attribute):
        (job,), _ = pool.submit(asked), pool.submit(asked, user=BOB)
        changed = paste(pool, told(pool, job, "TooBig")["command"]).changed
        assert list(changed) == [job] and list(changed[job]) == [attribute]
        await_running(pool, job)

    @pytest.mark.parametrize("mistake", ["OpSysMajorVersion >= 0", 'OpSysName == "Debain"'])
    @pastes(commands.SET_REQUIREMENTS)
    def test_corrected_requirements_keep_each_jobs_other_clauses(self, pool, mistake):
        (job,), (other,) = (pool.submit(f'requirements = {mistake} && Machine != "{host}"') for host in ("o'ep", "ep2"))
        answer = told(pool, "", "NoMatch")
        assert answer["jobs"] == list(paste(pool, answer["command"]).changed) == [job]
        assert "o'ep" in pool.job(job)["Requirements"] and "ep2" in pool.job(other)["Requirements"]
        await_running(pool, job)

    @pastes(commands.ANALYZE)
    def test_an_unexplained_job_is_analysed(self, pool):
        (job,) = pool.submit(UNWANTED)
        pasted = paste(pool, told(pool, job, "Unexplained")["command"])
        assert not pasted.changed and f"The Requirements expression for job {job}" in pasted.output

    @pastes(commands.EXPLAIN)
    def test_a_saved_analysis_leads_to_the_whole_answer(self, pool):
        (job,) = pool.submit("request_memory = 64GB")
        saved = pool.write("work/analysis.txt", pool.run("condor_q", "-better-analyze", job).stdout)
        (answer,) = report(pool, "diagnose", saved)["answers"]
        pasted = paste(pool, answer["command"])
        assert not pasted.changed and "TooBig (Memory)" in pasted.output

    @pastes(commands.LIST_PRIORITIES)
    def test_a_job_behind_another_user_is_shown_the_priorities(self, pool):
        domain = pool.run("condor_config_val", "UID_DOMAIN").stdout.strip()
        pool.run("condor_userprio", "-setfactor", f"{ALICE}@{domain}", "1000000")
        await_running(pool, pool.submit("request_cpus = 32", count=3, user=BOB)[0])
        (job,) = pool.submit()
        pasted = paste(pool, told(pool, job, "Busy", "priority")["command"])
        assert not pasted.changed and BOB in pasted.output

    @pastes(commands.SET_PRIORITY)
    def test_a_job_is_put_before_its_owners_others_and_gets_the_next_slot(self, pool):
        first, *others = pool.submit("request_cpus = 32", count=4)
        await_running(pool, first)
        (job,) = pool.submit("request_cpus = 32")
        assert paste(pool, told(pool, job, "Busy", "3 of its")["command"]).changed == {job: {"JobPrio": 1}}
        pool.run("condor_rm", first)
        await_running(pool, job)
        await_status(pool, others, 1)


class TestHeldJobs:
    config, hooks = SHARED_POOL, False

    @pastes(commands.RELEASE)
    def test_a_job_runs_once_its_input_is_there(self, pool):
        (job,), (other,) = (pool.submit(f"{TRANSFER}transfer_input_files = {name}") for name in ("a.csv", "b.csv"))
        await_status(pool, [job, other], 5)
        answer = told(pool, "", "Held MissingInput", "a.csv")
        pool.write("work/a.csv", "1\n")
        assert paste(pool, answer["command"]).changed == {job: RELEASED}
        pool.starter(job)

    @pytest.mark.parametrize("name", ["dos.sh", "it's a $(link)"], ids=["a file", "a symbolic link"])
    @pastes(commands.CONVERT_LINE_ENDINGS, commands.RELEASE)
    def test_line_endings_are_converted_in_the_file_itself(self, pool, name):
        real, path = pool.write("work/dos.sh", "#!/bin/sh\r\nprintf 'a\rb'\r\n", 0o750), pool.work / name
        if pool.user:
            shutil.chown(real, pool.user)
        if path != real:
            path.symlink_to(real)
        description = f"executable = {str(path).replace('$', '$(DOLLAR)')}\n{TRANSFER}queue\n"
        job = pool.run("condor_submit", "-terse", "-allow-crlf-script", "-", user=ALICE, stdin=description).stdout
        job = job.split()[0]
        assert paste(pool, told(pool, job, "Held DosLineEndings")["command"]).changed in ({job: RELEASED}, {})
        assert real.read_bytes() == b"#!/bin/sh\nprintf 'a\rb'\n" and real.stat().st_mode & 0o777 == 0o750
        assert path.is_symlink() == (path != real)
        await_success(pool, job)
        real.unlink()

    @pastes(commands.SET_REQUEST, commands.RELEASE)
    def test_more_memory_lets_the_job_run(self, pool):
        (job,) = pool.submit(script(pool, "greedy", GREEDY) + "request_memory = 32")
        changed = paste(pool, told(pool, job, "Held OverMemory")["command"]).changed
        assert changed == {job: {"RequestMemory": 256, **RELEASED}}
        wait_for(lambda: pool.slots(f'JobId == "{job}" && Memory == 256 && MemoryUsage > 128'), "it to use as much")
        assert pool.job(job)["JobStatus"] == 2

    @pytest.mark.parametrize("phase", ["Execute", "Job"])
    @pastes(commands.SET_TIME_LIMIT, commands.RELEASE)
    def test_more_time_lets_the_job_finish(self, pool, phase):
        slow_once = script(pool, phase, f"mkdir {pool.work}/{phase}.ran && exec sleep 3000\nexit 0")
        (job,) = pool.submit(f"{slow_once}allowed_{phase.lower()}_duration = 6")
        changed = paste(pool, told(pool, job, "Held OverTime")["command"]).changed
        assert changed == {job: {f"Allowed{phase}Duration": 12, **RELEASED}}
        await_success(pool, job)

    @pastes(commands.HOLD)
    def test_a_hold_ends_a_loop_of_holds_and_releases_at_any_point_of_it(self, pool):
        loop = f"{TRANSFER}arguments = 0\ntransfer_output_files = absent\n"
        jobs = pool.submit(f"{loop}periodic_release = NumShadowStarts < 3 || Goes =?= true", count=2)
        wait_for(lambda: len(pool.jobs("JobStatus == 5 && NumShadowStarts == 3")) == 2, "the third holds", 120)
        answer = told(pool, cluster(jobs), "Restarting HeldAndReleased")
        assert answer["jobs"] == jobs and not paste(pool, answer["command"]).changed
        (witness,) = pool.submit(f"{UNWANTED}\nhold = true\nperiodic_release = Goes =?= true")
        pool.run("condor_qedit", cluster(jobs), witness, "Goes", "true")
        await_status(pool, [witness], 1)
        assert [(ad["JobStatus"], ad["HoldReasonCode"]) for ad in map(pool.job, jobs)] == [(5, 1)] * 2


class TestJobsThatRan:
    config, hooks = SHARED_POOL, False

    @pastes(commands.HOLD)
    def test_a_hold_stops_a_job_that_fails_and_reruns(self, pool):
        (job,) = pool.submit(script(pool, "again", "exit 1") + "on_exit_remove = ExitCode == 0")
        assert paste(pool, told(pool, job, "Restarting FailsAndReruns")["command"]).changed == {job: HELD}

    @pastes(commands.CONTINUE)
    def test_a_job_that_was_suspended_by_hand_goes_on(self, pool):
        jobs = pool.submit(count=2)
        for job in jobs:
            pool.starter(job)
        pool.run("condor_suspend", cluster(jobs), user=ALICE)
        wait_for(lambda: len(pool.slots('Activity == "Suspended"')) == 2, "both to be suspended")
        paste(pool, told(pool, jobs[0], "Paused Suspended")["command"])
        await_running(pool, jobs[0])
        assert [pool.job(job)["JobStatus"] for job in jobs] == [2, 7]

    @pastes(commands.FETCH_OUTPUT)
    def test_spooled_output_is_fetched(self, pool):
        def spool(name):
            description = f"executable = /bin/echo\narguments = done\noutput = {name}\nqueue\n"
            return pool.run("condor_submit", "-terse", "-spool", "-", user=ALICE, stdin=description).stdout.split()[0]

        jobs = [spool("wanted.out"), spool("other.out")]
        await_status(pool, jobs, 4)
        paste(pool, told(pool, jobs[0], "Succeeded OutputInSpool")["command"])
        assert (pool.work / "wanted.out").read_text() == "done\n"
        assert not "".join(path.read_text() for path in pool.work.glob("other.out"))

    @pastes(commands.TAIL_ERROR, commands.TAIL_OUTPUT)
    def test_a_job_that_uses_no_cpu_shows_the_output_that_it_keeps(self, pool):
        waits = script(pool, "waits", "echo to stdout; echo to stderr >&2; exec sleep 3000")
        for files, shown in (("", "to stderr\n"), ("error =\noutput = waits.out", "to stdout\n")):
            (job,) = pool.submit(waits + files)
            backdate(pool, job, 1800)
            assert paste(pool, told(pool, job, "NoCpu")["command"]) == ({}, shown)


class TestOffers:
    hooks = False

    @pastes(commands.SET_PRIORITY)
    def test_a_job_is_put_before_those_that_use_up_the_offers(self, pool):
        pool.submit("request_memory = 64GB", count=40)
        (job,) = pool.submit()
        assert paste(pool, told(pool, job, "Limit BehindOtherJobs")["command"]).changed == {job: {"JobPrio": 1}}
        await_running(pool, job)


class TestSiteRules:
    hooks = False
    config = """
MEMORY = 8000
CONSUMPTION_POLICY = true
CONSUMPTION_MEMORY = quantize(TARGET.RequestMemory, {1024})
PERIODIC_EXPR_INTERVAL = 2
SYSTEM_PERIODIC_HOLD_NAMES = Cap Request
SYSTEM_PERIODIC_HOLD_Cap = Capped =?= true && MemoryUsage > 100
SYSTEM_PERIODIC_HOLD_Cap_REASON = "No job may use more than 100 MB of memory here"
SYSTEM_PERIODIC_HOLD_Request = Capped =!= true && MemoryUsage > RequestMemory
SYSTEM_PERIODIC_HOLD_Request_REASON = "The job used more memory than it asked for"
NEGOTIATOR_JOB_CONSTRAINT = Unwanted =!= true
JOB_TRANSFORM_NAMES = Time
JOB_TRANSFORM_Time @=end
  REQUIREMENTS Timed =?= true
  SET AllowedExecuteDuration 3
@end
PROTECTED_JOB_ATTRS = AllowedExecuteDuration
"""

    @pastes(commands.SET_REQUEST)
    def test_a_smaller_request_still_fits_when_it_is_rounded_up(self, pool):
        (job,) = pool.submit("request_memory = 16000")
        assert list(paste(pool, told(pool, job, "TooBig Memory")["command"]).changed) == [job]
        await_running(pool, job)

    @pastes(commands.SET_REQUEST, commands.RELEASE)
    def test_more_memory_is_offered_only_where_the_sites_limit_follows_the_request(self, pool):
        greedy = f"{UNWANTED}\nrequest_memory = 50\n+MemoryUsage = 150\n"
        (job,), (capped,) = pool.submit(greedy), pool.submit(f"{greedy}+Capped = true")
        answer = told(pool, capped, "Held", has_command=False)
        assert "No job may use more than 100 MB" in answer["reason"] and answer["command"] is None
        changed = paste(pool, told(pool, job, "Held OverMemory")["command"]).changed
        assert changed == {job: {"RequestMemory": 256, **RELEASED}}

    def test_a_time_limit_that_the_site_protects_gets_no_command(self, pool):
        (job,) = pool.submit("+Timed = true")
        answer = told(pool, job, "Held OverTime", has_command=False)
        assert answer["command"] is None and answer["who"] == "Admin"


class TestMachineWithoutDisk:
    config, hooks = "RESERVED_DISK = 1000000000", False

    @pastes(commands.LIST_RESOURCES)
    def test_what_it_offers_is_listed(self, pool):
        (slot,) = pool.slots()
        (job,) = pool.submit()
        pasted = paste(pool, told(pool, job, "MachinesClosed NoResources")["command"], user=None)
        assert not pasted.changed and pasted.output.split()[4:] == [
            str(slot[name]) for name in pasted.output.split()[:4]
        ]
