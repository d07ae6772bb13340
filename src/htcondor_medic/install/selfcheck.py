"""Checks the product's own installation on this host. A hook that cannot run reports nothing, least of all that."""

from __future__ import annotations

import difflib
import os
import pwd
import subprocess
from collections.abc import Iterator

from htcondor_medic.condor.config import Config
from htcondor_medic.condor.daemons import daemon_account
from htcondor_medic.errors import describe
from htcondor_medic.model import Unchecked
from htcondor_medic.settings import KNOBS, state_folder

SCHEDD_NEEDS_RESTART = "a schedd reads its cron list only when it starts, and jobs on slots survive its restart"
_CAN_RUN = "import htcondor2, htcondor_medic.hooks.__main__, htcondor_medic.heal.healer"


def daemons_of(config: Config) -> list[tuple[str, Config]]:
    """The role of each startd and schedd in DAEMON_LIST, and the configuration as it sees it."""
    found = []
    for name in dict.fromkeys(name.upper() for name in config.of("master").words("DAEMON_LIST")):
        role = os.path.basename(config.get(name)).replace("condor_", "")
        role = name.lower() if name in ("STARTD", "SCHEDD") else role
        if role in ("startd", "schedd"):
            arguments = config.get(f"{name}_ARGS").replace('"', "").split()
            local_name = arguments[arguments.index("-local-name") + 1] if "-local-name" in arguments[:-1] else name
            found.append((role, config.of(role, local_name)))
    return found


def problems(config: Config, daemons: list[tuple[str, Config]]) -> Iterator[Unchecked]:
    for name in config.names():
        knob = name.rpartition(".")[2]
        if knob.startswith("MEDIC_") and knob not in KNOBS:
            likely = difflib.get_close_matches(knob, KNOBS, 1)
            yield Unchecked(name, "there is no such knob" + (f"; did you mean {likely[0]}?" if likely else ""))
    python = config.get("CONDOR_MEDIC_PYTHON")
    if not python or not daemons:
        return
    for role, view in daemons:
        for knob in (
            f"{role.upper()}_CRON_JOBLIST",
            *["JOB_TRANSFORM_NAMES", "PROTECTED_JOB_ATTRS"] * (role == "schedd"),
        ):
            if not {"MEDIC", "MEDICFAULT"} & {word.upper() for word in view.words(knob)}:
                why = f"a later file sets {knob} without $({knob}), and so drops it; see condor_config_val -v {knob}"
                yield Unchecked(f"the {role}'s hook" if "CRON" in knob else "the jobs' attributes for forgery", why)
    if reason := why_hooks_cannot_run(config, python):
        yield Unchecked("the hooks", reason)
    if reason := _why_unwritable(config):
        yield Unchecked("the state folder", reason)


def why_hooks_cannot_run(config: Config, python: str) -> str | None:
    """Really tries, as the daemons' account where this one may become it."""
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
    account, folder = daemon_account(config), state_folder(config)
    if not account or os.geteuid() not in (0, account.pw_uid):
        return None  # this account cannot try, and the hooks say so themselves
    nearest = next(path for path in (folder, *folder.parents) if os.path.exists(path))
    for path in [nearest, *(child for child in folder.glob("s*d*") if child.is_dir())]:
        if not path.is_dir() or _run_as(_account_to_try(config), "/bin/sh", "-c", 'test -w "$0"', str(path)):
            return f"{account.pw_name} cannot write in {path}"
        if not os.statvfs(path).f_bavail:
            return f"the disk that holds {path} is full"
    return None


def _account_to_try(config: Config) -> pwd.struct_passwd | None:
    return daemon_account(config) if os.geteuid() == 0 else None


def _run_as(account: pwd.struct_passwd | None, *command: str) -> str | None:
    """None if the command succeeds, else its last words."""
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
            timeout=20,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return describe(error)
    return (done.stderr.strip().splitlines() or ["it failed"])[-1] if done.returncode else None
