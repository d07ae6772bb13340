"""Jobs that fail on one host, while their siblings run elsewhere, may not be their owner's fault."""

from __future__ import annotations

import math

from htcondor_medic.attributes import JobStatus
from htcondor_medic.conditions.groups import Group
from htcondor_medic.conditions.job_ad import status_of
from htcondor_medic.conditions.verdict import Condition, Verdict
from htcondor_medic.conditions.words import last_host
from htcondor_medic.facts.bad_host import Comparison, Standing, standing
from htcondor_medic.facts.holds import host_can_have_held
from htcondor_medic.model import Advice, Who


def doubt_owners(judged: list[tuple[Group, Verdict]]) -> list[tuple[Group, Verdict]]:
    """Names the host as a second candidate, where a cluster fails there alone. That is no proof of a black hole."""
    failed: dict[int, list[str]] = {}
    working: dict[int, set[str]] = {}
    for group, verdict in judged:
        if _has_failed(group, verdict):
            failed.setdefault(group.span.first[0], []).append(last_host(group.ad))
        elif verdict.diagnosis in (Condition.RUNNING, Condition.SUCCEEDED) and (host := last_host(group.ad)):
            working.setdefault(group.span.first[0], set()).add(host)
    suspects = {cluster: hosts for cluster, hosts in failed.items() if _is_suspect(hosts, working.get(cluster, set()))}
    return [
        (group, _in_doubt(verdict, hosts))
        if (hosts := suspects.get(group.span.first[0])) and _has_failed(group, verdict)
        else (group, verdict)
        for group, verdict in judged
    ]


def _is_suspect(failed_on: list[str], works_on: set[str]) -> bool:
    """Whether the first host is. A cluster's ads do not show the order of its runs, so they never prove it bad."""
    here = failed_on.count(failed_on[0])
    comparison = Comparison(here, len(failed_on) - here, len(works_on))
    return failed_on[0] not in works_on and standing([comparison], math.inf) is Standing.SUSPECT


def _has_failed(group: Group, verdict: Verdict) -> bool:
    is_held = status_of(group.ad) == JobStatus.HELD and host_can_have_held(group.ad)
    is_failure = is_held or verdict.diagnosis == Condition.FAILED
    return is_failure and verdict.who is Who.OWNER and bool(last_host(group.ad))


def _in_doubt(verdict: Verdict, hosts: list[str]) -> Verdict:
    return verdict._replace(
        reason=f"{verdict.reason} All {len(hosts):,} failures of its cluster were on {hosts[0]}, and its other jobs"
        " run on other machines. So the fault may be that machine's.",
        advice=Advice(
            Who.UNKNOWN,
            f"If nothing sets these jobs apart from the others, ask the admin to check {hosts[0]}."
            f" {verdict.advice.text}",
            verdict.advice.commands,
        ),
    )
