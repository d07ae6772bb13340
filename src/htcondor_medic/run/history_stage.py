"""The watcher's stage that keeps the history: when each finding began and ended, what it cost, and what healing did."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

from htcondor_medic.faults.catalog import FAULTS
from htcondor_medic.model import Status
from htcondor_medic.pool.changes import Announced, Mark, announced, changes_in
from htcondor_medic.pool.problems import Problem
from htcondor_medic.pool.view import View
from htcondor_medic.publish.pool import problem_to_dict
from htcondor_medic.reports.hooks import Reporter, Slot
from htcondor_medic.run.loop import PassResult, Stage
from htcondor_medic.store.history import FILE_NAME, Incident, RecordedAction, recording

MAX_SLOTS = MAX_ACTIONS = 100
"""How many an incident lists."""
_FOLLOWED_FOR = 1800
"""So long after its end can an incident still open again, or be told how an action turned out."""


def keep_history(result: PassResult) -> None:
    if result.view:
        record(result.storage.directory.path / FILE_NAME, result.view, result.context.settings.stale_after)


HISTORY = Stage("the history", keep_history)


def record(path: Path, view: View, longest_gap: float) -> None:
    """Passes that are more than `longest_gap` seconds apart leave the time between them unwatched."""
    with recording(path) as history:
        followed = history.followed(ended_after=view.now - _FOLLOWED_FOR)
        was_open = [incident for incident in followed if incident.until is None]
        ended = [incident for incident in followed if incident.until is not None]
        current = _follow(was_open, ended, view, longest_gap)
        acted_on = _note_actions(list(dict.fromkeys([*followed, *current])), view)
        for incident in dict.fromkeys([*was_open, *current, *acted_on]):
            history.save(incident)
        if any(reporter.daemon != "watcher" for reporter in view.reporters.values()):
            history.note_watched(view.now, longest_gap)
        history.prune(view.now)


def _follow(was_open: Sequence[Incident], ended: Sequence[Incident], view: View, longest_gap: float) -> list[Incident]:
    """Ends, continues and opens incidents by the rules of the notifications. Gives those that the view shows."""
    by_id = {incident.finding["id"]: incident for incident in was_open}
    changes = changes_in(view, {name: _announced(incident) for name, incident in by_id.items()})
    counted_until = {mark: one.seen_at for one in sorted([*ended, *was_open], key=_seen_at) for mark in _marks(one)}
    for name, incident in list(by_id.items()):
        if name in changes.memory:
            _remember(incident, changes.memory[name])
        if name in changes.cleared or name not in changes.memory:
            incident.until = int(view.now if view.now - incident.seen_at <= longest_gap else incident.seen_at)
            del by_id[name]
    latest = {incident.finding["id"]: incident for incident in ended}
    for problem in changes.new:
        since = int(min(problem.finding.since or view.now, view.now))
        incident = latest.get(problem.id) or Incident({}, since, view.now)
        if incident.until is not None and since > incident.seen_at:
            incident = Incident({}, since, view.now)
        incident.until = None
        _remember(incident, announced(problem, view.now))
        by_id[problem.id] = incident
    shown = [(by_id[problem.id], problem) for problem in view.problems if problem.id in by_id]
    for incident, problem in shown:
        _update(incident, problem)
    _add_hours(shown, counted_until, view.now)
    return [incident for incident, _ in shown]


def _update(incident: Incident, problem: Problem) -> None:
    was_critical = incident.finding.get("severity") == Status.CRITICAL.value
    incident.finding = {**problem_to_dict(problem), "slots": list(problem.finding.slots[:MAX_SLOTS])}
    if was_critical:
        incident.finding["severity"] = Status.CRITICAL.value
    lost, now = incident.lost, problem.loss
    lost["slots"], lost["cores"] = max(lost["slots"], now.slots), max(lost["cores"], now.cores)
    lost["gpus"], lost["jobs"] = max(lost["gpus"], now.gpus), max(lost["jobs"], now.jobs)


def _add_hours(shown: Sequence[tuple[Incident, Problem]], counted_until: Mapping[Mark, float], now: float) -> None:
    """Adds what was lost since each incident's reports were last counted. A slot is lost once, to its oldest fault."""
    losses: dict[str, tuple[float, Slot, Incident, float]] = {}
    for incident, problem in shown:
        uncounted = max(0, now - max((counted_until.get(mark, 0) for mark in _marks(incident)), default=0))
        for slot, seconds in problem.wasted:
            if slot.name not in losses or seconds > losses[slot.name][0]:
                losses[slot.name] = seconds, slot, incident, min(seconds, uncounted) / 3600
    for _, slot, incident, hours in losses.values():
        incident.lost["core_hours"] += slot.cores * hours
        incident.lost["gpu_hours"] += slot.gpus * hours


def _note_actions(incidents: Sequence[Incident], view: View) -> list[Incident]:
    """An ad has its hook's last action, and later its outcome too. Gives the incidents that have changed."""
    healable: dict[str, list[Incident]] = {}
    for incident in incidents:
        fault = FAULTS.get(incident.finding["fault"])
        roles = {role.value for role in fault.remedies} if fault else set()
        for key in {mark[0] for mark in incident.marks}:
            if key in view.reporters and view.reporters[key].daemon in roles:
                healable.setdefault(key, []).append(incident)
    return [one for key, found in healable.items() for one in _note_action(view.reporters[key], found)]


def _note_action(reporter: Reporter, incidents: Sequence[Incident]) -> list[Incident]:
    if not reporter.last_action:
        return []
    time, text = reporter.last_action
    candidates = [one for one in incidents if one.since <= time <= (one.until or time)]
    action = RecordedAction(
        time=time, daemon=reporter.daemon, host=reporter.host, text=text, certain=len(candidates) == 1
    )
    changed = []
    for incident in candidates:
        others = [one for one in incident.actions if _key(one) != _key(action)]
        if action not in incident.actions and len(others) < MAX_ACTIONS:
            incident.actions = sorted([*others, action], key=_key)
            changed.append(incident)
    return changed


def _key(action: RecordedAction) -> tuple[int, str, str]:
    return action["time"], action["host"], action["daemon"]


def _seen_at(incident: Incident) -> float:
    return incident.seen_at


def _marks(incident: Incident) -> frozenset[Mark]:
    return frozenset(map(tuple, incident.marks))


def _announced(incident: Incident) -> Announced:
    return Announced(_marks(incident), incident.seen_at, incident.not_shown)


def _remember(incident: Incident, state: Announced) -> None:
    incident.marks, incident.seen_at, incident.not_shown = sorted(state.marks, key=str), state.seen_at, state.not_shown
