"""The remedies and their safeguards, on real daemons under stock security."""

import os
import signal
import time

import pytest

from htcondor_medic.lab import faults
from htcondor_medic.lab.pool import wait_for
from tests.pool.harness import (
    ALICE,
    advice,
    free_slots,
    ignores_sigterm,
    install,
    journal,
    medic,
    outcomes,
    passes,
    running_pool,
    set_knobs,
    slot,
)

HEALING = "MEDIC_HEAL = SAFE\nMEDIC_HEAL_AFTER = 3\n"


def orphans(pool, count=1):
    names = faults.idle_claims(pool, count)
    faults.kill_schedd(pool)
    wait_for(lambda: len(pool.slots('MedicCause == "Forgotten"')) == len(names), "the orphans")
    return names


def pause(pool):
    """Pauses healing, and frees the slots. Gives the time from which on the journal is this test's."""
    medic(pool, "pause", "--reason", "setting up")
    free_slots(pool)
    return time.time()


class Vacating:
    config = "NUM_CPUS = 2\n" + HEALING

    def test_the_freed_slot_runs_a_waiting_job_and_its_neighbour_is_untouched(self, pool):
        began = pause(pool)
        (healthy,) = pool.submit()
        starter = pool.starter(healthy)
        (name,) = orphans(pool)
        (waiting,) = pool.submit()
        medic(pool, "resume")

        pool.starter(waiting)
        (outcome,) = wait_for(lambda: outcomes(pool, name, began), "the outcome")
        (intent,) = journal(pool, "intent", since=began)
        assert (intent["slots"], outcome["id"], outcome["worked"]) == ([name], intent["id"], True)
        assert intent["evidence"]
        assert pool.starter(healthy) == starter
        wait_for(lambda: outcome["text"] in (slot(pool, name) or {}).get("MedicLastAction", ""), "the slot's ad")
        assert name in slot(pool, name)["MedicLastAction"]


class Recovery(Vacating):
    def test_a_clusters_stuck_jobs_go_in_one_action_and_their_owner_can_learn_why(self, pool):
        pause(pool)
        hostile = 'batch_name = x" || true || "\n+JobDescription = "a\\"; MedicFault = 1; ["\n+Managed = 1/0'
        jobs = faults.stuck_removals(pool, 2, hostile)
        (held,) = pool.submit("hold = true")
        wait_for(lambda: all("setting up" in advice(pool, job) for job in jobs), "both to be due")
        medic(pool, "resume")

        wait_for(lambda: len(pool.jobs()) == 1, "the jobs to go")
        assert pool.job(held)
        assert [intent["jobs"] for intent in journal(pool, "intent") if intent["fault"] == "StuckRemoval"] == [jobs]
        history = ("condor_history", jobs[0], "-af", "RemoveReason")
        assert "htcondor-medic" in wait_for(lambda: pool.run(*history, user=ALICE).stdout, "the history")
        (outcome,) = wait_for(lambda: outcomes(pool, jobs[0]), "the outcome")
        assert outcome["worked"]
        wait_for(lambda: outcome["text"] in pool.schedd().get("MedicLastAction", ""), "the outcome on the ad")


@pytest.mark.main_path
class TestOn25(Recovery):
    version = "25"


@pytest.mark.main_path
@pytest.mark.repeat_on_23
class TestOn23(Recovery):
    version = "23"


class TestByTheReleasePolicy(Vacating):
    version = "23"

    @pytest.fixture(autouse=True)
    def _policy(self, pool):
        install(pool, "--release-policy")
        pool.reconfig()


def stuck_removal(pool):
    (job,) = faults.stuck_removals(pool)
    wait_for(lambda: advice(pool, job), "the finding")
    return job


