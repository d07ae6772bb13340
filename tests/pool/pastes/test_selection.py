"""A command changes the jobs that its answer counts, and no others."""

import sys

from htcondor_medic import commands
from htcondor_medic.cli.cq.queries import MAX_KINDS
from htcondor_medic.lab.pool import wait_for
from tests.pool.cq_harness import cq
from tests.pool.harness import ALICE, BOB, empty_queue
from tests.pool.pastes.harness import RELEASED, await_status, await_success, paste, pastes, told
from tests.pool.stuck_jobs.case import SHARED_POOL, UNWANTED, cluster

ONE_CLUSTER_EACH = """
import htcondor2
schedd = htcondor2.Schedd()
for _ in range(300):
    job = htcondor2.Submit({"executable": "/bin/true", "requirements": "false"})
    print(f"{schedd.submit(job).cluster()}.0")
"""


def hold(pool, jobs, reason, user=ALICE):
    pool.run("condor_hold", "-reason", reason, *jobs, user=user)


def over_memory(is_large):
    """Submit commands for jobs that are held for the same reason, and need one of two requests."""
    return (
        f"{UNWANTED}\nlarge = {is_large}\nrequest_memory = $CHOICE(large,100,1500)\n"
        "+MemoryUsage = $CHOICE(large,150,1800)\n"
        'periodic_hold = MemoryUsage > RequestMemory\nperiodic_hold_reason = "too much memory"'
    )


def notes_on_holds(pool, arguments=""):
    return wait_for(lambda: cq(pool, arguments, ALICE).stdout.partition("Total for")[2].partition("Held (")[2], "notes")


def line_with(word, text):
    return next(line.strip() for line in text.split("\n") if word in line)


