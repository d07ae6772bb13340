"""Builds the site's hosts on a `Network`."""

import platform
import pwd
import shutil
import subprocess
import time
from importlib.resources import files

from htcondor_medic.lab import release
from tests.pool.harness import TIMERS, install
from tests.pool.network import DOMAIN, Network
from tests.site import policy
from tests.site.policy import BIO_USER, CMS_USER

DAY = 86400


class Site(Network):
    """The central manager "cm", the access point "ap" and the machines, each with the product installed.

        with Site() as site:
            site.machine("ep5", policy.general(cores=4))
            site.start()
            site["ap"].submit(policy.WANTS_GPU, user=CMS_USER)

    `config` is for every host. One host's `configure` overrides the site's settings, given a name from "20-" on.
    Without `short_timers`, every timer of HTCondor and of the product has its default.
    """

    def __init__(self, config="", *, machines=policy.MACHINES, short_timers=True, hooks=True, version="25"):
        super().__init__(policy.SHORT_TIMERS * short_timers, version=version)
        self._common, self._machines, self._has_short_timers, self._has_hooks = config, machines, short_timers, hooks

    def __enter__(self):
        super().__enter__()
        try:
            self.central_manager(config=policy.CENTRAL_MANAGER)
            self.access_point()
            for name, kind in self._machines.items():
                self.machine(name, kind)
        except BaseException:
            self.__exit__()
            raise
        return self

    def access_point(self, name="ap", config=""):
        return super().access_point(name, policy.ACCESS_POINT + policy.SUBMITTING + config, hooks=self._has_hooks)

    def machine(self, name, kind):
        """Adds an execute point. `kind` is one of those in `policy`, with any further settings."""
        shutdown = f"ShutdownAt = {int(time.time()) + (30 + len(self.hosts)) * DAY}\n"
        host = self.execute_point(name, shutdown + policy.EXECUTE_POINT + kind, hooks=self._has_hooks)
        host.write("gpus", policy.GPU_INVENTORY)
        host.configure("15-plugins", f"FILETRANSFER_PLUGINS = {_curl_plugin(host)}")
        return host

    def login_host(self, name="login"):
        """Adds a host with no daemons, on which each user has only a token for the schedd of "ap". After `start`."""
        tokens = "SEC_TOKEN_DIRECTORY = $(LOCAL_DIR)/tokens-of-$(USERNAME)\n"
        config = f"SCHEDD_HOST = {self['ap'].name}\n{tokens}{policy.SUBMITTING}"
        host = self._add(name, "", config, manager="cm", hooks=False)
        for user in (BIO_USER, CMS_USER):
            (host.folder / f"tokens-of-{user}").mkdir()
            token = host.run("condor_token_create", "-identity", f"{user}@{DOMAIN}").stdout
            path = host.write(f"tokens-of-{user}/pool", token, 0o600)
            for each in (path, path.parent):
                shutil.chown(each, user, pwd.getpwnam(user).pw_gid)
        for secret in ("passwords.d/POOL", "tokens.d/pool"):
            (host.folder / secret).unlink()
        return host

    def start(self, *refused):
        if self._has_hooks:
            install(self["cm"])
        return super().start(*refused)

    def _add(self, name, daemons, config, **options):
        host = super()._add(name, daemons, f"{config}\n{self._common}", **options)
        if not self._has_short_timers:
            for_tests = (files("htcondor_medic.lab") / "pool.conf").read_text().partition("# Short timers.")[2]
            _remove(host.folder / "condor_config", for_tests)
            _remove(host.folder / "config.d/10-pool.conf", TIMERS)
        return host


def add_apptainer(host):
    """Lets a machine run containers. Before it starts. It needs micromamba, to get Apptainer."""
    program = release.cache_folder() / "apptainer/bin/apptainer"
    if not program.exists():
        where = ("--root-prefix", release.cache_folder() / "mamba", "--prefix", program.parents[1])
        create = ("micromamba", "create", "--quiet", "--yes", "--always-copy", "--channel", "conda-forge")
        subprocess.run([*create, *where, "apptainer"], check=True, umask=0o022)
    host.configure("15-apptainer", f"SINGULARITY = {program}\nHasSIF = true\nSTARTD_ATTRS = $(STARTD_ATTRS) HasSIF")


def _curl_plugin(host):
    """Writes a script that starts Debian's plugin with the libraries of its own suite, and gives the script's path."""
    libraries = host.release / f"lib/{platform.machine()}-linux-gnu"
    loader = f"{next(libraries.glob('ld-linux-*.so.*'))} --library-path {libraries}:{host.release}/lib"
    return host.write(
        "curl_plugin", f'#!/bin/sh\nexec {loader} {host.release}/libexec/condor/curl_plugin "$@"\n', 0o755
    )


def _remove(path, text):
    before, found, after = path.read_text().partition(text)
    assert found, f"{path} does not have the short timers"
    path.write_text(f"{before}\n{after}")
