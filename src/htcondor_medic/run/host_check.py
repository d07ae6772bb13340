"""One host's report: from a pass made now, which writes nothing, or from the hooks' last passes."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterable, Mapping
from functools import partial

from htcondor_medic.condor.config import Config
from htcondor_medic.condor.daemons import WATCHER, daemons_with_hooks, has_watcher
from htcondor_medic.condor.deadline import gather
from htcondor_medic.condor.master import has_ever_run
from htcondor_medic.detect.fault import Fault
from htcondor_medic.detect.suppress import suppress
from htcondor_medic.errors import BadConfig, MedicError, describe
from htcondor_medic.faults import daemon_down, misconfigured
from htcondor_medic.faults.catalog import FAULTS, reach_of
from htcondor_medic.install import selfcheck
from htcondor_medic.model import Finding, Reach, Report, Role, Unchecked, worst_first
from htcondor_medic.observe.own_daemons import OWN_DAEMONS
from htcondor_medic.observe.watcher_ads import read_watchers
from htcondor_medic.overrides import with_silences
from htcondor_medic.reports.watchers import Watchers
from htcondor_medic.run.cron import CRON
from htcondor_medic.run.loop import PassResult, new_context, run_pass
from htcondor_medic.run.plan import role_of
from htcondor_medic.store import state as state_file
from htcondor_medic.store.directory import HookDirectory
from htcondor_medic.store.last_pass import LastPass, recent_pass
from htcondor_medic.store.state import State
from htcondor_medic.text import duration

DEADLINE = 27
_COLLECTOR_TIMEOUT = 5
_WATCHERS = "the watchers"
_NO_MASTER = "no condor_master has ever run here; on a login host, use cq and condor_medic pool, or else start HTCondor"
_NEVER_RAN = Report((), (Unchecked("this host", _NO_MASTER),))


def fresh(config: Config) -> Report:
    """The daemons are checked at the same time, since a hung schedd stalls the startd too."""
    if not has_ever_run(config):
        return Report(of_settings(config).findings, _NEVER_RAN.unchecked)
    daemons = daemons_with_hooks(config)
    calls: dict[str, Callable[[], Report | Watchers]] = {_name(one): partial(_check, one) for one in daemons}
    calls["the master"] = partial(_check_master, config, alone=not daemons)
    calls["the installation"] = lambda: Report((), tuple(selfcheck.problems(config, daemons)))
    calls[_WATCHERS] = partial(read_watchers, config, _COLLECTOR_TIMEOUT)
    results = gather(DEADLINE, calls)
    watchers = results.pop(_WATCHERS)
    reports = [r if isinstance(r, Report) else Report((), (Unchecked(what, str(r)),)) for what, r in results.items()]
    if has_watcher(config):
        reports.append(Report((), _last_verdict(config.of(WATCHER), time.time())[0].unchecked))
    if not isinstance(watchers, Watchers):  # the hooks report a collector that does not answer
        return _joined(reports)
    host = config.get("FULL_HOSTNAME").lower()
    stalled = [one for one in watchers.findings if reach_of(one.fault) is Reach.ALL_IDLE_JOBS and one.host == host]
    report = _joined([*reports, Report(tuple(stalled))])
    return Report(tuple(with_silences(report.findings, watchers.silences(time.time()))), report.unchecked)


def of_settings(config: Config) -> Report:
    """Whether the daemons could read this configuration. None needs to run."""
    return Report(tuple(misconfigured.in_settings(config, config.get("FULL_HOSTNAME").lower())))


def of_failure(error: MedicError) -> Report:
    """For a check that could not begin."""
    if isinstance(error, BadConfig):
        return misconfigured.without_config(error, os.uname().nodename.lower())
    return Report((), (Unchecked("this host", str(error)),))


def cached(config: Config, now: float) -> tuple[Report, float]:
    """The report, and the time of the oldest pass in it. A verdict that is out of date is unknown."""
    if not has_ever_run(config):
        return _NEVER_RAN, 0
    daemons = [*daemons_with_hooks(config), *([config.of(WATCHER)] if has_watcher(config) else [])]
    verdicts = [_last_verdict(daemon, now) for daemon in daemons]
    nothing = Report((), (Unchecked("this host", "it has neither a startd, a schedd nor a watcher, and so no hook"),))
    times = [checked_at for _, checked_at in verdicts if checked_at]
    return _joined([report for report, _ in verdicts] or [nothing]), min(times, default=0)


def _last_verdict(daemon: Config, now: float) -> tuple[Report, float]:
    """Of the watcher's findings, only those of its own host."""
    is_watcher, checked_at = role_of(daemon) is Role.WATCHER, 0.0
    who, step = ("it", "read the MasterLog") if is_watcher else ("its hook", "run condor_medic check")
    try:
        last = LastPass.read(HookDirectory(daemon).verdict)
        report, checked_at, host = last.report, last.checked_at, daemon.get("FULL_HOSTNAME").lower()
        if last.is_fresh(now):
            own = tuple(finding for finding in report.findings if not is_watcher or finding.host == host)
            return Report(own, report.unchecked), checked_at
        why = f"{who} last ran {duration(abs(now - checked_at))} ago; {step}"
    except FileNotFoundError:
        why = f"{who} has never run" + "; if it is newly installed, run condor_reconfig" * is_watcher
    except (OSError, MedicError) as error:
        why = describe(error)
    return Report((), (Unchecked(_name(daemon), why),)), checked_at


