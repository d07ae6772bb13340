"""What differs between the hooks that the startd and the schedd run as cron jobs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from htcondor_medic.attributes import BAD_HOSTS_ATTRIBUTE, CONDITIONS, OF_SCHEDDS, OF_SLOTS
from htcondor_medic.model import Role
from htcondor_medic.observe.probe import Probe
from htcondor_medic.observe.schedd import SCHEDD
from htcondor_medic.observe.slots import SLOTS
from htcondor_medic.publish import ads


class Cron(NamedTuple):
    """For a role whose daemon runs it as a cron job."""

    daemon: Probe[Any]
    """It has a value if that daemon answers."""
    output: Callable[[ads.PassReport, Any], str]
    """The job's output, from the report and that value or None."""
    own_attributes: Sequence[str]


CRON = {
    Role.STARTD: Cron(SLOTS, lambda report, slots: ads.for_startd(report, slots or ()), OF_SLOTS),
    Role.SCHEDD: Cron(SCHEDD, lambda report, _: ads.for_schedd(report), (*OF_SCHEDDS, CONDITIONS, BAD_HOSTS_ATTRIBUTE)),
}
