"""The sites at most of whose pilots the claims fail."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from htcondor_medic.faults.claim_failure.departed import DEPARTED, hosts_with_findings
from htcondor_medic.model import Machine, Symptom
from htcondor_medic.observe.context import PassContext
from htcondor_medic.observe.execute_points import EXECUTE_POINTS
from htcondor_medic.observe.pilot_sites import MAX_NAMED, listed, may_have_pilots
from htcondor_medic.observe.probe import Observations, Probe
from htcondor_medic.text import safe_name

_MEMORY = "sites of failed claims"


def _read(context: PassContext, seen: Observations) -> dict[str, str]:
    """The site of each host that the logs complain of, and of the other hosts at those sites.

    While a host with a finding is neither listed nor known to have left, its site stays as it last was.
    """
    hosts, site_of, last = list(seen[EXECUTE_POINTS]), {}, context.memory.take(_MEMORY)
    if hosts[1:] and may_have_pilots(context):
        site_of = listed(context, (), set(listed(context, hosts).sites.values()) - {""}).sites
    failing = hosts_with_findings(seen) - seen[DEPARTED]
    site_of = {**_at_sites_of(failing - site_of.keys(), last), **site_of}
    if kept := _at_sites_of(failing, site_of):
        context.memory.of(_MEMORY).update(kept)
    return site_of


def _at_sites_of(hosts: Collection[str], site_of: Mapping[str, str]) -> dict[str, str]:
    sites = {site_of[host] for host in hosts if host in site_of}
    return {host: site for host, site in site_of.items() if site in sites}


def by_site(symptoms: Sequence[Symptom], site_of: Mapping[str, str]) -> list[Symptom]:
    """Names the site in the symptoms that most of its pilots share. They are then one finding."""
    failing: dict[str | None, list[Machine]] = {}
    for host in sorted(one.finding.host or "" for one in symptoms):
        failing.setdefault(site_of.get(host), []).append(Machine(host))
    named, nodes = [], Counter(site_of.values())
    for symptom in symptoms:
        finding, site = symptom.finding, site_of.get(symptom.finding.host or "")
        if site and len(failing[site]) > max(1, nodes[site] / 2):
            reason = f"Claims fail on most pilots of the site {safe_name(site)}. {finding.reason}"
            advice = finding.advice.after("Send this to that site's support.")
            machines = tuple(failing[site][:MAX_NAMED])
            finding = replace(finding, site=safe_name(site), machines=machines, reason=reason, advice=advice)
        named.append(symptom._replace(finding=finding))
    return named


NEIGHBOURS = Probe("the sites at which claims fail", _read, [EXECUTE_POINTS, DEPARTED])
