"""Short logs of each fault and each look-alike, written after the messages in HTCondor's source. Model-labelled."""

from typing import NamedTuple

EP = "<10.0.3.7:9618?addrs=10.0.3.7-9618&alias=ep7.example.org&noUDP&sock=startd_810_4c1e>"
AP = "<10.0.1.2:9618?addrs=10.0.1.2-9618&alias=ap.example.org&noUDP&sock=schedd_512_9a0b>"
HOST, SLOT = "ep7.example.org", "slot1@ep7.example.org"
KEY = "5e1fa93c07d2b864" + "c0ab47e19d3f6528" + "7b9e02d4a6c1f385" + "e83d5c7a1b04f96d"
CLAIM = f'{EP}#1740800000#4#[Encryption="YES";Integrity="YES";CryptoMethods="AES";]{KEY}'


class Case(NamedTuple):
    files: dict
    found: set
    """Each finding's fault, cause and host."""


def clock(second):
    return f"{10 + second // 3600}:{second // 60 % 60:02}:{second % 60:02}"


def at(second, *lines):
    return "".join(f"03/01/25 {clock(second)} {line}\n" for line in lines)


def event(kind, second, head, *body, job="12.0"):
    cluster, proc = map(int, job.split("."))
    lines = [f"{kind:03} ({cluster:03}.{proc:03}.000) 2025-03-01 {clock(second)} {head}", *(f"\t{x}" for x in body)]
    return "\n".join([*lines, "...\n"])


def executing(second, host=HOST, job="12.0"):
    return event(1, second, f"Job executing on host: <10.0.3.{host[2]}:9618>", f"SlotName: slot1@{host}", job=job)


def terminated(second, status=0, job="12.0"):
    return event(5, second, "Job terminated.", f"(1) Normal termination (return value {status})", job=job)


def exception(second, words=f"Error from {SLOT}: the image cannot be pulled"):
    return event(7, second, "Shadow exception!", words, "0  -  Run Bytes Sent By Job")


def disconnected(second):
    why = "Socket between submit and execute hosts closed unexpectedly"
    return event(22, second, "Job disconnected, attempting to reconnect", why, f"Trying to reconnect to {SLOT} {EP}")


def lost(second, why="Job not found at execution machine"):
    return event(24, second, "Job reconnection failed", why, f"Can not reconnect to {SLOT}, rescheduling job")


def unreachable(second, error="Connection refused (connect errno = 111)"):
    return at(
        second,
        f"attempt to connect to {EP} failed: {error}.",
        f"Failed to send REQUEST_CLAIM to startd {SLOT} {EP} for kim: SECMAN:2003:TCP connection to startd failed.",
        f"Match record ({SLOT} {EP} for kim, 12.0) deleted",
    )


def refused(second):
    return at(
        second,
        f"Request was NOT accepted for claim {SLOT} {EP} for kim 12.0",
        f"Match record ({SLOT} {EP} for kim, 12.0) deleted",
    )


def started(second):
    return at(second, f"Started shadow for job 12.0 on {SLOT} {EP} for kim, (shadow pid = 77)")


def banner(second, daemon):
    return at(second, f"** condor_{daemon} (CONDOR_{daemon.upper()}) STARTING UP")


def spawned(second):
    return at(second, 'Started DaemonCore process "/usr/sbin/condor_schedd", pid and pgroup = 600')


NO_UPDATE = "Failed to send update to collector cm.example.org."
LOCKED_OUT = 'ERROR "Can\'t get lock on "/var/lock/condor/InstanceLock"" at line 1403 in file master.cpp'
FETCH = f"$ condor_q\n\n-- Failed to fetch ads from: {AP} : ap.example.org\n"
ACCEPTED = f"(12.0) (77): Request to run on {SLOT} {EP} was ACCEPTED"

