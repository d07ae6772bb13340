"""The watcher's stage that hands the news to MEDIC_NOTIFY."""

from __future__ import annotations

from htcondor_medic.publish.notify import deliver_news, program_in
from htcondor_medic.run.watcher_pass import WatcherPass
from htcondor_medic.settings import NOTIFY

_TIMEOUT = 30
_UNKNOWN_PERIODS = 15
"""What could not be checked for this long is news."""
_MAX_ANNOUNCED = 500


def send_news(this: WatcherPass) -> None:
    """A watcher that does not lead notes what the leader has delivered, so that it can take over without repeats."""
    context = this.context
    if not (program := context.config.get(NOTIFY.name)):
        return
    leader = None if this.leads else this.others.leader
    problems, announced = deliver_news(
        this.view,
        program_in(program),
        this.directory / "notify.json",
        _TIMEOUT,
        unknown_after=max(_UNKNOWN_PERIODS * context.settings.period, context.settings.grace),
        delivered_by_leader=leader.announced if leader else None,
    )
    this.attributes["MedicAnnounced"] = announced[:_MAX_ANNOUNCED]
    for problem in problems[:3]:
        context.mark_unchecked(f"the delivery to {NOTIFY.name}", problem)
