"""The remedies and their safeguards, on real daemons under stock security."""

import os
import signal

import pytest

from htcondor_medic.lab import faults
from htcondor_medic.lab.pool import wait_for
from tests.pool.harness import ALICE, empty_queue, install, journal, medic, passes, running_pool, set_knobs, slot

HEALING = "MEDIC_HEAL = SAFE\nMEDIC_HEAL_AFTER = 3\n"


def orphans(pool, count=1):
    names = faults.idle_claims(pool, count)
    faults.kill_schedd(pool)
    wait_for(lambda: len(pool.slots('MedicCause == "Forgotten"')) == len(names), "the orphans")
    return names


def advice(pool, job):
    return pool.job(job).get("MedicAdvice", "")


class Recovery:
    config = "NUM_CPUS = 2\n" + HEALING

    def make_ready(self, pool):
        pass

    def test_the_freed_slot_runs_a_waiting_job_and_its_neighbour_is_untouched(self, pool):
        medic(pool, "pause", "--reason", "setting up")
        (healthy,) = pool.submit()
        starter = pool.starter(healthy)
        (name,) = orphans(pool)
        (waiting,) = pool.submit()
        self.make_ready(pool)
        medic(pool, "resume")

        pool.starter(waiting)
        (outcome,) = wait_for(lambda: journal(pool, "outcome"), "the outcome")
        (intent,) = journal(pool, "intent")
        assert (intent["slots"], outcome["id"], outcome["worked"]) == ([name], intent["id"], True)
        assert intent["evidence"]
        assert pool.starter(healthy) == starter
        wait_for(lambda: slot(pool, name, f'MedicLastAction == "vacate {name}: the claim is released"'), "the ad")
        empty_queue(pool)

    def test_a_clusters_stuck_jobs_go_in_one_action_and_their_owner_can_learn_why(self, pool):
        medic(pool, "pause", "--reason", "setting up")
        hostile = 'batch_name = x" || true || "\n+JobDescription = "a\\"; MedicFault = 1; ["\n+Managed = 1/0'
        jobs = faults.stuck_removals(pool, 2, hostile)
        (held,) = pool.submit("hold = true")
        wait_for(lambda: all("paused" in advice(pool, job) for job in jobs), "both to be due")
        medic(pool, "resume")

        wait_for(lambda: len(pool.jobs()) == 1, "the jobs to go")
        assert pool.job(held)
        assert [intent["jobs"] for intent in journal(pool, "intent") if intent["fault"] == "StuckRemoval"] == [jobs]
        history = ("condor_history", jobs[0], "-af", "RemoveReason")
        assert "htcondor-medic" in wait_for(lambda: pool.run(*history, user=ALICE).stdout, "the history")
        wait_for(lambda: "have left the queue" in pool.schedd().get("MedicLastAction", ""), "the outcome on the ad")


@pytest.mark.main_path
class TestOn25(Recovery):
    version = "25"


@pytest.mark.main_path
class TestOn23(Recovery):
    version = "23"


class TestByTheReleasePolicy(Recovery):
    version = "23"

    def make_ready(self, pool):
        install(pool, "--release-policy")
        pool.reconfig()


@pytest.fixture(scope="class")
def job(pool):
    (job,) = faults.stuck_removals(pool)
    wait_for(lambda: advice(pool, job), "the finding")
    return job


