"""What the calm drill saw, and its report."""

import contextlib
import json
import re
import shutil
import tempfile
import time
from collections import Counter
from pathlib import Path

from benchmarks.calm.answers import Answers
from benchmarks.calm.endings import differences
from tests.pool import outages
from tests.pool.harness import journal

_STATUS = ("Machine", "MedicStatus", "MedicFault", "MedicCause", "MedicUnchecked")
_HISTORY = "ClusterId,ProcId,JobStatus,ExitCode,MedicLastAction"


class Record:
    def __init__(self, site):
        self._site = site
        self.events, self.errors = Counter(), []
        self.answers = Answers(site)
        self._statuses, self._unchecked, self._on_ads = Counter(), Counter(), set()

    def read_ads(self):
        """One look at each host's ads. A daemon that is restarting is skipped."""
        cm, hosts = self._site["cm"], {}
        for kind in ("-startd", "-schedd"):
            for line in cm.run("condor_status", kind, "-af:t", *_STATUS, check=False).stdout.splitlines():
                host, status, fault, cause, unchecked = line.split("\t", 4)
                hosts.setdefault(host, (status, unchecked))
                if fault != "undefined":
                    self._on_ads.add(f"{fault} ({cause}) on an ad of {host}")
        self._statuses.update(status for status, _ in hosts.values() if status != "undefined")
        self._unchecked.update(re.sub(r"\d+", "N", why)[:200] for status, why in hosts.values() if status == "Unknown")
        with contextlib.suppress(FileNotFoundError):
            self._on_ads.update("{} ({}) on {}, by the watcher".format(*one) for one in outages.watched(cm))
        for name in ("ap1", "ap2"):
            query = ("condor_q", "-allusers", "-constraint", "MedicFault isnt undefined", "-af:j", *_STATUS[2:4])
            for job, fault, cause in map(str.split, self._site[name].run(*query, check=False).stdout.splitlines()):
                self._on_ads.add(f"{fault} ({cause}) on job {job} of {name}")

    def report(self, descriptions):
        """Prints the tables and all that went wrong. Says whether the drill has passed."""
        findings, actions = self._journals("opened"), self._journals("intent")
        wrong, jobs = self._wrong_endings(), Counter(each.event for each in self._site.submitted)
        wrong_by_event = Counter(each.event for each in wrong)
        print("| Event | Times | Jobs | Jobs that ended wrongly |\n|---|---|---|---|")
        for name, description in descriptions.items():
            print(f"| {description} | {self.events[name]} | {jobs[name]} | {wrong_by_event[name]} |")
        unknown, looks = self._statuses["Unknown"], sum(self._statuses.values())
        print("\n| Events | Jobs | Ended wrongly | Findings | Ads with a finding | Actions | Status was Unknown |")
        counts = (sum(self.events.values()), sum(jobs.values()), *map(len, (wrong, findings, self._on_ads, actions)))
        print("|---" * 7 + f"|\n| {' | '.join(map(str, counts))} | {unknown} of {looks} looks at a host |")
        runs = ", ".join(f"{count} of {command}" for command, count in self.answers.runs.items())
        print(f"\n{len(self.answers.false)} false answers in these runs: {runs or 'none'}.")
        sections = {
            "Answers of cq --why": [f"{count} {name}" for name, count in self.answers.diagnoses.most_common()],
            "False answers": self.answers.false,
            "Why a status was Unknown": [f"{count} times: {why}" for why, count in self._unchecked.most_common(10)],
            "Claims that a restarted schedd left idle, and the drill vacated": self._site.forgotten_claims,
            "Findings": findings,
            "Findings on ads": sorted(self._on_ads),
            "Actions": actions,
            "Jobs that ended wrongly": [f"{e.job} of {e.ap.name} ({e.event}): {how}" for e, how in wrong.items()],
            "Errors of the drill itself": self.errors,
        }
        for heading, lines in sections.items():
            if lines:
                print(f"\n{heading}:", *(f"- {line}" for line in lines), sep="\n")
        return not (findings or self._on_ads or actions or wrong or self.answers.false or self.errors)

    def keep_logs(self):
        kept = Path(tempfile.mkdtemp(prefix="calm-drill-"))
        for name, host in self._site.network.hosts.items():
            for directory in ("log", "work"):
                with contextlib.suppress(shutil.Error):  # a running daemon has just deleted a file
                    shutil.copytree(host.folder / directory, kept / name / directory)
            for history in host.folder.glob("spool/history*"):
                shutil.copy(history, kept / name)
        return kept

    def _journals(self, event):
        hosts = self._site.network.hosts.items() if self._site.hooks else ()
        return [
            f"{time.strftime('%T', time.localtime(entry['time']))} on {name}: {entry['fault']}"
            f" ({entry.get('details', entry)['cause']}): {entry['text']}"
            for name, host in hosts
            for entry in journal(host, event)
        ]

    def _wrong_endings(self):
        ended = {}
        for ap in {each.ap for each in self._site.submitted}:
            ads = json.loads(ap.run("condor_history", "-json", "-attributes", _HISTORY).stdout or "[]")
            ended |= {(ap, f"{ad['ClusterId']}.{ad['ProcId']}"): ad for ad in ads}
        found = {each: "; ".join(differences(each, ended.get((each.ap, each.job)))) for each in self._site.submitted}
        return {each: how for each, how in found.items() if how}
