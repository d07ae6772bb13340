"""`condor_medic explain` and `cq` with the real hooks, on faults that are really made."""

import fcntl
import json
import os

import pytest

from htcondor_medic.lab.pool import wait_for
from tests.pool.cq_harness import cq, marked_ids, marks
from tests.pool.harness import ALICE, BOB, BOTH_SERIES, medic, running_pool, stopped

# Jobs that ask for it match the slot and are then refused their claim: only a claim request has ScheddName.
POLICY = """
NUM_CPUS = 3
SCHEDD_NAME = ap
START = TARGET.Refused =!= true || TARGET.ScheddName =?= undefined
"""
NODE = "executable = /bin/sleep\narguments = 3600\ntransfer_executable = false\n{}\nqueue\n"


def explain(pool, *arguments, status=0):
    """What an ordinary user is told, with the lines joined."""
    done = medic(pool, "explain", *arguments, user=ALICE)
    assert done.returncode == status, done.stdout + done.stderr
    return " ".join((done.stdout + done.stderr).split())


@pytest.fixture(scope="class", params=BOTH_SERIES)
def pool(request):
    with running_pool(POLICY, version=request.param) as pool:
        pool.host = pool.run("condor_config_val", "FULL_HOSTNAME").stdout.strip()
        (pool.running,), (pool.doomed,) = pool.submit(), pool.submit()
        wait_for(lambda: len(pool.slots('Activity == "Busy"')) == 2, "two jobs to run")
        yield pool


