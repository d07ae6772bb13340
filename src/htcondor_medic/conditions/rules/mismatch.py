"""TooBig and NoMatch: no machine of the pool could run the job, even if it were empty."""

from __future__ import annotations

import re

from htcondor_medic.attributes import Ad, integer, job_id, number
from htcondor_medic.conditions.analysis.results import Conflict, Fit, GpuMismatch, Shortfall, Unmet
from htcondor_medic.conditions.facts import Facts
from htcondor_medic.conditions.machine_words import (
    clause,
    gpu_submit_word,
    of_origin,
    of_shortfall,
    offers,
    requirement,
    shown,
)
from htcondor_medic.conditions.rules.unmatched import advice_for, for_machines_seen, reason_for
from htcondor_medic.conditions.verdict import Condition, Verdict
from htcondor_medic.conditions.words import STANDARD, amount, figure
from htcondor_medic.model import Advice, Evidence, Who
from htcondor_medic.text import counted, date_and_time, safe, some

READS = ("DeferralTime", "MinHosts")

_OLD_GPU_ATTRIBUTES = {
    "cudacapability": "gpus_minimum_capability",
    "cudaglobalmemorymb": "gpus_minimum_memory",
    "cudadriverversion": "gpus_minimum_runtime",
    "cudamaxsupportedversion": "gpus_minimum_runtime",
    "cudadevicename": "require_gpus with DeviceName",
}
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
    reason = reason_for(fit) if short.largest and fit.obstacle == short else reason_for(fit, of_shortfall(short))
    verdict = Verdict(
        Condition.NO_MATCH if short.is_conflict else Condition.TOO_BIG,
        "Conflict" if short.is_conflict else resource if resource in STANDARD else "CustomResource",
        waiting_helps=False,
        reason=reason,
        advice=_ask_for_less(short, fit),
        evidence=(Evidence("job ad", None, safe(f"Request{resource} = {figure(short.asked).replace(',', '')}")),),
        topic=f"{resource} {short.given} {fit.origins}",
    )
    return for_machines_seen(verdict, fit, facts)


def _ask_for_less(short: Shortfall, fit: Fit) -> Advice:
    word = f"request_{safe(short.resource.lower(), 60)}"
    if short.similar_resource:
        return Advice(
            Who.OWNER,
            f"Did you mean request_{safe(short.similar_resource.lower(), 60)}? Fix it, and submit the job again.",
        )
    if not short.largest:
        return Advice(Who.OWNER, f"Submit it again without {word}, or to a pool that has them.")
    largest = amount(short.resource, short.largest, named=False)
    if short.is_divisible and short.resource in ("Cpus", "Memory"):
        step = f"If it can do with less, ask for less than {largest}: a whole machine is seldom free."
    else:
        step = f"If it can do with less, ask for {largest} or less."
    return advice_for(fit, step, f"No smaller {word} was found that is enough by itself.")


def too_few_gpus(job: Ad, facts: Facts) -> Verdict | None:
    fit = facts.fits.get(job_id(job))
    if not (fit and isinstance(gpus := fit.mismatch, GpuMismatch)) or gpus.offline_would_do:
        return None
    word = gpu_submit_word(gpus)
    if gpus.most:
        diagnosis, cause = Condition.TOO_BIG, "GPUs"
        advice = advice_for(fit, "Ask for fewer GPUs, or require less of them.", "Change request_gpus or require_gpus.")
    else:
        diagnosis, cause = Condition.NO_MATCH, "GpuProperties"
        question = f"Did you mean {shown(gpus.nearest)}? " if isinstance(gpus.nearest, str) else ""
        advice = Advice(Who.OWNER, f"{question}If one of those GPUs will do, change {word}, and submit the job again.")
    if gpus.offline:
        advice = Advice(Who.UNKNOWN, f"Ask the admin whether it needs the GPU that is offline. {advice.text}")
    verdict = Verdict(diagnosis, cause, False, reason_for(fit), advice, topic=f"{gpus.asked} {gpus.required}")
    return for_machines_seen(verdict, fit, facts)