def pass_by_hand(config: Config, faults: Mapping[str, Fault] = FAULTS) -> PassResult:
    """It starts from the hook's state, which tells how long each symptom has lasted, and does not write it back."""
    path, state, problem = HookDirectory(config).state, State(), None
    try:
        state = state_file.load(path)
    except (OSError, MedicError) as error:
        problem = describe(error)
    context = new_context(role_of(config), config, state, by_hand=True)
    if problem:
        context.mark_unchecked(f"the state file {path}", problem)
    return run_pass(context, state, faults=faults)


def _check(config: Config) -> Report:
    result = pass_by_hand(config)
    role, installed = result.context.role, config.get("CONDOR_MEDIC_PYTHON")
    answers, last = result.probes.value(CRON[role].daemon), recent_pass(HookDirectory(config).verdict)
    if installed and last and (why := selfcheck.why_outdated(config, last.python)):
        result.context.mark_unchecked(f"the {role.value}'s hook", why)
    if answers and installed and not last:
        restart = f"condor_restart -daemon schedd: {selfcheck.SCHEDD_NEEDS_RESTART}"
        step = restart if role is Role.SCHEDD else "condor_reconfig"
        why = f"it has not run recently; if it is newly installed, run {step}"
        result.context.mark_unchecked(f"the {role.value}'s hook", why)
    return result.report


def _check_master(config: Config, *, alone: bool) -> Report:
    """A startd's or a schedd's pass covers all of the host but the daemons that are down, and its tokens."""
    left = {module.FAULT.name: module.FAULT for module in (daemon_down, misconfigured)}
    result = pass_by_hand(config.of("master"), FAULTS if alone else left)
    own = result.probes.value(OWN_DAEMONS)
    if own and (startd := own.children.get("STARTD")) and startd.is_off:
        result.context.mark_unchecked(
            "the slots", "the startd was turned off on purpose; condor_on -daemon startd starts it"
        )
    return result.report


def _name(config: Config) -> str:
    return f"the {config.subsystem.lower()} {config.local_name}".strip()


def _joined(reports: Iterable[Report]) -> Report:
    """What two daemons both see is reported once, and one daemon's finding may explain another's."""
    findings: dict[str, Finding] = {}
    unchecked: dict[Unchecked, None] = {}
    for part in reports:
        findings.update({finding.id: finding for finding in part.findings})
        unchecked.update(dict.fromkeys(part.unchecked))
    return Report(tuple(worst_first(suppress(list(findings.values()), FAULTS).left.values())), tuple(unchecked))
