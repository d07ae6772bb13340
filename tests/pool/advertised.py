"""Ads as the hooks publish them, sent to a real collector in place of a large pool's."""

import time

from htcondor_medic.lab.pool import wait_for


def slot(host, fault=None, cause="Unknown", *, number="1", **more):
    ad = {"Name": f"slot{number}@{host}", "Machine": host, "SlotID": 1, "Cpus": 4}
    ad |= {"State": "Unclaimed", "Activity": "Idle", "EnteredCurrentActivity": 0}
    return ad | _verdict(fault, cause) | more


def orphan(host, of, **more):
    return slot(host, "OrphanedClaim", "ScheddGone", RemoteScheddName=of, **more)


def schedd(name):
    return {"Name": name, "Machine": name, "MedicNumJobs": 0, "MedicNumFindings": 0, **_verdict()}


def failing(name, hosts):
    """A schedd that has ten jobs whose claims fail on each of these hosts."""
    ad = schedd(name) | _verdict("ClaimFailure", "Dropped")
    finding = {"Fault": "ClaimFailure", "Cause": "Dropped", "Since": ad["MedicSince"], "Jobs": 10}
    listed = [{**finding, "Host": host} for host in hosts[:8]]
    return ad | {"MedicNumJobs": 10 * len(hosts), "MedicNumFindings": len(hosts), "MedicFindings": listed}


def advertise(pool, schedds=(), slots=(), age=0):
    """Adds ads or replaces them, and waits until the collector has them. Over an hour's `age` makes them stale."""
    batch = time.time_ns()
    for command, kind, option, ads in (("SCHEDD", "Scheduler", ["-schedd"], schedds), ("STARTD", "Machine", [], slots)):
        if ads:
            texts = [_text({**ad, "MyType": kind, "MyAddress": "<127.0.0.1:9>", "Batch": batch}, age) for ad in ads]
            pool.run("condor_advertise", "-multiple", f"UPDATE_{command}_AD", pool.write("ads", "\n".join(texts)))
            _await_count(pool, ["condor_status", *option, "-constraint", f"Batch == {batch}"], len(ads))


def empty(pool):
    everything = pool.write("query", 'MyType = "Query"\nRequirements = true\n')
    for command, option in (("SCHEDD", ["-schedd"]), ("STARTD", [])):
        pool.run("condor_advertise", f"INVALIDATE_{command}_ADS", everything)
        _await_count(pool, ["condor_status", *option], 0)


def _verdict(fault=None, cause=None):
    if not fault:
        return {"MedicStatus": "OK"}
    return {
        "MedicStatus": "Warning",
        "MedicFault": fault,
        "MedicFaults": [fault],
        "MedicCause": cause,
        "MedicReason": f"The facts of {fault}.",
        "MedicAdvice": f"Admin: fix {fault}.",
        "MedicSince": int(time.time()) - 3600,
    }


def _text(ad, age):
    values = {name: _literal(value) for name, value in ad.items() if value is not None}
    if "MedicStatus" in values:
        values["MedicStatus"] = f'time() - MedicCheckedAt > 3600 ? "Unknown" : {values["MedicStatus"]}'
        values["MedicCheckedAt"] = int(time.time()) - age
    return "".join(f"{name} = {value}\n" for name, value in values.items())


def _literal(value):
    if isinstance(value, str):
        return '"' + value.replace('"', '\\"') + '"'
    if isinstance(value, list):
        return "{" + ", ".join(map(_literal, value)) + "}"
    if isinstance(value, dict):
        return "[" + "; ".join(f"{name} = {_literal(item)}" for name, item in value.items()) + "]"
    return str(value)


def _await_count(pool, query, count):
    wait_for(lambda: len(pool.run(*query, "-af", "MyType").stdout.split()) == count, f"{count} ads")
