"""The ads of the jobs that the logs show failing or being evicted."""

from __future__ import annotations

from htcondor_medic.attributes import Ad
from htcondor_medic.facts import evictions
from htcondor_medic.observe import queue
from htcondor_medic.observe.context import PassContext
from htcondor_medic.observe.daemon_logs import SCHEDD_LOG, SHADOW_LOG
from htcondor_medic.observe.probe import Observations, Probe


def _observe(context: PassContext, seen: Observations) -> dict[str, Ad]:
    history = seen[SHADOW_LOG]
    evicted = {eviction.line.job for eviction in history.evictions if eviction.line.job}
    failing = {job for series in history.failures.series.values() for job in series.open_jobs}
    attributes = (*queue.KIND, "LastRemoteHost", "EnteredCurrentStatus", *evictions.ATTRIBUTES)
    return queue.jobs_by_id(context.daemons, attributes, failing | evicted)


FAILING_JOBS = Probe("the jobs that the logs name", _observe, needs=[SCHEDD_LOG, SHADOW_LOG])