class TestExplain:
    def test_with_the_hooks_at_work_and_nothing_wrong_cq_adds_nothing(self, pool):
        for arguments in ("", "-global"):
            wait_for(lambda arguments=arguments: not cq(pool, arguments, ALICE).stderr, "a clean verdict")
            assert cq(pool, arguments, ALICE).stdout.rstrip().endswith("0 suspended")

    def test_a_running_job_needs_nobody(self, pool):
        text = explain(pool, pool.running)
        assert f"Running (Executing) job {pool.running}" in text and "Who must act: Nobody" in text

    def test_the_table_the_answers_and_the_schedds_ad_tell_one_story(self, pool):
        held, big = pool.submit("hold = true", count=2, user=BOB), pool.submit("request_memory = 64GB", user=BOB)
        wait_for(lambda: marked_ids(cq(pool, "-nobatch", BOB).stdout) == [*held, *big], "the marks")
        table, answers = cq(pool, user=BOB).stdout, json.loads(cq(pool, "--why -json", BOB).stdout)["answers"]
        assert [(answer["diagnosis"], answer["jobs"]) for answer in answers] == [("Held", held), ("TooBig", big)]
        for answer in answers:
            assert answer["reason"] in " ".join(table.split()) and f"\n    {answer['command']}\n" in table
        assert "ticket" not in cq(pool, "--why", BOB).stdout
        assert cq(pool, "--stuck -af:j Owner", BOB).stdout.split()[::2] == [*held, *big]
        assert not cq(pool, "--problems -af:j Owner", BOB).stdout
        assert not pool.jobs(f'Owner == "{BOB}" && MedicFault isnt undefined')
        wait_for(lambda: pool.schedd("MedicConditions.TooBig == 1 && MedicConditions.Held >= 2"), "the counts")

        elsewhere = cq(pool, f"-nobatch -name ap@{pool.host}", BOB)
        assert marked_ids(elsewhere.stdout) == [*held, *big] and not elsewhere.stderr
        assert "TooBig" in cq(pool, f"--why {big[0]} -name ap@{pool.host}", BOB).stdout
        pool.run("condor_rm", BOB)

    def test_a_job_that_has_left_is_found_in_the_history(self, pool):
        (job,) = pool.submit("hold = true")
        pool.run("condor_rm", "-reason", "no longer needed", job)
        wait_for(lambda: pool.run("condor_history", job, "-af", "ProcId").stdout, "the job to leave")
        text = explain(pool, job)
        assert "gone from the queue" in text and "no longer needed" in text

    def test_what_does_not_exist_is_an_error(self, pool):
        assert "Job 999.0 was not found" in explain(pool, "999.0", status=3)
        assert "Did you mean ClaimFailure?" in explain(pool, "ClaimFailur", status=3)
        assert "no slot or host of that name" in explain(pool, '" || true || "', status=3)
        assert "knows no schedd" in explain(pool, "--name", "nowhere@example.org", status=3)
        assert "has no jobs of" in explain(pool, "--owner", '" || true || "')

    def test_a_healthy_slot_says_so(self, pool):
        assert "Claimed/Busy, with no fault" in explain(pool, "slot1_1")

    def test_real_faults_are_shown_and_explained(self, pool):
        pool.write("work/node.sub", NODE.format("+Refused = true"))
        pool.write("work/inner.dag", "JOB deep node.sub\n")
        pool.write("work/outer.dag", "SUBDAG EXTERNAL inner inner.dag\nJOB last node.sub\nPARENT inner CHILD last\n")
        dag = pool.run("condor_submit_dag", "outer.dag", user=ALICE).stdout.split("to cluster ")[1].split(".")[0]
        with stopped(pool.shadow(pool.doomed)):
            pool.run("condor_rm", pool.doomed)
            wait_for(lambda: len(pool.jobs("MedicFault isnt undefined")) == 2, "both faults", 90)
            (node,) = pool.jobs('MedicFault == "ClaimFailure"')
            node_id = f"{node['ClusterId']}.0"

            table = cq(pool, user=ALICE).stdout
            assert [label for _, label in marks(table)] == ["StuckRemoval (1 job)", "ClaimFailure (1 job)"]
            assert node["MedicAdvice"] in " ".join(table.split())
            assert marked_ids(cq(pool, "-nobatch", ALICE).stdout) == [pool.doomed, node_id]

            text = explain(pool, dag)
            assert "waits for node inner" in text and f"waits for node deep (job {node_id})" in text
            assert node["MedicReason"] in text and "Who must act: The pool's admin" in text and "Evidence:" in text
            assert f"GlobalJobId = {node['GlobalJobId']}" in text.split("paste into a ticket")[1]

            (behind,) = pool.submit("+Refused = true\npriority = -10")
            wait_for(lambda: "ClaimFailure" in explain(pool, behind), "the job behind the node to share its answer")

            everything = " ".join(cq(pool, "--why", ALICE).stdout.split())
            assert all(word in everything for word in ("ClaimFailure", "StuckRemoval"))
            assert "StuckRemoval" in cq(pool, f"--why {pool.doomed} -name ap@{pool.host}", ALICE).stdout
            wait_for(lambda: f"reported by ap@{pool.host}" in explain(pool, "claimfailure"), "the schedd's ad")

    @pytest.mark.skipif(os.geteuid() != 0, reason="needs an account that is not the daemons'")
    def test_a_user_who_cannot_enter_the_log_folder_is_served_from_the_collector(self, pool):
        (pool.folder / "log").chmod(0o750)
        try:
            wait_for(lambda: not cq(pool, user=ALICE).stderr, "a clean verdict")
            assert "Who must act: Nobody" in explain(pool, pool.running)
        finally:
            (pool.folder / "log").chmod(0o755)

    def test_hooks_that_have_stopped_are_not_taken_for_health(self, pool):
        folder = pool.folder / "log/medic/schedd"
        with open(folder / "lock", "w") as lock:
            fcntl.lockf(lock, fcntl.LOCK_EX)  # no pass can begin
            last = json.loads((folder / "verdict.json").read_text())
            last["checked_at"] -= last["stale_after"] + 1  # which spares the wait for it to go stale
            (folder / "verdict.json").write_text(json.dumps(last))

            assert "hook has stopped" in cq(pool, user=ALICE).stderr
            text = explain(pool, pool.running)
        assert "hook has stopped" in text and "Who must act: Not known" in text
