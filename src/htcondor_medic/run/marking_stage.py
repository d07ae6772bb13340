"""A stage of the schedd's hook: brings our attributes on the jobs up to date."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import TypedDict

from htcondor_medic.attributes import BAD_HOSTS_ATTRIBUTE, CHANGED_AT, REPORT, Ad
from htcondor_medic.observe.schedd import SCHEDD
from htcondor_medic.publish import ads, jobs
from htcondor_medic.reports.in_queue import is_newer
from htcondor_medic.run.job_conditions import JOBS_PER_PASS
from htcondor_medic.run.loop import PassResult, Stage
from htcondor_medic.store.conditions import last_conditions

_MOST_SKIPS = 4


class _Memory(TypedDict, total=False):
    skips: int
    """Passes since a search found no marked job. Absent if it found one, or if anything has been wrong since."""


def mark_jobs(result: PassResult) -> None:
    context = result.context
    bad_hosts = result.attributes.pop(BAD_HOSTS_ATTRIBUTE, [])
    if not (schedd := result.probes.value(SCHEDD)):
        return
    current = _marked(result)
    if any("MedicAvoid" in ad for ad in current.values()):
        from htcondor_medic.heal.remedies import steer

        with context.checking("the steered jobs"):
            failing = {finding.host for finding in result.findings if finding.host and finding.daemon == "startd"}
            steer.restore(context, time.time(), failing, everything=False)
    jobs.publish(context, result.symptoms, current, result.unknown.faults)
    protected = context.config.words("PROTECTED_JOB_ATTRS")
    wanted = {BAD_HOSTS_ATTRIBUTE: bad_hosts, REPORT: _report(result, schedd.ad, current)}
    jobs.put_on_one_job(
        context, current, {name: value for name, value in wanted.items() if value and name in protected}
    )
    # Execute points believe a job's list only if the schedd's ad has the attribute too, though empty.
    if BAD_HOSTS_ATTRIBUTE in protected:
        result.attributes[BAD_HOSTS_ATTRIBUTE] = bad_hosts


def _report(result: PassResult, last_update: Ad, current: Mapping[str, Ad]) -> Ad | None:
    """The report for one job to have, while the schedd's ad is behind. One that says the same is not written again."""
    report = ads.report_of_schedd(result.report, result.attributes)
    has_findings = any(ad.get(name) for ad in (report, last_update) for name in ("MedicFindings", "MedicEnded"))
    if not (has_findings and is_newer(report, last_update)):
        return None
    written = (ad[REPORT] for ad in current.values() if isinstance(ad.get(REPORT), dict))
    return next((one for one in written if one.get(CHANGED_AT) == report[CHANGED_AT]), report)


def _marked(result: PassResult) -> dict[str, Ad]:
    """Reads the jobs that have our attributes.

    A large queue in which nothing is wrong is searched only now and then, and not in a pass that also judges it.
    """
    context = result.context
    memory: _Memory = context.memory.of("marked jobs")
    skips = memory.pop("skips", None)
    is_well = not (result.state.ages or result.symptoms or result.unknown.faults or result.attributes.get("MedicEnded"))
    if is_well and context.elapsed is None and result.storage.can_store:  # the first pass judges a queue of any size
        return {}
    if is_well and skips is not None:
        last = last_conditions(result.storage.directory.path)
        if sum((last.counts or {}).values()) > JOBS_PER_PASS and (skips < _MOST_SKIPS or not last.passes_to_skip):
            memory["skips"] = skips + 1
            return {}
    current = jobs.marked(context)
    if is_well and not current:
        memory["skips"] = 0
    return current


MARKING = Stage("the jobs' attributes", mark_jobs)
