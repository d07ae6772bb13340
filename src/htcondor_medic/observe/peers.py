"""The execute points whose settings differ from the rest of the pool's. The collector filters, and is seldom asked."""

from __future__ import annotations

from functools import partial

from htcondor_medic.attributes import FIRST_SLOT, NO_PILOT, host_in, text_in
from htcondor_medic.condor.classads import quote
from htcondor_medic.facts.slots import START_FLAW
from htcondor_medic.facts.start import Flaw
from htcondor_medic.observe.context import PassContext
from htcondor_medic.observe.daemon_ads import DAEMON_ADS
from htcondor_medic.observe.pool_slots import read_slots_with_start
from htcondor_medic.observe.probe import Observations, Probe, now_and_then

_SETTLED_AFTER = 10
"""The periods after its start in which a startd's cron jobs and benchmarks may still add attributes."""
_MAX_NAMES = 5


def _other_uid_domains(context: PassContext, _: Observations) -> dict[str, list[str]]:
    """The hosts that share this schedd's file system and not its UID_DOMAIN, by their own."""
    shared, own = context.config.get("FILESYSTEM_DOMAIN"), context.config.get("UID_DOMAIN")
    if shared.lower() in ("", context.host):
        return {}

    def read() -> dict[str, list[str]]:
        differs = f"FileSystemDomain == {quote(shared)} && UidDomain != {quote(own)}"
        hosts: dict[str, list[str]] = {}
        for slot in context.daemons.collector("Startd", ("Machine", "UidDomain"), f"{FIRST_SLOT} && {differs}"):
            domain = text_in(slot, "UidDomain").lower()
            hosts.setdefault("" if domain == host_in(slot) else domain, []).append(host_in(slot))
        return hosts

    return now_and_then(context, "uid domains", read, periods=5)


def _lacking_names(context: PassContext, seen: Observations) -> dict[str, list[str]]:
    """For each idle host whose START needs an attribute that other machines have and it lacks: the clause and that."""
    if all(slot.get("NumDynamicSlots") or slot.get("Activity") != "Idle" for slot in seen[DAEMON_ADS].slots):
        return {}
    read = partial(context.daemons.call, partial(_read_lacking_names, context, seen[DAEMON_ADS].collector))
    return now_and_then(context, "lacking names", read, periods=_SETTLED_AFTER)


def _read_lacking_names(context: PassContext, at: str) -> dict[str, list[str]]:
    client, settled = context.daemons.client, int(context.now.wall - _SETTLED_AFTER * context.settings.period)
    idle = f'{FIRST_SLOT} && (NumDynamicSlots ?: 0) == 0 && (State is "Unclaimed" || State is "Owner")'
    doubtful = f'{idle} && Start isnt true && DaemonStartTime < {settled} && MedicFault isnt "Misconfigured"'
    slots = read_slots_with_start(client, ("Machine",), f"{doubtful} && {NO_PILOT} && Offline isnt true", at)
    flaws: dict[str, Flaw] = {host_in(slot): slot[START_FLAW] for slot in slots if START_FLAW in slot}
    names = sorted({name for flaw in flaws.values() for name in flaw.bare})[:_MAX_NAMES]
    # The ad of a slot that runs a job has some of the job's attributes.
    peer = f'{FIRST_SLOT} && State isnt "Claimed" && State isnt "Preempting"'
    defined = {
        name
        for name in names
        if client.classads("Startd", ("Name",), f"{peer} && MY.{name} isnt undefined", at, limit=1)
    }
    return {host: [flaw.shown, *flaw.bare] for host, flaw in flaws.items() if flaw.bare and set(flaw.bare) <= defined}


OTHER_UID_DOMAINS = Probe("the machines' UID_DOMAIN", _other_uid_domains)
"""The domain is empty for the hosts that have the default, which is their own name."""
LACKING_NAMES = Probe("the idle machines' START", _lacking_names, needs=[DAEMON_ADS])
