"""Reads a dagman.out into the ads of the DAG's own job and of its nodes' jobs. Only the latest submission counts."""

from __future__ import annotations

import copy
import re
from collections import deque
from typing import Any

from htcondor_medic.attributes import JobStatus, Universe
from htcondor_medic.facts.hold_reasons import end_hold, hold_attributes
from htcondor_medic.logs.failures import Quote
from htcondor_medic.logs.line import Line
from htcondor_medic.saved.jobs.records import MAX_RECORDS, NO_ID, Form, JobRecord, new_ad

_JOB = r"\((?P<cluster>\d{1,10})\.(?P<proc>\d{1,10})(?:\.\d+)?\)"
_LINES = {
    "started": r"\*\* (?:condor_scheduniv_exec\.(?P<id>\d{1,10})\.)?\S* \(CONDOR_DAGMAN\) STARTING UP",
    "batch": r"Workflow batch-id: <(?P<id>\d{1,10})\.",
    "removing": r"Running: \S*condor_rm .*?DAGManJobId[\s'=?]{1,12}(?P<id>\d{1,10})",
    "exited": r"\*{4} (?:condor_scheduniv_exec\.(?P<id>\d{1,10})\.)?.* EXITING WITH STATUS (?P<status>\d{1,3})",
    "file": r"DAG Input file is (?P<file>.+)",
    "rescue": r"Writing Rescue DAG to (?P<file>.+?)\.\.\.",
    "status": r"DAG status: (?P<status>\d)",
    "total": r"(?:Of|Dag contains) (?P<total>\d{1,9}) (?:nodes total|total)",
    "counts": r"(?P<counts>\d{1,9}(?: \d{1,9}){6,7})$",
    "event": rf"Event: ULOG_(?P<event>\w+) for \w+ (?:Node|Job) (?P<node>\S+) {_JOB}",
    "hold_reason": r"Hold reason: (?P<reason>.*)",
    "ending": rf"Node (?P<node>\S+) job proc {_JOB} "
    r"(?:completed|failed with (?P<how>status|signal) (?P<code>\d{1,9}))",
    "post_script": r"POST Script of [Nn]ode (?P<node>\S+) completed successfully",
    "failures_listed": r"ERROR: the following (?:job|Node)\(s\) failed",
    "gave_up": r"Failed to parse |Aborting DAG\.\.\.",
    "not_submitted": r"(?:Job|Node) submit failed after",
    "failed_node": r"(?:Node|Job) Name: (?P<node>\S+)",
    "removed": r"Received SIGUSR1",
    "halted": r"DAG is (?:currently )?halted|Halting DAGMan|Restoring halted state|Exiting because DAG is halted",
    "resumed": r"DAG going from halted to running|Resuming DAG",
    "completed": r"All jobs Completed!",
}
"""Each is read by the method of its name."""
_KIND = re.compile("|".join(f"(?P<{name}>{re.sub(r'[(][?]P<[a-z]+>', '(?:', line)})" for name, line in _LINES.items()))
_PATTERNS = {name: re.compile(line) for name, line in _LINES.items()}
_FOR_THE_RULES = re.compile(
    r"ERROR|[Ee]rror|WARNING|Warning|[Ff]ail|could not|Cannot access"
    r"|Retrying node|[Ss]cript of [Nn]ode|assigned \w+ ID|Node Name:|Read so far"
)
_STATUS_AFTER = {
    "SUBMIT": JobStatus.IDLE,
    "EXECUTE": JobStatus.RUNNING,
    "JOB_EVICTED": JobStatus.IDLE,
    "SHADOW_EXCEPTION": JobStatus.IDLE,
    "JOB_RECONNECT_FAILED": JobStatus.IDLE,
    "JOB_HELD": JobStatus.HELD,
    "JOB_RELEASED": JobStatus.IDLE,
    "JOB_SUSPENDED": JobStatus.SUSPENDED,
    "JOB_UNSUSPENDED": JobStatus.RUNNING,
    "JOB_ABORTED": JobStatus.REMOVED,
    "JOB_TERMINATED": JobStatus.COMPLETED,
}
_COLUMNS = ("Done", "Prerun", "Queued", "Postrun", "Ready", "Unready", "Failed")
_HALTED, _WILL_RESTART = 6, 3
_MOST_LINES = 400


