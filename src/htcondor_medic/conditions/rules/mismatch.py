"""TooBig and NoMatch: no machine of the pool could run the job, even if it were empty."""

from __future__ import annotations

import re

from htcondor_medic import commands
from htcondor_medic.attributes import Ad, integer, job_id, number
from htcondor_medic.commands import Command
from htcondor_medic.conditions.analysis.results import Conflict, Fit, Shortfall, Unmet
from htcondor_medic.conditions.facts import Facts
from htcondor_medic.conditions.rules.faults import lost_hosts
from htcondor_medic.conditions.verdict import Condition, Verdict
from htcondor_medic.conditions.words import amount, figure
from htcondor_medic.model import Advice, Evidence, Who
from htcondor_medic.text import counted, date_and_time, safe, some

READS = ("DeferralTime", "MinHosts")

_STANDARD = ("Cpus", "Memory", "Disk", "GPUs")
_CHANGING = re.compile(r"(?i)State|Activity|\w*LoadAvg|\w+Idle|Clock\w+|NumDynamicSlots|Remote\w+|TotalSlots")
_RUNTIMES = {
    "hasdocker": "Docker",
    "hascontainer": "a container runtime (Apptainer, Singularity or Docker)",
    "hassingularity": "Apptainer or Singularity",
    "hasdockerurl": "a container runtime that can fetch docker:// images",
    "hassif": "a container runtime that can run .sif images",
    "hassandboximage": "a container runtime that can run an image directory",
    "hasjava": "Java",
    "hasvm": "a hypervisor",
}


def too_big(job: Ad, facts: Facts) -> Verdict | None:
    fit = facts.fits.get(job_id(job))
    if fit and fit.willing and fit.places and fit.places < (nodes := integer(job, "MinHosts")):
        reason = f"It needs {counted(nodes, 'slot')} at once; the dedicated machines that fit it hold {fit.places:,}."
        advice = f"Submit it again with a machine_count of {fit.places:,} or less."
        return for_machines_seen(
            Verdict(Condition.TOO_BIG, "MachineCount", False, reason, Advice(Who.OWNER, advice)), fit, facts
        )
    if not (fit and isinstance(short := fit.mismatch, Shortfall)):
        return None
    resource = short.resource
    if short.is_of_broken_machines:
        reason = f"It fits only machines that offer no {resource.lower()}: their EXECUTE is full, or a slot is broken."
        advice = "Check EXECUTE and the StartLog there. To see what the machines offer:"
        verdict = Verdict(
            Condition.MACHINES_CLOSED,
            "NoResources",
            False,
            reason,
            Advice(Who.ADMIN, advice, commands.LIST_RESOURCES()),
        )
        return for_machines_seen(verdict, fit, facts)
    asked, largest = amount(resource, short.asked), amount(resource, short.largest, named=False)
    given = safe(" and ".join(short.given), 400)
    machine = f"machine that also meets {given}" if given else "machine"
    has = f"the largest {machine} has {largest}" if short.largest else f"no {machine} has any"
    edit = commands.SET_REQUEST(resource=resource, amount=short.enough) if short.enough else ()
    if short.enough:
        advice = f"Ask for {amount(resource, short.enough, named=False)} or less."
    elif short.largest:
        advice = f"Ask for {largest} or less. That alone is not enough: other requirements rule out the machines too."
    elif short.similar_resource:
        advice = f"Did you mean request_{safe(short.similar_resource.lower(), 60)}? Fix it, and submit the job again."
    else:
        advice = f"Submit it again without request_{safe(resource.lower(), 60)}, or to a pool that has them."
    is_size = short.given_only_resources
    verdict = Verdict(
        Condition.TOO_BIG if is_size else Condition.NO_MATCH,
        (resource if resource in _STANDARD else "CustomResource") if is_size else "Conflict",
        waiting_helps=False,
        reason=f"It asks for {asked}; {has}.",
        advice=Advice(Who.OWNER, advice, edit),
        evidence=(Evidence("job ad", None, safe(f"Request{resource} = {figure(short.asked).replace(',', '')}")),),
        topic=f"{resource} {given}",
    )
    return for_machines_seen(verdict, fit, facts)


def no_match(job: Ad, facts: Facts) -> Verdict | None:
    fit = facts.fits.get(job_id(job))
    if fit and isinstance(fit.mismatch, Unmet):
        evidence = (Evidence("job ad", None, safe(f"Requirements: {fit.mismatch.clause}")),)
        verdict = _lacks_feature(job, fit.mismatch) or _unmet_clause(job, fit.mismatch)
        return for_machines_seen(verdict._replace(evidence=evidence, topic=fit.mismatch.clause), fit, facts)
    if fit and isinstance(fit.mismatch, Conflict):
        counts = fit.mismatch.machines_by_clause
        parts = " and ".join(f"{safe(clause, 200)} ({counted(count, 'machine')})" for clause, count in counts.items())
        reason = f"It has requirements that no machine meets together: {parts}."
        verdict = _no_match("Conflict", reason, "Remove or relax one of them, and submit the job again.")
        return for_machines_seen(verdict._replace(topic=" ".join(counts)), fit, facts)
    return None


