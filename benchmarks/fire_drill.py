"""Faults made at random in a busy pool with healing on: `python -m benchmarks.fire_drill [MINUTES [SEED]]`.

A second pool gets one fault of each healable kind and no hooks, to show what HTCondor does alone.
"""

import contextlib
import copy
import os
import random
import re
import statistics
import sys
import threading
import time
from dataclasses import dataclass

from htcondor_medic.lab import faults, release
from htcondor_medic.lab.interrupts import run_within
from htcondor_medic.lab.pool import Pool, wait_for
from tests.accounts import ALICE, BOB, make_accounts
from tests.pool.harness import await_hooks, install, journal

TIMERS = "MEDIC_PERIOD = 10\nMEDIC_GRACE = 20\nMEDIC_HEAL_AFTER = 20\nMachineMaxVacateTime = 10\nNUM_CPUS = 24\n"
HEALING = "MEDIC_HEAL = SAFE\nMEDIC_HEAL_LIMIT = 1000\n"
HEALABLE = ("forgotten claim", "ghost job's slot", "stuck removal")
KINDS = (*HEALABLE, "refused claim")
HEALTHY_AT_ONCE = 10
FOUND_WITHIN = 120


@dataclass
class Made:
    kind: str
    at: float
    job: str = ""
    claim: str = ""
    found: float = 0
    recovered: float = 0


def make(pool, kind):
    if kind == "forgotten claim":  # by a schedd of its own, since killing the other would be harm of our making
        other = copy.copy(pool)
        other.environment = {**pool.environment, "_CONDOR_SPOOL": str(pool.folder / "spool/doomed")}
        other.environment["_CONDOR_SCHEDD_NAME"] = "doomed@pool"
        wait_for(lambda: other.run("condor_q", "-allusers", check=False).returncode == 0, "that schedd to be back")
        (name,) = faults.idle_claims(other)
        (slot,) = wait_for(lambda: pool.slots(f'Name == "{name}" && RemoteScheddName == "doomed@pool"'), "the claim")
        os.kill(min(pid for pid, line in pool.processes().items() if "doomed" in line and "-local-name" in line), 9)
        return Made(kind, time.monotonic(), claim=slot["PublicClaimId"])
    if kind == "ghost job's slot":
        job = faults.ghost_job(pool)
        made = Made(kind, time.monotonic(), job, pool.job(job)["PublicClaimId"])
        # Until the collector has heard of the claim, its absence there would pass for recovery.
        wait_for(lambda: pool.slots(f'PublicClaimId == "{made.claim}" && Activity == "Idle"'), "the idle claim")
        return made
    last = "priority = -1"  # or it would take the one partitionable slot in each cycle, and its owner's others wait
    (job,) = faults.stuck_removals(pool) if kind == "stuck removal" else faults.refused_jobs(pool, description=last)
    return Made(kind, time.monotonic(), job)


def watch(pool, made, false):
    """One look at the pool: notes what is found and what has recovered, and any finding that we did not cause."""
    now, jobs, slots = time.monotonic(), pool.jobs(f'Owner == "{ALICE}" || MedicFault isnt undefined'), pool.slots()
    jobs = {f"{ad['ClusterId']}.{ad['ProcId']}": ad for ad in jobs}
    claims = {ad["PublicClaimId"]: ad for ad in slots if "PublicClaimId" in ad}
    for fault in [fault for fault in made if not fault.recovered]:
        ad = claims.get(fault.claim) if fault.claim else jobs.get(fault.job)
        wanted = "OrphanedClaim" if fault.claim else "StuckRemoval" if fault.kind in HEALABLE else "ClaimFailure"
        if ad and wanted in ad.get("MedicFaults", ()):
            fault.found = fault.found or now
        if not ad:
            fault.recovered = now
            print(
                f"{fault.kind}: over after {now - fault.at:.0f} s, {'' if fault.found else 'not '}found",
                file=sys.stderr,
            )
    ours = {name for fault in made for name in (fault.job, fault.claim)}
    false.update(
        f"{ad['MedicFault']} on job {job}" for job, ad in jobs.items() if "MedicFault" in ad and job not in ours
    )
    orphans = (ad for claim, ad in claims.items() if "OrphanedClaim" in ad.get("MedicFaults", ()) and claim not in ours)
    false.update(f"OrphanedClaim on {ad['Name']}" for ad in orphans)


def finish_by_hand(pool, fault):
    """Does what the advice tells an admin to, where healing does not."""
    if fault.kind == "refused claim" and fault.found and not fault.recovered:
        pool.run("condor_rm", fault.job, check=False)
    if fault.kind == "ghost job's slot" and fault.recovered and pool.job(fault.job):
        pool.run("condor_rm", fault.job)
        pool.run("condor_rm", "-forcex", fault.job, check=False)


