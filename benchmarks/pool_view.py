"""The watcher and `pool` beside plain `condor_status`, on a real collector with 100,000 advertised slot ads."""

from __future__ import annotations

import json
import os
import signal
import socket
import statistics
import time

from benchmarks.meters import daemon_cpu, peak_of_tree
from benchmarks.rows import Row
from benchmarks.shapes import RETIRING_START
from htcondor_medic import __version__
from htcondor_medic.condor.classads import Expression, literal
from htcondor_medic.errors import MedicError
from htcondor_medic.lab import release
from htcondor_medic.lab.pool import Pool, wait_for
from htcondor_medic.model import Status
from tests.pool.harness import install
from tests.pool.outages import watcher_pid

HOSTS, SLOTS_PER_HOST, HOSTS_PER_BATCH = 3125, 32, 125
SLOTS = HOSTS * SLOTS_PER_HOST
FAULTY_EVERY = 100
SCHEDDS = 10
RUNS = 5
SIZE = f"{SLOTS:,} slot ads on {HOSTS:,} hosts, 1% faulty"
_TIMERS = "CLASSAD_LIFETIME UPDATE_INTERVAL SCHEDD_INTERVAL MASTER_UPDATE_INTERVAL NEGOTIATOR_INTERVAL MEDIC_PERIOD"
CONFIG = "DAEMON_LIST = MASTER COLLECTOR NEGOTIATOR\n" + "".join(f"{knob} = 3600\n" for knob in _TIMERS.split())
"""No ad is late or expires, and neither the negotiator nor the watcher works unasked."""


def measure() -> list[Row]:
    with socket.socket() as closed, Pool(release.debian("25"), CONFIG) as pool:
        closed.bind(("127.0.0.1", 0))  # the address in the ads, at which nothing answers
        pool.start()
        _fill(pool, f"<127.0.0.1:{closed.getsockname()[1]}>")
        install(pool)
        pool.reconfig()
        return [*_watcher(pool), _pool(pool)]


def _watcher(pool: Pool) -> list[Row]:
    """The real watcher, which makes a pass whenever it gets SIGHUP."""
    verdict = pool.folder / "log/medic/watcher/verdict.json"
    wait_for(verdict.exists, "the watcher's first pass", 300)
    watcher = watcher_pid(pool)
    peaks = []

    def one_pass() -> None:
        before = verdict.stat().st_mtime_ns
        os.kill(watcher, signal.SIGHUP)
        peaks.append(peak_of_tree(watcher, until=lambda: verdict.stat().st_mtime_ns != before))
        if unchecked := json.loads(verdict.read_text())["report"]["unchecked"]:
            raise MedicError(f"the watcher's pass was not complete: {unchecked}")

    collector = pool.pid("collector")
    ours = daemon_cpu(collector, one_pass, RUNS)
    theirs = daemon_cpu(collector, lambda: _seconds(pool, 0, "condor_status"), RUNS)
    _expect_orphans(json.loads(pool.run("condor_medic", "history", "--json").stdout)["incidents"])
    return [
        Row(
            f"The collector's CPU for one pass of the watcher, {SIZE}",
            f"{ours:.2f} s ({ours / theirs:.2f} times)",
            f"`condor_status`: {theirs:.2f} s",
            "at most half",
            ours <= theirs / 2,
        ),
        Row("The watcher's peak memory", f"{max(peaks):.0f} MiB", "", "under 150 MiB", max(peaks) < 150),
    ]


def _pool(pool: Pool) -> Row:
    data = json.loads(pool.run("condor_medic", "pool", "--json", check=False).stdout)
    _expect_orphans(data["findings"])
    if data["capacity"]["cores"] != SLOTS:
        raise MedicError(f"condor_medic pool counted {data['capacity']['cores']} of {SLOTS} cores")
    ours, theirs = [], []
    for _ in range(RUNS):
        ours.append(_seconds(pool, Status(data["status"]).exit_code, "condor_medic", "pool"))
        theirs.append(_seconds(pool, 0, "condor_status"))
    measured, baseline = statistics.median(ours), statistics.median(theirs)
    work = f"`condor_medic pool`, {SIZE}"
    return Row(work, f"{measured:.2f} s", f"`condor_status`: {baseline:.2f} s", "faster", measured < baseline)