FAULTS = {
    "a reset claim": Case({"SchedLog": unreachable(0)}, {("ClaimFailure", "Reset", HOST)}),
    "a dropped claim": Case(
        {"SchedLog": unreachable(0, "timed out after 45 seconds")}, {("ClaimFailure", "Dropped", HOST)}
    ),
    "a claim refused again and again": Case(
        {"SchedLog": refused(0) + refused(60)}, {("ClaimFailure", "Refused", HOST)}
    ),
    "a claim that outlives its schedd": Case(
        {
            "StartLog": at(
                0,
                "slot1: State change: claim lease expired (condor_schedd gone?), evicting claim",
                "slot1: Changing state and activity: Claimed/Idle -> Preempting/Killing",
            )
        },
        {("OrphanedClaim", "ScheddUnreachable", None)},
    ),
    "a master locked out": Case(
        {"MasterLog": banner(0, "master") + at(0, LOCKED_OUT)}, {("InstanceLock", "Held", None)}
    ),
    "a lock that cannot be opened": Case(
        {
            "MasterLog": at(
                0,
                "ERROR \"can't safe_open_wrapper(/var/lock/condor/InstanceLock,O_WRONLY|O_CREAT|O_APPEND,0600)"
                ' - errno 13" at line 1390 in file master.cpp',
            )
        },
        {("InstanceLock", "Unopenable", None)},
    ),
    "a starter that vanishes": Case(
        {"job.log": executing(0) + disconnected(9) + lost(10)}, {("LostStarter", "Vanished", HOST)}
    ),
    "a lease that expires": Case(
        {"job.log": disconnected(0) + lost(2400, "Job disconnected too long: JobLeaseDuration (2400 seconds) expired")},
        {("LostStarter", "LeaseExpired", HOST)},
    ),
    "a starter's error": Case({"job.log": executing(0) + exception(1)}, {("ShadowException", "StarterError", HOST)}),
    "a black hole": Case(
        {
            "job.log": "".join(
                executing(9 * proc, job=f"12.{proc}") + terminated(9 * proc + 1, 127, f"12.{proc}") for proc in range(5)
            )
            + executing(50, "ep8.example.org", "12.9")
            + terminated(400, job="12.9")
        },
        {("BlackHole", "JobsExitAtOnce", HOST)},
    ),
    "a query that times out": Case(
        {"terminal": FETCH + "SECMAN:2007:Read failure during security negotiation.\n"},
        {("ScheddUnresponsive", "Unknown", "ap.example.org")},
    ),
    "a query that an older tool gives up on": Case(
        {"terminal": FETCH + "SECMAN:2007:Failed to end classad message.\n"},
        {("ScheddUnresponsive", "Unknown", "ap.example.org")},
    ),
    "a submit that times out": Case(
        {
            "terminal": "[kim@ap ~]$ condor_submit job.sub\nSubmitting job(s)\n"
            "ERROR: Failed to connect to local queue manager\nSECMAN:2007:Failed to end classad message.\n"
        },
        {("ScheddUnresponsive", "Unknown", None)},
    ),
    "a query that is refused": Case(
        {"terminal": FETCH + "AUTHENTICATE:1003:Failed to authenticate with any method\n"},
        {("AuthFailure", "RefusedByPeer", "ap.example.org")},
    ),
    "a schedd that the master kills": Case(
        {"MasterLog": spawned(0) + at(900, "The SCHEDD (pid 600) was killed because it was no longer responding")},
        {("ScheddUnresponsive", "KilledByMaster", None)},
    ),
    "a daemon's segfault": Case(
        {"MasterLog": spawned(0) + at(9, "The SCHEDD (pid 600) died due to signal 11 (Segmentation fault)")},
        {("DaemonCrash", "Signal", None)},
    ),
    "a stack dump": Case(
        {
            "SchedLog": started(0) + "Caught signal 6: si_code=0, si_pid=0, si_uid=0, si_addr=0x0\n"
            "Stack dump for process 600 at timestamp 1740823200 (2 frames)\n"
            "/lib64/libc.so.6(abort+0xd3)[0x7f00000287f3]\ncondor_schedd(_start+0x25)[0x5500000203f5]\n"
        },
        {("DaemonCrash", "Signal", None)},
    ),
    "an error with a line break in it": Case(
        {"SchedLog": started(0) + at(9, 'ERROR "write to spool failed, errno = 28\n" at line 90 in file qmgmt.cpp')},
        {("DaemonCrash", "Aborted", None)},
    ),
    "a peer that is not allowed": Case(
        {
            "CollectorLog": at(
                0,
                "PERMISSION DENIED to condor@pool from host 10.0.3.7 for command 0 (UPDATE_STARTD_AD), access level"
                " ADVERTISE_STARTD: reason: cached result for ADVERTISE_STARTD",
            )
        },
        {("AuthFailure", "NotAllowed", "10.0.3.7")},
    ),
    "updates that fail": Case(
        {"StartLog": banner(0, "startd") + at(300, NO_UPDATE)}, {("CollectorUnreachable", "Unknown", "cm.example.org")}
    ),
}

LOOK_ALIKES = {
    "one refusal in a race": {"SchedLog": refused(0) + started(20)},
    "a claim that is released": {
        "StartLog": at(
            0,
            "slot1: State change: received RELEASE_CLAIM command",
            "slot1: Changing state and activity: Claimed/Idle -> Preempting/Vacating",
        )
    },
    "an activation that is delayed": {
        "ShadowLog": at(0, ACCEPTED.replace("ACCEPTED", "DELAYED (previous job still being vacated)")) + at(5, ACCEPTED)
    },
    "a reconnect that succeeds": {
        "job.log": executing(0) + disconnected(9) + event(23, 12, f"Job reconnected to {SLOT}") + terminated(90)
    },
    "an eviction": {"job.log": executing(0) + event(4, 60, "Job was evicted.") + executing(90) + terminated(200)},
    "an error that holds its job": {
        "job.log": executing(0) + exception(1) + event(12, 1, "Job was held.", f"Error from {SLOT}: no such image")
    },
    "jobs that fail everywhere": {
        "job.log": "".join(
            executing(9 * proc, f"ep{7 + proc % 2}.example.org", f"12.{proc}")
            + terminated(9 * proc + 1, 1, f"12.{proc}")
            for proc in range(12)
        )
    },
    "a planned stop": {
        "MasterLog": spawned(0)
        + at(60, "Sent SIGTERM to SCHEDD (pid 600)", "The SCHEDD (pid 600) died due to signal 15 (Terminated)")
    },
    "a port scan": {"SchedLog": at(0, "DaemonCore: Can't receive command request from 192.0.2.9 (perhaps a timeout?)")},
    "the first seconds after a start": {"StartLog": banner(0, "startd") + at(2, NO_UPDATE)},
    "an ad that quotes a message": {"SchedLog": started(0) + f'LastError = "{NO_UPDATE}"\n'},
}
