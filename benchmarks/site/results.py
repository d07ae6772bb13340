"""Compares the site drill's record with its targets."""

import math
from typing import NamedTuple

from benchmarks.site import faults

PERIOD = 60
_ONE_PASS = 10
"""The most that a hook's or the watcher's pass takes on this site, in seconds."""


class Result(NamedTuple):
    what: str
    measured: str
    target: str
    holds: bool
    details: tuple = ()


class Results:
    def __init__(self, record, work, version):
        self._record, self._jobs, self._history = record, work.histories(), record.history()
        self._opened = {host: record.opened(host) for host in record.site.hosts}
        self._incidents = record.incidents
        startds = {host for host in record.site.hosts if not host.startswith(("ap", "cm"))}
        self._wait_for_updates = {*faults.WITHOUT_JOBS, *(startds if version == "23" else ())}

    def timeline(self):
        """A row for each fault, with the seconds from its making to each step, and from its end to "cleared"."""
        for incident in self._incidents.values():
            sign, made = incident.sign, incident.made
            opened = [at for findings in self._opened.values() for at, each in findings if sign.fits(each)]
            announced, cleared = (self._record.told(event, sign) for event in ("new", "cleared"))
            spans = (_first(opened, made), _first(announced, made), incident.lasted_until - made)
            after_end = _first(cleared, incident.lasted_until)
            yield incident.title, sign.fault, *(_seconds(span, "-") for span in (*spans, after_end))

    def targets(self):
        orphan, removal = self._incidents[faults.ORPHAN], self._incidents[faults.STUCK_REMOVAL]
        never = [each.title for each in self._incidents.values() if not self._record.told("new", each.sign)]
        return [
            _within("A black hole is announced", self._announced(self._incidents[faults.BLACK_HOLE]), 300),
            *self._deliveries(),
            _within("An orphaned slot is free again", orphan.healed - orphan.made, 300),
            _within("A stuck removal is gone, after its vacate time", removal.healed - removal.due, 240),
            _none(f"Faults that were not announced, of {len(self._incidents)}", never),
            _none("False findings", self._false_findings()),
            _none('False "cleared"', self._false_clears()),
            _none(
                f"Harmed jobs, of {sum(bool(job.hosts) for job in self._jobs.values())} that ran", self._harmed_jobs()
            ),
            _none("Incidents missing from `history`", self._missing_incidents()),
        ]

    def _announced(self, incident):
        return _first(self._record.told("new", incident.sign), incident.made)

    def _deliveries(self):
        """The time from each opening in a hook's journal to its announcement."""
        prompt, with_update = [], []
        for host, at, sign in self._true_openings():
            earlier_clear = max((told for told in self._record.told("cleared", sign) if told < at), default=0)
            told = min((told for told in self._record.told("new", sign) if told > earlier_clear), default=math.inf)
            delay, limit = max(told - at, 0), 2 * PERIOD
            if host in self._wait_for_updates:
                update = min((heard for heard in self._record.updates[host] if heard > at + _ONE_PASS), default=at)
                limit = max(limit, update - at + PERIOD + _ONE_PASS)
            text = f"{sign.fault} on {sign.host}, found by {host}: {_seconds(delay)}, and {limit:.0f} s are allowed"
            (with_update if host in self._wait_for_updates else prompt).append((delay, limit, text))
        yield _slowest("A hook's finding is announced, after it opens", prompt, "2 periods")
        waiting = "The same from a schedd with no jobs, or a startd on 23.9"
        yield _slowest(waiting, with_update, "the watcher's pass after the daemon's next update")

    def _true_openings(self):
        for host, findings in self._opened.items():
            for at, finding in findings if host != "cm" else ():
                if sign := self._true_sign(finding, at):
                    yield host, at, sign

    def _true_sign(self, finding, at):
        signs = (sign for each in self._incidents.values() if each.due <= at for sign in (each.sign, *each.also))
        return next((sign for sign in signs if sign.fits(finding)), None)

    def _false_findings(self):
        seen = [pair for findings in self._opened.values() for pair in findings] + self._record.messages("new")
        seen += [(math.inf, incident) for incident in self._history]
        false = (finding for at, finding in seen if not self._true_sign(finding, at))
        return list({(each["fault"], each["host"]): _describe(each) for each in false}.values())

    def _false_clears(self):
        return [
            f"{each.title}: after {at - each.made:.0f} s"
            for each in self._incidents.values()
            for at in self._record.told("cleared", each.sign)
            if at < each.lasted_until
        ]

    def _harmed_jobs(self):
        """Those that the black hole failed are its victims."""
        hole = {self._record.site["hole"].name}
        return [
            f"{name}: {job}"
            for name, job in self._jobs.items()
            if job.is_harmed and not (job.has_failed and job.hosts == hole)
        ]

    def _missing_incidents(self):
        signs = {each.sign for each in self._incidents.values()} | {sign for *_, sign in self._true_openings()}
        missing = (sign for sign in sorted(signs) if not any(map(sign.is_told_by, self._history)))
        return [f"{sign.fault} on {sign.host}" for sign in missing]


def _first(times, since):
    return min((at - since for at in times if at >= since), default=math.inf)


def _seconds(span, never="never"):
    return f"{span:.0f} s" if span < math.inf else never


def _describe(finding):
    return f"{finding['fault']} ({finding['cause']}) on {finding['host']}: {finding['reason']}"


def _within(what, span, limit):
    return Result(what, _seconds(span), f"{limit // 60} min", span <= limit)


def _none(what, wrongs):
    return Result(what, str(len(wrongs)), "none", not wrongs, tuple(wrongs))


def _slowest(what, deliveries, target):
    late = tuple(text for delay, limit, text in deliveries if delay > limit)
    slowest = max((delay for delay, *_ in deliveries), default=math.inf)
    return Result(
        f"{what}: the slowest of {len(deliveries)}", _seconds(slowest), target, bool(deliveries) and not late, late
    )
