"""Explains many jobs at once: jobs that are alike share an answer, and a DAG leads to the nodes that block it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from htcondor_medic.attributes import Ad, job_order
from htcondor_medic.errors import MedicError
from htcondor_medic.explain import queue as q
from htcondor_medic.explain.answer import Answer, Explanation, Whose, number_in, text_in
from htcondor_medic.explain.job import explain_job
from htcondor_medic.explain.queue import Queue, is_dag, job_id
from htcondor_medic.model import Status
from htcondor_medic.text import counted, some

MAX_ANSWERS = 10
_UNDER_WAY = (q.RUNNING, q.TRANSFERRING)


def explain_jobs(queue: Queue, now: float) -> Explanation:
    dags = {number_in(job, "ClusterId"): job for job in queue.jobs if is_dag(job)}
    members: dict[int, list[Ad]] = {}
    for job in queue.jobs:
        members.setdefault(number_in(_ancestry(job, dags)[0], "ClusterId"), []).append(job)
    loose = [job for root, jobs in members.items() if root not in dags for job in jobs]
    chapters = [[_for_group(group, queue, now)] for group in alike(loose, now)]
    chapters += [_for_dag(dags[root], jobs, dags, queue, now) for root, jobs in members.items() if root in dags]
    chapters += [[_headed(explain_job(job, queue, now, gone=True), [job])] for job in queue.gone]
    chapters.sort(key=lambda answers: answers[0].whose.rank)
    answers = [answer for chapter in chapters for answer in chapter]
    notes = [f"Job {job} was not found in the queue or the history of {queue.schedd}." for job in queue.missing]
    if len(answers) > MAX_ANSWERS:
        notes.append(f"{counted(len(answers) - MAX_ANSWERS, 'more answer')} left out. Give a job's id to ask about it.")
    notes += [
        f"The schedd itself has the fault {finding.fault} ({finding.cause}). {finding.reason} {finding.advice}"
        for finding in queue.findings
        if not finding.resolved and not finding.job_count and finding.severity is Status.CRITICAL
    ]
    details = (f"Schedd: {queue.schedd} {queue.version}",)
    return Explanation(tuple(answers[:MAX_ANSWERS]), details, tuple(notes), queue.unchecked)


def explain_silence(schedd: str, error: MedicError) -> Explanation:
    answer = Answer(
        f"The schedd {schedd} does not answer: ScheddUnresponsive",
        (f"Its queue cannot be read ({error}). The jobs are still in it, but none can start or finish meanwhile.",),
        Whose.ADMIN,
        "Admin: run condor_medic check on the schedd's host. "
        "Do not delete job_queue.log: it is the queue, and every job would be lost.",
        details=(str(error),),
    )
    return Explanation((answer,))


def alike(jobs: Iterable[Ad], now: float) -> list[list[Ad]]:
    """Groups of jobs for which one answer holds. The first job of each speaks for it."""
    groups: dict[str, list[Ad]] = {}
    for job in sorted(jobs, key=lambda job: job_order(job_id(job))):
        traits = [job.get(name) for name in ("Owner", "JobStatus", "JobUniverse", "MedicFault", "MedicCause")]
        if job.get("JobStatus") == q.HELD:
            traits += [job.get("HoldReasonCode"), job.get("HoldReasonSubCode")]
        elif job.get("JobStatus") == q.IDLE and "MedicFault" not in job:
            traits += [job.get(name) for name in ("Requirements", *(f"Request{name}" for name in q.RESOURCES))]
            traits += [number_in(job, name) > now for name in ("JobCoolDownExpiration", "DeferralTime")]
            traits.append(job.get("AutoClusterId"))  # the schedd's own word for which jobs match alike
        groups.setdefault(repr(traits), []).append(job)
    return list(groups.values())


def _for_group(jobs: list[Ad], queue: Queue, now: float) -> Answer:
    return _headed(explain_job(jobs[0], queue, now), jobs)


def _headed(answer: Answer, jobs: Sequence[Ad], node: str = "") -> Answer:
    first = job_id(jobs[0]) + (f" (node {node})" if node else "")
    if len(jobs) == 1:
        return replace(answer, headline=f"Job {first} is {answer.headline}")
    others = f"{counted(len(jobs) - 1, 'other')} like it ({some([job_id(job) for job in jobs[1:]], 3)})"
    return replace(answer, headline=f"Job {first} and {others} are {answer.headline}")


def _for_dag(dag: Ad, family: list[Ad], dags: dict[int, Ad], queue: Queue, now: float) -> list[Answer]:
    """The DAG's own answer, and then those for the nodes that hold it up, worst first."""
    own = explain_job(dag, queue, now)
    nodes = [job for job in family if job is not dag]
    if not nodes and "DAG_NodesTotal" not in dag:
        return [_headed(own, [dag])]
    # A sub-DAG that runs is only a way to its own nodes.
    parents = {number_in(job, "DAGManJobId") for job in nodes}
    leaves = [job for job in nodes if _is_stalled(job) or number_in(job, "ClusterId") not in parents]
    groups = alike([job for job in leaves if _is_stalled(job)], now)
    blockers = [(group, explain_job(group[0], queue, now)) for group in groups]
    blockers.sort(key=lambda blocker: blocker[1].whose.rank)
    below = [_headed(answer, group, _path(group[0], dags)) for group, answer in blockers]
    progress = _progress(dag, [job for job in family if is_dag(job)], leaves)
    subject = f"DAG {job_id(dag)}"
    if _is_stalled(dag):
        return [replace(own, headline=f"{subject} is {own.headline}", story=(*own.story, *progress)), *below]
    if blockers:
        node, worst = blockers[0][0][0], blockers[0][1]
        headline = f"{subject} is waiting on node {_path(node, dags)} (job {job_id(node)}), which is {worst.headline}"
        step = f"See job {job_id(node)}, below."
        return [replace(own, headline=headline, story=progress, whose=worst.whose, step=step), *below]
    own = replace(own, headline=f"{subject} is running, and no queued node blocks it", story=progress + own.story[1:])
    if any(number_in(job, "DAG_NodesFailed") for job in family):
        own = replace(own, whose=Whose.OWNER, step="Its .dagman.out file names the nodes that failed, and says why.")
    return [own]


