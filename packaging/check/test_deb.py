"""The life of the .deb, on Debian's own HTCondor packages. The tests of a class run in order on one system."""

import contextlib
import json
import shutil
import subprocess

import pytest
from chroot import APT_INSTALL, debian_system

from htcondor_medic.errors import TimedOut
from htcondor_medic.lab import release
from htcondor_medic.lab.pool import wait_for
from tests.pool.test_demo import assert_found_and_healed

DROP_IN = "/etc/condor/config.d/50-medic.conf"
EDIT = "MEDIC_PERIOD = 5\nMEDIC_GRACE = 5\n"
SITE = """
    CONDOR_HOST = 127.0.0.1
    NETWORK_INTERFACE = 127.0.0.1
    DAEMON_LIST = MASTER COLLECTOR NEGOTIATOR SCHEDD STARTD
    # The kernel is the host's, and a chroot is no mount point.
    ENABLE_KERNEL_TUNING = false
    BASE_CGROUP =
    MOUNT_UNDER_SCRATCH =
    DISCARD_SESSION_KEYRING_ON_STARTUP = false
    RUNBENCHMARKS = false
    UPDATE_INTERVAL = 2
    SCHEDD_INTERVAL = 2
    SCHEDD_MIN_INTERVAL = 1
    NEGOTIATOR_INTERVAL = 2
    NEGOTIATOR_CYCLE_DELAY = 1
    MachineMaxVacateTime = 3
"""
WATCHER = "htcondor_medic[.]hooks[.]watcher"
JOB = "executable = /bin/sleep\narguments = 3600\ntransfer_executable = false\nrequest_disk = 1024\nqueue\n"


def await_output(system, script, expected):
    with contextlib.suppress(TimedOut):
        wait_for(lambda: system.run(script, check=False) == expected, expected)
        return
    pytest.fail(f"{script} prints {system.run(script, check=False)!r}, not {expected!r}")


def await_everywhere(system, expression, expected):
    for kind in ("-startd", "-schedd"):
        await_output(system, f"condor_status {kind} -af '{expression}' | sort -u", expected)


def await_watcher(system, expression, expected):
    await_output(system, f"condor_status -generic -af '{expression}'", expected)


def incidents(system):
    found = json.loads(system.run("runuser -l alice -c 'condor_medic history --json'"))["incidents"]
    return [(one["since"], one["until"]) for one in found if one["fault"] == "StuckRemoval"]


def later_version(deb, work):
    """The same package as a later release, in which the hooks are defined differently."""
    subprocess.run(["dpkg-deb", "--raw-extract", deb, work], check=True)
    subprocess.run(["sed", "-i", "/^Version:/s/$/+later/", work / "DEBIAN/control"], check=True)
    with open(work / "usr/share/htcondor-medic/50-medic.conf", "a") as hooks:
        hooks.write("CONDOR_MEDIC_LATER = true\n")
    subprocess.run(["dpkg-deb", "--build", work], check=True)
    return work.with_suffix(".deb")


@pytest.fixture(scope="class")
def system(request, built):
    with debian_system(release.SUITES[request.cls.major]) as system:
        shutil.copy(built["deb"], system.path("/tmp/medic.deb"))
        system.path("/etc/condor/config.d/10-site.conf").write_text(SITE)
        system.path("/tmp/job").write_text(JOB)
        system.run("useradd -m alice; install -d -o condor -g condor /run/condor /run/lock/condor; condor_master")
        await_everywhere(system, "true", "true")
        assert f"CondorVersion: {request.cls.major}." in system.run("condor_version")
        yield system


