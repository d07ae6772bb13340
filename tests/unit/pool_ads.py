"""Ads as the hooks publish them, for the tests of the pool's view."""

from htcondor_medic.condor.config import Config
from htcondor_medic.model import Role
from htcondor_medic.observe.pool_ads import POOL_ADS, PoolQuery
from htcondor_medic.observe.pool_census import POOL_CENSUS, CensusAds
from htcondor_medic.reports.hooks import PoolAds
from htcondor_medic.reports.watchers import read
from htcondor_medic.run.loop import new_context
from htcondor_medic.run.pool_view import view_from
from htcondor_medic.store.state import State

NOW = 1_800_000_000
HOUR_AGO = NOW - 3600


def verdict(fault, cause, since=HOUR_AGO):
    return {
        "MedicStatus": "Warning",
        "MedicFault": fault,
        "MedicFaults": [fault],
        "MedicCause": cause,
        "MedicReason": f"The facts of {fault}.",
        "MedicAdvice": f"Admin: mend {fault}.",
        "MedicSince": since,
    }


def slot(host, fault=None, cause="Unknown", *, number="1", **more):
    ad = {"Name": f"slot{number}@{host}", "Machine": host, "Cpus": 4, "Activity": "Idle", "EnteredCurrentActivity": 0}
    ad = {**ad, "MedicStatus": "OK", "MedicCheckedAt": NOW, **(verdict(fault, cause) if fault else {}), **more}
    return {name: value for name, value in ad.items() if value is not None}


def orphan(host, of, cause="ScheddGone", **more):
    return slot(host, "OrphanedClaim", cause, RemoteScheddName=of, **more)


def schedd(name, *findings, **more):
    """Each finding is a fault, a cause and a host, and has ten jobs."""
    ad = {"Name": name, "Machine": name, "MedicStatus": "OK", "MedicCheckedAt": NOW, "MedicNumJobs": 10 * len(findings)}
    if findings:
        listed = [
            {"Fault": fault, "Cause": cause, "Since": HOUR_AGO, "Jobs": 10, **({"Host": host} if host else {})}
            for fault, cause, host in findings[:8]
        ]
        faults = list(dict.fromkeys(fault for fault, _, _ in findings))
        ad |= {**verdict(*findings[0][:2]), "MedicFaults": faults, "MedicFindings": listed}
    return {
        name: value for name, value in {**ad, "MedicNumFindings": len(findings), **more}.items() if value is not None
    }


def failing(name, hosts, cause="Dropped", **more):
    return schedd(name, *(("ClaimFailure", cause, host) for host in hosts), **more)


def watcher(*findings, host="cm", now=NOW, **more):
    ad = {"Machine": host, "MedicVersion": "0.2.0", "MedicCheckedAt": now, "MedicStaleAfter": 210}
    return {**ad, "MedicFindings": list(findings), "MedicNumFindings": len(findings), **more}


def watched(fault, cause, *hosts, **more):
    """One of a watcher's findings. Each host has 8 cores and a GPU."""
    words = {"Reason": f"The facts of {fault}.", "Advice": f"Admin: fix {fault}."}
    machines = [{"Name": host, "Cpus": 8, "GPUs": 1} for host in hosts]
    entry = {"Fault": fault, "Cause": cause, "Severity": "Critical", "Host": hosts[0], "Since": HOUR_AGO}
    return {**entry, **words, "Machines": machines, **more}


def silence(host, **more):
    return {
        "Kind": "Silence",
        "At": HOUR_AGO,
        "By": "ann",
        "Reason": "ticket 7",
        "Until": NOW + 600,
        "Host": host,
        **more,
    }


def view_of(schedds=(), slots=(), idle_slots=(), now=NOW, group_by=None, census=None, watchers=()):
    context = new_context(Role.POOL, Config({}), State(), by_hand=True)
    context.now = context.now._replace(wall=now)
    given = {POOL_ADS: PoolAds(schedds, slots, idle_slots), POOL_CENSUS: census or CensusAds(slots, schedds)}
    return view_from(context, PoolQuery(group_by=group_by), read(watchers, now), given)