def no_match(job: Ad, facts: Facts) -> Verdict | None:
    fit = facts.fits.get(job_id(job))
    if fit and isinstance(unmet := fit.mismatch, Unmet):
        evidence = (Evidence("job ad", None, safe(f"Requirements: {unmet.clause}")),)
        verdict = _lacks_feature(job, unmet) or _unmet_clause(unmet, fit)
        return for_machines_seen(verdict._replace(evidence=evidence, topic=requirement(unmet)), fit, facts)
    if fit and isinstance(fit.mismatch, Conflict):
        counts = fit.mismatch.machines_by_clause
        parts = " and ".join(
            f"{safe(clause(text), 200)} ({counted(count, 'machine')})" for text, count in counts.items()
        )
        reason = f"It has requirements that no machine meets together: {parts}."
        verdict = _no_match("Conflict", reason, "Remove or relax one of them, and submit the job again.")
        return for_machines_seen(verdict._replace(topic=" ".join(counts)), fit, facts)
    return None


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
        return _no_match("GpuProperties", reason, advice)
    return None


def _unmet_clause(unmet: Unmet, fit: Fit) -> Verdict:
    fix = "Fix its requirements, and submit the job again."
    if resource := safe(unmet.invalid_request, 60):
        advice = f"Set Request{resource} to a number with condor_qedit, or submit the job again."
        return _no_match("InvalidRequest", f"Its request_{resource.lower()} is not a number.", advice)
    if not unmet.attributes:
        return _no_match("NeverTrue", f"It requires {requirement(unmet)}, which is not true on any machine.", fix)
    unknown = [safe(name, 60) for name, values in unmet.offered.items() if not values]
    own = [f"{safe(name, 60)}{' is not set' * (value is None)}" for name, value in unmet.own_values.items()]
    reason = f"It requires {requirement(unmet)}{f' (its {some(own)})' if own else ''}, which no machine meets."
    reason += f" No machine has the attribute {some(unknown)}." if unknown else ""
    reason += f" The machines have {offered}." if (offered := offers(unmet)) else ""
    reason = " ".join([reason, *map(of_origin, fit.origins)])
    if any(map(_CHANGING.fullmatch, unmet.attributes)):
        advice = "That can change. If it does not, fix the job's requirements."
        return Verdict(Condition.NO_MATCH, "NotNow", None, reason, Advice(Who.UNKNOWN, advice), quiet=True)
    cause = "UnknownAttribute" if unknown else "Requirement"
    if word := next(filter(None, (_OLD_GPU_ATTRIBUTES.get(name.lower()) for name in unknown)), None):
        return _no_match(cause, reason, f"GPUs are no longer advertised so. Use {word}, and submit the job again.")
    if fit.edits and all(edit.attribute != "Requirements" for edit in fit.edits):
        return Verdict(Condition.NO_MATCH, cause, False, reason, advice_for(fit, "Ask for what the machines have."))
    if any(origin.attribute == "Requirements" for origin in fit.origins):
        text = f"Change its {some(own)}, or ask the admin." if own else "Check the machines, or that transform."
        return Verdict(Condition.NO_MATCH, cause, False, reason, Advice(Who.OWNER if own else Who.ADMIN, text))
    if not unmet.correction and {name.lower() for name in unmet.attributes} <= {"machine", "name"}:
        advice = "If the name is right, that machine is down or has left the pool: ask the admin. If not, fix it."
        return Verdict(Condition.NO_MATCH, cause, False, reason, Advice(Who.UNKNOWN, advice))
    if not unmet.correction:
        return _no_match(cause, reason, fix)
    step = f"Did you mean {safe(unmet.correction[1], 100)}? Fix requirements in the submit file."
    return Verdict(Condition.NO_MATCH, cause, False, reason, advice_for(fit, step))


def _no_match(cause: str, reason: str, advice: str) -> Verdict:
    return Verdict(Condition.NO_MATCH, cause, False, reason, Advice(Who.OWNER, advice))
