"""Outages and look-alikes that would hide the site drill's faults: `./dev drill outage [SEED] [--only WORD...]`.

Each outage is made in turn, in a random order, on a pool of several hosts. It must reach MEDIC_NOTIFY with the right
fault, cause and host, and be cleared once it is mended. Any other news is a false finding. The look-alikes
that would keep the calm drill's jobs from running are made here too.
"""

import argparse
import contextlib
import json
import os
import random
import signal
import sys
import time

from htcondor_medic.errors import TimedOut
from htcondor_medic.lab.interrupts import run_within
from htcondor_medic.lab.pool import wait_for
from tests.accounts import make_accounts
from tests.pool import other_sites, outages
from tests.pool.harness import empty_queue, install, stopped
from tests.pool.network import Network

PERIOD, GRACE, UPDATE = 5, 15, 10
TIMERS = f"MEDIC_PERIOD = {PERIOD}\nMEDIC_GRACE = {GRACE}\n" + "".join(
    f"{knob} = {UPDATE}\n"
    for knob in ("UPDATE_INTERVAL", "SCHEDD_INTERVAL", "MASTER_UPDATE_INTERVAL", "NEGOTIATOR_UPDATE_INTERVAL")
)
RACK = ("r7-1", "r7-2", "r7-3")
PILOTS = {"a1": "A", "b1": "B", "b2": "B", "b3": "B"}
"""They run only while an outage needs them."""
ALSO_TRUE = {"AuthFailure"}
"""The schedd that refuses the negotiator says so itself."""
OUTAGES = {}


def outage(fault, cause, *hosts):
    """Marks a context manager that makes the fault and mends it. The finding must name exactly these hosts."""

    def mark(make):
        OUTAGES[make.__doc__] = contextlib.contextmanager(make), (fault, cause, [f"{one}.example.org" for one in hosts])

    return mark


def look_alike(make):
    OUTAGES[make.__doc__] = contextlib.contextmanager(make), None


@contextlib.contextmanager
def job_waits(network, description=""):
    network["ap"].submit(description)
    wait_for(lambda: network["ap"].schedd("TotalIdleJobs > 0"), "the idle job")
    yield
    empty_queue(network["ap"])


@contextlib.contextmanager
def drained(network):
    machines = [network[name] for name in ("ep", *RACK)]
    for host in machines:
        host.run("condor_drain", host.name)
    yield
    for host in machines:
        host.run("condor_drain", "-cancel", host.name)


@contextlib.contextmanager
def configured(host, knobs, *restart):
    for text in (knobs, ""):
        host.configure("70-outage", text)
        host.reconfig()
        if restart:
            host.run("condor_restart", *restart)
        if text:
            yield


@outage("MatchmakingStalled", "NoNegotiator", "cm")
def _(network):
    """The negotiator is off while a job waits"""
    with job_waits(network, "requirements = false"):  # or it might start before the negotiator has exited
        network["cm"].run("condor_off", "-daemon", "negotiator")
        yield
        network["cm"].run("condor_on", "-daemon", "negotiator")


@outage("MatchmakingStalled", "NegotiationFails", "ap")
def _(network):
    """The schedd refuses the negotiator"""
    refusal = "DENY_NEGOTIATOR = *\nSEC_ENABLE_MATCH_PASSWORD_AUTHENTICATION = false"
    with configured(network["ap"], refusal, "-daemon", "schedd"):
        time.sleep(UPDATE)
        wait_for(lambda: not network["ap"].run("condor_q", check=False).returncode, "the schedd to be back")
        with job_waits(network):
            yield


@outage("MatchmakingStalled", "AllClosed", "cm")
def _(network):
    """Every machine is drained while a job waits"""
    with drained(network), job_waits(network):
        yield


@outage("DaemonDown", "Stopped", "cm")
def _(network):
    """The collector is stopped"""
    with stopped(network["cm"].pid("collector")):
        yield


@outage("DaemonDown", "NotRunning", "ep")
def _(network):
    """A startd's program is missing"""
    ep = network["ep"]
    with configured(ep, "STARTD = /nonexistent"):
        ep.run("condor_restart", "-daemon", "startd")
        yield
    ep.run("condor_on", "-daemon", "startd")


@outage("HostGone", "Unreachable", *RACK)
def _(network):
    """A rack loses power"""
    for name in RACK:
        outages.power_off(network[name])
    yield
    for name in RACK:
        outages.power_on(network[name])


@outage("HostGone", "CondorDown", "ep")
def _(network):
    """All of HTCondor is killed on a host"""
    network["ep"].kill()
    yield
    network["ep"].start()


