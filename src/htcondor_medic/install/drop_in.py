"""Puts the drop-in into config.d, and takes it out again."""

from __future__ import annotations

import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import htcondor_medic
from htcondor_medic.condor.config import Config, bindings
from htcondor_medic.condor.daemons import (
    WATCHER,
    WATCHER_IN_DAEMON_LIST,
    daemon_account,
    daemons_with_hooks,
    has_watcher,
    is_listed,
    local_daemon,
)
from htcondor_medic.condor.deadline import attempt
from htcondor_medic.errors import MedicError
from htcondor_medic.faults.catalog import read_settings
from htcondor_medic.files import make_directory, write_atomically
from htcondor_medic.install.selfcheck import WATCHER_LEFT_OUT, is_same_python, replaced_lists, why_hooks_cannot_run
from htcondor_medic.settings import state_directory
from htcondor_medic.store.directory import HookDirectory
from htcondor_medic.store.last_pass import recent_pass
from htcondor_medic.text import duration

DROP_IN = "50-medic.conf"
RELEASE_POLICY = "99-medic-release.conf"
QUARANTINE_POLICY = "99-medic-quarantine.conf"
POLICIES = (RELEASE_POLICY, QUARANTINE_POLICY)
WROTE = "Wrote"
_RETIRING = "zz-medic-retiring.conf"


def shipped(name: str) -> str:
    """The text of a file under etc/."""
    return (Path(htcondor_medic.__file__).with_name("etc") / name).read_text()


def drop_in() -> str:
    """Gives the drop-in's text, with this installation's Python."""
    if re.search("[$'\"\n]", sys.executable):
        raise MedicError(f"HTCondor's configuration cannot hold the path {sys.executable!r}; install elsewhere")
    text = shipped(f"condor_config.d/{DROP_IN}")
    return re.sub(r"(?m)^(CONDOR_MEDIC_PYTHON =).*", lambda line: f"{line[1]} {sys.executable}", text)


def config_directory(config: Config) -> Path:
    """Gives the last of LOCAL_CONFIG_DIR, since packages keep their own files in the earlier ones."""
    if not config.words("LOCAL_CONFIG_DIR"):
        raise MedicError("LOCAL_CONFIG_DIR is not set; name a directory that HTCondor reads with --config-dir")
    return Path(config.words("LOCAL_CONFIG_DIR")[-1])


def install(config: Config, directory: Path, policies: Sequence[str] = ()) -> Iterator[str]:
    """Writes the drop-in, these policies and those that are there already. Yields a line for each file.

    The line of a file that has changed starts with `WROTE`, and a file that would not change is not touched.
    Nothing is written unless the hooks could run.
    """
    if why := why_hooks_cannot_run(config, sys.executable):
        raise MedicError(why)
    policies = [name for name in POLICIES if name in policies or (directory / name).exists()]
    files = {DROP_IN: drop_in(), **{name: shipped(f"optional/{name}") for name in policies}}
    if _is_the_packages(directory / DROP_IN):
        del files[DROP_IN]
        yield f"Kept {directory / DROP_IN}, which includes the package's hooks and may hold this site's knobs"
    for name, text in files.items():
        path = directory / name
        if path.exists() and path.read_bytes() == text.encode():
            yield f"{path} is up to date"
            continue
        if path.exists():
            yield _keep_copy(path)
        write_atomically(path, text)
        yield f"{WROTE} {path}"
    state, account = state_directory(config), daemon_account(config)
    if account and os.geteuid() == 0 and config.get("MEDIC_STATE_DIR") and not state.exists():
        make_directory(state)
        os.chown(state, account.pw_uid, account.pw_gid)


def _is_the_packages(path: Path) -> bool:
    """Whether this drop-in includes the very definitions that would be written in its place."""
    try:
        included = re.search(rb"(?m)^include ifexist : (\S+/50-medic\.conf)$", path.read_bytes())
        return bool(included and Path(os.fsdecode(included[1])).read_bytes() == drop_in().encode())
    except OSError:
        return False


def schedds_to_restart(config: Config) -> list[str]:
    """The running schedds that do not run this installation's hook yet, as `condor_restart -daemon` names them.

    `config` is from before the drop-in was written.
    """

    def runs_ours(schedd: Config) -> bool:
        last = recent_pass(HookDirectory(schedd).verdict)
        return bool(last and is_same_python(last.python or schedd.get("CONDOR_MEDIC_PYTHON"), sys.executable))

    schedds = [view for view in _running(config) if view.subsystem == "SCHEDD"]
    return [view.local_name.lower() or "schedd" for view in schedds if not runs_ours(view)]


