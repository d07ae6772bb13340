"""Turns the state of format 1 into format 2. The strings here are those of the stored formats, and never change."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

Json = dict[str, Any]

_FAILED_ATTEMPTS = {
    ("BlackHole", "JobsExitAtOnce"): "JobsExitAtOnce",
    ("LostStarter", "Vanished"): "StarterDies",
    **{("ShadowException", cause): cause for cause in ("ScratchDir", "NoConnectionBack", "StarterError")},
}
_FLAGS = ("brokered", "repeated", "late", "expired")


def migrate(old: Json) -> Json:
    """Gives the state in format 2.

    `vacate_times` is learned again, since format 1 has times that were evaluated without the job's ad.
    """
    ledger, clock = old["ledger"], old["moment"]
    return {
        "clock": clock,
        "ages": {key: _age(key, *row) for key, row in old["watches"].items()},
        "history": {
            "series": [_series(one) for one in ledger["streaks"] if one["fault"] != "BlackHole" and not _evicted(one)],
            "overflowed_at": None,
            "attempts": _attempts(ledger),
            "evictions": [eviction for one in ledger["streaks"] if _evicted(one) for eviction in _evictions(one)],
            "notes": [_note(*row) for row in ledger["notes"] if row[0] not in ("names", "anchors")],
            "host_names": {ip: name for log, ip, name in ledger["notes"] if log == "names"},
        },
        "positions": {
            log: dict(zip(("inode", "head", "offset", "line", "modified"), row))
            for log, row in old["positions"].items()
        },
        "probes": {
            "idle_claims": {
                "addresses": old["addresses"],
                "confirmed": old["vouched"],
                "skipped_schedds": old["passed_over"],
            },
            "running_jobs": {"suspects": old["ghosts"]},
            "pending_claims": {"since": dict.fromkeys(old["pending"], clock["wall"])},
            "collectors": {"failing": any(key.startswith("CollectorUnreachable") for key in old["watches"])},
            "failed_claims": {"requests": 0},
        },
        "open_findings": old["open_findings"],
        "dry_runs": old["rehearsed"],
    }


def _age(key: str, since: int, cause: str, owed: float, age: float, watched: float, stood: float | None) -> Json:
    return {
        "fault": re.split("[ -]", key)[0],
        "subject": key.partition(" ")[2],
        "cause": cause,
        "since": since,
        "timeout": owed,
        "age": age,
        "observed_for": watched,
        "confirmed_for": stood and max(0, stood),
        "unknown": stood == -1,
    }


def _series(streak: Json) -> Json:
    same = ("fault", "cause", "log", "host", "daemon", "count", "first", "last", "dated", "gap", "longest")
    facts, jobs = streak["facts"], streak["jobs"]
    return {
        **{name: streak[name] for name in same},
        "bursts": streak["rounds"],
        "burst_order": streak["round_tick"],
        "burst_time": streak["round_time"],
        "conclusive": any(facts.get(flag) for flag in _FLAGS[1:]),
        "behind_ccb": bool(facts.get("brokered")),
        "facts": {name: value for name, value in facts.items() if name not in _FLAGS},
        "jobs": {job: {"times": times, "last": last, "error": words} for job, (times, last, _, words) in jobs.items()},
        "open_jobs": [job for job, (_, _, done, _) in jobs.items() if not done],
        "quotes": [dict(zip(("source", "number", "text", "time"), row)) for row in streak["lines"]],
    }


def _attempt(host: str | None, time: float | None, order: int) -> Json:
    return {"host": host, "time": time, "order": order, "starts": 0, "failures": 0, "end": order, "good": False}


def _line(streak: Json, job: str | None, row: list[Any]) -> Json:
    quote = dict(zip(("source", "number", "text", "time"), row))
    return {**quote, "log": streak["log"], "dated": True, "job": job, "by": "shadow"}


def _evicted(streak: Json) -> bool:
    return bool(streak["cause"] == "Evicted")


def _evictions(streak: Json) -> Iterator[Json]:
    for job, (_, last, _, _) in streak["jobs"].items():
        yield {"line": _line(streak, job, streak["lines"][-1]), **_attempt(streak["host"], last, streak["round_tick"])}


def _attempts(ledger: Json) -> Json:
    """Converts the attempts.

    Format 1 kept the last good start of each cluster on each host, and each job's last failure.
    """
    clusters: dict[str, Json] = {}
    hosts: dict[str, Json] = {}

    def count_start(job: str, time: float) -> Json:
        new = {"first": time, "last": time, "starts": 0, "failures": 0, "longest": 0, "good_hosts": []}
        totals = clusters.setdefault(job.partition(".")[0], new)
        totals.update(first=min(time, totals["first"]), last=max(time, totals["last"]), starts=totals["starts"] + 1)
        return totals

    def record_of(host: str) -> Json:
        return hosts.setdefault(host, {"good_start": None, "good_until": 0, "longest": 0, "failed": [], "lines": []})

    for cluster, host, time in ledger["worked"]:
        good_hosts = count_start(cluster, time or 0)["good_hosts"]
        good_hosts[:] = [*good_hosts, host][:2]
        record_of(host)["good_start"] = max(record_of(host)["good_start"] or 0, time or 0)
    for _, job, _, time, tick in ledger["attempts"]:
        if tick >= 0:
            count_start(job, time or 0)
    for streak in ledger["streaks"]:
        how = _FAILED_ATTEMPTS.get((streak["fault"], streak["cause"]))
        for job, (_, last, _, _) in streak["jobs"].items() if how and streak["host"] else ():
            count_start(job, last)["failures"] += 1
            if last > ((record := record_of(streak["host"]))["good_start"] or 0):
                record["failed"].append(
                    {"job": job, "time": last, "ended": last, "how": how, "starts": 0, "failures": 0}
                )
                record["lines"] = [_line(streak, None, row) for row in streak["lines"]]
    running = [
        {"log": log, "job": job, "undecided": tick >= 0, **_attempt(host, time, tick)}
        for log, job, host, time, tick in ledger["attempts"]
    ]
    return {
        "order": ledger["tick"],
        "good_runs": len(ledger["worked"]),
        "open": running,
        "clusters": clusters,
        "hosts": hosts,
    }


def _note(log: str, topic: str, value: Any) -> Json:
    """Converts a note.

    Most notes were a list that starts with a time, under a topic that ends with what the note is about.
    """
    about, time = "", None
    if log == "pools":
        log, topic, about = ":schedd", "matched in", topic
    elif topic.startswith(("connect ", "stopping ", "disconnected ")):
        topic, _, about = topic.partition(" ")
    if topic == "claim failed":
        time, value = value[0], {"series": value[1], "job_known": value[2], "host": value[3]}
    elif isinstance(value, list):
        time, value = value[0], value[1] if value[1:] else True
    return {"log": log, "topic": topic, "about": about, "time": time, "value": value}
