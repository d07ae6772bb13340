"""The watcher's stage that sends notifications to MEDIC_NOTIFY."""

from __future__ import annotations

from htcondor_medic.errors import MedicError
from htcondor_medic.publish.notifier import program_in
from htcondor_medic.publish.notify import Notifications
from htcondor_medic.run.watcher_pass import WatcherPass
from htcondor_medic.settings import NOTIFY

_TIMEOUT = 30
_UNKNOWN_PERIODS = 15
"""What could not be checked for this long is announced."""
_MAX_ANNOUNCED = 500


def send_notifications(this: WatcherPass) -> None:
    """The leader sends them, unless its notifier has failed more recently than another watcher's."""
    context = this.context
    if not (text := context.config.get(NOTIFY.name)):
        return
    unknown_after = max(_UNKNOWN_PERIODS * context.settings.period, context.settings.grace)
    run = Notifications(this.view, this.directory / "notify.json", this.unsaved, unknown_after)
    try:
        program = program_in(text)
    except MedicError as error:
        program = [text]
        run.problems.append(str(error))
    failed_at = int(run.memory.failure["at"]) if run.memory.failure else 0
    others = [one for one in this.others.all if one.is_fresh and one.notifies]
    other = min(others, key=lambda one: (one.notifier_failed_at, one.seniority), default=None)
    if other and (other.notifier_failed_at, this.leads) < (failed_at, not this.leads):
        run.follow(other.announced)
    run.deliver(program, _TIMEOUT, backs_off=True)
    this.attributes["MedicAnnounced"] = run.announced[:_MAX_ANNOUNCED]
    this.attributes["MedicNotifyFailedAt"] = int(run.memory.failure["at"]) if run.memory.failure else None
    for problem in run.problems[:3]:
        context.mark_unchecked(f"the delivery to {NOTIFY.name}", problem)
