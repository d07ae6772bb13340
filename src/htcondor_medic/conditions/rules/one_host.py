"""Jobs that fail on one host, while their siblings run elsewhere, may not be their owner's fault."""

from __future__ import annotations

from htcondor_medic.attributes import JobStatus
from htcondor_medic.conditions.groups import Group
from htcondor_medic.conditions.job_ad import status_of
from htcondor_medic.conditions.rules.held import follows_a_run
from htcondor_medic.conditions.verdict import Condition, Verdict
from htcondor_medic.conditions.words import last_host
from htcondor_medic.model import Advice, Who

_MANY = 3


def doubt_owners(judged: list[tuple[Group, Verdict]]) -> list[tuple[Group, Verdict]]:
    """That is no proof of a black hole, which is a fault with a rule of its own. So both candidates are named."""
    failed: dict[int, list[str]] = {}
    working: dict[int, set[str]] = {}
    for group, verdict in judged:
        if _has_failed(group, verdict):
            failed.setdefault(group.span.first[0], []).append(last_host(group.ad))
        elif verdict.diagnosis in (Condition.RUNNING, Condition.SUCCEEDED) and (host := last_host(group.ad)):
            working.setdefault(group.span.first[0], set()).add(host)
    suspects = {
        cluster: hosts
        for cluster, hosts in failed.items()
        if len(hosts) >= _MANY and len(set(hosts)) == 1 and cluster in working and hosts[0] not in working[cluster]
    }
    return [
        (group, _in_doubt(verdict, hosts))
        if (hosts := suspects.get(group.span.first[0])) and _has_failed(group, verdict)
        else (group, verdict)
        for group, verdict in judged
    ]


def _has_failed(group: Group, verdict: Verdict) -> bool:
    is_held = status_of(group.ad) == JobStatus.HELD and follows_a_run(group.ad)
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
