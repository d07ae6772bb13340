"""One host's report: from a pass made now, which writes nothing, or from the hooks' last passes."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial

from htcondor_medic.condor.config import Config
from htcondor_medic.condor.daemons import daemons_with_hooks
from htcondor_medic.condor.deadline import gather
from htcondor_medic.diagnose.catalog import FAULTS
from htcondor_medic.diagnose.suppress import suppress
from htcondor_medic.errors import MedicError, describe
from htcondor_medic.install import selfcheck
from htcondor_medic.model import Finding, Report, Role, Unchecked, worst_first
from htcondor_medic.run.loop import PassResult, new_context, run_pass
from htcondor_medic.run.roles import HOOKS, role_of
from htcondor_medic.store import state as state_file
from htcondor_medic.store.directory import HookDirectory
from htcondor_medic.store.last_pass import LastPass, ran_recently
from htcondor_medic.store.state import State
from htcondor_medic.text import duration

DEADLINE = 27


def fresh(config: Config) -> Report:
    """The daemons are checked at the same time, since a hung schedd stalls the startd too."""
    daemons = daemons_with_hooks(config)
    calls: dict[str, Callable[[], Report]] = {
        _name(one): partial(_check, one) for one in daemons or [config.of("master")]
    }
    calls["the installation"] = lambda: Report((), tuple(selfcheck.problems(config, daemons)))
    return _joined(
        result if isinstance(result, Report) else Report((), (Unchecked(what, str(result)),))
        for what, result in gather(DEADLINE, calls).items()
    )


def cached(config: Config, now: float) -> tuple[Report, float]:
    """The report, and the time of the oldest pass in it. A verdict that is out of date is unknown."""
    reports, times = [], []
    for daemon in daemons_with_hooks(config):
        try:
            last = LastPass.read(HookDirectory(daemon).verdict)
            times.append(last.checked_at)
            if not last.is_fresh(now):
                age = duration(abs(now - last.checked_at))
                raise MedicError(f"its hook last ran {age} ago; run condor_medic check")
            reports.append(last.report)
        except FileNotFoundError:
            reports.append(Report((), (Unchecked(_name(daemon), "its hook has never run"),)))
        except (OSError, MedicError) as error:
            reports.append(Report((), (Unchecked(_name(daemon), describe(error)),)))
    nothing = Report((), (Unchecked("this host", "it has neither a startd nor a schedd, and so no hook"),))
    return _joined(reports or [nothing]), min(times, default=0)


def pass_by_hand(config: Config) -> PassResult:
    """It starts from the hook's state, which tells how long each symptom has lasted, and does not write it back."""
    path, state, problem = HookDirectory(config).state, State(), None
    try:
        state = state_file.load(path)
    except (OSError, MedicError) as error:
        problem = describe(error)
    context = new_context(role_of(config), config, state, by_hand=True)
    if problem:
        context.mark_unchecked(f"the state file {path}", problem)
    return run_pass(context, state)


def _check(config: Config) -> Report:
    result = pass_by_hand(config)
    role, installed = result.context.role, config.get("CONDOR_MEDIC_PYTHON")
    answers = role in HOOKS and result.probes.value(HOOKS[role].daemon)
    if answers and installed and not ran_recently(HookDirectory(config).verdict):
        restart = f"condor_restart -daemon schedd: {selfcheck.SCHEDD_NEEDS_RESTART}"
        step = restart if role is Role.SCHEDD else "condor_reconfig"
        why = f"it has not run recently; if it is newly installed, run {step}"
        result.context.mark_unchecked(f"the {role.value}'s hook", why)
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
    return Report(tuple(worst_first(suppress(list(findings.values()), FAULTS).findings)), tuple(unchecked))