def _expect_orphans(findings: list[dict]) -> None:
    orphans = sum(finding["count"] for finding in findings if finding["fault"] == "OrphanedClaim")
    if orphans != SLOTS // FAULTY_EVERY:
        raise MedicError(f"{orphans} of {SLOTS // FAULTY_EVERY} faulty slots were found")


def _seconds(pool: Pool, status: int, *command: str) -> float:
    """The output is thrown away, so that reading 100,000 lines does not count against condor_status."""
    start = time.perf_counter()
    done = pool.run("sh", "-c", 'exec "$@" >/dev/null', "sh", *command, check=False)
    if done.returncode != status:
        raise MedicError(f"{command[0]} exited {done.returncode}: {done.stderr}")
    return time.perf_counter() - start


def _fill(pool: Pool, address: str) -> None:
    wait_for(lambda: pool.run("condor_status", "-any", check=False).returncode == 0, "the collector")
    now = int(time.time())
    hosts = [*(f"ep{number}" for number in range(HOSTS)), *(f"ap{number}" for number in range(SCHEDDS))]
    _advertise(pool, "MASTER", address, [_master(host, now) for host in hosts])
    _advertise(pool, "SCHEDD", address, [_schedd(number, now) for number in range(SCHEDDS)])
    batch = HOSTS_PER_BATCH * SLOTS_PER_HOST
    for first in range(0, SLOTS, batch):
        _advertise(pool, "STARTD", address, [_slot(number, now) for number in range(first, first + batch)])
    wait_for(lambda: len(pool.run("condor_status", "-af", "Cpus").stdout.split()) == SLOTS, "all the ads", 300)


def _advertise(pool: Pool, kind: str, address: str, ads: list[dict[str, object]]) -> None:
    ads = [{**ad, "MyAddress": address} for ad in ads]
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
        "SlotID": 1,
        "OpSys": "LINUX",
        "Arch": "X86_64",
        "Cpus": 1,
        "TotalSlotCpus": 1 if place else SLOTS_PER_HOST,
        "TotalCpus": SLOTS_PER_HOST,
        "Start": Expression(f"NODE_IS_HEALTHY is true && {RETIRING_START}"),
        "RetiresAt": now + 86400 + 600 * host,
        "NODE_IS_HEALTHY": True,
        "EnteredCurrentState": now - 1800,
        "Memory": 2048,
        "LoadAvg": 1.0,
        "EnteredCurrentActivity": now - 1800,
        "State": "Claimed" if place else "Unclaimed",
        "Activity": "Busy" if place and not faulty else "Idle",
        "SlotType": "Dynamic" if place else "Partitionable",
        **({"DynamicSlot": True, "RemoteScheddName": f"ap{host % SCHEDDS}.example.org"} if place else {}),
        **({} if place else {"PartitionableSlot": True, "NumDynamicSlots": SLOTS_PER_HOST - 1}),
        **_verdict(now, *(("OrphanedClaim", "Forgotten") if faulty else ())),
    }


def _master(host: str, now: int) -> dict[str, object]:
    name, daemon = f"{host}.example.org", "STARTD" if host.startswith("ep") else "SCHEDD"
    return {"MyType": "DaemonMaster", "Name": name, "Machine": name, f"{daemon}_StartTime": now - 86400}


def _schedd(number: int, now: int) -> dict[str, object]:
    """Each fails on one host, whose idle slots then have to be looked up."""
    name = f"ap{number}.example.org"
    finding = {"Fault": "ClaimFailure", "Cause": "Dropped", "Host": f"ep{number}.example.org", "Since": now, "Jobs": 9}
    ad = {"MyType": "Scheduler", "Name": name, "Machine": name, "MedicFindings": [finding]}
    return {**ad, "TotalIdleJobs": 9, "TotalRunningJobs": SLOTS // SCHEDDS, **_verdict(now, "ClaimFailure", "Dropped")}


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
    of_pass = {"MedicCheckedAt": now, "MedicVersion": __version__, "MedicHealing": "Off"}
    return {"MedicStatus": status, **of_pass, **(details if fault else {})}