class TestSwitches:
    config = "MEDIC_HEAL_AFTER = 0"

    @pytest.fixture
    def job(self, pool):
        """A stuck removal that has been found. The tests that do not heal it share one."""
        stuck = pool.run("condor_q", "-allusers", "-constraint", 'MedicFault == "StuckRemoval"', "-af:j", "JobStatus")
        yield stuck.stdout.split()[0] if stuck.stdout else stuck_removal(pool)
        set_knobs(pool)

    def test_nothing_is_healed_until_the_knob_names_the_fault(self, pool, job, began):
        set_knobs(pool, "MEDIC_HEAL = OrphanedClaim")
        passes(pool, 2)
        assert pool.job(job) and not journal(pool, "intent", "dry-run", since=began)

    def test_a_dry_run_is_journalled_once_and_does_nothing(self, pool, job, began):
        set_knobs(pool, "MEDIC_HEAL = SAFE\nMEDIC_HEAL_DRY_RUN = true")
        wait_for(lambda: journal(pool, "dry-run", since=began), "the dry run")
        passes(pool, 2)
        (entry,) = journal(pool, "dry-run", "intent", since=began)
        assert (entry["event"], entry["fault"], entry["jobs"]) == ("dry-run", "StuckRemoval", [job])
        assert "MEDIC_HEAL_DRY_RUN" in advice(pool, job)

    def test_a_bad_knob_stops_healing(self, pool, job, began):
        set_knobs(pool, "MEDIC_HEAL = SAFE\nMEDIC_HEAL_DRY_RUN = ture")
        wait_for(lambda: "MEDIC_HEAL_DRY_RUN" in pool.schedd().get("MedicUnchecked", ""), "the knob to be named")
        assert "MEDIC_HEAL_DRY_RUN" in advice(pool, job)
        assert not journal(pool, "intent", "dry-run", since=began)

    def test_a_pause_holds_for_the_hook_and_by_hand_and_so_does_one_that_cannot_be_read(self, pool, job, began):
        medic(pool, "pause", "--reason", 'disk "swap"\nMedicFault = 1', "--for", "1h")
        set_knobs(pool, "MEDIC_HEAL = SAFE")
        wait_for(lambda: 'disk "swap" MedicFault = 1' in advice(pool, job), "the reason")
        assert medic(pool, "heal", "--yes").returncode == 1

        (pool.folder / "log/medic/pause.json").write_text("{")
        wait_for(lambda: "swap" not in advice(pool, job), "a pass to read the damaged file")
        set_knobs(pool)
        passes(pool, 1)
        assert medic(pool, "resume").returncode == 0
        assert pool.job(job) and not journal(pool, "intent", since=began)

    @pytest.mark.ends_pool
    def test_each_action_is_counted_and_healing_stops_at_the_limits(self, pool, job):
        other = stuck_removal(pool)
        self.healing_by_hand_asks_first_and_touches_only_what_is_named(pool, job, other)
        (name,) = faults.idle_claims(pool)
        self.that_action_counts_toward_the_hourly_limit_even_after_a_restart(pool, other)
        assert slot(pool, name, 'State == "Claimed"')
        self.a_site_that_forbids_a_vacate_is_told_the_setting_after_three_attempts(pool, name)

    def healing_by_hand_asks_first_and_touches_only_what_is_named(self, pool, job, other):
        planned = medic(pool, "heal", "--dry-run", job)
        assert planned.returncode == 0 and job in planned.stdout and other not in planned.stdout
        assert medic(pool, "heal", job, stdin="n\n").returncode == medic(pool, "heal", job).returncode == 1
        unknown = medic(pool, "heal", "--yes", "999.0")
        assert unknown.returncode == 1 and "999.0" in unknown.stdout
        assert medic(pool, "heal", "--yes", job, user=ALICE).returncode == 3
        assert pool.job(job)

        assert medic(pool, "heal", job, stdin="y\n").returncode == 0
        assert not pool.job(job) and pool.job(other)
        assert [intent["by_hand"] for intent in journal(pool, "intent")] == [True]
        owners = {path.stat().st_uid for path in (pool.folder / "log/medic").rglob("*")}
        assert owners == {pool.daemon_account.pw_uid}

    def that_action_counts_toward_the_hourly_limit_even_after_a_restart(self, pool, stuck):
        set_knobs(pool, "MEDIC_HEAL = StuckRemoval\nMEDIC_HEAL_LIMIT = 1")
        wait_for(lambda: "MEDIC_HEAL_LIMIT" in advice(pool, stuck), "the limit")
        faults.kill_schedd(pool)
        (job,) = faults.stuck_removals(pool)
        wait_for(lambda: "MEDIC_HEAL_LIMIT" in advice(pool, job), "the limit")
        assert len(journal(pool, "intent")) == 1

    def a_site_that_forbids_a_vacate_is_told_the_setting_after_three_attempts(self, pool, name):
        set_knobs(pool, "STARTD.DENY_ADMINISTRATOR = condor@*")
        passes(pool, 1)
        pool.configure("71-heal", "MEDIC_HEAL = OrphanedClaim")
        wait_for(lambda: len(outcomes(pool, name)) >= 3, "three attempts")
        passes(pool, 2, "startd")
        assert [entry["worked"] for entry in outcomes(pool, name)] == [False] * 3
        wait_for(lambda: slot(pool, name, 'regexp("ALLOW_ADMINISTRATOR", MedicAdvice)'), "the advice")


class TestWhatIsNeverForced:
    def test_they_are_explained_and_left_alone(self):
        with running_pool(HEALING) as pool:
            gridmanager = pool.write("gridmanager", "#!/bin/sh\nexec sleep 3600\n", 0o755)
            set_knobs(pool, f"GRIDMANAGER = {gridmanager}")
            (kept,) = faults.stuck_removals(pool, description="leave_in_queue = true")
            description = "executable = /bin/sleep\narguments = 3600\nqueue\n"
            spooled = pool.run("condor_submit", "-spool", "-terse", "-", user=ALICE, stdin=description).stdout.split()[
                0
            ]
            pool.starter(spooled)
            os.kill(pool.shadow(spooled), signal.SIGSTOP)
            (grid,) = pool.submit('universe = grid\ngrid_resource = condor nobody 127.0.0.1:1\n+Managed = "External"')
            (local,) = pool.submit(f"universe = scheduler\nexecutable = {ignores_sigterm(pool)}")
            wait_for(lambda: pool.job(local)["JobStatus"] == 2, "the scheduler job to run")
            pool.run("condor_rm", spooled, grid, local)

            causes = {kept: "ShadowHung", spooled: "ShadowHung", grid: "GridManager", local: "ProcessRunning"}
            wait_for(lambda: all(pool.job(job).get("MedicCause") == causes[job] for job in causes), "the findings")
            passes(pool, 3)
            assert "output" in advice(pool, kept) and "output" in advice(pool, spooled)
            assert not any("nothing is lost" in advice(pool, job).lower() for job in causes)
            assert medic(pool, "heal", "--yes").returncode == 1
            assert len(pool.jobs()) == 4 and not journal(pool, "intent")
