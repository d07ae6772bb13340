"""The watcher's stage that sends notifications to MEDIC_NOTIFY."""

from __future__ import annotations

from htcondor_medic.errors import MedicError
from htcondor_medic.pool.leadership import LEADERSHIP
from htcondor_medic.publish.notifier import program_in
from htcondor_medic.publish.notify import Notifications
from htcondor_medic.run.loop import PassResult, Stage
from htcondor_medic.settings import NOTIFY

_TIMEOUT = 30
_UNKNOWN_PERIODS = 15
"""What could not be checked for this long is announced."""
_MAX_ANNOUNCED = 500


def send_notifications(result: PassResult) -> None:
    """Sends those that are due.

    The leader sends them, unless its notifier has failed more recently than another watcher's.
    """
    context, (directory, unsaved, _), text = result.context, result.storage, result.context.settings.notify
    if not (text and result.view):
        return
    _, watchers, leads = result.probes.need(LEADERSHIP)
    unknown_after = max(_UNKNOWN_PERIODS * context.settings.period, context.settings.grace)
    run = Notifications(result.view, directory.path / "notify.json", unsaved, unknown_after)
    try:
        program = program_in(text)
    except MedicError as error:
        program = [text]
        run.problems.append(str(error))
    failed_at = int(run.memory.failure["at"]) if run.memory.failure else 0
    others = [one for one in watchers.all if one.is_fresh and one.notifies]
    other = min(others, key=lambda one: (one.notifier_failed_at, one.seniority), default=None)
    if other and (other.notifier_failed_at, leads) < (failed_at, not leads):
        run.follow(other.announced)
    run.deliver(program, _TIMEOUT, backs_off=True)
    result.attributes["MedicAnnounced"] = run.announced[:_MAX_ANNOUNCED]
    result.attributes["MedicNotifyFailedAt"] = int(run.memory.failure["at"]) if run.memory.failure else None
    for problem in run.problems[:3]:
        context.mark_unchecked(NOTIFICATIONS.what, problem)


NOTIFICATIONS = Stage(f"the delivery to {NOTIFY.name}", send_notifications)
