"""The sites at most of whose pilots the claims fail."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from htcondor_medic.model import Machine, Symptom
from htcondor_medic.observe.context import PassContext
from htcondor_medic.observe.daemon_logs import SCHEDD_LOG
from htcondor_medic.observe.execute_points import EXECUTE_POINTS
from htcondor_medic.observe.pilot_sites import MAX_NAMED, listed, may_have_pilots
from htcondor_medic.observe.probe import Observations, Probe
from htcondor_medic.text import safe_name


def _read(context: PassContext, seen: Observations) -> dict[str, str]:
    """The site of each host that the logs complain of, and of the other hosts at those sites."""
    hosts = list(seen[EXECUTE_POINTS])
    if not (hosts[1:] and may_have_pilots(context)):
        return {}
    return listed(context, (), set(listed(context, hosts).sites.values()) - {""}).sites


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


NEIGHBOURS = Probe("the sites at which claims fail", _read, [SCHEDD_LOG, EXECUTE_POINTS])