class TestSwitches:
    config = "MEDIC_HEAL_AFTER = 0"

    def test_nothing_is_healed_until_the_knob_names_the_fault(self, pool, job):
        set_knobs(pool, "MEDIC_HEAL = OrphanedClaim")
        passes(pool, 2)
        assert pool.job(job) and not journal(pool, "intent", "dry-run")

    def test_a_dry_run_is_journalled_once_and_does_nothing(self, pool, job):
        set_knobs(pool, "MEDIC_HEAL = SAFE\nMEDIC_HEAL_DRY_RUN = true")
        wait_for(lambda: "MEDIC_HEAL_DRY_RUN" in advice(pool, job), "the dry run")
        passes(pool, 2)
        assert [entry["text"] for entry in journal(pool, "dry-run", "intent")] == [
            f"force 1 removed job out of the queue ({job})"
        ]

    def test_a_bad_knob_stops_healing(self, pool, job):
        set_knobs(pool, "MEDIC_HEAL = SAFE\nMEDIC_HEAL_DRY_RUN = ture")
        wait_for(lambda: "MEDIC_HEAL_DRY_RUN has a bad value" in advice(pool, job), "the reason")

    def test_a_pause_holds_for_the_hook_and_by_hand_and_so_does_one_that_cannot_be_read(self, pool, job):
        medic(pool, "pause", "--reason", 'disk "swap"\nMedicFault = 1', "--for", "1h")
        set_knobs(pool, "MEDIC_HEAL = SAFE")
        wait_for(lambda: 'said: disk "swap" MedicFault = 1' in advice(pool, job), "the reason")
        assert medic(pool, "heal", "--yes").returncode == 1

        (pool.folder / "log/medic/pause.json").write_text("{")
        wait_for(lambda: "cannot be read" in advice(pool, job), "the reason")
        set_knobs(pool)
        assert medic(pool, "resume").stdout == "The pause is over.\n"
        assert pool.job(job) and not journal(pool, "intent")

    def test_healing_by_hand_asks_first_and_touches_only_what_is_named(self, pool, job):
        (other,) = faults.stuck_removals(pool)
        wait_for(lambda: advice(pool, other), "the second finding")

        assert f"Would force 1 removed job out of the queue ({job})" in medic(pool, "heal", "--dry-run", job).stdout
        assert medic(pool, "heal", job, stdin="n\n").returncode == medic(pool, "heal", job).returncode == 1
        assert "no finding" in medic(pool, "heal", "--yes", "999.0").stdout
        assert medic(pool, "heal", "--yes", job, user=ALICE).returncode == 3
        assert pool.job(job)

        assert medic(pool, "heal", job, stdin="y\n").returncode == 0
        assert not pool.job(job) and pool.job(other)
        assert [intent["by_hand"] for intent in journal(pool, "intent")] == [True]
        owners = {path.stat().st_uid for path in (pool.folder / "log/medic").rglob("*")}
        assert owners == {pool.daemon_account.pw_uid}

    def test_the_hourly_limit_holds_over_a_restart(self, pool):
        (name,) = faults.idle_claims(pool)
        set_knobs(pool, "MEDIC_HEAL = StuckRemoval\nMEDIC_HEAL_LIMIT = 1")
        wait_for(lambda: pool.jobs('regexp("MEDIC_HEAL_LIMIT is used up", MedicAdvice)'), "the limit")
        faults.kill_schedd(pool)
        (job,) = faults.stuck_removals(pool)
        wait_for(lambda: "MEDIC_HEAL_LIMIT is used up" in advice(pool, job), "the limit")
        assert len(journal(pool, "intent")) == 1
        assert slot(pool, name, 'State == "Claimed"')

    def test_a_site_that_forbids_it_is_told_the_setting_and_three_attempts_are_all(self, pool):
        set_knobs(pool, "MEDIC_HEAL = OrphanedClaim\nSTARTD.DENY_ADMINISTRATOR = condor@*")
        given_up = 'regexp("given up after 3 attempts.*ALLOW_ADMINISTRATOR", MedicAdvice)'
        wait_for(lambda: pool.slots(given_up), "the advice")
        assert [entry["worked"] for entry in journal(pool, "outcome") if entry["hook"] == "startd"] == [False] * 3


class TestWhatIsNeverForced:
    def test_they_are_explained_and_left_alone(self):
        with running_pool(HEALING) as pool:
            stubborn = pool.write("stubborn", "#!/bin/sh\ntrap '' TERM\nwhile :; do sleep 1; done\n", 0o755)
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
            (local,) = pool.submit(f"universe = scheduler\nexecutable = {stubborn}")
            wait_for(lambda: pool.job(local)["JobStatus"] == 2, "the scheduler job to run")
            pool.run("condor_rm", spooled, grid, local)

            causes = {kept: "ShadowHung", spooled: "ShadowHung", grid: "GridManager", local: "ProcessRunning"}
            wait_for(lambda: all(pool.job(job).get("MedicCause") == causes[job] for job in causes), "the findings")
            passes(pool, 3)
            assert "loses the output" in advice(pool, kept) and "loses the output" in advice(pool, spooled)
            assert "may leave it running" in advice(pool, grid)
            assert medic(pool, "heal", "--yes").returncode == 1
            assert len(pool.jobs()) == 4 and not journal(pool, "intent")
