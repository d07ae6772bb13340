"""MatchmakingStalled. The watcher starts from the jobs that wait, and then looks for what keeps all of them idle."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from htcondor_medic import commands
from htcondor_medic.condor.address import Address
from htcondor_medic.detect.fault import Cause, Explains, Fault
from htcondor_medic.detect.host_failures import own_address
from htcondor_medic.facts.matchmaking import Stall, stall_of
from htcondor_medic.faults.matchmaking_stalled.flocking import FAILS, FAR_TROUBLES, NOT_LISTED
from htcondor_medic.faults.matchmaking_stalled.negotiation import (
    CLOSED,
    LEFT_OUT,
    NEGOTIATOR,
    WAITING,
    Waiting,
    closures,
)
from htcondor_medic.faults.matchmaking_stalled.pilots import COME_WITHIN, HAS_ONLY_PILOTS
from htcondor_medic.model import Finding, Reach, Role, Status, Symptom
from htcondor_medic.observe.probe import Observations, ProbeRunner
from htcondor_medic.observe.router import ROUTER_FAILURES
from htcondor_medic.observe.schedd import SCHEDD


def _explains(stalled: Finding, other: Finding) -> bool:
    if stalled.cause == NOT_LISTED:
        return (other.fault, other.cause, other.daemon) == (
            "AuthFailure",
            "DeniedByPeer",
            "schedd",
        ) and "collector" in other.reason
    return other.fault == "DaemonDown" and (other.daemon, other.host) == (stalled.daemon, stalled.host)


FAULT = Fault(
    name="MatchmakingStalled",
    means="Jobs wait, and none of them can be matched, or sent to another pool or queue.",
    quiet_for="a long negotiation cycle; a full pool; an empty queue; a standby negotiator; desktops that their owners"
    " are using; jobs that flock; a compute element; a pool of pilots that is empty for a while;"
    " a pool with `MEDIC_ON_DEMAND`",
    details="The [watcher](watcher.md) finds it. A negotiator that does not answer is in a long cycle for as long as"
    " it uses CPU or writes its log. One on a host with no watcher gets `NEGOTIATOR_MAX_TIME_PER_CYCLE`."
    " Where the last machines that the watcher saw were all pilots, jobs may wait 4 hours for the next."
    " The schedd's hook finds the causes of [flocking and routing](other-sites.md).",
    reaches=Reach.ALL_IDLE_JOBS,
    explains=Explains(_explains),
    causes={
        "NoNegotiator": Cause(
            "The pool has no negotiator, so no job can be matched.",
            "On {host}, the MasterLog says why it is not running. To start it there:",
            command=commands.START_DAEMON,
        ),
        "NoCycle": Cause(
            "The negotiator on {host} hangs, so no job can be matched: {how}.",
            "Read the end of the NegotiatorLog on {host}, and then {step}",
        ),
        "ScheddNotListed": Cause(
            "The collector has no submitter ad of the schedd {schedd}, so the negotiator does not know of its jobs.",
            "The CollectorLog says why it refuses them. Check ALLOW_ADVERTISE_SCHEDD and COLLECTOR_REQUIREMENTS.",
        ),
        "NegotiationFails": Cause(
            "The negotiator fails to negotiate with the schedd {schedd}, which refuses it or cannot be reached.",
            "The NegotiatorLog has the error. Check ALLOW_NEGOTIATOR and DENY_NEGOTIATOR on {host}, and any firewall"
            ' between it and the central manager. If the SchedLog says "that submitter was not sent to the negotiator",'
            " restart the collector, which has a submitter ad from before the schedd's restart.",
        ),
        "AllClosed": Cause(
            "No machine takes jobs: every slot is closed ({closed}).",
            "condor_medic pool lists the closed machines with their reasons. End the drains with condor_drain -cancel,"
            " or fix what has closed them.",
            reaches=Reach.ALL_CLOSED,
        ),
        "NoMachines": Cause(
            "The collector lists no slots, so no job can be matched.",
            "Check that the execute points run and may advertise (ALLOW_ADVERTISE_STARTD). If this pool gets its"
            " machines on demand, set MEDIC_ON_DEMAND = true.",
        ),
        "NoPilots": Cause(
            "Jobs have waited for hours, and no pilot that takes jobs has joined the pool.",
            "Check that the factory sees the jobs and submits pilots, and that those may advertise"
            " (ALLOW_ADVERTISE_STARTD). If such waits are usual here, set MEDIC_ON_DEMAND = true.",
        ),
        NOT_LISTED: Cause(
            "The pool {pool} does not list the schedd {schedd}, so no job can flock there.",
            "That pool's admin must add this host to FLOCK_FROM, or its identity to ALLOW_ADVERTISE_SCHEDD; the"
            " CollectorLog there says why it is refused. If jobs should not go there, take it out of FLOCK_TO.",
            reaches=Reach.FLOCKED_JOBS,
        ),
        FAILS: Cause(
            "The negotiator of the pool {pool} fails to negotiate with the schedd {schedd}, so no job can flock there.",
            "On the access point, let that pool's hosts connect to {own_address}, or set CCB_ADDRESS if it is behind"
            " NAT. If the SchedLog says PERMISSION DENIED, check ALLOW_NEGOTIATOR_SCHEDD.",
            reaches=Reach.FLOCKED_JOBS,
        ),
        "RouterCannotSubmit": Cause(
            "The job router fails to submit the jobs of the route {route} to the schedd {destination}.",
            "The JobRouterLog on {host} has the error. Check that schedd's ALLOW_WRITE, SUBMIT_REQUIREMENT_NAMES and"
            " QUEUE_SUPER_USER_MAY_IMPERSONATE.",
            reaches=Reach.NAMED_JOBS,
        ),
    },
)


@FAULT.rule(Role.SCHEDD, needs=[SCHEDD, FAR_TROUBLES])
def _cannot_flock(seen: Observations) -> Iterator[Symptom]:
    schedd = seen[SCHEDD]
    for pool, cause, timeout in seen[FAR_TROUBLES]:
        host = (Address.parse(pool) or Address(pool)).host.lower()
        facts = {"pool": pool, "schedd": schedd.name, **own_address(schedd)}
        yield Symptom(FAULT.finding(cause, host, facts, schedd=schedd.name), pool, timeout)


@FAULT.rule(Role.SCHEDD, needs=[SCHEDD, ROUTER_FAILURES])
def _cannot_route(seen: Observations) -> Iterator[Symptom]:
    failures, schedd = seen[ROUTER_FAILURES], seen[SCHEDD].name
    for route, jobs in failures.not_submitted.items():
        facts = {"route": route, "destination": failures.destination}
        finding = FAULT.finding("RouterCannotSubmit", seen.host, facts, schedd=schedd, jobs=tuple(jobs))
        yield Symptom(finding, route)


@FAULT.rule(Role.WATCHER, needs=[NEGOTIATOR, WAITING])
def _no_cycles(seen: Observations) -> Iterator[Symptom]:
    negotiator, jobs = seen[NEGOTIATOR], _jobs([one for one in seen[WAITING] if not one.flocks])
    if not jobs:
        seen.not_retested(FAULT.name, None, "no job waits any more")
    if not (negotiator and jobs and (stall := stall_of(negotiator.matchmaking, seen.now))):
        return
    if stall is Stall.NO_NEGOTIATOR:
        cause, facts, command = "NoNegotiator", {"name": "negotiator"}, None
    elif negotiator.stopped:
        cause, command = "NoCycle", commands.RESUME_PROCESS
        facts = {"how": "a signal has stopped it", "step": "resume it there:", "pid": str(negotiator.stopped)}
    else:
        cause, command = "NoCycle", None
        step = "kill it there, and its master starts a new one. condor_restart needs it to answer."
        facts = {"how": "it does not answer, and shows no sign of work", "step": step}
    finding = FAULT.finding(
        cause,
        negotiator.host or seen.host,
        facts,
        daemon="negotiator",
        severity=Status.CRITICAL,
        unlisted_jobs=jobs,
        command=command,
    )
    yield Symptom(finding, "negotiator", negotiator.patience)


@FAULT.rule(Role.WATCHER, needs=[LEFT_OUT])
def _schedd_left_out(seen: Observations) -> Iterator[Symptom]:
    left_out = seen[LEFT_OUT]
    for cause, schedds in (("ScheddNotListed", left_out.without_submitters), ("NegotiationFails", left_out.failing)):
        for schedd, jobs, *_ in schedds:
            finding = FAULT.finding(
                cause,
                schedd.host,
                {"schedd": schedd.name},
                daemon="schedd",
                schedd=schedd.name,
                severity=Status.CRITICAL,
                unlisted_jobs=jobs,
            )
            yield Symptom(finding)


@FAULT.rule(Role.WATCHER, needs=[CLOSED, HAS_ONLY_PILOTS])
def _nothing_open(seen: Observations) -> Iterator[Symptom]:
    if (closed := seen[CLOSED]) and (by_why := closures(closed.slots, seen.now)) is not None:
        counts = ", ".join(f"{count:,} {why}" for why, count in sorted(by_why.items()))
        cause, jobs = "AllClosed" if counts else "NoMachines", _jobs(closed.waiting)
        cause, patience = ("NoPilots", COME_WITHIN) if seen[HAS_ONLY_PILOTS] else (cause, 0)
        finding = FAULT.finding(cause, seen.host, {"closed": counts}, severity=Status.CRITICAL, unlisted_jobs=jobs)
        yield Symptom(finding, htcondor_timeout=patience)


@FAULT.publishes(Role.WATCHER)
def _for_the_schedds(probes: ProbeRunner) -> dict[str, object]:
    """Tells the schedds' hooks that an empty pool is no fault of itself."""
    return {"MedicHasOnlyPilots": probes.value(HAS_ONLY_PILOTS) or None}


def _jobs(waiting: Sequence[Waiting]) -> int:
    return sum(one.jobs for one in waiting)
