"""Checks the product's own installation on this host. A hook that cannot run reports nothing, not even that."""

from __future__ import annotations

import difflib
import os
import pwd
import subprocess
from collections.abc import Iterator, Sequence

from htcondor_medic.condor.config import Config
from htcondor_medic.condor.daemons import WATCHER_IN_DAEMON_LIST, daemon_account, has_watcher, is_listed
from htcondor_medic.errors import describe
from htcondor_medic.faults.catalog import FAULTS
from htcondor_medic.model import Unchecked
from htcondor_medic.settings import KNOBS, grace_knob, state_directory

SCHEDD_NEEDS_RESTART = "a schedd reads its cron list only when it starts, and jobs on slots survive its restart"
WATCHER_LEFT_OUT = (
    f"a file that is read after the drop-in sets DAEMON_LIST. Add {WATCHER_IN_DAEMON_LIST} to the list there;"
    " condor_config_val -v DAEMON_LIST names the file"
)
_GUARDS = ("JOB_TRANSFORM_NAMES", "PROTECTED_JOB_ATTRS")
_POLICIES = {
    "CONDOR_MEDIC_OWN_JOB": ("99-medic-quarantine.conf", "--quarantine", "puts each job in an autocluster of its own"),
    "CONDOR_MEDIC_RELEASE": ("99-medic-release.conf", "--release-policy", "adds attributes to every autocluster"),
}
"""By a knob that had no eval() before 0.3.0: the policy's file, its option, and what such a copy does."""
_CAN_RUN = "import htcondor2, htcondor_medic.hooks.__main__, htcondor_medic.hooks.watcher, htcondor_medic.heal.healer"


def problems(config: Config, daemons: Sequence[Config]) -> Iterator[Unchecked]:
    known = [*(knob.name for knob in KNOBS), *map(grace_knob, FAULTS)]
    for name in config.names():
        knob = name.rpartition(".")[2]
        if knob.startswith("MEDIC_") and knob not in known:
            likely = difflib.get_close_matches(knob, known, 1)
            yield Unchecked(name, "there is no such knob" + (f"; did you mean {likely[0]}?" if likely else ""))
    python = config.get("CONDOR_MEDIC_PYTHON")
    is_manager = is_listed(config, "COLLECTOR")
    if not (daemons or is_manager):
        yield Unchecked("this host", "it has no startd, schedd or collector in DAEMON_LIST")
        return
    if not python:
        why = "they are not installed, so nothing watches this host between checks; run condor_medic install"
        yield Unchecked("the hooks", why)
        return
    if is_manager and not has_watcher(config):
        too_old = "the drop-in is from a release that had none; run condor_medic install, and then condor_reconfig"
        yield Unchecked("the watcher", WATCHER_LEFT_OUT if config.get(WATCHER_IN_DAEMON_LIST) else too_old)
    for daemon in daemons:
        yield from replaced_lists(daemon)
        if daemon.subsystem == "STARTD":
            yield from _outdated_policies(daemon)
    if reason := why_hooks_cannot_run(config, python):
        yield Unchecked("the hooks", reason)
    if reason := _why_unwritable(config):
        yield Unchecked("the state directory", reason)


def replaced_lists(daemon: Config) -> Iterator[Unchecked]:
    """The lists that the drop-in has added to, and that a later file has set again."""
    lists = {f"{daemon.subsystem}_CRON_JOBLIST": (f"the {daemon.subsystem.lower()}'s hook", "it does not run")}
    if daemon.subsystem == "SCHEDD":
        lists.update(dict.fromkeys(_GUARDS, ("the jobs' Medic attributes", "users can forge them")))
    for knob, (what, effect) in lists.items():
        if not {"MEDIC", "MEDICFAULT"} & {word.upper() for word in daemon.words(knob)}:
            why = f"{effect}, because a later file sets {knob} without $({knob}); see condor_config_val -v {knob}"
            yield Unchecked(what, why)


def _outdated_policies(startd: Config) -> Iterator[Unchecked]:
    for knob, (name, option, harm) in _POLICIES.items():
        if (clause := startd.get(knob)) and clause in startd.get("START") and "eval(" not in clause:
            why = (
                f"{name} is from a release before 0.3.0, and {harm} in the whole pool. Replace it with what"
                f" condor_medic install --print {option} prints, and run condor_reconfig"
            )
            yield Unchecked("the policy in START", why)


def is_same_python(one: str | None, other: str) -> bool:
    """Whether both start the same installation, as `python` and `python3` of one virtual environment do."""
    if not one or os.path.dirname(one) != os.path.dirname(other):
        return False
    return os.path.realpath(one) == os.path.realpath(other)


def why_outdated(daemon: Config, python: str | None) -> str | None:
    """For a schedd's hook that ran with this Python. A startd takes a new path at a reconfig."""
    if daemon.subsystem != "SCHEDD" or is_same_python(python, daemon.get("CONDOR_MEDIC_PYTHON")):
        return None
    what = f"the installation at {python}" if python else "release 0.1.0"
    return (
        f"it last ran from {what}, not with {daemon.get('CONDOR_MEDIC_PYTHON')}. Run condor_restart -daemon"
        f" {daemon.local_name.lower() or 'schedd'}: {SCHEDD_NEEDS_RESTART}"
    )


def why_hooks_cannot_run(config: Config, python: str) -> str | None:
    """Imports the hooks, as the daemons' account where this one may become it. Gives the error, if any."""
    account = _account_to_try(config)
    who = account.pw_name if account else pwd.getpwuid(os.geteuid()).pw_name
    failure = _run_as(account, python, "-I", "-c", _CAN_RUN)
    if failure is None:
        return None
    return (
        f"the account {who} cannot run the hooks with {python}: {failure}. Install htcondor-medic, the bindings and"
        " their Python where every account may read them, for example with:"
        " /usr/bin/python3 -m venv /opt/medic && /opt/medic/bin/pip install WHEEL"
    )


def _why_unwritable(config: Config) -> str | None:
    account, directory = daemon_account(config), state_directory(config)
    if not account or os.geteuid() not in (0, account.pw_uid):
        return None  # this account cannot try, and the hooks say so themselves
    nearest = next(path for path in (directory, *directory.parents) if os.path.exists(path))
    for path in [nearest, *(child for child in (*directory.glob("s*d*"), directory / "watcher") if child.is_dir())]:
        if not path.is_dir() or _run_as(_account_to_try(config), "/bin/sh", "-c", 'test -w "$0"', str(path)):
            return f"{account.pw_name} cannot write in {path}"
        if not os.statvfs(path).f_bavail:
            return f"the disk that holds {path} is full"
    return None


def _account_to_try(config: Config) -> pwd.struct_passwd | None:
    return daemon_account(config) if os.geteuid() == 0 else None


def _run_as(account: pwd.struct_passwd | None, *command: str) -> str | None:
    """Runs a command as that account. Gives None if it succeeds, and else the last line of its error."""
    try:
        done = subprocess.run(
            command,
            user=account and account.pw_uid,
            group=account and account.pw_gid,
            extra_groups=account and os.getgrouplist(account.pw_name, account.pw_gid),
            cwd="/",
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=120,  # an execute point may be very busy
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return describe(error)
    return (done.stderr.strip().splitlines() or ["it failed"])[-1] if done.returncode else None
