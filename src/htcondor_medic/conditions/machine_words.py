"""What keeps a job off some machines, in words and units."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from htcondor_medic.attributes import Ad
from htcondor_medic.conditions.analysis.results import (
    MAX_HOSTS,
    Edit,
    GpuMismatch,
    Machines,
    NoResource,
    Obstacle,
    Origin,
    Refusal,
    Relation,
    Shortfall,
    Unmet,
    Way,
)
from htcondor_medic.conditions.verdict import MachineGroup
from htcondor_medic.conditions.words import amount, figure
from htcondor_medic.condor.clauses import with_values
from htcondor_medic.facts.slots import Closed, Closure
from htcondor_medic.text import counted, date_and_time, duration, safe, safe_name, some

_SECONDS = {r"(?i).*hours?": 3600, r"(?i).*min(ute)?s": 60, r"(?i).*(runtime|duration|sec(ond)?s)": 1}
"""By the name of a job's attribute: the seconds in its unit."""
_GPU_PROPERTIES = {
    "capability": ("capability", "gpus_minimum_capability"),
    "globalmemorymb": ("memory", "gpus_minimum_memory"),
    "maxsupportedversion": ("runtime version", "gpus_minimum_runtime"),
    "devicename": ("name", "require_gpus"),
}
"""What each is called, and the submit command that sets it."""


def machine_groups(groups: Sequence[Machines]) -> tuple[MachineGroup, ...]:
    """The groups as an answer gives them. Those that are kept off by the same thing are one."""
    alike: dict[str, list[Machines]] = {}
    for group in groups:
        alike.setdefault(_treatment(group, is_one=False), []).append(group)
    return tuple(
        MachineGroup(
            tuple(map(safe_name, sorted(host for group in same for host in group.hosts)[:MAX_HOSTS])),
            count := sum(group.host_count for group in same),
            None if same[0].unknown else not same[0].obstacles,
            _treatment(same[0], count == 1),
        )
        for same in alike.values()
    )


def named(hosts: Sequence[str], count: int) -> str:
    """ "ep1", "ep1 and ep2", "40 machines (ep1, ep2, ...)"."""
    if count <= 2:
        return " and ".join(map(safe_name, hosts))
    return f"{count:,} machines ({', '.join(map(safe_name, hosts[:2]))}, ...)"


def sentences(obstacle: Obstacle, machines: Machines) -> str:
    """What the job asks for against what these machines offer."""
    hosts, is_one = named(machines.hosts, machines.host_count), machines.host_count == 1
    if isinstance(obstacle, Shortfall):
        return of_shortfall(obstacle, hosts if is_one else "")
    if isinstance(obstacle, GpuMismatch):
        return _of_gpus(obstacle, hosts, is_one)
    if isinstance(obstacle, Refusal):
        return _of_refusal(obstacle, hosts, is_one)
    return f"{hosts} {predicate(obstacle, is_one)}."


def of_shortfall(short: Shortfall, host: str = "") -> str:
    given = " and ".join(submit_line(one) if isinstance(one, Edit) else clause(one) for one in short.given)
    machine = f"machine that also meets {safe(given, 400)}" if given else "machine"
    if short.others_refuse:
        machine = f"machine that would otherwise take it{f', {host},' if host else ''}"
    has = f"the largest {machine} has {amount(short.resource, short.largest, named=False)}"
    return f"It asks for {amount(short.resource, short.asked)}; {has if short.largest else f'no {machine} has any'}."


