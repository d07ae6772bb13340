"""DAGs. A DAG's answer has the diagnosis of whatever blocks it."""

from __future__ import annotations

import os
import re
import time
from collections import Counter
from collections.abc import Callable, Sequence

from htcondor_medic import commands
from htcondor_medic.attributes import Ad, JobStatus, integer, job_id, number, string
from htcondor_medic.conditions.answers import severity
from htcondor_medic.conditions.facts import Facts, Files
from htcondor_medic.conditions.job_ad import dag_file, has_failed, is_active, is_dagman, status_of
from htcondor_medic.conditions.rules.ended import error_output
from htcondor_medic.conditions.rules.restarting import OFTEN
from htcondor_medic.conditions.rules.running import as_checked
from htcondor_medic.conditions.verdict import Condition, Verdict
from htcondor_medic.conditions.words import NOTHING_TO_DO, WAIT, cite, ending, quoted, times
from htcondor_medic.condor.daemons import release_in
from htcondor_medic.model import Advice, Who
from htcondor_medic.text import counted, duration, safe, some

READS = (
    *("Arguments", "ClusterId", "DAGMan_MaxIdle", "DAGMan_MaxJobs", "DAGNodeName", "DAG_Address", "DAG_NodesDone"),
    *("DAG_NodesFailed", "DAG_NodesPostrun", "DAG_NodesPrerun", "DAG_NodesQueued", "DAG_NodesReady"),
    *("DAG_NodesTotal", "DAG_Status", "EnteredCurrentStatus", "Iwd", "JobCurrentStartDate", "LastHoldReason"),
)

HALTED = 6
_ENDINGS = {3: "A node's ABORT-DAG-ON stopped it.", 5: "Its nodes form a cycle.", HALTED: "It was halted."}
"""By DAG_Status."""
_SCRIPT_TAKES_LONG = 1800
_AD_IS_UPDATED_WITHIN = 330
"""DAGMan updates its job's ad every DAGMAN_QUEUE_UPDATE_INTERVAL, which is 5 minutes by default."""
_TAKES_THROTTLE_COMMANDS = (25, 10, 1)

_IGNORES_RESCUE_FILE = r"(?i)-AutoRescue (?:0|false)|-DoRescueFrom [1-9]|-load_save|-RescueFile"
_ERROR = re.compile(
    r"ERROR\b|[Ee]rror:|could not open submit file|Failed to submit|Script of [Nn]ode \S+ (?:failed|died)"
)
_NAMES_NO_CAUSE = re.compile(
    r"submit attempt failed|Job submit failed|the following|STATUS_ERROR|Running: | setting: |DAGMAN error 0 "
)

Judge = Callable[[Ad, Facts], Verdict]


def ended(dag: Ad, facts: Facts) -> Verdict | None:
    if not (is_dagman(dag) and status_of(dag) == JobStatus.COMPLETED and has_failed(dag)):
        return None
    files, failures = _files(dag, facts), _failures(dag, facts)
    failed = max(integer(dag, "DAG_NodesFailed"), 0)
    reason = f"The DAG failed. {_progress(dag)}" if "DAG_NodesTotal" in dag else "The DAG failed."
    if names := [safe(name, 80) for name in failures]:
        job = next(iter(failures.values()))[0]
        how = ending(job) if status_of(job) == JobStatus.COMPLETED else "was removed"
        reason += (
            f" Failed nodes: {some(names)}. Node {names[0]} (job {job_id(job)}) {how}.{error_output(job, facts)[0]}"
        )
        if status_of(job) == JobStatus.REMOVED and (hold := string(job, "LastHoldReason")):
            reason += f" Before that, it was held: {quoted(hold)}"
        reason += _script_not_started(files)
    else:
        named = [safe(name, 80) for name in re.findall(r"Node Name: (\S+)", "\n".join(files.dagman_log))[-failed:]]
        reason += f" {counted(failed, 'node')} failed{f': {some(named)}' if named else ''}." if failed else ""
        reason += _script_not_started(files) or _last_error(files)
    reason += f" {_ENDINGS[status]}" if (status := integer(dag, "DAG_Status")) in _ENDINGS else ""
    evidence = cite(dag, "DAG_Status", "DAG_NodesFailed")
    cause = "NodeFailed" if failed or failures else "DagFailed"
    return Verdict(Condition.FAILED, cause, False, reason, _after_failure(dag, files), evidence, job_id(dag))


