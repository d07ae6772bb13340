"""The .deb on a central manager whose HTCondor is a service of systemd. The tests run in order on one system."""

import json
import shutil

import pytest
from chroot import APT_INSTALL, booted_system
from test_deb import SITE, await_everywhere, await_output, await_watcher

from htcondor_medic.lab import release
from htcondor_medic.lab.pool import wait_for

KNOBS = "MEDIC_PERIOD = 3\nMEDIC_NOTIFY = /usr/bin/tee -a /var/tmp/notifications\n"
"""The grace is the default, so a master that is back within a minute is reported only because it has failed."""
SERVICE = "[Service]\nRestartSec=20\n"
SMALL_LOG = "tmpfs /var/log/condor tmpfs size=16m,uid=condor,gid=condor,mode=755\n"
ALONE = "systemctl is-active htcondor-medic-watcher"


@pytest.fixture(scope="module", params=sorted(release.SUITES))
def system(request, built):
    def prepare(system):
        shutil.copy(built["deb"], system.path("/tmp/medic.deb"))
        system.run(f"{APT_INSTALL} systemd /tmp/medic.deb && systemctl enable condor", online=True)
        system.path("/etc/condor/config.d/10-site.conf").write_text(SITE + KNOBS)
        system.path("/etc/systemd/system/condor.service.d").mkdir()
        system.path("/etc/systemd/system/condor.service.d/site.conf").write_text(SERVICE)
        system.path("/etc/fstab").write_text(SMALL_LOG)

    with booted_system(release.SUITES[request.param], prepare) as system:
        await_health(system)
        yield system


def await_health(system):
    await_everywhere(system, "MedicStatus", "OK")
    await_watcher(system, f"MedicCheckedAt > {system.run('date +%s')} ? MedicStatus : undefined", "OK")


def subjects(system):
    path = system.path("/var/tmp/notifications")
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [json.loads(line)["subject"].partition(",")[0] for line in lines]


def await_subject(system, start):
    wait_for(lambda: any(one.startswith(start) for one in subjects(system)), f'a notification "{start}"', 120)


def incidents(system):
    return json.loads(system.run("condor_medic history --json"))["incidents"]


def test_a_reload_a_restart_and_a_stop_are_quiet(system):
    for command in ("reload condor", "restart condor", "stop condor; systemctl start condor"):
        system.run(f"systemctl {command}")
        await_health(system)
    assert "htcondor-medic-watcher" not in system.run("journalctl --no-pager")
    assert (subjects(system), incidents(system)) == ([], [])


def test_a_killed_master_is_announced_and_recorded_and_comes_back(system):
    system.run("kill -KILL $(systemctl show --value --property=MainPID condor)")
    await_subject(system, "Cleared")
    await_health(system)
    await_output(system, ALONE, "inactive")
    assert subjects(system) == ["Critical: DaemonDown (MasterNotRunning)", "Cleared: DaemonDown (MasterNotRunning)"]
    (incident,) = incidents(system)
    assert incident["until"] and 'its result as "signal"' in incident["reason"]


def test_a_log_that_fills_at_once_is_announced_once_however_often_the_master_fails(system):
    restarts = "systemctl show --value --property=NRestarts condor"
    system.path("/var/tmp/notifications").unlink()
    before = int(system.run(restarts))
    system.run("cat /dev/zero >/var/log/condor/filler", check=False)
    system.run("while condor_reconfig; do sleep 0.2; done")  # until the master's last block of log is full
    await_subject(system, "Critical: DiskFull")
    wait_for(lambda: int(system.run(restarts)) >= before + 5, "five more failures", 300)
    sent = subjects(system)
    assert len(sent) == len(set(sent)) and not any(one.startswith("Cleared") for one in sent)
    system.run("rm /var/log/condor/filler")
    await_subject(system, "Cleared: DiskFull")
    await_output(system, ALONE, "inactive")


def test_a_host_without_a_watcher_reports_nothing(system):
    system.run("systemctl stop condor; rm /var/tmp/notifications")
    system.path("/etc/condor/config.d/90-site.conf").write_text("DAEMON_LIST = MASTER STARTD\n")
    system.run("journalctl --rotate --vacuum-time=1us; systemctl start condor; systemctl kill --signal=KILL condor")
    ended = "htcondor-medic-watcher.service: Deactivated successfully"
    await_output(system, f"journalctl --no-pager | grep -c '{ended}'", "1")
    assert subjects(system) == []


def test_removal_leaves_the_service_as_it_was(system):
    assert "htcondor_medic" in system.run("systemctl show --property=ExecStopPost condor")
    system.run("systemctl stop condor; dpkg --purge htcondor-medic")
    assert "htcondor_medic" not in system.run("systemctl show --property=ExecStopPost condor")
