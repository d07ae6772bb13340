"""How to make the faults of the pool as a whole on a `Network`, and how to read the watcher."""

import contextlib
import json
import os
import re

from htcondor_medic.lab.pool import wait_for
from tests.pool.harness import passes

DISK_MB = 64
TIMERS = "MEDIC_PERIOD = 2\nMEDIC_GRACE = 4\nUPDATE_INTERVAL = 3\nSCHEDD_INTERVAL = 3\nNEGOTIATOR_UPDATE_INTERVAL = 3\n"
TWO_MANAGERS = TIMERS + "COLLECTOR_HOST = cm.example.org, cm2.example.org\n"
_NOTIFIER = """#!/bin/sh
[ -e {0}/notifier-fails ] && exit 1
cat >> {0}/work/notifications
[ ! -e {0}/notifier-hangs ] || exec sleep 3600
"""


def watcher_ad(cm):
    """From the central manager's own collector. Empty if there is none."""
    query = 'condor_status -generic -json -constraint "MedicCheckedAt > 0" -pool "$(head -1 ../log/.collector_address)"'
    done = cm.run("sh", "-c", query, check=False)
    return next(iter(json.loads(done.stdout or "[]")), {})


def watched(cm):
    """The findings of the watcher's last pass, as a set of (fault, cause, host)."""
    findings = json.loads((cm.folder / "log/medic/watcher/verdict.json").read_text())["report"]["findings"]
    return {(each["fault"], each["cause"], each["host"]) for each in findings}


def watcher_pid(cm):
    def pid():
        return re.search(r"CONDOR_MEDIC_WATCHER_PID = ([1-9]\d*)", cm.run("condor_who", "-quick").stdout)

    return int(wait_for(pid, "the watcher")[1])


def await_watcher(cm, *hosts):
    def knows():
        directory = cm.folder / "log/medic/watcher"
        has_run = (directory / "verdict.json").exists()
        return has_run and all(host.name in (directory / "state.jsonl").read_text() for host in hosts)

    wait_for(knows, "the watcher to know the hosts")
    passes(cm, 2)


def keep_notifications(cm):
    """Sets MEDIC_NOTIFY. The program fails or hangs while the host has a file `notifier-fails` or `notifier-hangs`."""
    cm.configure("60-notify", f"MEDIC_NOTIFY = {cm.write('notifier', _NOTIFIER.format(cm.folder), 0o755)}")
    return cm


def notifications(cm, since=0):
    """The messages that MEDIC_NOTIFY has been given, after `keep_notifications`."""
    path = cm.work / "notifications"
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [message for message in map(json.loads, lines) if message["time"] >= int(since)]


def subjects(cm, since=0):
    return [message["subject"] for message in notifications(cm, since)]


def await_notification(cm, subject, since):
    return wait_for(lambda: [line for line in subjects(cm, since) if line.startswith(subject)], f'"{subject}"', 120)


def refuses_updates(host):
    """A firewall rule for the central manager, which can still ask that host."""
    return f"ip saddr {host.ip} tcp dport 9618 reject with tcp reset"


@contextlib.contextmanager
def collector_restarted_without(cm, *hosts):
    """A new collector, which these hosts' updates do not reach."""
    old = cm.pid("collector")
    cm.firewall(*map(refuses_updates, hosts))
    try:
        cm.run("condor_restart", "-daemon", "collector")
        wait_for(lambda: not os.path.exists(f"/proc/{old}"), "the collector to exit")
        wait_for(lambda: not cm.run("condor_status", check=False).returncode, "the new collector")
        yield
    finally:
        cm.firewall()


def power_off(host):
    host.firewall("drop")
    host.kill()


def power_on(host):
    host.firewall()
    host.start()


def add_health_check(ep):
    """A site's script under STARTD_CRON that closes the node while it fails. Before the host starts."""
    set_health(ep, None)
    cron = {"EXECUTABLE": "/bin/cat", "ARGS": ep.folder / "health", "PERIOD": 2, "MODE": "Periodic"}
    ep.configure(
        "20-health",
        "".join(f"STARTD_CRON_HEALTH_{name} = {value}\n" for name, value in cron.items())
        + "STARTD_CRON_JOBLIST = $(STARTD_CRON_JOBLIST) HEALTH\nSTART = ($(START)) && NODE_IS_HEALTHY =?= true\n"
        "MEDIC_NODE_HEALTHY = NODE_IS_HEALTHY\nMEDIC_NODE_REASON = NODE_STATUS",
    )


def set_health(ep, problem):
    """With `problem` None, the node is healthy."""
    ep.write("health.new", f'NODE_IS_HEALTHY = {problem is None}\nNODE_STATUS = "{problem}"\n- update:true\n').rename(
        ep.folder / "health"
    )


def small_disk(host, directory):
    """Gives one of a host's directories a file system of its own, which only that host sees. Before it starts."""
    account = host.daemon_account
    options = f"size={DISK_MB}m,mode=755,uid={account.pw_uid},gid={account.pw_gid}"
    host.run("mount", "-t", "tmpfs", "-o", options, "small", host.folder / directory)


@contextlib.contextmanager
def filled(host, directory, leave):
    """Fills a `small_disk` until that share of it is left."""
    path = host.folder / directory
    blocks, size = map(int, host.run("stat", "-f", "-c", "%a %S", path).stdout.split())
    count = [f"count={blocks - int(leave * DISK_MB * 2**20) // size}"] if leave else []  # or else until it fails
    host.run("dd", "if=/dev/zero", f"of={path}/filler", f"bs={size}", *count, check=bool(leave))
    try:
        yield
    finally:
        host.run("rm", path / "filler")
