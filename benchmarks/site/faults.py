"""How the site drill makes and repairs each fault. They all run side by side, each on hosts that no other needs.

A fault that a hook finds is repaired as soon as the hook has opened its finding, since a finding with a short life is
the hardest to deliver. The exceptions are those that healing should end, and one that must outlast a pause in matching.
"""

import contextlib
import os
import signal

from benchmarks.site.record import Sign
from htcondor_medic.lab.faults import kill_schedd
from tests.pool import outages
from tests.pool.harness import stopped
from tests.pool.network import resets
from tests.site import policy

BLACK_HOLE = "A node fails every job"
ORPHAN = "A schedd forgets a claim"
STUCK_REMOVAL = "A removed job's shadow hangs"
FIREWALL = "A firewall blocks a node with free cores"
WITHOUT_JOBS = ("ap-spool", "ap-hung")
"""The access points that never have a job."""

_RESERVED = ("walled", "full", "off", "disk", "hung", "crashing", "starter", "scratch", "unheard")
_MISCONFIGURED = ("typo", "shrunk")
_WRAPPER = '#!/bin/sh\n[ -e "$0.broken" ] && exit 127\nexec "$@"\n'
_PATIENCE, _PAUSE_IN_MATCHING = 600, 240


def add_hosts(site):
    for name in ("ap-killed", "ap-refusing", *WITHOUT_JOBS):
        site.access_point(name)
    for name in _RESERVED:
        site.machine(name, policy.reserved(name))
    hole = site.machine("hole", policy.general(cores=4, gigabytes=8))
    hole.configure("20-wrapper", f"USER_JOB_WRAPPER = {hole.write('wrapper', _WRAPPER, 0o755)}")
    site["starter"].configure("20-wrapper", "USER_JOB_WRAPPER = $(LOCAL_DIR)/wrapper")
    site["ep3"].configure("20-health", "MEDIC_NODE_HEALTHY = NodeIsHealthy")
    site["ap-refusing"].configure("20-security", "SEC_ENABLE_MATCH_PASSWORD_AUTHENTICATION = false")
    for host, directory in (("ap-spool", "spool"), ("disk", "execute"), ("scratch", "execute")):
        outages.small_disk(site[host], directory)
    site.access_point("ap-busy", "FILESYSTEM_DOMAIN = shared.example.org")
    for name in _MISCONFIGURED:
        site.machine(name, policy.reserved(name))


def black_hole(site, record, work):
    hole = site["hole"]
    record.wait(lambda: sum(job.has_ended_well and hole.name in job.hosts for job in work.histories().values()) >= 3)
    broken = hole.write("wrapper.broken", "")
    incident = record.made(BLACK_HOLE, Sign("BlackHole", "hole", "JobsExitAtOnce"))
    record.await_opening(incident, "ap", _PATIENCE)
    record.mending(incident)
    broken.unlink()


def stuck_removal(site, record, _work):
    ap = site["ap"]
    (job,) = _running(record, ap, site["ep1"])
    wait = int(ap.run("condor_status", site["ep1"].name, "-af", "MachineMaxVacateTime").stdout.split()[0])
    os.kill(ap.shadow(job), signal.SIGSTOP)
    ap.run("condor_rm", job, user=ap.user)
    incident = record.made(STUCK_REMOVAL, Sign("StuckRemoval", "ap", "ShadowHung"), wait=wait)
    record.await_healing(incident, lambda: ap.job(job))


def ghost_job(site, record, _work):
    ap, ep = site["ap"], site["ep1"]
    (job,) = _running(record, ap, ep)
    shadow, starter = ap.shadow(job), ep.starter(f"{ap.name}#{job}")
    os.kill(shadow, signal.SIGSTOP)
    os.kill(starter, signal.SIGKILL)
    incident = record.made(
        "A job runs on no slot", Sign("GhostJob", "ap", "ShadowHung"), Sign("OrphanedClaim", "ep1", "GhostJob")
    )
    record.await_opening(incident, "ap")
    record.mending(incident)
    os.kill(shadow, signal.SIGKILL)


