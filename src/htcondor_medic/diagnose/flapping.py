"""What LostStarter and ShadowException share: jobs that start, fail and start again, and whose fault that is."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from htcondor_medic.attributes import cluster_of
from htcondor_medic.diagnose.fault import Fault
from htcondor_medic.diagnose.host_failures import Trouble, troubles
from htcondor_medic.diagnose.scene import Scene
from htcondor_medic.model import Finding

EVERYWHERE = "FailsEverywhere"
"""The cause, in both faults, that blames the job and no host."""
_NEVER_THE_JOB = ("LeaseExpired", "ScratchDir", "NoConnectionBack")


def findings(scene: Scene, fault: Fault) -> Iterator[Finding]:
    found = troubles(scene, fault)
    at_fault = _clusters_at_fault(scene, found)
    times: dict[str, int] = {}
    for streak in scene.ledger.of(fault.name):
        for job, failures in streak.open_jobs.items() if streak.cause in fault.causes else ():
            times[job] = times.get(job, 0) + failures.times

    told: set[str] = set()
    for trouble in found:
        if not trouble.jobs:  # the execute point's own logs do not say which job it was
            if not scene.live or (scene.role == "startd" and trouble.rounds >= 3):
                yield trouble.finding(scene)
            continue
        by_cluster: dict[str, list[str]] = {}
        for job, failures in trouble.jobs.items():
            # A job that has lost one pilot after another has met no fault, so it must have failed here twice.
            again = failures.times >= 2 or (times.get(job, 0) >= 2 and cluster_of(job) in at_fault)
            if not scene.live or (again and not failures.done and job in scene.queue and job not in told):
                by_cluster.setdefault(cluster_of(job), []).append(job)
        for at, (cluster, jobs) in enumerate(by_cluster.items()):
            blamed = _met_by(trouble, jobs) if scene.live else trouble
            if own_fault := cluster in at_fault and blamed.cause not in _NEVER_THE_JOB:
                blamed = replace(blamed, host=None, skew=0)
                told.update(jobs)
            finding = blamed.finding(
                scene,
                cause=EVERYWHERE if own_fault else None,
                jobs=jobs,
                quote=blamed.jobs[jobs[0]].words,
                subject=f"{blamed.host} {cluster}",
            )
            yield replace(finding, count=0) if at else finding


def _met_by(trouble: Trouble, jobs: list[str]) -> Trouble:
    """Jobs can fail on one host for different causes, and each is told its own."""
    return replace(
        trouble, streaks=tuple(streak for streak in trouble.streaks if not streak.jobs.keys().isdisjoint(jobs))
    )


def _clusters_at_fault(scene: Scene, found: list[Trouble]) -> set[str]:
    """Clusters that have worked nowhere, and keep failing on two hosts or more where other jobs do well."""
    worked = {cluster for cluster, _ in scene.ledger.worked}
    good_hosts = {host for _, host in scene.ledger.worked}
    hosts: dict[str, set[str | None]] = {}
    for trouble in found:
        for streak in trouble.streaks:
            for job in () if streak.cause in _NEVER_THE_JOB else streak.jobs:
                hosts.setdefault(cluster_of(job), set()).add(trouble.host)
    return {cluster for cluster, at in hosts.items() if cluster not in worked and len(at) >= 2 and at & good_hosts}
