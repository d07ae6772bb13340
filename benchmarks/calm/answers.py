"""Runs `check` and `cq --why` throughout the calm drill. Unlike the hooks, they answer at once, with no grace."""

import itertools
import json
import time
from collections import Counter

from benchmarks.calm.endings import COMPLETED, RUNS_ONCE
from htcondor_medic.faults.catalog import FAULTS

_PAUSE = 1
_CAN_NEVER_RUN = ("TooBig", "NoMatch", "RefusedByPolicy")
_OF_CENTRAL_MANAGER = ("CollectorUnreachable", "MatchmakingStalled")


class Answers:
    """A fault is a false answer, unless an admin has just then stopped the daemon that it is about."""

    def __init__(self, site):
        self._site = site
        self.runs, self.diagnoses, self.false = Counter(), Counter(), []

    def ask_until_over(self):
        """`check` on each host that has the product in turn, and after each, `cq --why` on an access point."""
        site = self._site
        hosts = [host for host in site.network.hosts.values() if (host.folder / "config.d/50-medic.conf").exists()]
        for host, ap in zip(itertools.cycle(hosts), itertools.cycle((site["ap1"], site["ap2"]))):
            self._check(host)
            self._ask_why(ap)
            site.sleep(_PAUSE)

    def _check(self, host):
        findings, stopped = self._run(host, "findings", "condor_medic", "check", "--json")
        for one in findings:
            if not self._is_true(one["fault"], one["host"] in stopped, stopped):
                self._note_false(f"check on {host.name}", one["fault"], one)

    def _ask_why(self, ap):
        answers, stopped = self._run(ap, "answers", "cq", "--why", "-allusers", "-json")
        endings = {each.job: each.must for each in self._site.submitted if each.ap is ap}
        for one in answers:
            diagnosis, must = one["diagnosis"], [endings[job] for job in one["jobs"] if job in endings]
            self.diagnoses[diagnosis] += 1
            if diagnosis in FAULTS:
                is_false = not self._is_true(diagnosis, any(name in one["reason"] for name in stopped), stopped)
            elif diagnosis in _CAN_NEVER_RUN:
                # While a job's only host is off, it is true that no machine seen now fits, if waiting may yet help.
                is_true_for_now = stopped and one["waiting_helps"] is None
                is_false = not is_true_for_now and any(each.status == COMPLETED for each in must)
            else:
                is_false = diagnosis == "Restarting" and RUNS_ONCE in must
            if is_false:
                self._note_false(f"cq --why on {ap.name}", diagnosis, one)

    def _run(self, host, key, *command):
        """The list in its JSON, and the hosts on which a daemon was stopped while it ran."""
        began = time.time()
        done = host.run(*command, check=False)
        stopped = self._site.stopped_since(began)
        self.runs[" ".join(command[:2])] += 1
        if "Traceback" in done.stderr or not (done.stdout or stopped):
            self.false.append(f"{time.strftime('%T')} {command[0]} on {host.name} failed: {done.stderr[-300:]}")
        return json.loads(done.stdout or "{}").get(key, []), stopped

    def _is_true(self, fault, is_about_stopped_host, stopped):
        if fault == "DaemonDown":
            return is_about_stopped_host
        return fault in _OF_CENTRAL_MANAGER and self._site["cm"].name in stopped

    def _note_false(self, source, name, one):
        jobs = f" for {one['jobs'][0]}" if one["jobs"] else ""
        self.false.append(f"{time.strftime('%T')} {source}{jobs}: {name} ({one['cause']}): {one['reason']}")
