"""BlackHole. Failures alone do not show it: the same jobs, or their siblings, must do well elsewhere."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from htcondor_medic.attributes import cluster_of, job_order
from htcondor_medic.diagnose.fault import Cause, Fault
from htcondor_medic.diagnose.host_failures import Trouble, troubles
from htcondor_medic.diagnose.routine import AT_ONCE
from htcondor_medic.diagnose.scene import Scene
from htcondor_medic.logs.history import Streak
from htcondor_medic.model import Finding, Status

_DRAIN = "Admin: take {host} out of service with START = false"

FAULT = Fault(
    name="BlackHole",
    means="Many jobs fail to start on one host, and start elsewhere.",
    quiet_for="short jobs; one user's broken jobs, which fail everywhere",
    remedy="steers the jobs that failed on that host to the others, for a while",
    causes={
        "ScratchDir": Cause(
            "Jobs that run elsewhere fail on {host}, whose starter cannot make their scratch directories.",
            f"{_DRAIN}, and check that its EXECUTE is writable and the disk is not full.",
        ),
        "NoConnectionBack": Cause(
            "Jobs that run elsewhere fail on {host}, which cannot connect back to {own_address} for their files.",
            f"{_DRAIN}, and have the firewall let it reach {{own_address}}.",
        ),
        "StarterDies": Cause(
            "Jobs that run elsewhere fail on {host}, where the starter dies, not the job.",
            f"{_DRAIN}, and read its StarterLogs; check USER_JOB_WRAPPER first.",
        ),
        "StarterError": Cause(
            "Jobs that run elsewhere fail on {host}, on an error from the starter.",
            f"{_DRAIN}, and read its StarterLogs.",
        ),
        "JobsExitAtOnce": Cause(
            "Jobs whose siblings run well elsewhere exit with an error within seconds on {host}.",
            f"{_DRAIN}, and check its USER_JOB_WRAPPER, mounts and software; those jobs must be submitted again.",
        ),
    },
)

_AS_CAUSE = {"Vanished": "StarterDies", **{cause: cause for cause in FAULT.causes}}
_SYMPTOMS = ("LostStarter", "ShadowException")
MANY, MANY_EXITS = 3, 5


@FAULT.rule
def _swallows_jobs(scene: Scene) -> Iterator[Finding]:
    failed = scene.ledger.of(FAULT.name, *_SYMPTOMS)
    streaks = [_as_ours(streak) for streak in failed if streak.host and streak.jobs and streak.cause in _AS_CAUSE]
    spread = _spreading_since(streaks)
    worked = [key for key, time in scene.ledger.worked.items() if time is None or time >= spread.get(key[0], 0)]
    for trouble in troubles(scene, FAULT, streaks):
        elsewhere = {cluster for cluster, host in worked if host != trouble.host}
        victims = [job for job in trouble.jobs if cluster_of(job) in elsewhere]
        # Jobs that lose their starters all at once, as in a reboot, are one round.
        enough = len(victims) >= MANY_EXITS if trouble.cause == "JobsExitAtOnce" else len(victims) >= MANY
        if enough and trouble.rounds >= 2 and not _works_too(scene, trouble):
            jobs = [job for job in victims if job in scene.queue and not trouble.jobs[job].done] if scene.live else None
            yield trouble.finding(scene, jobs=jobs, daemon="startd", severity=Status.CRITICAL, treatable=bool(jobs))


def _as_ours(streak: Streak) -> Streak:
    return replace(streak, cause=_AS_CAUSE[streak.cause], over=False)


def _spreading_since(streaks: list[Streak]) -> dict[str, float]:
    """When each cluster began to fail on a second host. It may have broken then, so what it did before is no proof."""
    began: dict[str, dict[str | None, float]] = {}
    for streak in streaks:
        for cluster in set(map(cluster_of, streak.jobs)):
            began.setdefault(cluster, {}).setdefault(streak.host, streak.first or 0)
    return {cluster: sorted(at.values())[1] - AT_ONCE for cluster, at in began.items() if len(at) > 1}


def _works_too(scene: Scene, trouble: Trouble) -> bool:
    """Whether any job has begun there and done well since the failures began."""
    first = min(streak.first or 0 for streak in trouble.streaks)
    return any(host == trouble.host and (time or first) >= first - 1 for (_, host), time in scene.ledger.worked.items())


def without_its_symptoms(findings: list[Finding]) -> list[Finding]:
    """One root cause is one finding: a black hole takes over the jobs that flap on it."""
    holes = {finding.host: set(finding.jobs) for finding in findings if finding.fault == FAULT.name}
    for finding in findings:
        if finding.fault in _SYMPTOMS and finding.host in holes:
            holes[finding.host].update(finding.jobs)
    return [
        replace(finding, jobs=tuple(sorted(holes[finding.host], key=job_order)), treatable=bool(holes[finding.host]))
        if finding.fault == FAULT.name
        else finding
        for finding in findings
        if finding.fault not in _SYMPTOMS or finding.host not in holes
    ]