def _after_failure(dag: Ad, files: Files) -> Advice:
    """The advice for a DAG that has failed.

    A rescue file stays when the DAG has since succeeded, and would then make finished nodes run again.
    """
    if files.last_submission not in ("", job_id(dag)):
        return Advice(Who.NOBODY, f"It has been submitted again since, as job {files.last_submission}. Ask about that.")
    if not files.rescue_file:
        return Advice(Who.OWNER, f"{_log_name(dag)} has the details. Fix that, and submit the DAG again as before.")
    text = f"Fix that, and submit the DAG again. The rescue file {safe(files.rescue_file)} skips what is done."
    if not files.last_submission or re.search(_IGNORES_RESCUE_FILE, string(dag, "Arguments")):
        return Advice(Who.OWNER, text)
    directory = string(dag, "Iwd")
    submit = commands.SUBMIT_DAG_AGAIN(
        directory=directory, dag_file=os.path.join(".", os.path.relpath(dag_file(dag), directory))
    )
    return Advice(Who.OWNER, text, submit)


def running(dag: Ad, facts: Facts, judge: Judge) -> Verdict | None:
    if not (is_dagman(dag) and is_active(dag)):
        return None
    dag = {**dag, **_files(dag, facts).progress}
    if (verdict := _halted(dag, facts)) or not facts.queue:
        return verdict
    nodes = [(node, judge(node, facts)) for node in facts.queue.members.get(integer(dag, "ClusterId"), ())]
    nodes.sort(key=lambda pair: severity(pair[1]))
    stuck = [pair for pair in nodes if pair[1].is_marked or pair[1].node or pair[1].waiting_helps is False]
    will_move = any(is_active(node) or verdict.waiting_helps for node, verdict in nodes)
    verdict = (
        _blocked_by(dag, [pair for pair in stuck if pair[1].diagnosis not in _ENDED])
        or _cannot_submit(dag, facts)
        or _retrying(dag, facts)
        or (will_move and _throttled(dag, [node for node, _ in nodes], facts))
        or _with_nodes(dag, nodes, facts)
        or _without_nodes(dag, facts)
    )
    failed = integer(dag, "DAG_NodesFailed")
    if verdict is None and not failed:
        return None
    verdict = verdict or Verdict(Condition.RUNNING, "Dag", None, "The DAG is running.", NOTHING_TO_DO)
    if failed:
        reason = f"{verdict.reason} {counted(failed, 'node')} failed, so the DAG will end with an error."
        if any("submit failed after" in line for line in _files(dag, facts).dagman_log):
            reason += _last_error(_files(dag, facts))
        who, text, to_run = verdict.advice
        text = text if to_run else f"{_log_name(dag)} says which nodes failed, and why."
        verdict = verdict._replace(reason=reason, advice=Advice(who if who is Who.ADMIN else Who.OWNER, text, to_run))
    return verdict._replace(topic=job_id(dag))


_ENDED = (Condition.SUCCEEDED, Condition.FAILED, Condition.REMOVED)


def _halted(dag: Ad, facts: Facts) -> Verdict | None:
    if integer(dag, "DAG_Status") != HALTED and not _files(dag, facts).has_halt_file:
        return None
    resume = commands.REMOVE_HALT_FILE(dag_file=path) if os.path.isabs(path := dag_file(dag)) else ()
    if "DAG_Address" in dag:  # a DAGMan that takes commands stays halted when the file goes
        resume += commands.RESUME_DAG(cluster=integer(dag, "ClusterId"))
    reason = f"The DAG is halted, so it starts no more nodes, and exits when those in the queue end. {_progress(dag)}"
    evidence = cite(dag, "DAG_Status")
    return Verdict(
        Condition.PAUSED,
        "DagHalted",
        False,
        reason,
        Advice(Who.OWNER, "Resume it:" if resume else "Remove its halt file.", resume),
        evidence,
        job_id(dag),
    )


