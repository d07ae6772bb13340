"""A stage of the schedd's hook: brings our attributes on the jobs up to date."""

from __future__ import annotations

import time
from typing import TypedDict

from htcondor_medic.attributes import Ad
from htcondor_medic.observe.schedd import SCHEDD
from htcondor_medic.publish import jobs
from htcondor_medic.run.bad_host_stages import list_bad_hosts
from htcondor_medic.run.job_conditions import JOBS_PER_PASS
from htcondor_medic.run.loop import PassResult
from htcondor_medic.store.conditions import last_conditions
from htcondor_medic.store.directory import HookDirectory

_MOST_SKIPS = 4


class _Memory(TypedDict, total=False):
    skips: int
    """Passes since a search found no marked job. Absent if it found one, or if anything has been wrong since."""


def mark_jobs(result: PassResult) -> None:
    context = result.context
    if not result.probes.value(SCHEDD):
        return
    current = _marked(result)
    if any("MedicAvoid" in ad for ad in current.values()):
        from htcondor_medic.heal.remedies import steer

        with context.checking("the steered jobs"):
            bad_hosts = {finding.host for finding in result.findings if finding.host and finding.daemon == "startd"}
            steer.restore(context, time.time(), bad_hosts, everything=False)
    jobs.publish(context, result.findings, current, result.unknown.faults)
    list_bad_hosts(result, current)


def _marked(result: PassResult) -> dict[str, Ad]:
    """A large queue in which nothing is wrong is searched only now and then, and not in a pass that also judges it."""
    context = result.context
    memory: _Memory = context.memory.of("marked jobs")
    skips, is_well = memory.pop("skips", None), not (result.state.ages or result.findings or result.unknown.faults)
    if is_well and skips is not None:
        last = last_conditions(HookDirectory(context.config).path)
        if sum((last.counts or {}).values()) > JOBS_PER_PASS and (skips < _MOST_SKIPS or not last.passes_to_skip):
            memory["skips"] = skips + 1
            return {}
    current = jobs.marked(context)
    if is_well and not current:
        memory["skips"] = 0
    return current
