"""How a job fits the pool, as far as the output of `condor_q -better-analyze` shows it."""

from __future__ import annotations

import re

from htcondor_medic.attributes import Ad, number, string
from htcondor_medic.conditions.analysis.results import Conflict, Fit, Summary, Unmet
from htcondor_medic.conditions.facts import PoolState
from htcondor_medic.facts.matchmaking import Matchmaking
from htcondor_medic.saved.jobs.records import Analysis, AnalysisStep

_STEP = re.compile(r"(?<![\w)\]])\[(\d{1,4})\]")
_REQUEST = re.compile(r"(?i)[( ]*TARGET\.(\w+) >= (?:(?:MY\.)?Request\1|(\d{1,15}))[) ]*")
_FEATURE = re.compile(r"(?i)Has(?:Docker|Container|Singularity|DockerURL|SIF|SandboxImage|Java|VM)|AvailableGPUs")
_NAME = re.compile(r'"[^"]*"|\bMY\.\w+|\b(?:true|false|undefined|is|isnt)\b|(?:TARGET\.)?\b([A-Za-z_]\w*)\b(?!\()')
_USUAL_CYCLE = 60


def fit_of(job: Ad, analysis: Analysis) -> Fit:
    in_use = analysis.in_use + analysis.when_drained
    if willing := in_use + analysis.available:
        return Fit(fitting=willing + analysis.rejecting, willing=willing, in_use=0 if analysis.available else in_use)
    summary = Summary(analysis.total, analysis.rejecting)
    if analysis.rejecting:
        return Fit(summary=summary)
    if analysis.offline or (analysis.total and not analysis.rejected_by_job):
        return Fit()
    steps = {clause.step: clause for clause in analysis.clauses if clause.step is not None}
    if not (failing := _first_failing(analysis.clauses, steps)):
        return Fit(summary=summary if analysis.rejected_by_job else None)
    parts = _parts(failing, steps)
    if "&&" in failing.text and len(parts) > 1 and all(part.matched for part in parts):
        return Fit(Conflict({_spelt_out(part, steps): part.matched for part in parts}))
    text = _spelt_out(failing, steps)
    request = _REQUEST.fullmatch(text)
    if request and (not request[2] or request[1].title() in ("Cpus", "Memory", "Disk", "Gpus")):
        resource = "GPUs" if request[1].lower() == "gpus" else request[1].title()
        asked = (number(job, name) for name in job if name.lower() == f"request{resource.lower()}")
        return Fit(summary=summary._replace(resource=resource, asked=float(request[2] or next(asked, 0))))
    names = list(dict.fromkeys(filter(None, _NAME.findall(text))))
    return Fit(Unmet(text, names, {name: () for name in names if _FEATURE.fullmatch(name) and len(names) == 1}))


def pool_of(job: Ad, analysis: Analysis, fit: Fit) -> PoolState | None:
    """The state of the pool, if the negotiator has rejected the job for a limit. That shows that matchmaking works."""
    rejected_at = number(job, "LastRejMatchTime")
    is_explained = fit.willing and string(job, "LastRejMatchReason").startswith("concurrency limit")
    return (
        PoolState(Matchmaking(True, rejected_at, _USUAL_CYCLE), analysis.total)
        if rejected_at and is_explained
        else None
    )


def _parts(clause: AnalysisStep, steps: dict[int, AnalysisStep]) -> list[AnalysisStep]:
    """The earlier steps that a step such as "[3] && [5]" joins."""
    numbers = map(int, _STEP.findall(clause.text))
    return [steps[step] for step in numbers if step in steps and step < (clause.step or 0)]


def _first_failing(clauses: list[AnalysisStep], steps: dict[int, AnalysisStep]) -> AnalysisStep | None:
    """The first clause that matches no slot and is required, unlike one side of an "or"."""
    optional: set[AnalysisStep] = set()
    for clause in reversed(clauses):
        if "||" in clause.text or clause.text.startswith("!") or clause in optional:
            optional.update(_parts(clause, steps))
    return next((clause for clause in clauses if not clause.matched and clause not in optional), None)


def _spelt_out(clause: AnalysisStep, steps: dict[int, AnalysisStep], depth: int = 0) -> str:
    def part(found: re.Match[str]) -> str:
        inner = steps.get(int(found[1]))
        if not inner or inner not in _parts(clause, steps) or depth > 4:
            return found[0]
        return f"({_spelt_out(inner, steps, depth + 1)})" if "||" in inner.text else _spelt_out(inner, steps, depth + 1)

    return _STEP.sub(part, clause.text, count=3)[:600]
