"""A pool of several hosts on one machine. Needs root, iproute2 and nftables.

Each host has its own network namespace and name, and proves itself to the others with an IDTOKEN. One bridge, in a
namespace of its own, joins them, and nothing has a route out. The namespaces have no names, so they end with their
last process.
"""

import contextlib
import os
import secrets
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from htcondor_medic.lab import release
from htcondor_medic.lab.pool import Pool, wait_for
from tests.pool.harness import ALICE, TIMERS, install

DOMAIN = "example.org"
SUBNET = "198.51.100"
_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
_ANYONE_READS = "".join(f"SEC_{side}_AUTHENTICATION_METHODS = IDTOKENS, FS, ANONYMOUS\n" for side in ("READ", "CLIENT"))
"""As get_htcondor sets 23 up. Without it no account but root can run condor_status off the central manager."""


class Namespace:
    """Held open by a process that ends when this one closes its input, or dies."""

    def __init__(self):
        command = ["unshare", "--net", "--uts", "--mount", "sh", "-c", "echo ready && exec cat"]
        self._holder = subprocess.Popen(  # in a session of its own, which Ctrl-C does not reach
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env={"PATH": _PATH}, start_new_session=True
        )
        assert self._holder.stdout.readline(), "could not make a network namespace"
        self.pid = self._holder.pid

    def close(self):
        self._holder.communicate()

    def enter(self, folder="/"):
        return ["nsenter", f"--target={self.pid}", "--net", "--uts", "--mount", f"--wd={folder}"]

    def shell(self, script):
        subprocess.run([*self.enter(), "sh", "-ec", script], check=True, env={"PATH": _PATH})


class Host(Pool):
    def __init__(self, network, name, daemons, config, manager):
        self.name, self.ip = f"{name}.{DOMAIN}", f"{SUBNET}.{len(network.hosts) + 11}"
        self._manager = f"{manager}.{DOMAIN}"
        self._namespace = network.plug_in(self.ip)
        super().__init__(network.release, f"DAEMON_LIST = MASTER {daemons}\n{config}", user=ALICE)

    def command(self, *command, user=None):
        return [*self._namespace.enter(self.work), *super().command(*command, user=user)]

    def _network(self):
        return (
            f"CONDOR_HOST = {self._manager}\nNETWORK_INTERFACE = {self.ip}\n"
            f"TRUST_DOMAIN = {DOMAIN}\nUID_DOMAIN = {DOMAIN}\nFS_LOCAL_DIR = $(LOCAL_DIR)/fs\n"
            "SEC_DEFAULT_AUTHENTICATION_METHODS = IDTOKENS, FS\nNUM_CPUS = 4\n"
        )

    def join(self, hosts, key):
        """FS authentication gets a directory that only this host sees, so that it fails between hosts as it should."""
        (self.folder / "fs").mkdir()
        self._namespace.shell(
            f"hostname {self.name}\n"
            f"mount -t tmpfs -o mode=1777 fs {self.folder}/fs\n"
            f"mount --bind {self.write('hosts', hosts)} /etc/hosts\n"
            f"mount --bind {self.write('resolv.conf', 'nameserver 127.0.0.1')} /etc/resolv.conf"
        )
        self.write("passwords.d/POOL", key, 0o600)
        self.issue_token()

    def issue_token(self, identity="condor"):
        token = self.run("condor_token_create", "-identity", f"{identity}@{DOMAIN}").stdout
        self.write("tokens.d/pool", token, 0o600)

    def firewall(self, *rules):
        """Replaces the rules for what comes in."""
        chain = "\n".join(["type filter hook input priority 0", *rules])
        self.run("nft", "-f", "-", stdin=f"flush ruleset\ntable inet test {{\nchain in {{\n{chain}\n}}\n}}\n")

    def set_clock(self, ahead):
        """For the daemons that start from now on."""
        library = next(Path("/usr/lib").glob("*/faketime/libfaketime.so.1"), None)
        assert library, "this test needs Debian's faketime package"
        self.environment.update(LD_PRELOAD=str(library), FAKETIME=f"{ahead:+d}", FAKETIME_DONT_FAKE_MONOTONIC="1")

    def own_slots(self, constraint="true"):
        return self.slots(f'Machine == "{self.name}" && ({constraint})')

    def submit_to(self, host, description="", **options):
        return self.submit(f'requirements = TARGET.Machine == "{host.name}"\n{description}', **options)