def _blocked_by(dag: Ad, nodes: Sequence[tuple[Ad, Verdict]]) -> Verdict | None:
    if not nodes:
        return None
    node, verdict = nodes[0]
    name = safe(string(node, "DAGNodeName"), 80) or "?"
    reason = f"The DAG waits for node {name} (job {job_id(node)}). {verdict.reason}"
    return verdict._replace(reason=reason, node=verdict.node or job_id(node))


def _cannot_submit(dag: Ad, facts: Facts) -> Verdict | None:
    files = _files(dag, facts)
    submits = [
        line
        for line in files.dagman_log[-40:]
        if re.search(r"Job submit try|submit failed after|assigned \w+ ID", line)
    ]
    if not (submits and "Job submit try" in submits[-1]):
        return None
    reason = f"The DAG cannot submit a node, and keeps trying.{_last_error(files)}"
    return Verdict(
        Condition.RESTARTING, "NodeSubmitFails", False, reason, Advice(Who.OWNER, "Fix that node's submit file.")
    )


def _retrying(dag: Ad, facts: Facts) -> Verdict | None:
    """A DAG that retries one node again and again.

    Only a node that is in the queue again, or that failed last of all, is known to be retried.
    """
    queued = facts.queue.members.get(integer(dag, "ClusterId"), ()) if facts.queue else ()
    failures = _failures(dag, facts)
    names = [string(node, "DAGNodeName") for node in queued]
    names += list(failures)[:1] if not integer(dag, "DAG_NodesFailed") else []
    name = next((name for name in names if len(failures.get(name, ())) >= OFTEN), None)
    if name is None:
        return None
    job, count = failures[name][0], len(failures[name])
    retries = re.findall(
        rf"Retrying node {re.escape(name)} \(retry #(\d+) of (\d+)\)", "\n".join(_files(dag, facts).dagman_log)
    )
    count, of = (int(retries[-1][0]), f" (RETRY allows {int(retries[-1][1]):,})") if retries else (count, "")
    output, evidence = error_output(job, facts)
    how = ending(job) if status_of(job) == JobStatus.COMPLETED else "was removed"
    reason = f"The DAG's node {safe(name, 80)} has failed {times(count)}, and DAGMan retries it each time{of}."
    reason += f" Its last job, {job_id(job)}, {how}.{output}"
    advice = "Fix that node. Each retry reads its submit file again."
    return Verdict(Condition.RESTARTING, "NodeRetries", False, reason, Advice(Who.OWNER, advice), evidence)


def _throttled(dag: Ad, nodes: Sequence[Ad], facts: Facts) -> Verdict | None:
    ready, idle = integer(dag, "DAG_NodesReady"), sum(not is_active(node) for node in nodes)
    queued = max(len({integer(node, "ClusterId") for node in nodes}), integer(dag, "DAG_NodesQueued") if nodes else 0)
    for option, attribute, used, what in (
        ("-maxjobs", "DAGMan_MaxJobs", queued, "in the queue"),
        ("-maxidle", "DAGMan_MaxIdle", idle, "idle"),
    ):
        if ready and 0 < (allowed := integer(dag, attribute)) <= used:
            reason = f"The DAG has {counted(ready, 'node')} ready, but {option} allows only {allowed:,} {what} at once."
            advice = _raise_throttle(dag, attribute.removeprefix("DAGMan_Max"), allowed, facts)
            evidence = cite(dag, attribute, "DAG_NodesReady")
            return Verdict(
                Condition.LIMIT,
                "DagThrottle",
                True,
                f"{reason} {_progress(dag)}",
                advice,
                evidence,
                quiet=True,
            )
    return None


