"""What admins do in the calm drill."""

import time

from benchmarks.calm.events import by_admin


def restart(site, name, daemon, *options):
    """A master is restarted with all of its daemons. `daemon` is the one to wait for."""
    host = site[name]
    old = host.pid(daemon)
    query = ("condor_status", f"-{daemon}", "-af", "MyAddress")
    with site.stopping(host):
        host.run("condor_restart", *options)
        site.wait_for(lambda: old not in host.processes(), f"the {daemon} on {name} to end")
        host.pid(daemon)
        site.wait_for(lambda: host.ip in host.run(*query, check=False).stdout, f"the {daemon} on {name} to be back")


def restart_schedd(site, *options):
    """A schedd forgets any claim that is between two jobs as it stops. That is a real fault, so the admin ends it."""
    ap = site["ap2"]
    with site.schedd_to_itself("ap2"):
        restart(site, "ap2", "schedd", *options)
        back = int(time.time())
        site.wait_for(lambda: not ap.run("condor_q", check=False).returncode, "the schedd to answer")
        in_use = ap.run("condor_q", "-allusers", "-af", "RemoteHost").stdout.split()
    idle = f'State == "Claimed" && Activity == "Idle" && RemoteScheddName == "{ap.name}"'
    for slot in ap.slots(f"{idle} && EnteredCurrentActivity <= {back}"):
        if slot["Name"] not in in_use:
            site.forgotten_claims.append(slot["Name"])
            host = site[slot["Machine"].partition(".")[0]]
            host.run("condor_vacate", "-pool", slot["MyAddress"], "-name", slot["Name"], check=False)


def disturbed_execute_point(chance):
    return chance.choice(("ep2", "ep3"))


@by_admin
def startd_restart(site, chance):
    """A startd is restarted, fast or gracefully"""
    restart(site, disturbed_execute_point(chance), "startd", chance.choice(("-fast", "-graceful")), "-daemon", "startd")


@by_admin
def execute_point_restart(site, chance):
    """An execute point's master is restarted, with all of its daemons"""
    restart(site, disturbed_execute_point(chance), "startd", "-fast")


@by_admin
def schedd_restart(site, chance):
    """A schedd is restarted, and reconnects to its jobs"""
    restart_schedd(site, "-daemon", "schedd")


@by_admin
def central_manager_restart(site, chance):
    """The collector or the negotiator is restarted"""
    daemon = chance.choice(("collector", "negotiator"))
    restart(site, "cm", daemon, "-daemon", daemon)


@by_admin
def reconfig(site, chance):
    """Every host reads its configuration again"""
    for host in site.network.hosts.values():
        host.reconfig()


@by_admin
def drain(site, chance):
    """An execute point is drained, and the drain is cancelled after a while"""
    host = site[disturbed_execute_point(chance)]
    site.wait_for(host.own_slots, "the collector to know the host")
    host.run("condor_drain", chance.choice(("-graceful", "-quick", "-fast")), host.name)
    site.sleep(chance.uniform(5, 35))
    host.run("condor_drain", "-cancel", host.name)


@by_admin
def vacate(site, chance):
    """Every job on an execute point is vacated"""
    site[disturbed_execute_point(chance)].run("condor_vacate", chance.choice(("-graceful", "-fast")))


@by_admin
def access_point_restart(site, chance):
    """An access point's master is restarted, with all of its daemons"""
    restart_schedd(site, "-fast")


@by_admin
def peaceful_restart(site, chance):
    """A startd is restarted once its jobs have ended"""
    restart(site, "ep3", "startd", "-peaceful", "-daemon", "startd")


@by_admin
def startd_off(site, chance):
    """A startd is turned off for a while"""
    host = site[disturbed_execute_point(chance)]
    old = host.pid("startd")
    with site.stopping(host):
        host.run("condor_off", "-daemon", "startd")
        site.wait_for(lambda: old not in host.processes(), "the startd to end")
        site.sleep(chance.uniform(5, 35))
        host.run("condor_on", "-daemon", "startd")
        site.wait_for(host.own_slots, "the startd to be back")
