"""GhostJob. The schedd and the startd disagree, and the startd has been asked directly."""

from __future__ import annotations

from collections.abc import Iterator

from htcondor_medic.attributes import number
from htcondor_medic.condor.address import host_of
from htcondor_medic.diagnose.fault import Cause, Fault
from htcondor_medic.diagnose.scene import Scene
from htcondor_medic.model import Evidence, Finding

_KILL = "Admin: kill -KILL {pid} on {schedd} ends the shadow, and the job then runs again; vacating it does not help."

FAULT = Fault(
    name="GhostJob",
    means="The schedd says that the job is running, and no slot runs it.",
    quiet_for="file transfer; a reconnect inside the lease; a collector that lags",
    causes={
        "ShadowHung": Cause(
            "The job is shown as running on {slot}, which is not running it, and its shadow, pid {pid}, is stopped.",
            _KILL,
        ),
        "ShadowUnaware": Cause(
            "The job is shown as running on {slot}, which is not running it, and its shadow, pid {pid}, has not"
            " noticed.",
            _KILL,
        ),
        "Unknown": Cause(
            "The job is shown as running on {slot}, which is not running it, and its shadow was not found.",
            "Admin: find the job's shadow in the ShadowLog on {schedd} and kill it; the job then runs again.",
        ),
    },
)


@FAULT.rule
def _running_nowhere(scene: Scene) -> Iterator[Finding]:
    for job in scene.unbacked:
        hung, slot = bool(job.shadow and job.shadow.stopped), str(job.ad.get("RemoteHost", ""))
        if "JobDisconnectedDate" in job.ad and not hung:
            continue
        started = max(number(job.ad, "ShadowBday"), number(job.ad, "JobCurrentStartDate"))
        seen = "has no such claim" if job.idle_since is None else "shows the claim as Claimed/Idle"
        yield FAULT.finding(
            "ShadowHung" if hung else "ShadowUnaware" if job.shadow else "Unknown",
            scene.host,
            {"slot": slot, "pid": job.shadow and job.shadow.pid, "schedd": scene.host},
            daemon="shadow",
            schedd=scene.name,
            jobs=(job.id,),
            slots=(slot,),
            since=None if job.idle_since is None else int(max(job.idle_since, started)),
            evidence=(Evidence(f"startd on {host_of(slot)}", None, seen),),
            subject=f"{job.id} {int(started)}",
            certain=hung,
        )