@outage("NodeUnhealthy", "HealthExprs", "ep")
def _(network):
    """One of STARTD_HEALTH_EXPRS is false"""
    with configured(network["ep"], "STARTD_HEALTH_EXPRS = true, Memory < 0", "-daemon", "startd"):
        yield


@look_alike
def _(network):
    """A negotiation cycle lasts for minutes"""
    cm, doubling = network["cm"], "; ".join(f"e{at + 1} = e{at} + e{at}" for at in range(40))
    with configured(cm, f"NEGOTIATOR_PRE_JOB_RANK = [e0 = 1; {doubling}].e40"), job_waits(network):
        time.sleep(60)
        yield
        assert network["ap"].jobs("JobStatus == 1"), "the cycle was not long"
    os.kill(cm.pid("negotiator"), signal.SIGKILL)


@look_alike
def _(network):
    """Every machine is drained, and the job may flock"""
    with configured(network["ap"], "FLOCK_TO = $(CONDOR_HOST)"), drained(network), job_waits(network):
        yield


@look_alike
def _(network):
    """A machine goes to sleep"""
    host, cm = network[RACK[0]], network["cm"]
    ad = cm.run("condor_status", "-long", host.name).stdout.strip()
    outages.power_off(host)
    cm.run("condor_advertise", "UPDATE_STARTD_AD", "-", stdin=f"{ad}\nOffline = true\n")
    yield
    outages.power_on(host)


@contextlib.contextmanager
def job_flocks(network):
    with configured(network["ap"], f"FLOCK_TO = {network['far'].name}"):
        network["ap"].submit(other_sites.TO_FAR_POOL, count=3)
        yield
        empty_queue(network["ap"])


@contextlib.contextmanager
def pilots(network):
    for name in PILOTS:
        network[name].start()
    yield
    empty_queue(network["ap"])
    retire_pilots(network)


def retire_pilots(network):
    for name in PILOTS:
        network[name].run("condor_off", "-master", "-fast")
    wait_for(lambda: not any(network[name].processes() for name in PILOTS), "the pilots to retire", 120)


@outage("CollectorUnreachable", "Down", "far")
def _(network):
    """The collector of the pool that jobs flock to is down"""
    network["far"].kill()
    with job_flocks(network):
        yield
        network["far"].start()


@outage("MatchmakingStalled", "FlockingRefused", "far")
def _(network):
    """The pool that jobs flock to refuses the schedd"""
    with (
        configured(network["far"], f"DENY_ADVERTISE_SCHEDD = */{network['ap'].ip}", "-daemon", "collector"),
        job_flocks(network),
    ):
        yield


@outage("MatchmakingStalled", "FlockingFails", "far")
def _(network):
    """The pool that jobs flock to cannot connect to the access point"""
    network["ap"].firewall(f"{other_sites.new_connections_from(network['far'])} reject with tcp reset")
    network["far"].run("condor_restart", "-daemon", "negotiator")
    with job_flocks(network):
        yield
        network["ap"].firewall()


@outage("BlackHole", "Site", "b1", "b2", "b3")
def _(network):
    """The pilots of one site fail every job"""
    ap = network["ap"]
    for name in list(PILOTS)[1:]:
        other_sites.fail_every_job(network[name])
    with pilots(network):
        other_sites.start_well_then_spread(ap, "B", 100)
        yield
        for name in list(PILOTS)[1:]:
            network[name].write("wrapper", '#!/bin/sh\nexec "$@"\n', 0o755)
        ap.submit(other_sites.at_sites("B") + "arguments = 0")
        wait_for(lambda: not ap.jobs('DESIRED_Sites == "B"'), "a job to run well there", 300)


@outage("ClaimFailure", "BrokerFailed", "b1", "b2", "b3")
def _(network):
    """The pilots of one site cannot connect to the access point"""
    ap, nodes = network["ap"], [network[name] for name in list(PILOTS)[1:]]
    with pilots(network):
        ap.firewall(f"{other_sites.new_connections_from(*nodes)} reject with tcp reset")
        for node in nodes:
            ap.submit(other_sites.at_sites("B") + other_sites.on_node(node))
        yield
        ap.firewall()


@outage("MatchmakingStalled", "RouterCannotSubmit", "ap")
def _(network):
    """The schedd refuses the job router's copies"""
    knobs = (
        "DAEMON_LIST = $(DAEMON_LIST) JOB_ROUTER\nJOB_ROUTER_ROUTE_NAMES = All\n"
        "JOB_ROUTER_ROUTE_All @=end\nUNIVERSE VANILLA\nREQUIREMENTS true\n@end\n"
        "SUBMIT_REQUIREMENT_NAMES = Own\nSUBMIT_REQUIREMENT_Own = RoutedBy is undefined"
    )
    with configured(network["ap"], knobs):
        network["ap"].submit("requirements = false")
        yield
        empty_queue(network["ap"])


