"""A pass's inputs, recorded from a test pool of one host, and the means to run a whole pass on them.

Jobs 1.0 and 2.0 were removed while their shadows were stopped. The slot grants 1.0 one second to vacate, and 2.0 900.
Job 3.0 has lost its starter three times, because USER_JOB_WRAPPER is missing.
"""

import re
import time
from pathlib import Path

import classad2

from htcondor_medic.condor.client import Client
from htcondor_medic.condor.config import Config, bindings
from htcondor_medic.errors import TimedOut
from htcondor_medic.model import Role
from htcondor_medic.run.loop import Storage, new_context, run_pass
from htcondor_medic.store import state
from htcondor_medic.store.directory import HookDirectory
from htcondor_medic.store.unsaved import Unsaved

HOST = "node.example.org"
_RECORDED = Path(__file__).parent
_TIME = re.compile(r"(?<![\w#])17982\d{5}\b")


class RecordedDaemons(Client):
    """Answers each query by evaluating its constraint on the recorded ads."""

    def __init__(self, directory):
        self._directory = directory
        self.silent = set()
        """The kinds of ad, or "Job", whose queries time out."""

    def classads(self, kind, attributes, constraint="true", at=None, *, limit=-1, statistics=""):
        if kind in self.silent:
            raise TimedOut("no answer")
        path = self._directory / {"Startd": "slots.ads", "Schedd": "schedd.ads", "Job": "jobs.ads"}.get(kind, "none")
        ads = map(classad2.ClassAd, path.read_text().splitlines() if path.exists() else ())
        return [ad for ad in ads if classad2.ExprTree(constraint).eval(ad) is True][: limit if limit >= 0 else None]

    def job_classads(self, schedd, attributes, constraint, limit=-1):
        return self.classads("Job", attributes, constraint, limit=limit)

    def group_classads(self, schedd, attributes, constraint):
        raise TimedOut("no answer")

    def factory_classads(self, schedd, attributes, constraint):
        return []


class Host:
    """The recording in a directory of its own, moved in time so that it ends now."""

    def __init__(self, directory):
        bindings()  # which gives ClassAds the daemons' rules for unscoped names
        self.directory, self.daemons = directory, RecordedDaemons(directory)
        shift = int(time.time()) - max(map(int, _TIME.findall((_RECORDED / "ShadowLog").read_text())))
        for path in (*_RECORDED.glob("*Log"), *_RECORDED.glob("*.ads")):
            (directory / path.name).write_text(_TIME.sub(lambda old: str(int(old[0]) + shift), path.read_text()))
        schedd = classad2.ClassAd((directory / "schedd.ads").read_text())
        (directory / "address").write_text(f"{schedd['MyAddress']}\n{schedd['CondorVersion']}\n")
        (directory / "job_queue.log").touch()
        logs = {"MASTER": "MasterLog", "SCHEDD": "SchedLog", "SHADOW": "ShadowLog", "STARTD": "StartLog"}
        self.knobs = {
            **{f"{daemon}_LOG": directory / name for daemon, name in logs.items()},
            **dict.fromkeys(["SCHEDD_ADDRESS_FILE", "STARTD_ADDRESS_FILE"], directory / "address"),
            "FULL_HOSTNAME": HOST,
            "LOG": directory,
            "JOB_QUEUE_LOG": directory / "job_queue.log",
            "LOCK": directory / "lock",
            "HISTORY": directory / "history",
            "STARTD_HISTORY": directory / "startd_history",
            "MEDIC_GRACE": 0,
            "KILLING_TIMEOUT": 0,
        }
        self._stored = {}

    def append(self, log, *lines):
        with open(self.directory / log, "a") as file:
            file.writelines(f"{int(time.time())} {line}\n" for line in lines)

    def run(self, role=Role.SCHEDD, stages=(), **knobs):
        """One pass, which starts from the state that the last one stored."""
        kept = state.decode(self._stored[role]) if role in self._stored else state.State()
        context = new_context(role, Config({**self.knobs, **knobs}, role.value), kept, by_hand=False)
        context.daemons.client = self.daemons
        result = run_pass(context, kept, stages, storage=Storage(HookDirectory(context.config), Unsaved(), True))
        self._stored[role] = state.encode(kept).encode()
        return result


def found(result):
    return {(finding.fault, finding.cause, *finding.jobs) for finding in result.findings}
