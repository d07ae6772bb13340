"""How a job fits the pool: which machines take it and have room, or what keeps it off those that it was meant for."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence

from htcondor_medic.attributes import Ad, Universe
from htcondor_medic.conditions.analysis import requirements, room
from htcondor_medic.conditions.analysis.checks import Check, Kind, checks_of, failing, request, requested, size_checks
from htcondor_medic.conditions.analysis.edits import edits_for
from htcondor_medic.conditions.analysis.job import Job
from htcondor_medic.conditions.analysis.machines import UNWANTED, Part, distance, parts_of
from htcondor_medic.conditions.analysis.origins import Transforms, origin_of, origin_of_clause
from htcondor_medic.conditions.analysis.results import (
    MAX_HOSTS,
    Conflict,
    Fit,
    GpuMismatch,
    Machines,
    NoResource,
    Obstacle,
    Origin,
    Refusal,
    Shortfall,
    Unmet,
)
from htcondor_medic.conditions.analysis.slot_table import SlotSet
from htcondor_medic.conditions.analysis.slots import LEAST, Slots
from htcondor_medic.condor.address import host_of
from htcondor_medic.facts.slots import Closed, Closure, has_fault


def fit_of(
    job: Job,
    slots: Slots,
    transforms: Callable[[], Transforms] = dict,
    ran_on: Collection[str] = (),
    *,
    in_full: bool = True,
) -> Fit:
    """Matches a job against the pool.

    `ran_on` are hosts that have run jobs like it. Unless `in_full`, a job that some machine takes gets no groups.
    """
    checks = checks_of(job, slots, slots.empty)
    wanted = slots.now.everything & ~failing(checks, Kind.SIZE, Kind.ABSENT, Kind.REQUIREMENT)
    fit = Fit(sleeping=len(slots.hosts(wanted & ~slots.awake)), fitting=len(slots.hosts(wanted & slots.awake)))
    last_host = job.value("LastRemoteHost")
    own = {host_of(last_host)} if isinstance(last_host, str) else set()
    familiar = slots.on_hosts({*ran_on, *own})
    if willing := slots.now.everything & ~failing(checks):
        fit, takers = _taken(fit, job, willing, checks, slots)
        fit = fit._replace(is_draining=bool(wanted & slots.closed_by[Closure.DRAINING]))
        return fit._replace(groups=_groups(takers, parts_of(job, checks, slots, familiar), slots)) if in_full else fit
    if not slots.awake:
        return fit
    fit = _refused(fit, job, checks, slots, transforms(), familiar)
    is_changed = any(not origin.transform for origin in fit.origins)  # its own last host ran it before a retry did that
    return fit._replace(absent=sorted({*ran_on, *(() if is_changed else own)} - slots.hosts(slots.now.everything)))


def _taken(
    fit: Fit, job: Job, willing: SlotSet, checks: Sequence[Check], slots: Slots
) -> tuple[Fit, list[tuple[SlotSet, Machines]]]:
    """The fit of a job that these slots take, and those slots in groups."""
    asked = {resource: request(job, resource, slots) for resource in requested(job, slots)}
    requests = {resource: amount for resource, amount in asked.items() if amount and amount > 0}
    with_room = willing & slots.unclaimed
    with_room &= ~failing(sizes_now := list(size_checks(job, slots, slots.now)))
    with_room &= ~failing(checks_of(job, slots, slots.now)) if with_room else 0
    sure = willing & ~failing(checks, Kind.UNKNOWN)
    unknown = next((check.subject for check in checks if check.kind is Kind.UNKNOWN and check.failing & willing), "")
    free = room.free_slot(with_room & sure or with_room, slots)
    fit = fit._replace(
        willing=len(slots.hosts(willing)),
        unknown="" if (with_room or willing) & sure else unknown,
        in_use=len(slots.hosts(willing & slots.in_use)),
        free=free,
        lack=None if free else room.lack(requests, willing, sizes_now, slots),
        crowding=None if free else room.crowding(requests, willing, slots),
        is_outranked=not free and room.is_outranked(job, willing, slots),
        weight=room.weight(requests, willing, slots),
    )
    if job.number("JobUniverse") == Universe.PARALLEL:
        fit = fit._replace(
            places=room.places(requests, willing, slots.empty), free_places=room.places(requests, with_room, slots.now)
        )
    takers = [
        (sure & with_room, Machines((), 0, has_room=True)),
        (sure & ~with_room, Machines((), 0)),
        (willing & ~sure, Machines((), 0, unknown=unknown)),
    ]
    return fit, takers


def _refused(
    fit: Fit, job: Job, checks: Sequence[Check], slots: Slots, transforms: Transforms, familiar: SlotSet
) -> Fit:
    """The fit of a job that no machine takes."""
    first, *others = parts_of(job, checks, slots, familiar)
    unwanted = [
        one for one in checks if one.kind is Kind.REQUIREMENT or (one.kind is Kind.ABSENT and one.subject not in LEAST)
    ]
    obstacles = [
        requirements.with_larger_machines(one, job, first.slots, checks, slots) if isinstance(one, Shortfall) else one
        for one in first.obstacles
    ]
    mismatch = obstacles[0] if isinstance(obstacles[0], (Shortfall, GpuMismatch, Unmet)) else None
    everywhere = None
    if distance(obstacles[0]) == UNWANTED and not slots.awake & ~failing(unwanted):
        everywhere = requirements.unmet_everywhere(job, unwanted, slots)
    to_remove = [everywhere, *obstacles[1:]] if isinstance(everywhere, (Unmet, Shortfall)) else obstacles
    groups = _groups([], [first._replace(obstacles=obstacles), *others], slots, familiar)
    return fit._replace(
        mismatch=everywhere or mismatch,
        groups=groups,
        edits=() if isinstance(everywhere, Conflict) else edits_for(job, first, to_remove, slots, transforms),
        origins=list(
            {one.attribute: one for each in to_remove for one in _origins(each, job, transforms) if one}.values()
        ),
        is_selective=bool(failing(unwanted) & slots.awake),
        with_fault=_with_fault(first, slots),
    )


def _origins(obstacle: Obstacle, job: Job, transforms: Transforms) -> Iterator[Origin | None]:
    if isinstance(obstacle, Shortfall):
        yield origin_of(f"Request{obstacle.resource}", job, transforms)
    elif isinstance(obstacle, Refusal):
        yield from (origin_of(way.attribute, job, transforms) for way in obstacle.ways)
    elif isinstance(obstacle, Unmet):
        yield origin_of_clause(obstacle.clause, job, transforms)
        yield from (origin_of(name, job, transforms) for name in obstacle.own_values)


def _with_fault(part: Part, slots: Slots) -> Ad | None:
    """One of these slots whose hook reports a fault that is all that keeps the job off it."""
    of_this_job = (one for one in part.obstacles if not isinstance(one, (Closed, NoResource)))
    if not all(isinstance(one, Refusal) and one.is_for_every_job for one in of_this_job):
        return None
    has_no_disk = any(isinstance(one, NoResource) and one.resource == "Disk" for one in part.obstacles)
    faults, column = (
        [*slots.faults.closing, *(slots.faults.full_disk if has_no_disk else ())],
        slots.now.column("MedicFault"),
    )
    with_faults = (slots.state(index) for index in slots.now.members(part.slots) if column[index])
    return next((slot for slot in with_faults if has_fault(slot, faults)), None)


def _groups(
    takers: Sequence[tuple[SlotSet, Machines]], parts: Sequence[Part], slots: Slots, familiar: SlotSet = 0
) -> list[Machines]:
    """The groups of hosts for these slots. A host with several slots is in the first group that has one of them."""
    groups, placed = [], set[str]()
    for members, group in (*takers, *((part.slots, Machines((), 0, part.obstacles)) for part in parts)):
        if hosts := slots.hosts(members) - placed:
            placed |= hosts
            groups.append(
                group._replace(
                    hosts=sorted(hosts)[:MAX_HOSTS], host_count=len(hosts), ran_there=bool(members & familiar)
                )
            )
    return groups
