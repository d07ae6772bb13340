"""What differs between the startd's hook and the schedd's."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from htcondor_medic.attributes import BAD_HOSTS_ATTRIBUTE, CONDITIONS, OF_SCHEDDS, OF_SLOTS
from htcondor_medic.condor.config import Config
from htcondor_medic.model import Role
from htcondor_medic.observe.probe import Probe
from htcondor_medic.observe.schedd import SCHEDD
from htcondor_medic.observe.slots import SLOTS
from htcondor_medic.publish import ads
from htcondor_medic.run.bad_host_stages import tell_reopening
from htcondor_medic.run.loop import PassResult, Stage


class HookRole(NamedTuple):
    daemon: Probe[Any]
    """It has a value if the hook's own daemon answers."""
    population: Callable[[Any], int]
    """From that value: what a mass failure is measured against."""
    output: Callable[[ads.PassReport, Any], str]
    """The cron job's output, from the verdict and that value or None."""
    own_attributes: Sequence[str]
    update_interval: str
    """The knob that says how often the daemon's ad goes to the collector."""
    stages: Sequence[Stage] = ()
    """They come after healing."""


def role_of(config: Config) -> Role:
    """`config` is as one daemon sees it."""
    return Role(config.subsystem.lower())


def _mark_jobs(result: PassResult) -> None:
    from htcondor_medic.run.marking_stage import mark_jobs

    mark_jobs(result)


def _count_jobs(result: PassResult) -> None:
    from htcondor_medic.run.job_conditions import count_jobs

    result.attributes[CONDITIONS] = count_jobs(result)


HOOKS = {
    Role.STARTD: HookRole(
        daemon=SLOTS,
        population=lambda slots: sum(slot.get("State") == "Claimed" for slot in slots),
        output=lambda verdict, slots: ads.for_startd(verdict, slots or ()),
        own_attributes=OF_SLOTS,
        update_interval="UPDATE_INTERVAL",
        stages=[Stage("MedicReopenedAt", tell_reopening)],
    ),
    Role.SCHEDD: HookRole(
        daemon=SCHEDD,
        population=lambda schedd: schedd.running_jobs,
        output=lambda verdict, _: ads.for_schedd(verdict),
        own_attributes=(*OF_SCHEDDS, CONDITIONS, BAD_HOSTS_ATTRIBUTE),
        update_interval="SCHEDD_INTERVAL",
        stages=[
            Stage("the jobs' attributes", _mark_jobs),
            Stage("the jobs' conditions", _count_jobs),
        ],
    ),
}