class Dag:
    def __init__(self, log: str) -> None:
        self.log = log
        self.earlier_jobs: set[str] = set()
        """The DAG's earlier submissions, and the failed jobs of nodes that have since been tried again with success."""
        self._failed_before: Dag | None = None
        self._begin()

    def _begin(self) -> None:
        ad = {**new_ad(f"{NO_ID}.0", JobStatus.RUNNING), "JobUniverse": int(Universe.SCHEDULER), "Cmd": "condor_dagman"}
        self.record = JobRecord(ad, Form.DAGMAN, self.log)
        self.nodes: dict[str, JobRecord] = {}
        """By job id, without the jobs that succeeded."""
        self.failed_nodes: dict[str, None] | None = None
        self.rescue_file = ""
        self.is_whole = False
        """The log has this submission from its start."""
        self.lines: deque[str] = deque(maxlen=_MOST_LINES)
        self._latest: JobRecord | None = None
        self._failures: dict[str, list[str]] = {}
        self.overflowed = False

    @property
    def job(self) -> str:
        return f"{self.record.ad['ClusterId']}.0"

    @property
    def has_an_id(self) -> bool:
        return bool(self.record.ad["ClusterId"] != NO_ID)

    @property
    def has_succeeded(self) -> bool:
        return self.record.ad.get("ExitCode") == 0

    @property
    def unresolved_failure(self) -> Dag | None:
        """The submission before this one, if it failed, and this one has neither ended nor got further."""
        before = self._failed_before
        if not before or self.record.has_ended:
            return None
        done, done_before = (dag.record.ad.get("DAG_NodesDone", 0) for dag in (self, before))
        return before if done <= done_before or "DAG_NodesDone" not in before.record.ad else None

    @property
    def has_a_state(self) -> bool:
        """Whether the log shows the DAG's own state, which a few lines from its middle do not."""
        has_counts = "DAG_NodesTotal" in self.record.ad or "DAG_NodesFailed" in self.record.ad
        return bool(self.has_an_id or self.record.has_ended or self.nodes or has_counts or self.is_failing_to_submit)

    @property
    def is_failing_to_submit(self) -> bool:
        return bool(self.lines) and "Job submit try" in self.lines[-1]

    def read(self, line: Line, words: str) -> bool:
        """Reads one line, and says whether it is DAGMan's. `words` is all that follows its header."""
        kind = _KIND.match(words)
        if name := kind and kind.lastgroup:
            getattr(self, f"_{name}")(line, _PATTERNS[name].match(words))
        if _FOR_THE_RULES.search(words, 0, 200) and " setting: " not in words:
            self.lines.append(f"{' '.join(line.text.split()[:2])} {words[:1000]}")
        self.record.time, self.record.dated = line.time, line.dated
        return name not in (None, "counts", "hold_reason", "failed_node")

    def _started(self, line: Line, found: re.Match[str]) -> None:
        """Begins a new submission, unless the schedd has started a crashed DAGMan again as the same job."""
        ad = self.record.ad
        if self.record.has_ended or (found["id"] and ad["ClusterId"] not in (NO_ID, int(found["id"]))):
            self.earlier_jobs |= {self.job, *(job for job, node in self.nodes.items() if node.has_ended)}
            self._failed_before = None  # so that the copy does not keep all the earlier ones
            self._failed_before = copy.copy(self) if self.record.has_ended and ad.get("ExitCode") else None
            self._begin()
        self.is_whole = self.is_whole or self.record.time is None
        self.record.ad.update(JobStatus=int(JobStatus.RUNNING), JobCurrentStartDate=line.time or 0)
        self._removing(line, found)

    def _batch(self, line: Line, found: re.Match[str]) -> None:
        """Takes the batch id for the job id, if no other is known. An inner DAG has the outermost one's batch id."""
        if not self.has_an_id:
            self._removing(line, found)

    def _removing(self, line: Line, found: re.Match[str]) -> None:
        if found["id"]:
            self.record.ad["ClusterId"] = int(found["id"])

    def _exited(self, line: Line, found: re.Match[str]) -> None:
        ad, status = self.record.ad, int(found["status"])
        self._removing(line, found)
        if ad["JobStatus"] != JobStatus.REMOVED:
            will_restart = status == _WILL_RESTART and not self.rescue_file
            ad.update(JobStatus=int(JobStatus.IDLE if will_restart else JobStatus.COMPLETED), ExitCode=status)
            ad["EnteredCurrentStatus"], self.record.quote = line.time or 0, Quote.of(line)

    def _completed(self, line: Line, found: re.Match[str]) -> None:
        self.record.ad.update(JobStatus=int(JobStatus.COMPLETED), ExitCode=0)

    def _removed(self, line: Line, found: re.Match[str]) -> None:
        self.record.ad["JobStatus"], self.record.quote = int(JobStatus.REMOVED), Quote.of(line)

    def _file(self, line: Line, found: re.Match[str]) -> None:
        self.record.ad["Arguments"] = "-Dag '{}'".format(found["file"].replace("'", "''"))

    def _rescue(self, line: Line, found: re.Match[str]) -> None:
        self.rescue_file = found["file"]

    def _status(self, line: Line, found: re.Match[str]) -> None:
        self.record.ad["DAG_Status"] = int(found["status"])

    def _halted(self, line: Line, found: re.Match[str]) -> None:
        self.record.ad["DAG_Status"] = _HALTED

    def _resumed(self, line: Line, found: re.Match[str]) -> None:
        self.record.ad["DAG_Status"] = 0

    def _total(self, line: Line, found: re.Match[str]) -> None:
        self.record.ad["DAG_NodesTotal"] = int(found["total"])

    def _counts(self, line: Line, found: re.Match[str]) -> None:
        self.record.ad.update(zip((f"DAG_Nodes{name}" for name in _COLUMNS), map(int, found["counts"].split())))

    def _event(self, line: Line, found: re.Match[str]) -> None:
        if not (status := _STATUS_AFTER.get(found["event"])):
            return
        ad = self._node(line, found)
        if status != JobStatus.HELD:
            end_hold(ad)
        if counter := {JobStatus.RUNNING: "NumJobStarts", JobStatus.HELD: "NumHolds"}.get(status):
            ad[counter] = ad.get(counter, 0) + (found["event"] != "JOB_UNSUSPENDED")
        if found["event"] == "EXECUTE":
            ad["JobCurrentStartDate"] = line.time or 0
        ad.update(JobStatus=int(status), EnteredCurrentStatus=line.time or 0)
        if status == JobStatus.REMOVED:
            self._failures.setdefault(found["node"], []).append(f"{found['cluster']}.{found['proc']}")

    def _hold_reason(self, line: Line, found: re.Match[str]) -> None:
        if self._latest and self._latest.ad["JobStatus"] == JobStatus.HELD:
            self._latest.ad.update(hold_attributes(found["reason"]))
            self._latest.quote = Quote.of(line)

    def _ending(self, line: Line, found: re.Match[str]) -> None:
        ad, job, by_signal = self._node(line, found), f"{found['cluster']}.{found['proc']}", found["how"] == "signal"
        ad.update({"ExitSignal" if by_signal else "ExitCode": int(found["code"] or 0), "ExitBySignal": by_signal})
        ad["JobStatus"] = int(JobStatus.COMPLETED)
        if found["how"]:
            self._failures.setdefault(found["node"], []).append(job)
        else:
            self.nodes.pop(job, None)
            self._forget_failures(found["node"], keep=f"{found['cluster']}.")

    def _post_script(self, line: Line, found: re.Match[str]) -> None:
        self._forget_failures(found["node"])

    def _forget_failures(self, node: str, keep: str = "-") -> None:
        """Drops the failed jobs of the node's earlier tries, which are its other clusters."""
        failed = self._failures.get(node)
        if failed and not failed[0].startswith(keep):
            self._failures[node] = [job for job in failed if job.startswith(keep)]
            for job in (job for job in failed if not job.startswith(keep)):
                self.nodes.pop(job, None)
                self.earlier_jobs.add(job)

    def _failures_listed(self, line: Line, found: re.Match[str]) -> None:
        self.failed_nodes = {}
        self._gave_up(line, found)

    def _gave_up(self, line: Line, found: re.Match[str]) -> None:
        """Marks the DAG as failed, since an excerpt may end before the line that has the exit status."""
        if not self.record.has_ended:
            self.record.ad.update(JobStatus=int(JobStatus.COMPLETED), ExitCode=1)
            self.record.quote = Quote.of(line)

    def _not_submitted(self, line: Line, found: re.Match[str]) -> None:
        self.record.ad["DAG_NodesFailed"] = self.record.ad.get("DAG_NodesFailed", 0) + 1
        self.record.quote = Quote.of(line)

    def _failed_node(self, line: Line, found: re.Match[str]) -> None:
        if self.failed_nodes is not None and len(self.failed_nodes) < MAX_RECORDS:
            self.failed_nodes[found["node"]] = None
            ad = self.record.ad
            ad["DAG_NodesFailed"] = max(ad.get("DAG_NodesFailed", 0), len(self.failed_nodes))

    def _node(self, line: Line, found: re.Match[str]) -> dict[str, Any]:
        job = f"{found['cluster']}.{found['proc']}"
        ad = {**new_ad(job, JobStatus.IDLE), "DAGNodeName": found["node"]}
        record = self._latest = self.nodes.get(job) or JobRecord(ad, Form.DAGMAN, self.log)
        record.time, record.dated, record.quote = line.time, line.dated, Quote.of(line)
        if len(self.nodes) < MAX_RECORDS:
            self.nodes[job] = record
        else:
            self.overflowed = True
        return record.ad
