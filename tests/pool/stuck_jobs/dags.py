"""DAGs that do not get on."""

import re

from htcondor_medic.lab.pool import wait_for
from tests.pool.harness import ALICE
from tests.pool.stuck_jobs.case import TRANSFER, Case

_NODE = "executable = /bin/sleep\narguments = 3600\ntransfer_executable = false\n{}\nqueue\n"
_FAILS = "executable = /bin/false\narguments ="


def submits_dag(name, dag, node="", options=()):
    """In `dag`, {} stands for the node's submit file."""

    def make(pool):
        pool.write(f"work/{name}.sub", _NODE.format(node))
        pool.write(f"work/{name}.dag", dag.replace("{}", f"{name}.sub") + "\n")
        output = pool.run("condor_submit_dag", *options, f"{name}.dag", user=ALICE).stdout
        return re.search(r"to cluster (\d+)", output)[1]

    return make


def _is_halted(pool):
    dag = submits_dag("halted", "JOB A {}\nJOB B {}\nPARENT A CHILD B")(pool)
    wait_for(lambda: pool.jobs(f"DAGManJobId == {dag}"), "the first node")
    pool.run("touch", "halted.dag.halt", user=ALICE)
    return dag


def _is_one_too_many(pool):
    submits_dag("first", "JOB A {}")(pool)
    return submits_dag("second", "JOB A {}")(pool)


CASES = [
    Case(
        "A DAG's node is held",
        submits_dag("held", "JOB A {}", f"{TRANSFER}transfer_input_files = absent.csv"),
        "Held MissingInput",
        "Owner",
        False,
        (r"waits for node A \(job \d+\.0\)", "absent.csv"),
    ),
    Case(
        "A DAG's node is too big",
        submits_dag("big", "JOB A {}", "request_widgets = 9"),
        "TooBig CustomResource",
        "Owner",
        False,
        (r"waits for node A", "the largest machine has 2"),
        everyday=False,
    ),
    Case(
        "A DAG is throttled",
        submits_dag("throttled", "\n".join(f"JOB N{n} {{}}" for n in range(6)), options=("-maxjobs", "1")),
        "Limit DagThrottle",
        "Nobody",
        True,
        ("5 nodes ready, but -maxjobs allows only 1",),
        marked=False,
    ),
    Case("A DAG is halted", _is_halted, "Paused DagHalted", "Owner", False, (r"rm -f \S+/halted.dag.halt",)),
    Case(
        "A DAG's PRE script hangs",
        submits_dag("script", "JOB A {}\nSCRIPT PRE A /bin/sleep 3600"),
        "Running DagScript",
        "Owner",
        None,
        (r"PRE script of node A, which has run for \d+ (s|min)",),
        marked=False,
    ),
    Case(
        "A DAG's node fails and is retried",
        submits_dag("retried", "JOB A {}\nRETRY A 1000", _FAILS),
        "Restarting NodeRetries",
        "Owner",
        False,
        (r"node A has failed \d+ times", "RETRY allows 1,000", "exited with code 1"),
    ),
    Case(
        "A DAG has failed",
        submits_dag("failed", "JOB A {}", _FAILS),
        "Failed NodeFailed",
        "Owner",
        False,
        (
            r"Node A \(job \d+\.0\) exited with code 1",
            r"failed\.dag\.rescue001",
            "condor_submit ./failed.dag.condor.sub",
        ),
        marked=False,
    ),
    Case(
        "A DAG cannot start, because its owner runs as many as is allowed",
        _is_one_too_many,
        "Limit SchedulerJobsPerOwner",
        "Nobody",
        True,
        ("runs 1 of the 1", "MAX_RUNNING_SCHEDULER_JOBS_PER_OWNER"),
        config="MAX_RUNNING_SCHEDULER_JOBS_PER_OWNER = 1",
    ),
]
