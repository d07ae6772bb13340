"""The commands for a DAG make it go on, and lose neither its options nor its finished work."""

import re

import pytest

from htcondor_medic import commands
from htcondor_medic.lab.pool import wait_for
from tests.pool.harness import ALICE
from tests.pool.pastes.harness import await_success, paste, pastes, told
from tests.pool.stuck_jobs.case import SHARED_POOL

NODE = """executable = /bin/sh
arguments = "-c 'echo $(JOB) >> {directory}/ran; {then}'"
transfer_executable = false
{more}
queue
"""
_WAITS = "deferral_time = 4000000000"
THROTTLES = pytest.mark.parametrize("option", ["-maxjobs", "-maxidle"])


def submit_dag(pool, name, dag, *options, then="true", more=""):
    """Each node adds its name to the file `ran`, in the DAG's own directory. Gives the DAG's job id."""
    directory = pool.work / name
    pool.run("mkdir", "-m", "777", directory, user=ALICE)
    pool.write(f"work/{name}/node.sub", NODE.format(directory=directory, then=then, more=more))
    pool.write(f"work/{name}/my.dag", dag + "\n")
    return _id_in(pool.run("condor_submit_dag", "-usedagdir", *options, f"{name}/my.dag", user=ALICE).stdout)


def _id_in(output):
    return re.search(r"to cluster (\d+)", output)[1] + ".0"


def nodes(pool, dag):
    return pool.jobs(f"DAGManJobId == {dag.partition('.')[0]}")


def resume(pool):
    gate = pool.work / "gate"
    chain = "JOB A node.sub\nJOB B node.sub\nPARENT A CHILD B"
    dag = submit_dag(pool, "halted", chain, then=f"until test -e {gate}; do sleep 1; done")
    wait_for(lambda: nodes(pool, dag), "the first node")
    pool.run("touch", "halted/my.dag.halt", user=ALICE)
    wait_for(
        lambda: "halt" in (pool.work / "halted/my.dag.dagman.out").read_text().lower().rpartition("Submitting")[2],
        "the halt",
    )
    assert not paste(pool, told(pool, dag, "Paused DagHalted")["command"]).changed
    gate.touch()
    await_success(pool, dag)
    assert (pool.work / "halted/ran").read_text().split() == ["A", "B"]


def raise_throttle(pool, option):
    """DAGMan may submit one node more than -maxidle allows."""
    nine = "\n".join(f"JOB N{n} node.sub" for n in range(9))
    dag, other = (submit_dag(pool, name + option, nine, option, "3", more=_WAITS) for name in ("this", "other"))
    assert not paste(pool, told(pool, dag, "Limit DagThrottle")["command"]).changed
    wait_for(lambda: len(nodes(pool, dag)) >= 6, "twice as many nodes")
    assert len(nodes(pool, other)) <= 4 and len(nodes(pool, dag)) <= 7


class Dags:
    config, hooks = f"{SHARED_POOL}DAGMAN_MAX_SUBMITS_PER_INTERVAL = 1", False

    @pastes(commands.SUBMIT_DAG_AGAIN)
    def test_a_failed_dag_goes_on_with_its_options_and_only_once(self, pool):
        mended, options = pool.work / "mended", ("-maxjobs", "1", "-batch-name", "mine")
        chain = "JOB A node.sub\nJOB B node.sub\nPARENT A CHILD B"
        failed = submit_dag(pool, "failed", chain, *options, then=f"test $(JOB) = A -o -e {mended}")
        answer = told(pool, failed, "Failed NodeFailed")
        mended.touch()
        again = _id_in(paste(pool, answer["command"]).output)
        await_success(pool, again)
        assert (pool.work / "failed/ran").read_text().split() == ["A", "B", "B"]
        assert pool.run("condor_history", again, "-af", "JobBatchName", "DAGMan_MaxJobs").stdout == "mine 1\n"

        answer = told(pool, failed, "Failed NodeFailed", has_command=False)
        assert answer["command"] is None and again in answer["advice"]


class TestDags(Dags):
    @pastes(commands.REMOVE_HALT_FILE, commands.RESUME_DAG)
    def test_a_halted_dag_is_resumed(self, pool):
        resume(pool)

    @THROTTLES
    @pastes(commands.THROTTLE_DAG)
    def test_a_throttle_is_raised(self, pool, option):
        raise_throttle(pool, option)


class TestDagsOn23(Dags):
    version = "23"

    @pastes(commands.REMOVE_HALT_FILE)
    def test_a_halted_dag_is_resumed(self, pool):
        resume(pool)

    @THROTTLES
    @pastes(commands.THROTTLE_OLD_DAG)
    def test_a_throttle_is_raised(self, pool, option):
        raise_throttle(pool, option)
