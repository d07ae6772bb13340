"""A node breaks under a long queue of two owners: `python -m benchmarks.black_hole_drill [defaults]`.

The same happens in a second pool that has no hooks. With `defaults`, one pool runs at our default timers and
HTCondor's, until the node is closed.
"""

import contextlib
import sys
import time

from htcondor_medic.faults.black_hole.on_host import run_of
from htcondor_medic.lab.interrupts import run_within
from htcondor_medic.lab.pool import wait_for
from htcondor_medic.logs.history_file import recent_jobs
from tests.accounts import ALICE, BOB, make_accounts
from tests.pool.harness import install, journal
from tests.pool.network import Network

PERIOD, PERIODS = 10, 60
TIMERS = f"MEDIC_PERIOD = {PERIOD}\nMEDIC_GRACE = {2 * PERIOD}\nMEDIC_HEAL_AFTER = {5 * PERIOD}\n"
DEFAULTS = """
MEDIC_PERIOD = 60
MEDIC_GRACE = 60
UPDATE_INTERVAL = 300
SCHEDD_INTERVAL = 300
SCHEDD_MIN_INTERVAL = 5
SCHEDD_SEND_RESCHEDULE = true
NEGOTIATOR_INTERVAL = 60
NEGOTIATOR_CYCLE_DELAY = 20
NEGOTIATOR_MIN_INTERVAL = 5
"""
WRAPPER = '#!/bin/sh\n[ -e "$0.broken" ] && sleep 2 && exit 127\nexec "$@"\n'


@contextlib.contextmanager
def pools(timers, *with_hooks):
    with contextlib.ExitStack() as stack:
        networks = [stack.enter_context(Network(f"{timers}MEDIC_HEAL = BlackHole\n")) for _ in with_hooks]
        yield [build(network, hooks) for network, hooks in zip(networks, with_hooks)]


def build(network, hooks):
    cm = network.central_manager()
    network.access_point(hooks=hooks)
    network.execute_point("good", slots(12), hooks=hooks)
    bad = network.execute_point("bad", slots(4), hooks=hooks)
    bad.configure("60-wrapper", f"USER_JOB_WRAPPER = {bad.write('wrapper', WRAPPER, 0o755)}")
    if hooks:
        install(cm)
        install(bad, "--quarantine")
    return network


def slots(count):
    """Each owner has half of them. Otherwise the first to come would keep a whole node for CLAIM_WORKLIFE."""
    static = f"NUM_CPUS = {count}\nNUM_SLOTS_TYPE_1 = {count}\nSLOT_TYPE_1 = cpus=1\nSLOT_TYPE_1_PARTITIONABLE = false"
    return f'{static}\nSTART = TARGET.Owner == (SlotID % 2 == 0 ? "{ALICE}" : "{BOB}")'


def break_node(network):
    """Gives the time. Jobs last 20 to 39 s, and the node has run some well before it breaks."""
    network.start()
    for user in (ALICE, BOB):
        network["ap"].submit("arguments = $RANDOM_INTEGER(20,39)", count=1500, user=user)
    wait_for(lambda: len({run.owner for run in runs(network) if run.well}) == 2, "jobs to run well on the node", 600)
    network["bad"].write("wrapper.broken", "")
    return time.time()


def runs(network):
    wanted = ("User", "CompletionDate", "RemoteWallClockTime", "JobPid", "ExitCode")
    return [run_of(ad) for ad in recent_jobs(network["bad"].folder / "log/startd_history", wanted, 1 << 30).ads]


def first(host, event):
    times = [entry["time"] for entry in journal(host, event) if entry["fault"] == "BlackHole"]
    return min(times, default=0)


def timeline(network):
    """Prints it, and gives when the node's finding opened and when the node was closed."""
    ap, bad, began = network["ap"], network["bad"], min(run.ended for run in runs(network) if run.failed)
    moments = {
        "the schedd's finding": first(ap, "opened"),
        "the node's finding": first(bad, "opened"),
        "the closing": first(bad, "intent"),
    }
    spans = (f"{what} {f'{at - began:.0f} s' if at else 'never'}" for what, at in moments.items())
    print(f"After the first failure: {'; '.join(spans)}.")
    return moments["the node's finding"], moments["the closing"]


def compare(networks):
    broke = [break_node(network) for network in networks]
    time.sleep(max(broke) + PERIODS * PERIOD - time.time())
    ours, alone = (
        [run.began for run in runs(network) if run.failed and run.began < at + PERIODS * PERIOD]
        for network, at in zip(networks, broke)
    )
    opened, closed = timeline(networks[0])
    late = [began for began in ours if began > opened + 3 * PERIOD]
    # A trial comes no sooner than 15 periods after the closing or the last trial.
    others = [began for before, began in zip([closed, *late], late) if began < before + 15 * PERIOD - 1]
    print(f"Jobs burned in {PERIODS} periods: {len(ours)}; with HTCondor alone: {len(alone)}.")
    print(f"Starts over three periods after its finding: {len(late) - len(others)} trials, {len(others)} others.")
    return bool(closed) and not others and 5 * len(ours) <= len(alone) and not journal(networks[0]["good"], "intent")


def at_defaults(networks):
    break_node(networks[0])
    wait_for(lambda: time.sleep(10) or first(networks[0]["bad"], "intent"), "the closing", 1800)
    return all(timeline(networks[0]))


def run(defaults=False):
    passed = []
    if defaults:
        run_within(lambda: pools(DEFAULTS, True), lambda networks: passed.append(at_defaults(networks)))
    else:
        run_within(lambda: pools(TIMERS, True, False), lambda networks: passed.append(compare(networks)))
    return passed == [True]


if __name__ == "__main__":
    make_accounts()
    sys.exit(not run(sys.argv[1:] == ["defaults"]))