class TestSelection:
    config, hooks = SHARED_POOL + "CONDOR_FSYNC = false\n", False

    @pastes(commands.RELEASE)
    def test_holds_of_one_cluster_that_differ_only_in_their_reason(self, pool):
        jobs = pool.submit(UNWANTED, count=240)
        hold(pool, jobs[::2], "paused for the night")
        hold(pool, jobs[1::4], "DO NOT RUN: would overwrite the results")
        hold(pool, jobs[3::4], "these overload the file server", user=None)

        answer = told(pool, cluster(jobs), "Held ByOwner", "paused for the night")
        assert answer["job_count"] == 120
        assert paste(pool, answer["command"]).changed == dict.fromkeys(jobs[::2], RELEASED)
        answer = told(pool, cluster(jobs), "Held ByAdmin")
        assert paste(pool, answer["command"], user=None).changed == dict.fromkeys(jobs[3::4], RELEASED)

    @pastes(commands.RELEASE)
    def test_the_notes_below_the_table_are_as_exact(self, pool):
        """With so many jobs, cq has the schedd group them."""
        jobs = pool.submit(UNWANTED, count=540)
        paused = jobs[:300]
        hold(pool, paused, "paused for the night")
        hold(pool, jobs[300:], "DO NOT RUN")
        notes = wait_for(lambda: cq(pool, user=ALICE).stdout.partition("paused for the night")[2], "the notes")
        lines = map(str.strip, notes.partition("DO NOT RUN")[0].split("\n"))
        line = next((line for line in lines if line.startswith("condor_release")), None)
        assert line, notes
        assert paste(pool, line).changed == dict.fromkeys(paused, RELEASED)

    @pastes(commands.SET_REQUEST, commands.RELEASE)
    def test_jobs_of_one_cluster_that_need_different_requests(self, pool):
        jobs = pool.submit(over_memory("$(Process) % 2"), count=240)
        await_status(pool, jobs, 5)
        small, large = (told(pool, cluster(jobs), "Held OverMemory", asked) for asked in ("100 MB", r"1\.5 GB"))
        assert paste(pool, small["command"]).changed == {job: {"RequestMemory": 256, **RELEASED} for job in jobs[::2]}
        assert paste(pool, large["command"]).changed == {job: {"RequestMemory": 4096, **RELEASED} for job in jobs[1::2]}

    @pastes(commands.RELEASE)
    def test_jobs_that_are_scattered_over_hundreds_of_clusters(self, pool):
        jobs = pool.run(sys.executable, "-c", ONE_CLUSTER_EACH, user=ALICE).stdout.split()
        theirs, larger = pool.submit(UNWANTED, count=3, user=BOB), pool.submit(UNWANTED, count=40)
        paused = [*jobs[:210:2], *jobs[250:], *larger[5:30], larger[33]]
        hold(pool, paused, "paused for the night")
        hold(pool, [job for job in jobs + larger if job not in paused], "DO NOT RUN")
        hold(pool, theirs, "paused for the night", user=BOB)

        answer = told(pool, "", "Held ByOwner", "paused for the night")
        assert answer["job_count"] == len(paused)
        assert paste(pool, answer["command"]).changed == dict.fromkeys(paused, RELEASED)

    @pastes(commands.RELEASE)
    def test_one_job_that_stands_for_thousands_of_clusters_gets_a_command_only_if_they_are_alike(self, pool):
        empty_queue(pool)
        runs = range(MAX_KINDS // 300 + 2)
        jobs = [
            job for _ in runs for job in pool.run(sys.executable, "-c", ONE_CLUSTER_EACH, user=ALICE).stdout.split()
        ]
        paused = [job for at, job in enumerate(jobs) if at % 700]
        hold(pool, paused, "paused for the night")
        hold(pool, jobs[::700], "DO NOT RUN")
        assert paste(pool, line_with("condor_release", notes_on_holds(pool))).changed == dict.fromkeys(paused, RELEASED)

        empty_queue(pool)
        each_its_own = 'periodic_hold = true\nperiodic_hold_reason = strcat("input ", ProcId, " is bad")'
        await_status(pool, pool.submit(f"{UNWANTED}\n{each_its_own}", count=MAX_KINDS + 1), 5)
        assert f"{MAX_KINDS + 1:,} jobs" in (text := notes_on_holds(pool)) and "For each job" not in text
        assert "condor_release" not in text and "condor_qedit" not in text
        empty_queue(pool)

    @pastes(commands.SET_REQUEST, commands.RELEASE)
    def test_a_note_on_grouped_jobs_gives_one_jobs_request_to_no_other(self, pool):
        empty_queue(pool)
        await_status(pool, pool.submit(over_memory(f"$(Process) / {MAX_KINDS}"), count=MAX_KINDS + 1), 5)
        for view in ("-batch", "-nobatch"):
            assert "cq --why" in (text := notes_on_holds(pool, view)) and "condor_qedit" not in text

        empty_queue(pool)
        await_status(pool, jobs := pool.submit(over_memory("$(Process) / 300"), count=540), 5)
        changed = paste(pool, line_with("condor_qedit", notes_on_holds(pool))).changed
        assert changed == {job: {"RequestMemory": 256, **RELEASED} for job in jobs[:300]}
        empty_queue(pool)

    @pastes(commands.RELEASE)
    def test_thousands_of_jobs_held_on_request_get_a_command_whatever_each_has_used(self, pool):
        empty_queue(pool)
        jobs = pool.submit(f"{UNWANTED}\n+MemoryUsage = $(Process)", count=MAX_KINDS + 1)
        hold(pool, [cluster(jobs)], "paused for the night")
        assert paste(pool, line_with("condor_release", notes_on_holds(pool))).changed == dict.fromkeys(jobs, RELEASED)
        empty_queue(pool)

    @pastes(commands.RELEASE)
    def test_an_answer_about_one_job_leaves_its_like_alone(self, pool):
        jobs = pool.submit(f"{UNWANTED}\nhold = true", count=3)
        assert paste(pool, told(pool, jobs[1], "Held Submitted")["command"]).changed == {jobs[1]: RELEASED}

    @pastes(commands.RELEASE)
    def test_an_answer_about_a_dag_changes_its_node_and_not_the_dag(self, pool):
        pool.write("work/held.sub", f"executable = /bin/true\n{UNWANTED}\nhold = true\nqueue\n")
        pool.write("work/held.dag", "JOB A held.sub\n")
        dag = pool.run("condor_submit_dag", "held.dag", user=ALICE).stdout.split("to cluster ")[1].split(".")[0]
        (node,) = wait_for(lambda: pool.jobs(f"DAGManJobId == {dag}"), "the node")
        answer = told(pool, f"{dag}.0", "Held Submitted")
        assert paste(pool, answer["command"]).changed == {f"{node['ClusterId']}.0": RELEASED}


class TestFactories:
    config, hooks = SHARED_POOL, False

    @pastes(commands.SET_REQUEST)
    def test_an_edit_reaches_the_jobs_that_are_not_made_yet_and_counts_them(self, pool):
        jobs = pool.submit("arguments = 0\nrequest_memory = 64000\nmax_materialize = 2", count=5)
        await_status(pool, jobs[:2], 1)
        answer = told(pool, cluster(jobs), "TooBig Memory")
        assert answer["job_count"] == 5
        assert set(paste(pool, answer["command"]).changed) <= set(jobs)
        await_success(pool, jobs[-1])

    @pastes(commands.SET_REQUEST)
    def test_an_edit_spares_future_jobs_that_ask_for_something_else(self, pool):
        sizes = "large = $(Process) < 2 ? 1 : 0\nrequest_memory = $CHOICE(large,100,64000)"
        jobs = pool.submit(f"{UNWANTED}\n{sizes}\nmax_materialize = 2", count=4)
        await_status(pool, jobs[:2], 1)
        answer = told(pool, cluster(jobs), "TooBig Memory")
        assert answer["jobs"] == list(paste(pool, answer["command"]).changed) == jobs[:2]
        pool.run("condor_rm", *jobs[:2])
        await_status(pool, jobs[2:], 1)
        assert [pool.job(job)["RequestMemory"] for job in jobs[2:]] == [100, 100]

    @pastes(commands.RELEASE, commands.RESUME_FACTORY)
    def test_a_paused_factory_and_its_held_jobs_are_released_apart(self, pool):
        jobs = pool.submit(f"{UNWANTED}\nmax_materialize = 2", count=5)
        await_status(pool, jobs[:2], 1)
        hold(pool, [cluster(jobs)], "paused for the night")
        assert paste(pool, told(pool, cluster(jobs), "Paused Factory")["command"]).changed == {}
        pool.run("condor_rm", jobs[0])
        await_status(pool, [jobs[2]], 1)

        hold(pool, [cluster(jobs)], "paused for the night")
        answer = told(pool, cluster(jobs), "Held ByOwner")
        assert paste(pool, answer["command"]).changed == dict.fromkeys(jobs[1:3], RELEASED)
        assert told(pool, cluster(jobs), "Paused Factory")["job_count"] == 2

    @pastes(commands.RESUME_FACTORY)
    def test_a_paused_factory_that_has_no_job_left_goes_on(self, pool):
        jobs = pool.submit(f"{UNWANTED}\nmax_materialize = 1", count=3)
        await_status(pool, jobs[:1], 1)
        hold(pool, [cluster(jobs)], "paused for the night")
        pool.run("condor_rm", jobs[0])
        wait_for(lambda: not pool.job(jobs[0]), "the first job to leave")
        paste(pool, told(pool, cluster(jobs), "Paused Factory")["command"])
        await_status(pool, [jobs[1]], 1)


class TestFactoriesOn23(TestFactories):
    version = "23"
