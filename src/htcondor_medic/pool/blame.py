"""Joins what the schedds and the startds report of a fault, and decides which host or schedd is its root cause."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from htcondor_medic.faults import orphaned_claim
from htcondor_medic.model import Blame
from htcondor_medic.reports.hooks import PoolReports, Reported
from htcondor_medic.text import some

_MANY_HOSTS = 5
_CUT_OFF, _OF_ONE_JOB = orphaned_claim.SCHEDD_UNREACHABLE, orphaned_claim.GHOST_JOB
"""The causes of an idle claim that are not about the schedd as a whole."""


@dataclass(frozen=True)
class Root:
    """Reports with the same root are one finding."""

    fault: str
    kind: str
    """"host", "schedd" or "site"."""
    name: str
    cause: str = ""
    """Empty where the two sides give one failure different causes."""
    mistake: str = ""
    """The words of a mistake that any number of hosts may share."""


Judge = Callable[[Reported], Root]


def roots_of(pool: PoolReports, fault: str, blames: Blame) -> dict[Root, list[Reported]]:
    reports = [reported for reported in pool.reports if reported.finding.fault == fault]
    if blames is Blame.CLAIMING_SCHEDD:
        reports = [
            one._replace(finding=replace(one.finding, schedd=one.finding.schedd or one.claimed_by)) for one in reports
        ]
    if blames is Blame.MISTAKE:
        reports = [
            one._replace(finding=replace(one.finding, host=host or one.reporter.host, machines=()))
            for one in reports
            for host in one.finding.hosts
        ]
    roots: dict[Root, list[Reported]] = {}
    if reports:
        judge = _JUDGES[blames](reports, pool)
        for reported in reports:
            site = reported.finding.site
            roots.setdefault(Root(fault, "site", site) if site else judge(reported), []).append(reported)
    return roots


def _host(reported: Reported) -> Root:
    finding = reported.finding
    if finding.schedd and not finding.host:
        return _schedd(reported)
    return Root(finding.fault, "host", finding.host or reported.reporter.host, finding.cause or "Unknown")


def _schedd(reported: Reported) -> Root:
    finding = reported.finding
    if not finding.schedd:
        return _host(reported)
    return Root(finding.fault, "schedd", finding.schedd, finding.cause or "Unknown")


def _mistake(reports: Sequence[Reported], _: PoolReports) -> Judge:
    hosts: dict[str, set[str]] = {}
    for reported in reports:
        hosts.setdefault(reported.finding.reason, set()).update(reported.finding.hosts)
    places = {words: ("hosts" if len(same) > 1 else "host", some(sorted(same), 1)) for words, same in hosts.items()}

    def judge(reported: Reported) -> Root:
        finding = reported.finding
        return Root(finding.fault, *places[finding.reason], finding.cause or "Unknown", finding.reason)

    return judge


def _collector(reports: Sequence[Reported], _: PoolReports) -> Judge:
    """Blames the collector's host.

    A slot may not say which collector it cannot reach. If the other reports name just one, it is that one.
    """
    named: dict[str, set[str]] = {}
    for reported in reports:
        if reported.finding.host and (reported.finding.daemon or reported.reporter.daemon == "schedd"):
            named.setdefault(reported.finding.cause, set()).add(reported.finding.host)

    def judge(reported: Reported) -> Root:
        hosts = named.get(reported.finding.cause, set())
        return replace(_host(reported), name=min(hosts)) if len(hosts) == 1 else _host(reported)

    return judge


def _claiming_schedd(reports: Sequence[Reported], _: PoolReports) -> Judge:
    hosts_by_schedd: dict[str | None, set[str | None]] = {}
    for reported in reports:
        hosts_by_schedd.setdefault(reported.finding.schedd, set()).add(reported.finding.host)
    lost_by_one_host: dict[str | None, set[str | None]] = {}
    for reported in reports:
        if reported.finding.cause == _CUT_OFF and len(hosts_by_schedd[reported.finding.schedd]) == 1:
            lost_by_one_host.setdefault(reported.finding.host, set()).add(reported.finding.schedd)

    def judge(reported: Reported) -> Root:
        finding, lost = reported.finding, lost_by_one_host.get(reported.finding.host, set())
        if not finding.schedd or (finding.cause == _CUT_OFF and len(lost) > 1 and finding.schedd in lost):
            return Root(finding.fault, "host", reported.reporter.host)
        # A schedd that dies and comes back is first gone and then has forgotten, which is one finding.
        return Root(finding.fault, "schedd", finding.schedd, _OF_ONE_JOB if finding.cause == _OF_ONE_JOB else "")

    return judge


def _host_or_schedd(reports: Sequence[Reported], pool: PoolReports) -> Judge:
    """Chooses between the two. The host is to blame, unless it is reported only by schedds that fail everywhere."""
    schedds_by_host: dict[str, set[str]] = {}
    for reported in reports:
        if reported.finding.schedd and reported.finding.host:
            schedds_by_host.setdefault(reported.finding.host, set()).add(reported.finding.schedd)
    failing = _failing_everywhere(reports[0].finding.fault, pool, schedds_by_host)
    # A schedd's ad lists only a few of the hosts on which it fails. The other hosts' own findings belong with those.
    not_all_listed = {
        reported.finding.cause: reported.finding.schedd
        for reported in reports
        if reported.finding.schedd in failing and reported.reporter.unlisted and reported.finding.cause
    }

    def judge(reported: Reported) -> Root:
        schedds = schedds_by_host.get(reported.finding.host or "", set())
        if not reported.finding.host:
            schedd = reported.finding.schedd
        elif schedds:
            schedd = (reported.finding.schedd or min(schedds)) if schedds <= failing else None
        else:
            schedd = not_all_listed.get(reported.finding.cause or "")
        if schedd:
            return Root(reported.finding.fault, "schedd", schedd)
        return Root(reported.finding.fault, "host", reported.finding.host or reported.reporter.host)

    return judge


def _failing_everywhere(fault: str, pool: PoolReports, schedds_by_host: dict[str, set[str]]) -> set[str]:
    """The schedds that fail on most hosts while most schedds do not, or alone on many while others fail on none."""
    hosts = {reporter.host for reporter in pool.reporters.values() if reporter.daemon == "startd"}
    schedds = {reporter.name: reporter for reporter in pool.reporters.values() if reporter.daemon == "schedd"}
    failing_on: dict[str, set[str]] = {}
    for host, names in schedds_by_host.items():
        for name in names:
            failing_on.setdefault(name, set()).add(host)
    with_jobs = {name for name, schedd in schedds.items() if schedd.busy and schedd.is_complete} | set(failing_on)
    with_other_faults = {
        one.finding.schedd for one in pool.reports if one.finding.fault != fault and one.reporter.daemon == "schedd"
    }

    def host_count(name: str) -> int:
        """What an ad leaves out is taken to be more of the same only if it shows no other fault."""
        return len(failing_on[name] & hosts) + (0 if name in with_other_faults else schedds[name].unlisted)

    def alone_on(name: str) -> int:
        return sum(len(schedds_by_host[host]) == 1 for host in failing_on[name])

    on_most = {name for name in failing_on if len(failing_on[name]) > 1 and 2 * host_count(name) > len(hosts) > 0}
    failing = on_most if len(on_most) == 1 or 2 * len(on_most) <= len(with_jobs) else set()
    if with_jobs - set(failing_on):
        failing |= {name for name in failing_on if alone_on(name) >= _MANY_HOSTS}
    return failing


_JUDGES: dict[Blame, Callable[[Sequence[Reported], PoolReports], Judge]] = {
    Blame.HOST: lambda *_: _host,
    Blame.SCHEDD: lambda *_: _schedd,
    Blame.HOST_OR_SCHEDD: _host_or_schedd,
    Blame.CLAIMING_SCHEDD: _claiming_schedd,
    Blame.COLLECTOR: _collector,
    Blame.MISTAKE: _mistake,
}