def _is_stalled(job: Ad) -> bool:
    return "MedicFault" in job or job.get("JobStatus") not in _UNDER_WAY


def _progress(dag: Ad, all_dags: list[Ad], leaves: list[Ad]) -> tuple[str, ...]:
    def total(*names: str) -> int:
        return sum(number_in(job, name) for job in all_dags for name in names)

    running = sum(job.get("JobStatus") in _UNDER_WAY for job in leaves)
    counts = [f"Node jobs running: {running:,} of {len(leaves):,} in the queue."]
    if "DAG_NodesTotal" in dag:
        counts.insert(0, f"Nodes done: {number_in(dag, 'DAG_NodesDone'):,} of {number_in(dag, 'DAG_NodesTotal'):,}.")
    extras = {
        "Nodes that failed, so that those after them will not run": total("DAG_NodesFailed"),
        "Nodes in a PRE or POST script, on the access point": total("DAG_NodesPrerun", "DAG_NodesPostrun"),
        "Nodes that are ready, and that DAGMan has not submitted yet": total("DAG_NodesReady"),
    }
    return (" ".join(counts), *(f"{what}: {number:,}." for what, number in extras.items() if number))


def _ancestry(job: Ad, dags: dict[int, Ad]) -> list[Ad]:
    """From the outermost DAG down to the job. A DAG is always older than its nodes, so a forged id makes no loop."""
    line = [job]
    while (parent := number_in(line[0], "DAGManJobId")) in dags and parent < number_in(line[0], "ClusterId"):
        line.insert(0, dags[parent])
    return line


def _path(job: Ad, dags: dict[int, Ad]) -> str:
    return " > ".join(text_in(node, "DAGNodeName") or job_id(node) for node in _ancestry(job, dags)[1:])