class Life:
    major = None

    def test_it_installs_on_the_systems_bindings_and_restarts_nothing(self, system):
        schedd = system.run("pgrep -o condor_schedd")
        assert "condor_restart -daemon schedd" in system.run(f"{APT_INSTALL} /tmp/medic.deb", online=True)
        assert system.run("pgrep -o condor_schedd") == schedd
        origins = "import sys; print(*(__import__(name).__file__ for name in sys.argv[1:]))"
        modules = "click htcondor2 jinja2 webencodings"
        owners = system.run(f"dpkg -S $(python3 -I -c '{origins}' {modules} 2>/dev/null) | cut -d: -f1")
        assert owners.split() == ["python3-click", "condor", "python3-jinja2", "python3-webencodings"]
        assert list(system.path("/usr/lib/python3/dist-packages/htcondor_medic/hooks").glob("__pycache__/*.pyc"))

    def test_the_hooks_find_a_fault_and_cq_shows_it(self, system):
        with open(system.path(DROP_IN), "a") as drop_in:
            drop_in.write(EDIT)
        system.run("condor_reconfig; condor_restart -daemon schedd")
        await_everywhere(system, "MedicStatus", "OK")
        system.run("condor_medic check; runuser -l alice -c 'condor_submit /tmp/job'")
        await_output(system, "condor_q 1.0 -af HoldReason; pgrep -cu alice sleep", "undefined\n1")
        system.run("kill -STOP $(pgrep condor_shadow); condor_rm 1.0")
        await_output(system, "condor_q 1.0 -af MedicFault", "StuckRemoval")
        assert "<- StuckRemoval" in system.run("runuser -l alice -c 'cq -nobatch'")

    def test_the_watcher_runs_and_keeps_the_history_that_the_page_draws(self, system):
        await_watcher(system, "MedicStatus", "Warning")
        assert system.run(f"ps -o user= -p $(pgrep -of '{WATCHER}')") == "condor"
        assert wait_for(lambda: incidents(system), "the incident")[0][1] is None
        assert "StuckRemoval (ShadowHung)" in system.run("runuser -l alice -c 'condor_medic history'")
        assert "Watcher: " in system.run("runuser -l alice -c 'condor_medic pool --html pool.html'", check=False)
        assert "1 incident<" in system.path("/home/alice/pool.html").read_text()

    def test_an_upgrade_asks_nothing_and_keeps_the_edit_and_the_finding(self, system, built, tmp_path):
        since = int(system.run("condor_q 1.0 -af MedicSince"))
        shutil.copy(later_version(built["deb"], tmp_path / "later"), system.path("/tmp/later.deb"))
        system.run("dpkg -i /tmp/later.deb")
        assert system.run("condor_config_val MEDIC_PERIOD CONDOR_MEDIC_LATER").split() == ["5", "true"]
        await_everywhere(system, f"MedicCheckedAt > {system.run('date +%s')}", "true")
        assert system.run("condor_q 1.0 -af MedicSince") == str(since)
        await_watcher(system, f"MedicCheckedAt > {system.run('date +%s')}", "true")
        assert incidents(system) == [(since, None)]

    def test_removal_clears_the_attributes_and_the_left_over_drop_in_starts_nothing(self, system):
        system.run("dpkg -r htcondor-medic")
        assert system.run("condor_q 1.0 -af JobStatus MedicFault MedicReason") == "3 undefined undefined"
        await_everywhere(system, "MedicCheckedAt", "undefined")
        await_watcher(system, "Name", "")
        await_output(system, f"pgrep -cf '{WATCHER}'", "0")
        assert system.path(DROP_IN).read_text().endswith(EDIT)
        assert list(system.path(DROP_IN).parent.glob("*medic*")) == [system.path(DROP_IN)]
        assert "htcondor_medic" not in system.run("condor_config_val -dump; condor_config_val -startd -dump")
        assert not system.path("/usr/lib/python3/dist-packages/htcondor_medic").exists()

    def test_a_drop_in_that_install_wrote_does_not_outlive_the_package_either(self, system):
        system.run(
            "condor_off -fast -master; dpkg -i /tmp/medic.deb; condor_medic install --release-policy --quarantine"
        )
        assert system.path(DROP_IN).read_text().endswith(EDIT)
        system.run(f"condor_medic install --print > {DROP_IN}")  # as install did before 0.3.0
        await_output(system, "pgrep -c condor_master", "0")
        system.run("dpkg -r htcondor-medic")
        assert "htcondor_medic" not in system.run("condor_config_val -dump")
        system.run("dpkg --purge htcondor-medic")
        assert not system.path(DROP_IN).exists()

    def test_the_demo_runs_on_the_installed_htcondor(self, system):
        system.run("dpkg -i /tmp/medic.deb")
        assert_found_and_healed(0, system.run("runuser -l alice -c 'condor_medic demo'"))


class TestWithHTCondor23(Life):
    major = "23"


class TestWithHTCondor25(Life):
    major = "25"