def killed_schedd(site, record, _work):
    """Makes two faults: the schedd forgets an idle claim, and a firewall keeps it from its jobs on a full node."""
    ap, ep, full = site["ap-killed"], site["ep4"], site["full"]
    (short,) = ap.submit("arguments = 2\nkeep_claim_idle = 900\nrequest_memory = 128GB")
    _running(record, ap, full, count=2)
    record.wait(lambda: not ap.job(short))
    ap.run("condor_rm", ap.submit("hold = true")[0])  # makes the schedd write that the short job has gone
    claims = ("condor_status", "-direct", ep.name, "-af", "RemoteScheddName")
    assert ap.name in ep.run(*claims).stdout
    full.firewall(_drops_new_connections(ap))
    orphan = record.made(ORPHAN, Sign("OrphanedClaim", "ep4", "Forgotten"))
    cut_off = record.made("A firewall cuts off all jobs of a full node", Sign("LostStarter", "full", "CutOff"))
    kill_schedd(ap)
    record.await_healing(orphan, lambda: ap.name in ep.run(*claims).stdout)
    record.await_announcement(cut_off, _PATIENCE / 2)
    record.mending(cut_off)
    full.firewall()


def firewall_and_hung_negotiator(site, record, _work):
    """The firewall stays while nothing is matched, when its finding must not clear."""
    walled = site["walled"]
    walled.firewall(_drops_new_connections(site["ap"]))
    firewall = record.made(FIREWALL, Sign("ClaimFailure", "walled", "Dropped"))
    for _ in range(2):
        site["ap"].submit(_for(walled))
    record.await_announcement(firewall, _PATIENCE)
    # A black hole shows only while jobs are matched.
    record.wait(lambda: BLACK_HOLE in record.incidents and record.incidents[BLACK_HOLE].is_over)
    with stopped(site["cm"].pid("negotiator")):
        stall = record.made("The negotiator hangs", Sign("MatchmakingStalled", "cm", "NoCycle"))
        record.pause(_PAUSE_IN_MATCHING)
        record.await_announcement(stall, _PAUSE_IN_MATCHING)
        record.mending(stall)
    record.mending(firewall)
    walled.firewall()


def power_cut(site, record, _work):
    host = site["off"]
    _running(record, site["ap"], host, count=2)
    outages.power_off(host)
    incident = record.made(
        "A node with jobs loses power", Sign("HostGone", "off", "Unreachable"), Sign("LostStarter", "off", "CutOff")
    )
    record.await_announcement(incident)
    record.mending(incident)
    outages.power_on(host)


def hung_schedd(site, record, _work):
    with stopped(site["ap-hung"].pid("schedd")):
        _until_announced(record, "A schedd hangs", Sign("ScheddUnresponsive", "ap-hung"))


def hung_startd(site, record, _work):
    with stopped(site["hung"].pid("startd")):
        _until_announced(record, "A startd hangs", Sign("DaemonDown", "hung", "Hung"))


def crashing_startd(site, record, _work):
    host = site["crashing"]
    for _ in range(3):
        killed = host.pid("startd")
        os.kill(killed, signal.SIGKILL)
        record.wait(lambda killed=killed: host.pid("startd") != killed)
    record.mending(record.made("A startd is killed three times", Sign("DaemonCrash", "crashing", "Killed")))


def full_spool(site, record, _work):
    with outages.filled(site["ap-spool"], "spool", leave=0.04):
        _until_opened(record, "SPOOL fills under a schedd with no jobs", Sign("DiskFull", "ap-spool", "Spool"))


def full_execute(site, record, _work):
    with outages.filled(site["disk"], "execute", leave=0):
        _until_opened(record, "EXECUTE is full", Sign("DiskFull", "disk", "Execute"))


def failed_health_check(site, record, _work):
    with _configured(site["ep3"], "NodeIsHealthy = false"):
        _until_opened(record, "The site's health check fails", Sign("NodeUnhealthy", "ep3", "SiteCheck"))


def deleted_lock(site, record, _work):
    lock = site["ep2"].folder / "lock/InstanceLock"
    moved = lock.rename(site["ep2"].folder / "moved-lock")
    _until_opened(record, "A master's lock file is taken away", Sign("InstanceLock", "ep2", "Deleted"))
    moved.rename(lock)


def dying_starter(site, record, _work):
    site["ap"].submit(_for(site["starter"]))
    signs = Sign("LostStarter", "starter", explained_by="BlackHole"), Sign("BlackHole", "starter", "StarterDies")
    _until_opened(record, "USER_JOB_WRAPPER is missing", *signs, on="ap")
    site["starter"].write("wrapper", _WRAPPER, 0o755)


def read_only_execute(site, record, _work):
    host = site["scratch"]
    host.run("mount", "-o", "remount,ro", host.folder / "execute")
    site["ap"].submit(f"{_for(host)}\nrequest_disk = 1024")
    # The starter of 23.9 exits without telling the shadow why.
    fault, cause = ("LostStarter", "Vanished") if site.version == "23" else ("ShadowException", "ScratchDir")
    signs = Sign(fault, "scratch", cause, explained_by="BlackHole"), Sign("BlackHole", "scratch", "ScratchDir")
    _until_opened(record, "EXECUTE is read-only", *signs, on="ap")
    host.run("mount", "-o", "remount,rw", host.folder / "execute")