def _raise_throttle(dag: Ad, what: str, allowed: int, facts: Facts) -> Advice:
    """The advice for a throttled DAG. Only a throttle that the owner has set is the owner's to raise."""
    release = release_in(string(facts.queue.schedd, "CondorVersion")) if facts.queue else ()
    if not (release and re.search(rf"(?i)-Max{what} {allowed}\b", string(dag, "Arguments"))):
        return WAIT
    if release < _TAKES_THROTTLE_COMMANDS:
        text = "Wait, or allow twice as many. DAGMan reads this within 5 minutes:"
        return Advice(Who.NOBODY, text, commands.THROTTLE_OLD_DAG(what=what, most=2 * allowed))
    option = "nodes" if what == "Jobs" else "idle"
    throttle = commands.THROTTLE_DAG(cluster=integer(dag, "ClusterId"), what=option, most=2 * allowed)
    return Advice(Who.NOBODY, "Wait, or allow twice as many:", throttle)


def _with_nodes(dag: Ad, nodes: Sequence[tuple[Ad, Verdict]], facts: Facts) -> Verdict | None:
    running = sum(is_active(node) for node, _ in nodes)
    if not running:
        return _blocked_by(dag, [pair for pair in nodes if pair[1].diagnosis not in _ENDED])
    reason = f"The DAG is running. {_progress(dag)} Node jobs running: {running:,} of {len(nodes):,} in the queue."
    if ready := integer(dag, "DAG_NodesReady"):
        reason += f" Ready and not yet submitted, perhaps because of a category's MAXJOBS: {ready:,}."
    return as_checked(Verdict(Condition.RUNNING, "Dag", True, reason, NOTHING_TO_DO), facts)


def _without_nodes(dag: Ad, facts: Facts) -> Verdict | None:
    if not (facts.queue and facts.queue.has_all_members):
        return None
    files = _files(dag, facts)
    script = _running_script(files)
    if script or integer(dag, "DAG_NodesPrerun") or integer(dag, "DAG_NodesPostrun"):
        kind, node, started = script or ("PRE" if integer(dag, "DAG_NodesPrerun") else "POST", "", 0.0)
        ran = facts.now - started if started else 0
        reason = f"The DAG waits for {f'the {kind} script of node {safe(node, 80)}' if node else f'a {kind} script'}"
        reason += f", which has run for {duration(ran)}" if started else ", which runs"
        advice = "HTCondor sets no time limit on scripts. If it should have ended, look at it on the access point."
        diagnosis = Condition.UNEXPLAINED if ran > _SCRIPT_TAKES_LONG else Condition.RUNNING
        evidence = cite(dag, "DAG_NodesPrerun", "DAG_NodesPostrun")
        return Verdict(
            diagnosis, "DagScript", None, f"{reason} on the access point.", Advice(Who.OWNER, advice), evidence
        )
    latest = [number(job, "EnteredCurrentStatus") for job in _ended_nodes(dag, facts)[:1]]
    idle = facts.now - max(number(dag, "JobCurrentStartDate"), number(dag, "EnteredCurrentStatus"), *latest)
    if idle < _AD_IS_UPDATED_WITHIN:
        reason = f"The DAG has no node in the queue at this moment. {_progress(dag)}"
        return Verdict(
            Condition.NEW,
            "BetweenNodes",
            True if idle < 30 else None,
            reason,
            WAIT if idle < 30 else Advice(Who.NOBODY, f"If that lasts, read {_log_name(dag)}."),
        )
    reason = f"The DAG has had no node in the queue for {duration(idle)}, and runs no script. {_progress(dag)}"
    return Verdict(
        Condition.UNEXPLAINED, "DagIdle", None, reason, Advice(Who.UNKNOWN, f"Read the end of {_log_name(dag)}.")
    )