class Network:
    """Add the hosts, then `start`. They are then found by name: `network["ap"]`."""

    def __init__(self, config="", *, version="25"):
        assert os.geteuid() == 0, "tests on several hosts need root"
        missing = [tool for tool in ("ip", "nft", "unshare", "nsenter") if not shutil.which(tool, path=_PATH)]
        assert not missing, f"tests on several hosts need {missing}: install iproute2, nftables and util-linux"
        self.version, self.release, self.hosts = version, release.debian(version), {}
        self._config = TIMERS + _ANYONE_READS * (version == "23") + config
        self._key = secrets.token_urlsafe(48)
        self._managers, self._hooked, self._stack = [], [], contextlib.ExitStack()

    def __enter__(self):
        with contextlib.ExitStack() as self._stack:
            self._switch = self._namespace()
            self._switch.shell("ip link add name bridge up type bridge")
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def __getitem__(self, name):
        return self.hosts[name]

    def central_manager(self, name="cm", config=""):
        self._managers.append(self._add(name, "COLLECTOR NEGOTIATOR", config, manager=name, hooks=False))
        return self.hosts[name]

    def access_point(self, name="ap", config="", *, hooks=True):
        return self._add(name, "SCHEDD", config, manager="cm", hooks=hooks)

    def execute_point(self, name, config="", *, manager="cm", hooks=False):
        return self._add(name, "STARTD", config, manager=manager, hooks=hooks)

    def start(self, *refused):
        """The hosts in `refused` are not expected to reach their collector."""

        def start(host):
            if host in refused:
                host.run("condor_master")
            else:
                host.start()
                if host in self._hooked:
                    wait_for(lambda: any(host.folder.glob("log/medic/*/verdict.json")), "the first pass")

        for host in self._hooked:  # in turn, since install gives its trial of the hooks only so long
            install(host)
        for host in self._managers:
            host.start()
        with ThreadPoolExecutor(len(self.hosts)) as threads:
            list(threads.map(start, [host for host in self.hosts.values() if host not in self._managers]))
        return self

    def plug_in(self, ip):
        namespace, port = self._namespace(), f"port{len(self.hosts)}"
        self._switch.shell(f"ip link add name {port} master bridge up type veth peer name eth0 netns {namespace.pid}")
        namespace.shell(f"ip address add {ip}/24 dev eth0; ip link set dev eth0 up; ip link set dev lo up")
        return namespace

    def _namespace(self):
        return self._stack.enter_context(contextlib.closing(Namespace()))

    def _add(self, name, daemons, config, *, manager, hooks):
        host = self.hosts[name] = self._stack.enter_context(Host(self, name, daemons, self._config + config, manager))
        names = "127.0.0.1 localhost\n" + "".join(f"{each.ip} {each.name}\n" for each in self.hosts.values())
        for each in self.hosts.values():
            each.write("hosts", names)
        host.join(names, self._key)
        self._hooked += [host] * hooks
        return host


def resets(peer):
    """A firewall rule."""
    return f"ip saddr {peer.ip} meta l4proto tcp reject with tcp reset"


def diagnosis(ap, job, fault, cause):
    """Waits until `condor_q` shows this on a job, and gives the job's ad."""
    return _shown(lambda: [ap.job(job)], fault, cause, f"job {job}")


def slot_diagnosis(host, fault, cause):
    """Waits until `condor_status` shows this on one of a host's slots, and gives the slot's ad."""
    return _shown(host.own_slots, fault, cause, host.name)


def _shown(ads, fault, cause, where):
    seen = []

    def matching():
        seen[:] = ads()
        return next((ad for ad in seen if (ad.get("MedicFault"), ad.get("MedicCause")) == (fault, cause)), None)

    try:
        return wait_for(matching, f"{fault} ({cause}) on {where}", 120)
    finally:
        print(where, [ad.get("MedicReason") for ad in seen], file=sys.stderr)


def all_clear(ap):
    """Waits until the schedd's ad says OK."""
    try:
        wait_for(lambda: ap.schedd('MedicStatus == "OK"'), "the schedd to be OK", 120)
    finally:
        print(ap.run("condor_medic", "check", "--cached", "--json", check=False).stdout, file=sys.stderr)


def published(ap):
    """The findings on the schedd's ad, as a set of (fault, cause, host)."""
    findings = ap.schedd(f'Machine == "{ap.name}"').get("MedicFindings", [])
    return {(finding["Fault"], finding["Cause"], finding.get("Host")) for finding in findings}