def left_out(config: Config) -> list[str]:
    """What later files take out of the drop-in's lists again, by the configuration as it is now."""
    sentences = attempt(10, partial(_left_out, config))
    return [] if isinstance(sentences, MedicError) else sentences


def _left_out(config: Config) -> list[str]:
    bindings().reload_config()
    if not config.get(WATCHER_IN_DAEMON_LIST):
        return []  # HTCondor does not read this directory
    gaps = [gap for daemon in daemons_with_hooks(config) for gap in replaced_lists(daemon)]
    sentences = [f"Trouble with {gap}." for gap in gaps]
    if is_listed(config, "COLLECTOR") and not has_watcher(config):
        sentences.append(f"The watcher will not start: {WATCHER_LEFT_OUT}.")
    return sentences


def uninstall(config: Config, directory: Path, *, keep_files: bool = False) -> Iterator[str]:
    """Has the running hooks take their attributes back first, since the schedd would keep them."""
    paths = [directory / name for name in (DROP_IN, *POLICIES) if (directory / name).exists()]
    if not paths:
        yield f"There is no {DROP_IN} in {directory}"
        return
    running = _running(config)
    write_atomically(directory / _RETIRING, _retirement(config))
    try:
        if running and _reconfig(config):
            yield from _await_retirement(running)
        elif any(view.subsystem == "SCHEDD" for view in daemons_with_hooks(config)):
            yield "No daemon could be reached, so any Medic* attributes stay on the jobs in the queue"
        for path in () if keep_files else paths:
            if path.name == DROP_IN and path.read_bytes() != drop_in().encode():
                yield _keep_copy(path)
            path.unlink()
            yield f"Removed {path}"
    finally:
        if not keep_files:  # a package removes it after its files, so that no pass in between marks the jobs again
            (directory / _RETIRING).unlink()
            if running:
                _reconfig(config)
    yield f"The state and the journal stay in {state_directory(config)}"


def _running(config: Config) -> list[Config]:
    hooks = [view for view in daemons_with_hooks(config) if local_daemon(view, view.subsystem.lower())]
    return hooks + ([config.of(WATCHER)] if has_watcher(config) and local_daemon(config, "collector") else [])


def _retirement(config: Config) -> str:
    """The startd starts a job under a new name at once. The schedd's hook finds this on its next pass."""
    others = [job for job in config.words("STARTD_CRON_JOBLIST") if job.upper() not in ("MEDIC", "MEDIC_RETIRE")]
    copied = ("EXECUTABLE", "ARGS", "PERIOD", "JOB_LOAD")
    return f"CONDOR_MEDIC_RETIRED = true\nSTARTD_CRON_JOBLIST = {' '.join(others)} MEDIC_RETIRE\n" + "".join(
        f"STARTD_CRON_MEDIC_RETIRE_{name} = $(STARTD_CRON_MEDIC_{name})\n" for name in copied
    )


def _await_retirement(running: list[Config]) -> Iterator[str]:
    for view in running:
        store, name = HookDirectory(view), f"{view.subsystem.lower()} {view.local_name}".strip()
        who = "The watcher" if name == WATCHER else f"The {name}'s hook"
        if not recent_pass(store.verdict) and store.verdict.exists():
            yield f"{who} is not running, so its attributes may stay"
            continue
        timeout = read_settings(view).period + 60
        if view.subsystem == "SCHEDD" and store.verdict.exists():
            yield f"Waiting up to {duration(timeout)} for the next pass of the {name}'s hook"
        end = time.monotonic() + timeout
        while store.verdict.exists() and time.monotonic() < end:
            time.sleep(0.2)
        yield f"{who} " + ("did not clear its attributes" if store.verdict.exists() else "has cleared its attributes")
    time.sleep(1)  # for the daemons to read the hooks' last output


def _reconfig(config: Config) -> bool:
    try:
        return subprocess.run([config.tool("condor_reconfig")], capture_output=True, timeout=30).returncode == 0
    except (OSError, subprocess.TimeoutExpired):
        return False


def _keep_copy(path: Path) -> str:
    """Copies a file aside, and says so. HTCondor does not read a file whose name ends in "~"."""
    copy = path.with_name(f"{path.name}.{time.strftime('%Y%m%dT%H%M%S')}~")
    copy.write_bytes(path.read_bytes())
    return f"Kept the earlier {path.name}, which differs, as {copy}"
