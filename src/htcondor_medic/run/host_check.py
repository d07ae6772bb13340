"""One host's report: from a pass made now, which writes nothing, or from the hooks' last passes."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial

from htcondor_medic.condor.config import Config
from htcondor_medic.condor.deadline import gather
from htcondor_medic.errors import MedicError, describe
from htcondor_medic.install.selfcheck import SCHEDD_NEEDS_RESTART, daemons_of, problems
from htcondor_medic.model import Finding, Report, Unchecked, merge, worst_first
from htcondor_medic.observe.context import Look
from htcondor_medic.run.loop import examine
from htcondor_medic.store.last_pass import LastPass, passed_lately
from htcondor_medic.store.state import Memory, Store
from htcondor_medic.text import duration

DEADLINE = 27


def fresh(config: Config) -> Report:
    """The daemons are examined side by side, since a hung schedd stalls the startd too."""
    daemons = daemons_of(config)
    calls: dict[str, Callable[[], Report]] = {
        f"the {role} {view.local_name}".strip(): partial(_one, view, role)
        for role, view in daemons or [("master", config.of("master"))]
    }
    calls["the installation"] = lambda: Report((), tuple(problems(config, daemons)))
    return _joined(
        result if isinstance(result, Report) else Report((), (Unchecked(what, str(result)),))
        for what, result in gather(DEADLINE, calls).items()
    )


def cached(config: Config, now: float) -> tuple[Report, float]:
    """The report, and the time of the oldest pass in it. A verdict that has gone stale is unknown."""
    reports, times = [], []
    for role, view in daemons_of(config):
        path, what = Store(view, role).verdict, f"the {role} {view.local_name}".strip()
        try:
            last = LastPass.read(path)
            times.append(last.checked_at)
            if not last.is_fresh(now):
                age = duration(abs(now - last.checked_at))
                raise MedicError(f"its hook's last pass was {age} ago; run condor_medic check")
            reports.append(last.report)
        except FileNotFoundError:
            reports.append(Report((), (Unchecked(what, "its hook has made no pass"),)))
        except (OSError, MedicError) as error:
            reports.append(Report((), (Unchecked(what, describe(error)),)))
    nothing = Report((), (Unchecked("this host", "it has neither a startd nor a schedd, and so no hook"),))
    return _joined(reports or [nothing]), min(times, default=0)


def recall(look: Look, store: Store) -> Memory:
    """The hook's memory, which tells how long each symptom has lasted."""
    with look.at(f"the state file {store.state}"):
        return store.load()
    return Memory()


def _one(config: Config, role: str) -> Report:
    look, store = Look(config, role, by_hand=True), Store(config, role)
    exam = examine(look, recall(look, store))
    if exam.answered and config.get("CONDOR_MEDIC_PYTHON") and not passed_lately(store.verdict):
        step = f"condor_restart -daemon schedd: {SCHEDD_NEEDS_RESTART}" if role == "schedd" else "condor_reconfig"
        look.miss(f"the {role}'s hook", f"it has recorded no pass lately; if it is newly installed, run {step}")
    return Report(tuple(merge(exam.findings)), tuple(look.unchecked))


def _joined(reports: Iterable[Report]) -> Report:
    """What two daemons both see is told once, and a hung schedd is not told again by its claims."""
    findings: dict[str, Finding] = {}
    unchecked: dict[Unchecked, None] = {}
    for part in reports:
        findings.update({finding.id: finding for finding in part.findings})
        unchecked.update(dict.fromkeys(part.unchecked))
    hung = {finding.schedd for finding in findings.values() if finding.fault == "ScheddUnresponsive"}
    told = (finding for finding in findings.values() if finding.cause != "ScheddHung" or finding.schedd not in hung)
    return Report(tuple(worst_first(told)), tuple(unchecked))