def refused_negotiator(site, record, _work):
    ap = site["ap-refusing"]
    with _configured(ap, "DENY_NEGOTIATOR = *"):
        ap.submit()
        stalled = Sign("MatchmakingStalled", "ap-refusing", "NegotiationFails")
        _until_opened(
            record, "A schedd refuses the negotiator", Sign("AuthFailure", "ap-refusing", "NotAllowed"), stalled
        )


def unheard_startd(site, record, _work):
    site["cm"].firewall(resets(site["unheard"]))
    sign = Sign("CollectorUnreachable", "cm", "Down")
    _until_opened(record, "A startd cannot reach the collector", sign, Sign("HostGone", "unheard"), on="unheard")
    site["cm"].firewall()


def mistakes_in_settings(site, record, _work):
    """The first is never read by the daemons. A hook that cannot read its configuration keeps no journal."""
    host = site["typo"]
    host.configure("70-fault", "this is a typo")
    _until_announced(record, "A configuration file does not parse", Sign("Misconfigured", "typo", "ConfigError"))
    with _configured(host, "START = $(SITE_START) && NodeIsHelthy"):
        _until_opened(record, "START has a misspelt name", Sign("Misconfigured", "typo", "StartUndefined"))


def shrunk_node(site, record, _work):
    """The node comes back with half its cores, and then with the wrong UID_DOMAIN."""
    host = site["shrunk"]
    record.wait(lambda: host.name in (site["cm"].folder / "log/medic/watcher/state.jsonl").read_text())
    host.configure("70-fault", "NUM_CPUS = 1")
    host.run("condor_restart", "-daemon", "startd")
    _until_announced(record, "A node comes back with half its cores", Sign("NodeUnhealthy", "shrunk", "Shrunk"))
    with _configured(host, "FILESYSTEM_DOMAIN = shared.example.org\nUID_DOMAIN = wn.example.org"):
        host.run("condor_restart", "-daemon", "startd")
        sign = Sign("Misconfigured", "shrunk", "UidDomain")
        _until_opened(record, "A node runs jobs as nobody on a shared file system", sign, on="ap-busy")


def loop_of_edits(site, record, _work):
    ap = site["ap-busy"]
    ap.submit("hold = true", count=100)
    record.pause(70)  # until a pass has seen the log with these jobs
    incident = record.made("A loop of edits fills job_queue.log", Sign("ScheddOverloaded", "ap-busy", "QueueLog"))
    for number in range(32):
        ap.run("condor_qedit", "1", "Progress", f'"{number:0100000}"', user=ap.user)
    record.await_opening(incident, "ap-busy", _PATIENCE)
    record.mending(incident)


ALL = (
    stuck_removal,
    black_hole,
    ghost_job,
    killed_schedd,
    firewall_and_hung_negotiator,
    crashing_startd,
    full_spool,
    full_execute,
    failed_health_check,
    deleted_lock,
    dying_starter,
    read_only_execute,
    refused_negotiator,
    unheard_startd,
    mistakes_in_settings,
    loop_of_edits,
    shrunk_node,
    power_cut,
    hung_schedd,
    hung_startd,
)
"""In the order in which they begin. The slowest is first. The last need the watcher to know their hosts."""


def _until_opened(record, title, sign, *also, on=None):
    incident = record.made(title, sign, *also)
    record.await_opening(incident, on or sign.host, _PATIENCE)
    record.mending(incident)


def _until_announced(record, title, sign):
    incident = record.made(title, sign)
    record.await_announcement(incident)
    record.mending(incident)


def _for(host):
    """Submit commands for a job that only this machine takes."""
    return f'requirements = TARGET.Machine == "{host.name}"\n+Project = "{host.name.partition(".")[0]}"'


def _running(record, ap, host, count=1):
    jobs = [ap.submit(_for(host))[0] for _ in range(count)]
    assert record.wait(lambda: all(ap.job(job)["JobStatus"] == 2 for job in jobs)), f"{jobs} did not start"
    for job in jobs:
        host.starter(f"{ap.name}#{job}")
    return jobs


def _drops_new_connections(peer):
    return f"ip saddr {peer.ip} tcp flags & (syn | ack) == syn drop"


@contextlib.contextmanager
def _configured(host, knobs):
    host.configure("70-fault", knobs)
    host.reconfig()
    yield
    host.configure("70-fault", "")
    host.reconfig()