def for_machines_seen(verdict: Verdict, fit: Fit, facts: Facts) -> Verdict:
    """A verdict that rests on all of the pool's machines is weaker where there may be others."""
    pool = facts.pool
    may_grow = "a machine that fits it is asleep" if fit.sleeping else pool.may_grow if pool else ""
    if may_grow:
        doubt = f"That is true of the machines seen now. Others may yet come, because {may_grow}."
    elif pool and pool.incomplete:
        doubt = f"That is true of the machines seen now. {pool.incomplete}"
    elif lost := sorted({str(finding.host) for finding in lost_hosts(facts)}):
        return verdict._replace(reason=f"{verdict.reason} Not compared, because they are down: {safe(some(lost, 3))}.")
    else:
        return verdict
    advice = "If it does not start, check its requests, and ask the admin whether such machines exist."
    return verdict._replace(
        waiting_helps=None, reason=f"{verdict.reason} {doubt}", advice=Advice(Who.UNKNOWN, advice), quiet=True
    )


def _lacks_feature(job: Ad, unmet: Unmet) -> Verdict | None:
    """The clauses that condor_submit adds, in the words of the submit file that led to them."""
    offered = {name.lower(): values for name, values in unmet.offered.items()}
    known = {
        scheme for text in offered.get("hasfiletransferpluginmethods", ()) for scheme in re.findall(r"[\w+.-]+", text)
    }
    needed = re.findall(r'(?i)stringListIMember\("([^"]*)",\s*TARGET\.HasFileTransferPluginMethods', unmet.clause)
    if lacking := [scheme for scheme in needed if scheme.lower() not in known]:
        has = f"They have plugins for: {safe(some(sorted(known), 12))}." if known else "They have no plugins at all."
        reason = f"It transfers a URL with {safe(lacking[0], 40)}://, and no machine has a plugin for that."
        reason += f" {has}" if offered else ""
        advice = "Fix the URL, or bring a plugin with transfer_plugins, and submit the job again."
        return _no_match("UrlPlugin", reason, advice)
    if list(offered) == ["filesystemdomain"] and "MY.FileSystemDomain" in unmet.clause:
        reason = "It has should_transfer_files = NO, and no machine shares a file system with this access point."
        return _no_match("SharedFileSystem", reason, "Submit it again with should_transfer_files = YES.")
    if list(offered) == ["dedicatedscheduler"] and "MY.Scheduler" in unmet.clause:
        reason = "It is a parallel universe job, and no machine is dedicated to this schedd (DedicatedScheduler)."
        advice = "If one machine is enough, use the vanilla universe. If not, ask the admin for dedicated machines."
        return _no_match("NoDedicatedMachines", reason, advice)
    if len(offered) == 1 and (runtime := _RUNTIMES.get(next(iter(offered)))):
        is_container = runtime not in ("Java", "a hypervisor")
        advice = "Ask the admin to install it, or submit the job again without needing it"
        advice += " (no container_image or docker_image)." if is_container else "."
        cause = "ContainerRuntime" if is_container else "Universe"
        return _no_match(cause, f"It needs {runtime}, and no machine has that.", advice)
    if "DeferralTime + DeferralWindow" in unmet.clause:
        reason = f"It had to start by its deferral_time, {date_and_time(number(job, 'DeferralTime'))}, and missed that."
        advice = "Submit it again with a later deferral_time, or with a deferral_window that lets it start late."
        return _no_match("MissedDeferral", reason, advice)
    if "availablegpus" in offered:
        reason = "It asks for GPUs with properties that no machine's GPUs have (require_gpus, gpus_minimum_*)."
        advice = "Compare them with the pool's GPUs, and submit the job again."
        return _no_match("GpuProperties", reason, advice, commands.LIST_GPUS())
    return None


def _unmet_clause(job: Ad, unmet: Unmet) -> Verdict:
    clause, fix = safe(unmet.clause, 300), "Fix its requirements, and submit the job again."
    if resource := safe(unmet.invalid_request, 60):
        advice = f"Set Request{resource} to a number with condor_qedit, or submit the job again."
        return _no_match("InvalidRequest", f"Its request_{resource.lower()} is not a number.", advice)
    if not unmet.attributes:
        return _no_match("NeverTrue", f"It requires {clause}, which is not true on any machine.", fix)
    unknown = [safe(name, 60) for name, values in unmet.offered.items() if not values]
    offers = [f"{name}: {some(list(values), 5)}" for name, values in unmet.offered.items() if values]
    reason = f"It requires {clause}, which no machine meets."
    reason += f" No machine has the attribute {some(unknown)}." if unknown else ""
    reason += f" The machines have {safe('; '.join(offers), 400)}." if offers else ""
    if any(map(_CHANGING.fullmatch, unmet.attributes)):
        advice = "That can change. If it does not, fix the job's requirements."
        return Verdict(Condition.NO_MATCH, "NotNow", None, reason, Advice(Who.UNKNOWN, advice), quiet=True)
    cause = "UnknownAttribute" if unknown else "Requirement"
    if not unmet.correction:
        return _no_match(cause, reason, fix)
    question = f"Did you mean {safe(unmet.correction[1], 100)}?"
    if not unmet.corrected_requirements or "\\" in unmet.corrected_requirements:  # condor_qedit reads the old syntax
        return _no_match(cause, reason, f"{question} {fix}")
    edit = commands.SET_REQUIREMENTS(requirements=unmet.corrected_requirements)
    return _no_match(cause, reason, f"{question} With that, it fits a machine.", edit)


def _no_match(cause: str, reason: str, advice: str, to_run: tuple[Command, ...] = ()) -> Verdict:
    return Verdict(Condition.NO_MATCH, cause, False, reason, Advice(Who.OWNER, advice, to_run))
