"""Whatever is wrong around the hooks, the daemons are unharmed, the status says so, and the next pass recovers."""

import contextlib
import json
import os
import random
import signal
import sys
import time

import pytest

from htcondor_medic.lab import faults, release
from htcondor_medic.lab.pool import Pool, wait_for
from tests.pool.harness import (
    ALICE,
    BOB,
    TIMERS,
    hook_processes,
    ignores_sigterm,
    install,
    journal,
    medic,
    passes,
    report,
    running_pool,
    set_knobs,
    stopped,
)


def unknown(pool, words):
    return wait_for(lambda: pool.schedd(f'MedicStatus == "Unknown" && regexp("{words}", MedicReason)'), words)


def recovers(pool):
    healthy = 'MedicStatus == "OK" && MedicReason is undefined && MedicUnchecked is undefined'
    wait_for(lambda: pool.schedd(healthy) and pool.slots(healthy), "the hooks to recover")


def end_refusals(pool, job):
    """A ClaimFailure outlasts its job. The hooks must have read the last refusal before it is cleared by hand."""
    pool.run("condor_rm", job)
    wait_for(lambda: not pool.job(job), "the job to leave")
    passes(pool, 2)
    pool.run("condor_medic", "reopen")


class SharedPool:
    config = faults.REFUSING

    @pytest.fixture(autouse=True)
    def _daemons_are_unharmed(self, pool):
        pids = [pool.pid("schedd"), pool.pid("startd")]
        yield
        recovers(pool)
        assert [pool.pid("schedd"), pool.pid("startd")] == pids
        wait_for(lambda: not hook_processes(pool), "no process to be left over")


class TestBadInput(SharedPool):
    def test_bad_knobs_are_named_and_the_other_checks_go_on(self, pool):
        set_knobs(pool, 'MEDIC_GRACE_BLACKHOLE = soon"\nMEDIC_DISABLE = Everything\nMEDIC_GARCE = 5')
        assert "MEDIC_DISABLE" in unknown(pool, "MEDIC_GRACE_BLACKHOLE")["MedicReason"]
        assert any(
            gap["what"] == "MEDIC_GARCE" and "MEDIC_GRACE" in gap["why"] for gap in report(pool, "check")["unchecked"]
        )
        (job,) = faults.refused_jobs(pool)
        wait_for(lambda: pool.job(job).get("MedicFault"), "detection to go on")
        end_refusals(pool, job)
        set_knobs(pool)

    def test_a_bad_period_does_not_stop_the_hook_that_reports_it(self, pool):
        set_knobs(pool, "MEDIC_PERIOD = 5m")
        assert pool.run("condor_config_val", "STARTD_CRON_MEDIC_PERIOD").stdout == "60\n"
        assert "MEDIC_PERIOD" in [gap["what"] for gap in report(pool, "check")["unchecked"]]
        set_knobs(pool, "MEDIC_PERIOD = 6 / 2")
        assert pool.run("condor_config_val", "STARTD_CRON_MEDIC_PERIOD").stdout == "3\n"
        set_knobs(pool)

    def test_a_log_that_is_missing_unreadable_or_not_utf_8(self, pool):
        pool.configure("70-test", f"MASTER_LOG = {pool.folder}/elsewhere")  # only the hooks read this
        unknown(pool, "elsewhere.*No such file")
        log = pool.write("elsewhere", "", 0o600)
        unknown(pool, "elsewhere.*Permission denied")
        log.write_bytes(random.Random(1).randbytes(100_000))
        log.chmod(0o644)
        unknown(pool, "DEBUG_TIME_FORMAT")
        log.write_bytes(time.strftime("%m/%d/%y %H:%M:%S caf\xe9 \xff\n").encode("latin-1"))
        recovers(pool)
        pool.configure("70-test", "")

    def test_a_truncated_state_file_is_set_aside(self, pool):
        state = pool.folder / "log/medic/schedd/state.jsonl"
        aside = state.with_suffix(".damaged")

        def damage():
            with contextlib.suppress(FileNotFoundError):
                os.truncate(state, 50)
            return pool.schedd('MedicStatus == "Unknown" && regexp("state.jsonl", MedicReason)')

        wait_for(damage, "a pass to meet the damage")
        assert aside.stat().st_size == 50

    def test_state_from_a_newer_release_is_left_as_it_is(self, pool):
        state = pool.folder / "log/medic/schedd/state.jsonl"
        newer = json.dumps({"format": 99}) + "\n"
        wait_for(lambda: state.write_text(newer) and "state.jsonl" in pool.schedd().get("MedicReason", ""), "it")
        passes(pool, 1)
        assert state.read_text() == newer
        state.unlink()

    def test_check_finds_what_is_wrong_with_the_installation(self, pool):
        pool.configure("70-test", "STARTD_CRON_JOBLIST = OTHER\nMEDIC_STATE_DIR = /proc/medic")
        why = " ".join(gap["why"] for gap in report(pool, "check")["unchecked"])
        assert "STARTD_CRON_JOBLIST" in why and "/proc" in why
        unknown(pool, "/proc/medic")

        no_bindings = pool.write("python", f'#!/bin/sh\nexec {sys.executable} -S "$@"\n', 0o755)
        pool.configure("70-test", f"CONDOR_MEDIC_PYTHON = {no_bindings}")
        assert "No module named 'htcondor2'" in medic(pool, "check").stdout.replace("\n  ", " ")
        pool.configure("70-test", "")

    def test_check_without_bindings_still_examines_the_lock(self, pool):
        (pool.folder / "broken").mkdir()
        pool.write("broken/htcondor2.py", "raise ImportError('libcondor_utils.so is missing')")
        with stopped(pool.pid("master")):
            verdict = report(pool, "check", PYTHONPATH=str(pool.folder / "broken"))
        assert [finding["cause"] for finding in verdict["findings"]] == ["MasterStopped"]
        assert any("libcondor_utils.so is missing" in gap["why"] for gap in verdict["unchecked"])


