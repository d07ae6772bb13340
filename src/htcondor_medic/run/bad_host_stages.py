"""How a schedd and an execute point tell each other of a black hole.

A hook's output reaches the schedd's ad only after SCHEDD_INTERVAL, and nothing can hasten that. The job queue is always
current, so one job carries the schedd's list of bad hosts too.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from htcondor_medic.attributes import BAD_HOSTS_ATTRIBUTE, Ad, JobStatus, job_id, job_order
from htcondor_medic.condor.classads import plain, quote
from htcondor_medic.faults.black_hole import FAULT
from htcondor_medic.faults.black_hole.on_host import OWN_FAILURES
from htcondor_medic.faults.black_hole.on_schedd import BAD_HOSTS, BadHost
from htcondor_medic.observe.context import PassContext
from htcondor_medic.publish import jobs
from htcondor_medic.run.loop import PassResult

_MAX_HOSTS, _MAX_USERS = 200, 3
"""A line of a cron job's output must stay under 64 KiB."""


def list_bad_hosts(result: PassResult, marked: Mapping[str, Ad]) -> None:
    """It does not wait for the grace, since each host's own finding does.

    Execute points believe the job only if the schedd's ad has the attribute too. So the ad has it, though empty, once
    users cannot set it and no other job has it.
    """
    context = result.context
    if BAD_HOSTS_ATTRIBUTE not in context.config.words("PROTECTED_JOB_ATTRS"):
        return
    bad_hosts = [] if FAULT.name in context.settings.disabled else result.probes.value(BAD_HOSTS) or []
    worst = sorted((bad for bad in bad_hosts if bad.users), key=lambda bad: -len(bad.failed))[:_MAX_HOSTS]
    listed = [
        {"Host": plain(bad.host), "Cause": bad.cause.value, "Users": list(map(plain, bad.users[:_MAX_USERS]))}
        for bad in sorted(worst, key=lambda bad: bad.host)
    ]
    current = [job for job, ad in marked.items() if listed and ad.get(BAD_HOSTS_ATTRIBUTE) == listed]
    jobs.put_bad_hosts(context, marked, current[0] if current else _lasting_job(context, worst), listed)
    result.attributes[BAD_HOSTS_ATTRIBUTE] = listed


def _lasting_job(context: PassContext, bad_hosts: Sequence[BadHost]) -> str | None:
    """One of the affected users' jobs that is likely to stay in the queue."""
    if not bad_hosts:
        return None
    if siblings := [job for bad in bad_hosts for job in bad.siblings]:
        return max(siblings, key=job_order)
    users = sorted({user for bad in bad_hosts for user in bad.users})
    stays = f"member(JobStatus, {quote([JobStatus.RUNNING.value, JobStatus.HELD.value])})"
    found = context.daemons.jobs(("ClusterId", "ProcId"), f"{stays} && member(User, {quote(users)})", 1)
    return job_id(found[0]) if found else None


def tell_reopening(result: PassResult) -> None:
    node = None if FAULT.name in result.context.settings.disabled else result.probes.value(OWN_FAILURES)
    if node and node.reopened_at:
        result.attributes["MedicReopenedAt"] = int(node.reopened_at)