def predicate(obstacle: Obstacle, is_one: bool) -> str:
    """What follows the machines' names, as in "has at most 16 cores"."""
    has = "has" if is_one else "have"
    if isinstance(obstacle, Closed):
        return _closed(obstacle, is_one)
    if isinstance(obstacle, NoResource):
        return f"offer{'s' * is_one} no {'cores' if obstacle.resource == 'Cpus' else obstacle.resource.lower()}"
    if isinstance(obstacle, Shortfall):
        if not obstacle.largest:
            return f"{has} no {safe(obstacle.resource, 60)}"
        size = amount(obstacle.resource, obstacle.largest) + ("" if obstacle.is_divisible else " in a slot")
        return f"{has} {'only' if is_one else 'at most'} {size}"
    if isinstance(obstacle, GpuMismatch):
        count = f"only {counted(obstacle.most, 'GPU')}" if obstacle.most else "no GPU"
        return f"{has} {count} in service {_gpu_requirement(obstacle)}".rstrip()
    if isinstance(obstacle, Unmet):
        is_by_name = any(name.lower() in ("machine", "name") for name in obstacle.attributes)
        values = f" ({offers(obstacle)})" if any(obstacle.offered.values()) and not is_by_name else ""
        return f"{'does' if is_one else 'do'} not meet its requirement {requirement(obstacle)}{values}"
    if obstacle.deadline and [way.relation for way in obstacle.ways] == [Relation.AT_MOST]:
        name, date = obstacle.deadline
        latest = f"{'its' if is_one else 'their'} {name}, {'at the latest ' * (not is_one)}{date_and_time(date)}"
        return f"take{'s' * is_one} only jobs that end before {latest}"
    if obstacle.ways and not obstacle.unset:
        wanted = [safe(_wanted(way), 200) for way in obstacle.ways]
        return f"take{'s' * is_one} only jobs {', or '.join(wanted[:4])}{', or the like' * (len(wanted) > 4)}"
    return f"require{'s' * is_one} {_worked_out(obstacle)}"


def requirement(unmet: Unmet) -> str:
    """The clause with the job's values in it."""
    values = {name.lower(): shown(value) for name, value in unmet.own_values.items() if value is not None}
    return safe(with_values(unmet.clause, lambda name: values.get(name.lower())), 300)


def offers(unmet: Unmet) -> str:
    """The machines' values, as in 'OpSys: "LINUX"; Rack: 1, 2 and 38 more'."""
    known = (f"{name}: {some(list(map(clause, values)), 5)}" for name, values in unmet.offered.items() if values)
    return safe("; ".join(known), 400)


def clause(text: str) -> str:
    return with_values(text, lambda _: None)


def shown(value: object) -> str:
    """As a submit file would have it."""
    if isinstance(value, str):
        return f'"{safe(value, 100)}"'
    return "undefined" if value is None else f"{value:g}" if isinstance(value, float) else str(value).lower()


