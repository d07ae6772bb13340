"""What the drill did and when, and what the product said, as read through its commands and MEDIC_NOTIFY."""

import json
import math
import sys
import threading
import time
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from tests.pool.harness import journal, report

_POLL, _POLL_JOURNAL = 3, 15
_NOTIFIER = r"""#!/bin/sh
printf '{"at": %s, "message": %s}\n' "$(date +%s.%N)" "$(tr -d '\n')" >> "$1"
"""


class Sign(NamedTuple):
    """A fault on a host, by the host's short name."""

    fault: str
    host: str
    cause: str = ""
    """Empty where several are true."""
    explained_by: str = ""
    """A fault that the pool announces in its place, if that is found on the host too."""

    def is_told_by(self, finding):
        return self.fits(finding) or Sign(self.explained_by, self.host).fits(finding)

    def fits(self, finding):
        names = [finding.get("host"), finding.get("schedd"), finding.get("blame", {}).get("name")]
        names += [*finding.get("hosts", ()), *finding.get("schedds", ())]
        is_same = finding["fault"] == self.fault and self.cause in ("", finding["cause"])
        return is_same and any(name.partition(".")[0] == self.host for name in names if name)


@dataclass
class Incident:
    """A fault that the drill made."""

    title: str
    sign: Sign
    also: tuple
    """Other signs that are true of it."""
    made: float
    due: float
    """When HTCondor's own wait for it ends."""
    lasted_until: float = math.inf
    """The last time at which the fault was known to be there."""
    healed: float = math.inf

    @property
    def is_over(self):
        return self.lasted_until < math.inf


class Record:
    """Create it before the site starts. Every wait ends with the drill, and at `stop`."""

    def __init__(self, site, seconds):
        self.site, self.incidents, self.stop = site, {}, threading.Event()
        self.updates = defaultdict(set)
        """The times at which the collector heard from each host's schedd or startd."""
        self._end = time.time() + seconds
        cm = site["cm"]
        self._messages = cm.write("work/messages", "", 0o666)
        cm.configure("60-notify", f"MEDIC_NOTIFY = {cm.write('notify', _NOTIFIER, 0o755)} {self._messages}")

    def made(self, title, sign, *also, wait=0):
        """Notes that a fault has just been made."""
        self.say(f"Made: {title}")
        now = time.time()
        self.incidents[title] = Incident(title, sign, also, now, now + wait)
        return self.incidents[title]

    def mending(self, incident):
        """Notes that the drill is about to repair a fault."""
        self.say(f"Repairing: {incident.title}")
        incident.lasted_until = time.time()

    def await_healing(self, incident, is_there):
        last_seen = incident.made

        def is_gone():
            nonlocal last_seen
            asked = time.time()
            if not is_there():
                return True
            last_seen = asked
            return False

        if self.wait(is_gone):
            self.say(f"Healed: {incident.title}")
            incident.lasted_until, incident.healed = last_seen, time.time()

    def await_opening(self, incident, host, seconds=math.inf):
        """Waits until the hook on that host has the finding."""
        self.wait(lambda: any(incident.sign.fits(each) for _, each in self.opened(host)), seconds, _POLL_JOURNAL)

    def await_announcement(self, incident, seconds=math.inf):
        self.wait(lambda: self.told("new", incident.sign), seconds)

    def wait(self, condition, seconds=math.inf, every=_POLL):
        """Whether the condition came true in time."""
        end = min(self._end, time.time() + seconds)
        while not condition():
            if time.time() > end or self.stop.wait(every):
                return False
        return True

    def pause(self, seconds):
        self.wait(lambda: False, seconds, every=1)

    def messages(self, event):
        """The findings in MEDIC_NOTIFY's messages of one kind, each with the time at which that program ran."""
        lines = map(json.loads, self._messages.read_text().split("\n")[:-1])
        return [
            (line["at"], each)
            for line in lines
            if line["message"]["event"] == event
            for each in line["message"]["findings"]
        ]

    def told(self, event, sign):
        return [at for at, finding in self.messages(event) if sign.is_told_by(finding)]

    def opened(self, host):
        """The findings in a host's journal, each with the time at which it opened."""
        entries = journal(self.site[host], "opened")
        return [(entry["time"], {**entry["details"], "hosts": [host]}) for entry in entries]

    def history(self):
        return report(self.site["cm"], "history")["incidents"]

    def note_updates(self):
        query = (
            "-any",
            "-constraint",
            'MyType == "Scheduler" || MyType == "Machine"',
            "-af",
            "Machine",
            "LastHeardFrom",
        )
        for line in self.site["cm"].run("condor_status", *query).stdout.splitlines():
            machine, heard = line.split()
            self.updates[machine.partition(".")[0]].add(int(heard))

    def say(self, text):
        print(f"{time.strftime('%T')} {text}", file=sys.stderr, flush=True)
