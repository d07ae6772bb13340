"""What an administrator tells the watchers: silences, the pool-wide pause, and hosts to forget.

Each watcher copies the others' overrides, and of two with one key the later counts. So an override that is lifted is
kept, marked as such, for as long as it would have lasted.
"""

from __future__ import annotations

import enum
from collections.abc import Iterable, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import NamedTuple

from htcondor_medic.attributes import Ad, integer, number, string
from htcondor_medic.model import Finding
from htcondor_medic.text import safe, safe_name

MAX_REASON = 200
REQUEST_PREFIX = "medic-silence@"
"""Of the name of the ad in which a host without a watcher sends its silences."""


class Kind(enum.Enum):
    SILENCE = "Silence"
    PAUSE = "Pause"
    FORGET = "Forget"


class Override(NamedTuple):
    kind: Kind
    at: float
    """When it was set or lifted."""
    by: str
    reason: str = ""
    until: int | None = None
    host: str = ""
    """A name, with or without its domain, or a shell pattern."""
    fault: str = ""
    """Empty for every fault."""
    lifted: bool = False

    @property
    def key(self) -> tuple[Kind, str, str]:
        return self.kind, self.host, self.fault

    def has_expired(self, now: float) -> bool:
        return self.until is not None and now >= self.until

    def is_on(self, now: float) -> bool:
        return not self.lifted and not self.has_expired(now)

    def names(self, host: str) -> bool:
        return fnmatchcase(host, self.host) or fnmatchcase(host.partition(".")[0], self.host)

    def covers(self, host: str, fault: str) -> bool:
        return self.fault in ("", fault) and self.names(host)

    def to_json(self) -> dict[str, object]:
        """As the commands print a silence or a pause."""
        subject = {"host": self.host, "fault": self.fault or None} if self.kind is Kind.SILENCE else {}
        return {**subject, "by": self.by, "reason": self.reason, "since": int(self.at), "until": self.until}

    def to_ad(self) -> dict[str, object]:
        """As a nested ad, which is also how files keep it."""
        ad = {"Kind": self.kind.value, "At": self.at, "By": self.by, "Reason": self.reason, "Until": self.until}
        ad.update(Host=self.host, Fault=self.fault, Lifted=self.lifted)
        return {name: value for name, value in ad.items() if value}

    @staticmethod
    def from_ad(ad: Ad) -> Override | None:
        """The inverse of `to_ad`. None for a kind that only a newer release knows."""
        kind = next((kind for kind in Kind if kind.value == ad.get("Kind")), None)
        return kind and Override(
            kind,
            number(ad, "At"),
            safe(string(ad, "By"), 80),
            safe(string(ad, "Reason"), MAX_REASON),
            integer(ad, "Until") or None,
            safe_name(string(ad, "Host")),
            safe(string(ad, "Fault"), 60),
            ad.get("Lifted") is True,
        )


def latest(overrides: Iterable[Override]) -> list[Override]:
    """The newest for each key."""
    return list(
        {override.key: override for override in sorted(overrides, key=lambda one: (one.at, one.lifted))}.values()
    )


def in_force(overrides: Iterable[Override], kind: Kind, now: float) -> list[Override]:
    return [override for override in latest(overrides) if override.kind is kind and override.is_on(now)]


def with_silences(findings: Iterable[Finding], silences: Sequence[Override]) -> list[Finding]:
    """Marks as silenced each finding of which every blamed host is."""

    def covered(finding: Finding) -> bool:
        return all(any(one.covers(host, finding.fault) for one in silences) for host in finding.hosts)

    return [replace(finding, silenced=True) if silences and covered(finding) else finding for finding in findings]