class TestInterruptions(SharedPool):
    def test_any_account_gets_the_cached_verdict_and_check_writes_nothing(self, pool):
        done = medic(pool, "check", "--cached", "--prometheus", pool.work / "medic.prom", user=BOB)
        assert done.returncode == 0 and done.stdout.startswith("MEDIC OK")
        assert done.stdout.endswith(" | findings=0 jobs=0 slots=0 unchecked=0\n")
        assert "medic" in (pool.work / "medic.prom").read_text()
        medic(pool, "check", _CONDOR_MEDIC_STATE_DIR=str(pool.work / "state"))
        assert not (pool.work / "state").exists()

    def test_hooks_killed_at_any_point_and_reconfigs_and_upgrades_in_mid_pass(self, pool):
        (job,) = faults.refused_jobs(pool)
        since = wait_for(lambda: pool.job(job).get("MedicSince"), "a finding")
        chance, killed = random.Random(7), 0
        while killed < 8:
            for pid in hook_processes(pool):
                time.sleep(chance.uniform(0, 0.2))
                chance.choice([pool.reconfig, lambda: install(pool), lambda: None, lambda: None])()
                with contextlib.suppress(ProcessLookupError):
                    if pid in hook_processes(pool):
                        os.kill(pid, signal.SIGKILL)
                        killed += 1
        passes(pool, 2)
        assert pool.job(job)["MedicSince"] == since
        assert not list(pool.folder.glob("log/medic/*/*.damaged")) + list(pool.folder.glob("log/medic/*/.*.tmp"))
        end_refusals(pool, job)

    def test_a_peer_that_accepts_and_never_answers(self, pool):
        (job,) = pool.submit()
        pool.starter(job)
        with stopped(pool.pid("collector")):
            wait_for(lambda: report(pool, "check", "--cached")["unchecked"], "the hook to give up")
        pool.run("condor_rm", job)

    def test_a_reconfig_retimes_the_schedds_hook_though_the_schedd_does_not(self, pool):
        set_knobs(pool, "MEDIC_PERIOD = 1")
        staying = wait_for(lambda: hook_processes(pool, "schedd"), "it")
        passes(pool, 4, "schedd")
        assert min(staying) in hook_processes(pool)

        set_knobs(pool, "MEDIC_PERIOD = 9")
        passes(pool, 1, "schedd")
        before = time.monotonic()
        passes(pool, 1, "schedd")
        assert time.monotonic() - before >= 6  # at the old period it would be 3 s
        set_knobs(pool)


class TestOtherHosts:
    def test_two_schedds_and_no_startd(self):
        with Pool(release.debian(), TIMERS + "DAEMON_LIST = MASTER COLLECTOR NEGOTIATOR SCHEDD", user=ALICE) as pool:
            pool.add_schedd("second")
            install(pool)
            pool.start()
            query = ("condor_status", "-schedd", "-af", "Name", "MedicStatus", "MedicFault")
            wait_for(lambda: pool.run(*query).stdout.count(" OK ") == 2, "both hooks")
            (first,) = pool.submit("hold = true")
            description = f"universe = scheduler\nexecutable = {ignores_sigterm(pool)}\nqueue\n"
            pool.run("condor_submit", "-name", "second@pool", "-", user=pool.user, stdin=description)
            listing = ("condor_q", "-name", "second@pool", "-allusers", "-af", "JobStatus", "MedicFault")
            wait_for(lambda: pool.run(*listing).stdout.startswith("2"), "the job to run")
            pool.run("condor_rm", "-name", "second@pool", first)

            wait_for(lambda: pool.run(*listing).stdout == "3 StuckRemoval\n", "the second schedd's finding")
            assert "MedicFault" not in pool.job(first)
            assert [finding["schedd"] for finding in report(pool, "check")["findings"]] == ["second@pool"]
            assert [entry["hook"] for entry in journal(pool, "opened")] == ["schedd.second"]

    def test_a_restart_in_mid_pass_leaves_no_hook_behind(self):
        with running_pool() as pool:

            def catch(role):
                caught = hook_processes(pool, role)
                with contextlib.suppress(ProcessLookupError):
                    if caught:
                        os.kill(min(caught), signal.SIGSTOP)
                        return min(caught)
                return None

            for role in ("startd", "schedd"):
                daemon = pool.pid(role)
                while not (hook := catch(role)):
                    time.sleep(0.02)
                pool.run("condor_restart", "-daemon", role)
                wait_for(lambda role=role, old=daemon: pool.pid(role) != old, f"a new {role}")
                wait_for(lambda hook=hook: hook not in pool.processes(), "the old hook to be ended")
            passes(pool, 2)
            recovers(pool)

    def test_a_startd_alone_turns_unknown_by_itself_when_its_passes_stop(self):
        with running_pool("DAEMON_LIST = MASTER COLLECTOR STARTD\nMEDIC_PERIOD = 1") as pool:
            assert report(pool, "check")["status"] == "OK"
            set_knobs(pool, "STARTD_CRON_MEDIC_EXECUTABLE = /bin/true")
            wait_for(lambda: pool.slots('MedicStatus == "Unknown"'), "the verdict to go stale", 90)
            assert report(pool, "check", "--cached")["status"] == "Unknown"