def quantity(attribute: str, value: object) -> str:
    """A value in the unit that the attribute's name implies: "7 days", "64 GB of memory". Else as it is."""
    if not isinstance(value, (int, float)) or isinstance(value, bool):
        return shown(value)
    if resource := _resource_of(attribute):
        return amount(resource, value)
    seconds = next((value * unit for pattern, unit in _SECONDS.items() if re.fullmatch(pattern, attribute)), None)
    if seconds is None:
        return shown(value)
    return counted(int(seconds // 86400), "day") if seconds and seconds % 86400 == 0 else duration(seconds)


def submit_line(edit: Edit) -> str:
    """The line of a submit file that makes the edit."""
    if edit.attribute.startswith("Request") and isinstance(edit.value, int):
        resource = edit.attribute.removeprefix("Request")
        units = {"Memory": ("MB", "GB"), "Disk": ("KB", "MB", "GB")}.get(resource, ("",))
        power = max(power for power in range(len(units)) if edit.value % 1024**power == 0)
        return f"request_{safe(resource.lower(), 60)} = {edit.value // 1024**power}{units[power]}"
    return f"+{safe(edit.attribute, 60)} = {'...' if edit.value is None else shown(edit.value)}"


def submit_word(attribute: str) -> str:
    return f"request_{resource.lower()}" if (resource := _resource_of(attribute)) else safe(attribute, 60)


def gpu_submit_word(gpus: GpuMismatch) -> str:
    return _GPU_PROPERTIES.get(gpus.property.lower(), ("", "require_gpus"))[1]


def of_origin(origin: Origin) -> str:
    name, transform = submit_word(origin.attribute), f"the site's transform {safe(origin.transform, 60)}"
    if not origin.transform:
        return f"Its {name} was raised for a retry, after its last run."
    if origin.attribute == "Requirements":
        return f"That requirement was added by {transform}."
    if origin.inputs:
        return f"Its {name} is set by {transform}, from {' and '.join(map(submit_word, origin.inputs[:3]))}."
    return f"Its {name} is {'the default of' if origin.is_default else 'set by'} {transform}."


def _treatment(group: Machines, is_one: bool) -> str:
    if group.obstacles:
        return predicate(group.obstacles[0], is_one)
    if group.unknown:
        return f"may take it: that depends on {unknown(group.unknown)}"
    room = f"{'has' if is_one else 'have'} {'room' if group.has_room else 'no room for it now'}"
    return f"take{'s' * is_one} it, and {room}"


def unknown(word: str) -> str:
    """For a word that only a daemon can evaluate."""
    name = {"usermap": "userMap()", "userhome": "userHome()", "random": "random()"}.get(word)
    return f"{name}, which cannot be evaluated here" if name else "a priority or a usage that only the negotiator knows"


def _closed(closed: Closed, is_one: bool) -> str:
    be, reason = "is" if is_one else "are", closed.reason.rstrip(".")
    since = f" (last heard from at {date_and_time(closed.since)})" if closed.since else ""
    return {
        Closure.ASLEEP: f"{be} asleep",
        Closure.DRAINING: f'{be} draining, for the reason "{safe(reason, 200)}"',
        Closure.SHUTTING_DOWN: f"{be} shutting down, or stopped while doing so{since}",
        Closure.QUARANTINED: f"{be} in quarantine. {reason}",
        Closure.UNHEALTHY: f"{be} closed by a health check: {reason}",
        Closure.OWNER: f"{be} kept for {'its owner' if is_one else 'their owners'}: {reason}",
        Closure.POLICY: f"take{'s' * is_one} no jobs: {reason}",
    }[closed.closure]


def _of_refusal(refusal: Refusal, hosts: str, is_one: bool) -> str:
    limit = next((way for way in refusal.ways if way.relation is Relation.AT_MOST), None)
    takes = f"{hosts} {predicate(refusal, is_one)}."
    if refusal.unquoted:
        name, word = (safe(text, 60) for text in refusal.unquoted)
        also = "".join(f", and so is its {way.attribute}" for way in refusal.ways[:1] if way.attribute != name)
        return f"It has {name} = {word} without quotes, so that is undefined{also}. {takes}"
    if refusal.unset:
        lacks = (
            f"That machine does not set {refusal.unset}"
            if refusal.similar
            else f"Neither the job nor the machine sets {refusal.unset}"
        )
        hint = f", but there is an attribute {refusal.similar}" if refusal.similar not in ("", refusal.unset) else ""
        return f"{takes} {safe(lacks + hint, 200)}."
    if limit and limit.present is not None and len(refusal.ways) == 1:
        allows = f"{hosts} allow{'s' * is_one} {'at most ' * (not is_one)}{quantity(limit.attribute, limit.value)}"
        if refusal.deadline:
            allows += f", since a job must end before {refusal.deadline[0]}, {date_and_time(refusal.deadline[1])}"
        return f"It asks for {_with_name(limit.attribute, limit.present)}; {allows}."
    ways = {way.attribute: way.present for way in refusal.ways}
    has = [
        f"asks for {_with_name(name, value)}" if _resource_of(name) else f"has {name} = {shown(value)}"
        for name, value in ways.items()
        if value is not None
    ]
    lacks_all = " or ".join(submit_word(name) for name, value in ways.items() if value is None)
    parts = has + [f"does not set {lacks_all}"] * bool(lacks_all)
    return f"{takes} The job {safe(' and '.join(parts), 300)}." if parts else takes


def _wanted(way: Way) -> str:
    if way.relation is Relation.SET:
        return f"that set {way.attribute}"
    if way.relation is Relation.EQUAL:
        return f"with {way.attribute} = {shown(way.value)}"
    if _resource_of(way.attribute) or quantity(way.attribute, way.value) != shown(way.value):
        return f"that ask for {way.relation.value} {_with_name(way.attribute, way.value)}"
    return f"whose {way.attribute} is {way.relation.value} {shown(way.value)}"


def _with_name(attribute: str, value: object) -> str:
    """ "64 GB of memory", "7 days (MaxRuntime)", "Nodes = 3"."""
    words = quantity(attribute, value)
    return (
        words
        if _resource_of(attribute)
        else f"{attribute} = {words}"
        if words == shown(value)
        else f"{words} ({attribute})"
    )


def _worked_out(refusal: Refusal) -> str:
    """A clause that no one value of the job makes true, with the values that it has."""
    dates = {refusal.deadline[0]: date_and_time(refusal.deadline[1])} if refusal.deadline else {}
    values = [f"{name} is {dates.get(name) or shown(value)}" for name, value in refusal.values.items()]
    return safe(clause(refusal.clause), 300) + (f" (here {safe(some(values), 300)})" if values else "")


def _of_gpus(gpus: GpuMismatch, hosts: str, is_one: bool) -> str:
    asks = f"It asks for {counted(gpus.asked, 'GPU')} {_gpu_requirement(gpus)}".rstrip()
    has = "has" if is_one else "have"
    if gpus.offline_would_do:
        return f"{asks}. {hosts} would have that, but {_offline(gpus.offline)}."
    if gpus.most:
        found = f"{hosts} {has} {'only' if is_one else 'at most'} {gpus.most:,} like that"
    elif isinstance(gpus.nearest, (int, float)):
        found = f"the best on {hosts} has {_gpu_value(gpus.property, gpus.nearest)}"
    else:
        found = f"{hosts} {has} none like that" + (
            f", and the nearest is {shown(gpus.nearest)}" if gpus.nearest else ""
        )
    models = f" In service there: {some(list(map(_model, gpus.models)))}." if gpus.models else ""
    offline = f" Also, {_offline(gpus.offline)}, with properties that are not advertised." if gpus.offline else ""
    return f"{asks}; {found}.{models}{offline}"


def _gpu_requirement(gpus: GpuMismatch) -> str:
    known = _GPU_PROPERTIES.get(gpus.property.lower())
    if known and isinstance(gpus.wanted, (int, float)) and ">=" in gpus.required:
        return f"with a {known[0]} of at least {_gpu_value(gpus.property, gpus.wanted)}"
    return "" if gpus.required == "true" else f"with {safe(gpus.required, 300)}"


def _gpu_value(name: str, value: float) -> str:
    return (
        amount("Memory", value, named=False)
        if name.lower() == "globalmemorymb"
        else f"{value:.1f}"
        if name.lower() == "capability"
        else figure(value)
    )


def _model(gpu: Ad) -> str:
    """ "Tesla T4 (capability 7.5, memory 14.6 GB)"."""
    numbers = [(name, value) for name, value in gpu.items() if isinstance(value, (int, float))]
    properties = ", ".join(f"{_GPU_PROPERTIES[name.lower()][0]} {_gpu_value(name, value)}" for name, value in numbers)
    return safe(str(gpu.get("DeviceName", "a GPU")), 80) + (f" ({properties})" if properties else "")


def _offline(ids: Iterable[str]) -> str:
    names = list(ids)
    return f"{safe(some(names, 3), 200)} {'is' if len(names) == 1 else 'are'} offline"


def _resource_of(attribute: str) -> str:
    return {f"request{name.lower()}": name for name in ("Cpus", "Memory", "Disk", "GPUs")}.get(attribute.lower(), "")