def keep_busy(pool, chance, stop, submitted):
    kinds = ("", "", "keep_claim_idle = 45", "should_transfer_files = yes\ntransfer_input_files = /etc/passwd")
    while not stop.wait(0.5):
        if len(pool.jobs(f'Owner == "{BOB}"')) < HEALTHY_AT_ONCE:
            description = f"arguments = {chance.choice((0, 1, 5, 20, 60))}\nlog = healthy.log\n{chance.choice(kinds)}"
            submitted += pool.submit(description, count=chance.randint(1, 3), user=BOB)


def harmed(pool, submitted):
    """The healthy jobs that did not start once and end well, with no other event of note."""
    events = {job: [] for job in submitted}
    for kind, cluster, proc in re.findall(r"(?m)^(\d{3}) \((\d+)\.(\d+)\.", (pool.work / "healthy.log").read_text()):
        if kind not in ("006", "040"):
            events[f"{int(cluster)}.{int(proc)}"].append(kind)
    return {job: seen for job, seen in events.items() if seen != ["000", "001", "005"]}


@contextlib.contextmanager
def two_pools():
    """The pool that gets the hooks, and the control."""
    condor, config = release.debian(), TIMERS + HEALING + faults.REFUSING
    with Pool(condor, config, user=ALICE) as pool, Pool(condor, config, user=ALICE) as control:
        yield pool, control


def start(pool, hooks):
    pool.add_schedd("doomed")
    if hooks:
        install(pool)
    pool.start()
    wait_for(lambda: pool.schedd('Name == "doomed@pool"'), "the second schedd")
    if hooks:
        await_hooks(pool)


@contextlib.contextmanager
def healthy_load(pool, seed):
    """Gives the list of the healthy jobs, which grows until the end of the `with`."""
    submitted, stop = [], threading.Event()
    load = threading.Thread(target=keep_busy, args=(pool, random.Random(seed), stop, submitted), daemon=True)
    load.start()
    try:
        yield submitted
    finally:
        stop.set()
        load.join()


def drill(pool, control, minutes, seed):
    chance, made, false = random.Random(seed), [], set()
    start(pool, hooks=True)
    start(control, hooks=False)
    alone = [make(control, kind) for kind in HEALABLE]
    with healthy_load(pool, seed) as submitted:
        end, due = time.monotonic() + 60 * minutes, 0
        while (now := time.monotonic()) < end or (now < end + 240 and not all(fault.recovered for fault in made)):
            if due <= now < end:
                busy = {fault.kind for fault in made if not fault.recovered} & {"refused claim"}
                made.append(make(pool, chance.choice([kind for kind in KINDS if kind not in busy])))
                print(f"{(now - end) / 60 + minutes:5.1f} min: {made[-1].kind}", file=sys.stderr)
                due = now + chance.uniform(10, 45)
            watch(pool, made, false)
            watch(control, alone, set())
            for fault in made:
                finish_by_hand(pool, fault)
            time.sleep(1)
    wait_for(lambda: not pool.jobs(f'Owner == "{BOB}"'), "the healthy jobs to end", 300)
    # The doomed schedd really is killed again and again, so DaemonCrash is true of it.
    expected = {"OrphanedClaim", "GhostJob", "StuckRemoval", "ClaimFailure", "DaemonCrash"}
    false.update(entry["text"] for entry in journal(pool, "opened") if entry["fault"] not in expected)
    actions = journal(pool, "intent")
    return tell(made, alone, false, harmed(pool, submitted), len(submitted), len(actions))


def tell(made, alone, false, harm, jobs, actions):
    def spread(seconds):
        return f"{statistics.median(seconds):.0f} s (at most {max(seconds):.0f} s)" if seconds else "-"

    print("| Fault | Made | Found | Healed | Found after | Recovered after | HTCondor alone |\n" + "|---" * 7 + "|")
    for kind in KINDS:
        these = [fault for fault in made if fault.kind == kind]
        found = [fault.found - fault.at for fault in these if fault.found]
        healed = [fault.recovered - fault.at for fault in these if fault.found and fault.recovered and kind in HEALABLE]
        left = "-"
        for fault in (fault for fault in alone if fault.kind == kind):
            waited = ((fault.recovered or time.monotonic()) - fault.at) / 60
            left = f"{waited:.0f} min" if fault.recovered else f"not within {waited:.0f} min"
        print(f"| {kind} | {len(these)} | {len(found)} | {len(healed)} | {spread(found)} | {spread(healed)} | {left} |")
    print(f"\nActions: {actions}. False findings: {len(false)}. Healthy jobs: {jobs:,}; evicted or lost: {len(harm)}.")
    for wrong in (*sorted(false), *harm.items()):
        print(f"  {wrong}")
    return all(0 < fault.found - fault.at < FOUND_WITHIN for fault in made) and not false and not harm


if __name__ == "__main__":
    make_accounts()
    minutes, seed = map(float, (*sys.argv[1:], *("20", "1")[len(sys.argv) - 1 :]))
    try:
        run_within(two_pools, lambda pools: sys.exit(not drill(*pools, minutes, seed)))
    except KeyboardInterrupt:
        sys.exit("Interrupted. The pools are gone.")
