"""`condor_medic pool` beside plain `condor_status`, on a real collector that holds 100,000 advertised slot ads."""

from __future__ import annotations

import json
import statistics
import time

from benchmarks.rows import Row
from htcondor_medic.condor.classads import Expression, literal
from htcondor_medic.errors import MedicError
from htcondor_medic.lab import release
from htcondor_medic.lab.pool import Pool, wait_for

HOSTS, SLOTS_PER_HOST, HOSTS_PER_BATCH = 3125, 32, 125
SLOTS = HOSTS * SLOTS_PER_HOST
FAULTY_EVERY = 100
SCHEDDS = 10
RUNS = 5
ADDRESS = "<127.0.0.1:9>"


def measure() -> list[Row]:
    with Pool(release.debian("25"), "DAEMON_LIST = MASTER COLLECTOR\nCLASSAD_LIFETIME = 3600") as pool:
        pool.start()
        _fill(pool)
        ours, theirs = [], []
        for _ in range(RUNS):
            ours.append(_seconds(pool, 1, "condor_medic", "pool"))
            theirs.append(_seconds(pool, 0, "condor_status"))
        findings = json.loads(pool.run("condor_medic", "pool", "--json", check=False).stdout)["findings"]
    orphans = sum(len(finding["slots"]) for finding in findings if finding["fault"] == "OrphanedClaim")
    if orphans != SLOTS // FAULTY_EVERY:
        raise MedicError(f"condor_medic pool found {orphans} of {SLOTS // FAULTY_EVERY} faulty slots")
    measured, baseline = statistics.median(ours), statistics.median(theirs)
    work = f"`condor_medic pool`, {SLOTS:,} slot ads on {HOSTS:,} hosts, 1% faulty"
    return [Row(work, f"{measured:.2f} s", f"`condor_status`: {baseline:.2f} s", "faster", measured < baseline)]


def _seconds(pool: Pool, status: int, *command: str) -> float:
    """The output is thrown away, so that reading 100,000 lines does not count against condor_status."""
    start = time.perf_counter()
    done = pool.run("sh", "-c", 'exec "$@" >/dev/null', "sh", *command, check=False)
    if done.returncode != status:
        raise MedicError(f"{command[0]} exited {done.returncode}: {done.stderr}")
    return time.perf_counter() - start


def _fill(pool: Pool) -> None:
    wait_for(lambda: pool.run("condor_status", "-any", check=False).returncode == 0, "the collector")
    now = int(time.time())
    _advertise(pool, "SCHEDD", [_schedd(number, now) for number in range(SCHEDDS)])
    batch = HOSTS_PER_BATCH * SLOTS_PER_HOST
    for first in range(0, SLOTS, batch):
        _advertise(pool, "STARTD", [_slot(number, now) for number in range(first, first + batch)])
    wait_for(lambda: len(pool.run("condor_status", "-af", "Cpus").stdout.split()) == SLOTS, "all the ads", 300)


def _advertise(pool: Pool, kind: str, ads: list[dict[str, object]]) -> None:
    text = "\n".join("".join(f"{name} = {literal(value)}\n" for name, value in ad.items()) for ad in ads)
    pool.run("condor_advertise", "-tcp", "-multiple", f"UPDATE_{kind}_AD", pool.write("ads", text))


def _slot(number: int, now: int) -> dict[str, object]:
    """A host has one partitionable slot, and the rest are its dynamic slots."""
    host, place = divmod(number, SLOTS_PER_HOST)
    faulty = number % FAULTY_EVERY == 1
    return {
        "MyType": "Machine",
        "Name": f"slot1{f'_{place}' if place else ''}@ep{host}.example.org",
        "Machine": f"ep{host}.example.org",
        "MyAddress": ADDRESS,
        "SlotID": 1,
        "OpSys": "LINUX",
        "Arch": "X86_64",
        "Cpus": 1,
        "Memory": 2048,
        "LoadAvg": 1.0,
        "EnteredCurrentActivity": now - 1800,
        "State": "Claimed" if place else "Unclaimed",
        "Activity": "Busy" if place and not faulty else "Idle",
        "SlotType": "Dynamic" if place else "Partitionable",
        **({"DynamicSlot": True, "RemoteScheddName": f"ap{host % SCHEDDS}.example.org"} if place else {}),
        **_verdict(now, *(("OrphanedClaim", "Forgotten") if faulty else ())),
    }


def _schedd(number: int, now: int) -> dict[str, object]:
    """Each fails on one host, whose idle slots then have to be looked up."""
    name = f"ap{number}.example.org"
    finding = {"Fault": "ClaimFailure", "Cause": "Dropped", "Host": f"ep{number}.example.org", "Since": now, "Jobs": 9}
    ad = {"MyType": "Scheduler", "Name": name, "Machine": name, "MyAddress": ADDRESS, "MedicFindings": [finding]}
    return {**ad, **_verdict(now, "ClaimFailure", "Dropped")}


def _verdict(now: int, fault: str = "", cause: str = "") -> dict[str, object]:
    status = Expression(f'time() - MedicCheckedAt > 3600 ? "Unknown" : "{"Warning" if fault else "OK"}"')
    details = {
        "MedicFault": fault,
        "MedicFaults": [fault],
        "MedicCause": cause,
        "MedicSince": now - 900,
        "MedicReason": "A sentence with the facts, about as long as those that the hooks publish on a slot's ad.",
        "MedicAdvice": "Admin: a sentence with the next step, which names a command and a configuration knob.",
    }
    return {"MedicStatus": status, "MedicCheckedAt": now, **(details if fault else {})}
