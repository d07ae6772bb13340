"""The stored form of a live `LogHistory`. Secrets are taken out of every line before it is written."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from htcondor_medic.logs.attempts import Attempt, Attempts, ClusterTotals, FailedAttempt, Failure, HostRecord
from htcondor_medic.logs.failures import FailureSeries, JobFailures, Quote
from htcondor_medic.logs.history import Eviction, LogHistory
from htcondor_medic.logs.line import Line
from htcondor_medic.logs.notes import Note
from htcondor_medic.store.layout import Layout
from htcondor_medic.text import safe

_SERIES = Layout(
    FailureSeries,
    "fault cause log host daemon count bursts burst_order burst_time first last dated gap longest"
    " conclusive behind_ccb",
)
_JOB = Layout(JobFailures, "times last error")
_QUOTE = Layout(Quote, "source number text time")
_LINE = Layout(Line, "text log source number time dated job", by="writer")
_ATTEMPT = Layout(
    Attempt,
    "host time order",
    starts="starts_before",
    failures="failures_before",
    end="order_at_end",
    good="seemed_good",
)
_FAILED = Layout(FailedAttempt, "job time ended how", starts="starts_before", failures="failures_before")
_CLUSTER = Layout(ClusterTotals, "first last starts failures good_hosts", longest="longest_failure")
_HOST = Layout(HostRecord, "good_start good_until", longest="longest_failure")


def write(history: LogHistory) -> dict[str, Any]:
    return {
        "series": [_write_series(series) for series in history.failures.series.values()],
        "overflowed_at": history.failures.overflowed_at,
        "attempts": _write_attempts(history.attempts),
        "evictions": [{"line": _write_line(line), **_ATTEMPT.write(attempt)} for line, attempt in history.evictions],
        "notes": [
            {"log": log, "topic": topic, "about": about, "time": note.time, "value": note.value}
            for (log, topic, about), note in history.notes.table.items()
        ],
        "host_names": history.host_names,
    }


def read(data: Mapping[str, Any]) -> LogHistory:
    history = LogHistory(live=True)
    for stored in data["series"]:
        history.failures.add(_read_series(stored))
    history.failures.overflowed_at = data["overflowed_at"]
    history.attempts = _read_attempts(data["attempts"])
    history.evictions = [Eviction(_LINE.read(stored["line"]), _ATTEMPT.read(stored)) for stored in data["evictions"]]
    history.notes.table = {
        (one["log"], one["topic"], one["about"]): Note(one["time"], one["value"]) for one in data["notes"]
    }
    history.host_names = data["host_names"]
    return history


def _write_line(line: Line) -> dict[str, Any]:
    return _LINE.write(line._replace(text=safe(line.text)))


def _write_series(series: FailureSeries) -> dict[str, Any]:
    return {
        **_SERIES.write(series),
        "facts": {name: safe(value) for name, value in series.facts.items()},
        "jobs": {job: _JOB.write(failures) for job, failures in series.jobs.items()},
        "open_jobs": sorted(series.open_jobs),
        "quotes": [_QUOTE.write(quote._replace(text=safe(quote.text))) for quote in series.quotes],
    }


def _read_series(stored: Mapping[str, Any]) -> FailureSeries:
    return _SERIES.read(
        stored,
        facts=stored["facts"],
        jobs={job: _JOB.read(failures) for job, failures in stored["jobs"].items()},
        open_jobs=set(stored["open_jobs"]),
        quotes=list(map(_QUOTE.read, stored["quotes"])),
    )


def _write_attempts(attempts: Attempts) -> dict[str, Any]:
    return {
        "order": attempts.order,
        "good_runs": attempts.good_runs,
        "open": [
            {"log": log, "job": job, "undecided": (log, job) in attempts.undecided, **_ATTEMPT.write(attempt)}
            for (log, job), attempt in attempts.open.items()
        ],
        "clusters": {name: _CLUSTER.write(totals) for name, totals in attempts.clusters.items()},
        "hosts": {
            name: {
                **_HOST.write(host),
                "failed": list(map(_FAILED.write, host.failed)),
                "lines": list(map(_write_line, host.lines)),
            }
            for name, host in attempts.hosts.items()
        },
    }


def _read_attempts(stored: Mapping[str, Any]) -> Attempts:
    attempts = Attempts()
    attempts.order, attempts.good_runs = stored["order"], stored["good_runs"]
    for one in stored["open"]:
        attempts.open[one["log"], one["job"]] = attempt = _ATTEMPT.read(one)
        if one["undecided"]:
            attempts.undecided[one["log"], one["job"]] = attempt
    attempts.clusters = {name: _CLUSTER.read(totals) for name, totals in stored["clusters"].items()}
    for name, host in stored["hosts"].items():
        failed = [_FAILED.read(one, how=Failure(one["how"])) for one in host["failed"]]
        attempts.hosts[name] = _HOST.read(host, failed=failed, lines=list(map(_LINE.read, host["lines"])))
    return attempts