@outage("GridResourceDown", "Unavailable", "far")
def _(network):
    """A grid job's site has no schedd"""
    far = network["far"].name
    with configured(network["ap"], f"GRIDMANAGER_RESOURCE_PROBE_INTERVAL = {UPDATE}"):
        network["ap"].submit(f"universe = grid\ngrid_resource = condor {far} {far}")
        yield
        empty_queue(network["ap"])


def add_standby(network):
    """An access point whose high-availability schedd waits for a lock that is never free."""
    standby = network.access_point("standby", hooks=False)
    locks = standby.folder / "work"
    standby.configure("20-standby", f"DAEMON_LIST = MASTER\nMASTER_HA_LIST = SCHEDD\nHA_LOCK_URL = file:{locks}")
    os.utime(standby.write("work/SCHEDD.lock", ""), (time.time() + 86400,) * 2)


def start(network):
    cm = network.central_manager()
    outages.keep_notifications(cm)
    install(cm)
    network.access_point()
    network.execute_point("ep", hooks=True)
    for name in RACK:
        network.execute_point(name, 'Rack = "7"\nSTARTD_ATTRS = Rack')
    add_standby(network)
    own = list(network.hosts.values())[1:]
    network.central_manager("far")
    network.execute_point("far-ep", other_sites.FAR_MACHINE, manager="far")
    for name, site in PILOTS.items():
        other_sites.add_pilot(network, name, site, "NUM_CPUS = 1")
    network.start()
    retire_pilots(network)
    outages.await_watcher(cm, *own)


def drill(network, seed, only):
    start(network)
    chance, expected, rows = random.Random(seed), [], []
    names = [name for name in OUTAGES if not only or any(word in name for word in only)]
    for name in chance.sample(names, len(names)):
        make, wanted = OUTAGES[name]
        print(f"{time.strftime('%T')} {name}", file=sys.stderr)
        began = time.time()
        with make(network):
            found = (
                delay(network, "new", wanted, began, began) if wanted else time.sleep(2 * UPDATE + GRACE + 3 * PERIOD)
            )
            is_cleared_early, mended = has_news(network, "cleared", wanted, began), time.time()
        if wanted:
            cleared = found and not is_cleared_early and delay(network, "cleared", wanted, began, mended)
            rows.append((name, wanted, found, cleared))
            expected.append((wanted, began, mended))
        time.sleep(2 * UPDATE)
    print("| Outage | Finding | Announced after | Cleared after |\n|---|---|---|---|")
    for name, (fault, cause, _), *delays in rows:
        print(f"| {name} | {fault} ({cause}) | {' | '.join(f'{one:.0f} s' if one else 'never' for one in delays)} |")
    false = [
        f"  {time.strftime('%T', time.localtime(at))} {json.dumps(key(finding))} {finding['reason']}"
        for at, finding in findings(network, "new", 0)
        if finding["fault"] not in ALSO_TRUE
        and not any(key(finding) == wanted and began - 1 <= at <= mended for wanted, began, mended in expected)
    ]
    print(f"\nLook-alikes: {len(names) - len(rows)}, and a standby schedd.", end="")
    print(f"\nFalse findings: {len(false)}.", *false, sep="\n")
    return all(cleared for *_, cleared in rows) and not false


def findings(network, event, since):
    messages = outages.notifications(network["cm"], since)
    return [(one["time"], finding) for one in messages if one["event"] == event for finding in one["findings"]]


def key(finding):
    return finding["fault"], finding["cause"], finding["hosts"]


def has_news(network, event, wanted, began):
    return any(key(one) == wanted for _, one in findings(network, event, began))


def delay(network, event, wanted, began, since):
    """A message has the time at which its pass began, which may be before `since`."""
    with contextlib.suppress(TimedOut):
        wait_for(lambda: has_news(network, event, wanted, began), "the news", 150)
        return time.time() - since
    return None


if __name__ == "__main__":
    make_accounts()
    parser = argparse.ArgumentParser(prog="python -m benchmarks.outage_drill", description=__doc__)
    parser.add_argument("seed", nargs="?", type=int, default=1)
    parser.add_argument("--only", nargs="+", metavar="WORD", help="make only those whose description has one of these")
    options = parser.parse_args()
    try:
        run_within(lambda: Network(TIMERS), lambda network: sys.exit(not drill(network, options.seed, options.only)))
    except KeyboardInterrupt:
        sys.exit("Interrupted. The pool is gone.")