def _running_script(files: Files) -> tuple[str, str, float] | None:
    """The kind, the node and the start of the oldest script that dagman.out shows to have started and not ended."""
    scripts: dict[tuple[str, str], float] = {}
    for line in files.dagman_log:
        if started := re.match(r"(\S+ \S+) .*Running (PRE|POST) script of Node (\S+)\.\.\.", line):
            scripts[started[2], started[3]] = _time_of(started[1])
        elif over := re.search(r"(?i)(PRE|POST) Script of node (\S+) (?:completed|failed|died)", line):
            scripts.pop((over[1].upper(), over[2]), None)
    return next(((kind, node, start) for (kind, node), start in scripts.items()), None)


def _time_of(stamp: str) -> float:
    try:
        return time.mktime(time.strptime(stamp.partition(".")[0], "%m/%d/%y %H:%M:%S"))
    except ValueError:  # the site has its own DEBUG_TIME_FORMAT
        return 0


def _failures(dag: Ad, facts: Facts) -> dict[str, list[Ad]]:
    """By node: one failed job for each try since its last success, newest first."""
    jobs = _ended_nodes(dag, facts)
    failed = Counter(
        integer(job, "ClusterId") for job in jobs if has_failed(job) or status_of(job) == JobStatus.REMOVED
    )
    tries: dict[str, dict[int, Ad]] = {}
    succeeded = set()
    for job in sorted(jobs, key=lambda job: (-integer(job, "ClusterId"), not has_failed(job))):
        name, cluster = string(job, "DAGNodeName"), integer(job, "ClusterId")
        if cluster not in failed:
            succeeded.add(name)
        elif name not in succeeded:
            tries.setdefault(name, {}).setdefault(cluster, job)
    return {name: list(by_cluster.values()) for name, by_cluster in tries.items()}


def _last_error(files: Files) -> str:
    """A sentence that quotes the last error in dagman.out, or the warning that DAGMAN_USE_STRICT made fatal."""
    lines = [line.split(" ", 2)[-1].strip() for line in files.dagman_log]
    errors = [at for at, line in enumerate(lines) if _ERROR.search(line)]
    errors = [at for at in errors if not _NAMES_NO_CAUSE.search(lines[at])] or errors
    if not errors:
        return ""
    error = lines[errors[-1]]
    causes = [line for line in lines[: errors[-1]] if re.match(r"(?i)warning|error", line)]
    if "Warning is fatal" in error and causes:
        return f" DAGMAN_USE_STRICT makes DAGMan stop on this warning: {quoted(causes[-1], 300)}"
    return f" Its dagman.out says: {quoted(error, 300)}"


def _script_not_started(files: Files) -> str:
    """A sentence on a PRE or POST script that DAGMan could not start. It later reports that as status 1."""
    log = "\n".join(files.dagman_log)
    if not (scripts := re.findall(r"Failed to execute (?:PRE|POST) for Node \S+", log)):
        return ""
    why = "".join(re.findall(r"Cannot access specified executable .*", log)[-1:])
    fix = "Make it executable with chmod +x." if "errno = 13" in why else "Check its path and its first line."
    error = ": ".join(filter(None, [scripts[-1], why]))
    return f" A script could not be started: {quoted(error, 400)} {fix}"


def _ended_nodes(dag: Ad, facts: Facts) -> Sequence[Ad]:
    return facts.queue.ended_nodes.get(integer(dag, "ClusterId"), ()) if facts.queue else ()


def _files(dag: Ad, facts: Facts) -> Files:
    return facts.files.get(job_id(dag), Files())


def _log_name(dag: Ad) -> str:
    return safe(f"{path}.dagman.out") if (path := dag_file(dag)) else "Its dagman.out"


def _progress(dag: Ad) -> str:
    if "DAG_NodesTotal" not in dag:
        return "It has not reported its progress yet."
    return f"Nodes done: {integer(dag, 'DAG_NodesDone'):,} of {integer(dag, 'DAG_NodesTotal'):,}."
