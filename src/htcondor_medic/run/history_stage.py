"""The watcher's stage that keeps the history: when each finding began and ended, what it cost, and what healing did."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from htcondor_medic.faults.catalog import FAULTS
from htcondor_medic.model import Status
from htcondor_medic.observe.roster import ROSTER
from htcondor_medic.pool.changes import Announced, Mark, announced, changes_in
from htcondor_medic.pool.problems import Problem
from htcondor_medic.pool.view import View
from htcondor_medic.publish.pool import problem_to_dict
from htcondor_medic.reports.hooks import PublishedAction, Reporter, Slot
from htcondor_medic.run.loop import PassResult, Stage
from htcondor_medic.store.history import FILE_NAME, Incident, RecordedAction, recording

MAX_SLOTS = MAX_ACTIONS = 100
"""How many an incident lists."""
_FOLLOWED_FOR = 1800
"""So long after its end can an incident still open again, or be told how an action turned out."""


def keep_history(result: PassResult) -> None:
    if result.view:
        roster = result.probes.value(ROSTER)
        cores = sum(one.cores for daemons in roster.by_host.values() for one in daemons) if roster else 0
        record(result.storage.directory.path / FILE_NAME, result.view, result.context.settings.stale_after, cores)


HISTORY = Stage("the history", keep_history)


def record(path: Path, view: View, longest_gap: float, cores: int = 0) -> None:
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
            history.note_watched(view.now, longest_gap, cores)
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
            incident.not_retested = changes.not_retested.get(name)
            del by_id[name]
    latest = {incident.finding["id"]: incident for incident in ended}
    for problem in changes.new:
        since = int(min(problem.finding.since or view.now, view.now))
        incident = Incident({}, since, view.now, planned=problem.finding.silenced)
        if problem.id in latest and since <= latest[problem.id].seen_at:  # it never stopped
            incident = latest[problem.id]
        incident.until = incident.not_retested = None
        _remember(incident, announced(problem, view.now))
        by_id[problem.id] = incident
    overrun = _split_overrun(by_id, view)
    shown = [(by_id[problem.id], problem) for problem in view.problems if problem.id in by_id]
    for incident, problem in shown:
        _update(incident, problem)
    _add_hours(shown, counted_until, view.now)
    return [*overrun, *(incident for incident, _ in shown)]


def _split_overrun(by_id: dict[str, Incident], view: View) -> list[Incident]:
    """Ends the planned work that has outlasted its silence, and gives it. What follows is an incident of its own."""
    unsilenced = [problem.id for problem in view.problems if not problem.finding.silenced]
    overrun = {name: by_id[name] for name in unsilenced if name in by_id and by_id[name].planned}
    for name, incident in overrun.items():
        incident.until = int(view.now)
        by_id[name] = Incident({}, int(view.now), view.now, incident.marks)
    return list(overrun.values())


def _update(incident: Incident, problem: Problem) -> None:
    was_critical = incident.finding.get("severity") == Status.CRITICAL.value
    incident.finding = {**problem_to_dict(problem), "slots": list(problem.finding.slots[:MAX_SLOTS])}
    if was_critical:
        incident.finding["severity"] = Status.CRITICAL.value
    incident.owners = Counter(incident.owners) | sum((Counter(one.owners) for one in problem.reports), Counter[str]())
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
    """Adds healing's actions to their incidents.

    An ad has its hook's recent actions, and later their outcomes too. Gives the incidents that have changed.
    """
    by_reporter: dict[str, list[Incident]] = {}
    for incident in incidents:
        for key in {mark[0] for mark in incident.marks} & view.reporters.keys():
            by_reporter.setdefault(key, []).append(incident)
    changed = []
    for key, own in by_reporter.items():
        reporter = view.reporters[key]
        counted_until = max(one.acted_at.get(key, 0) for one in own)
        for action in reporter.actions or _last_action(reporter):
            changed += _note_action(reporter, action, own, is_new=action.time > counted_until)
    return changed


def _last_action(reporter: Reporter) -> list[PublishedAction]:
    """Gives a hook's last action.

    The hook of a release before 0.3.0 gives only that, and does not say which finding it was for.
    """
    return [PublishedAction(last[0], "", "", None, last[1])] if (last := reporter.last_action) else []


def _note_action(
    reporter: Reporter, action: PublishedAction, incidents: Sequence[Incident], *, is_new: bool
) -> list[Incident]:
    """Lists it under one of the incidents, or brings its text up to date there."""
    recorded = RecordedAction(
        time=action.time, daemon=reporter.daemon, host=reporter.host, text=action.text, certain=bool(action.fault)
    )
    for incident in incidents:
        if listed := next((one for one in incident.actions if _key(one) == _key(recorded)), None):
            before, listed["text"] = listed["text"], action.text
            return [incident] if before != action.text else []
    possible = [one for one in incidents if _may_be_for(one, reporter, action)]
    if not (is_new and possible):
        return []
    incident = max(possible, key=lambda one: (any(mark[2] == action.host for mark in one.marks), one.since))
    recorded["certain"] |= len(possible) == 1
    incident.acted_at[reporter.key] = max(action.time, incident.acted_at.get(reporter.key, 0))
    if len(incident.actions) < MAX_ACTIONS:
        incident.actions = sorted([*incident.actions, recorded], key=_key)
    else:
        incident.unlisted_actions += 1
    return [incident]


def _may_be_for(incident: Incident, reporter: Reporter, action: PublishedAction) -> bool:
    name = incident.finding["fault"]
    if action.fault:  # an incident that ended unwatched may seem to have ended before it
        return name == action.fault and incident.since <= action.time
    can_heal = name in FAULTS and reporter.daemon in {role.value for role in FAULTS[name].remedies}
    return can_heal and incident.since <= action.time <= (incident.until or action.time)


def _key(action: RecordedAction) -> tuple[int, str, str, str]:
    """Its text gains the outcome, after a colon."""
    return action["time"], action["host"], action["daemon"], action["text"].partition(": ")[0]


def _seen_at(incident: Incident) -> float:
    return incident.seen_at


def _marks(incident: Incident) -> frozenset[Mark]:
    return frozenset(map(tuple, incident.marks))


def _announced(incident: Incident) -> Announced:
    return Announced(_marks(incident), incident.seen_at, incident.not_shown)


def _remember(incident: Incident, state: Announced) -> None:
    incident.marks, incident.seen_at, incident.not_shown = sorted(state.marks, key=str), state.seen_at, state.not_shown
