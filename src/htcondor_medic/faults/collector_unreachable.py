"""CollectorUnreachable. The log says that an update failed; a live pass then asks the collector itself."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import replace

from htcondor_medic.condor.address import Address
from htcondor_medic.condor.ports import Reachability
from htcondor_medic.detect.fault import Cause, Fault
from htcondor_medic.detect.host_failures import saved_failures
from htcondor_medic.faults import auth_failure
from htcondor_medic.logs import exits
from htcondor_medic.logs.history import LogHistory, parse_address
from htcondor_medic.logs.line import Line
from htcondor_medic.logs.message import BY_ANY_DAEMON
from htcondor_medic.logs.notes import Topic
from htcondor_medic.logs.routine import CONNECT_ERROR, REFUSED_BY_PEER, STARTED, ConnectError
from htcondor_medic.model import Advice, Blame, Finding, Reach, Role, Status, Symptom, Who, abridged
from htcondor_medic.observe.collectors import COLLECTORS
from htcondor_medic.observe.probe import Observations
from htcondor_medic.observe.saved_logs import SAVED_LOGS

FAULT = Fault(
    name="CollectorUnreachable",
    means="A daemon's updates do not reach a collector.",
    quiet_for="the first seconds after a start",
    blames=Blame.COLLECTOR,
    reaches=Reach.NO_COLLECTOR,
    details="That collector cannot show the finding, so use `condor_medic check`. A startd's hook that reaches no"
    " collector runs twice a period, to report soon after.",
    causes={
        "Down": Cause(
            "The {who}'s updates fail, because no collector answers at {collector}.",
            "Start the collector on {host}, or fix COLLECTOR_HOST. If it runs, a firewall resets the connections.",
        ),
        "Hung": Cause(
            "The {who}'s updates fail, because the collector at {collector} accepts connections and does not answer.",
            "See whether condor_collector on {host} is stopped or overloaded.",
        ),
        "Unreachable": Cause(
            "The {who}'s updates fail, because {collector} cannot be reached.",
            "See whether {host} is up, whether its name resolves, and whether a firewall or an MTU mismatch drops"
            " packets on the way.",
        ),
        "QueryFails": Cause(
            "A tool such as condor_status got no answer from the collector at {collector}.",
            "See whether the collector runs there and is overloaded, and check COLLECTOR_HOST and the firewall.",
        ),
        "Unknown": Cause(
            "The {who}'s updates to the collector at {collector} fail.",
            "Try condor_status from that host, and check COLLECTOR_HOST and the firewall.",
        ),
    },
)

_OF_FAR_POOL = Advice(
    Who.ADMIN, "Ask that pool's admin whether its collector runs and can be reached from here, or fix FLOCK_TO."
)
_STARTING = 30
_RESTARTING = 60
"""A collector that restarts closes its connections, and the updates of the next seconds fail."""
_SEVERAL_UPDATES, _YEAR = 1000, 365 * 86400
_CLOSED: Topic[bool] = Topic("collector closed")
_COLLECTOR_STARTED: Topic[float] = Topic("collector started")
"""About a time: that time."""
_QUERY: Topic[tuple[str, bool]] = Topic("query failed")
"""The series, and whether it names the collector."""
_BY_REACHABILITY = {Reachability.GONE: "Down", Reachability.SILENT: "Hung"}
_BY_CONNECT_ERROR = {
    ConnectError.REFUSED: "Down",
    ConnectError.NO_ROUTE: "Unreachable",
    ConnectError.TIMED_OUT: "Unreachable",
}


def is_cut_off(finding: Finding) -> bool:
    """Whether its host reaches no collector at all. One that hangs may be overloaded, and does not count."""
    return finding.fault == FAULT.name and finding.severity is Status.CRITICAL and finding.cause != "Hung"


@FAULT.rule(Role.STARTD, needs=[COLLECTORS[Role.STARTD]])
@FAULT.rule(Role.SCHEDD, needs=[COLLECTORS[Role.SCHEDD]])
def _updates_fail(seen: Observations) -> Iterator[Symptom]:
    collectors = seen[COLLECTORS[seen.role]]
    cut_off = set(collectors.home) <= set(collectors.failing)
    for name, reachability in collectors.failing.items():
        address = parse_address(name)
        finding = FAULT.finding(
            _BY_REACHABILITY.get(reachability, "Unreachable"),
            address.host if address else name,
            {"who": seen.role.value, "collector": address or name},
            daemon="collector",
            severity=Status.CRITICAL if cut_off and name in collectors.home else Status.WARNING,
            count=sum(series.count for series in collectors.failed_updates),
            evidence=abridged(quote.evidence for series in collectors.failed_updates for quote in series.quotes),
        )
        if name not in collectors.home:
            finding = replace(finding, reason=f"{finding.reason} No job can flock to that pool.", advice=_OF_FAR_POOL)
        yield Symptom(finding, name, certain=True)


@FAULT.rule(Role.SAVED_LOGS, needs=[SAVED_LOGS])
def _in_saved_logs(seen: Observations) -> Iterator[Symptom]:
    history = seen[SAVED_LOGS]
    after_the_start = [series for series in history.failures.of(FAULT.name) if series.conclusive]
    ends: dict[str, float] = {}
    for path, end in history.ends.items():
        ends[os.path.dirname(path)] = max(end, ends.get(os.path.dirname(path), 0))
    starts = history.notes.all(_COLLECTOR_STARTED)
    for failures in saved_failures(history, FAULT, after_the_start):
        # A daemon logs no successful update, but it would have logged the next failure.
        quiet = (ends.get(os.path.dirname(one.log), 0) - (one.last or 0) for one in failures.series if not one.over)
        is_back = any(-5 <= start - failures.last <= _RESTARTING for start in starts)
        has_stopped = all(_SEVERAL_UPDATES < seconds < _YEAR for seconds in quiet)
        has_times = all(series.cause != "QueryFails" for series in failures.series)  # a tool prints none
        resolved = failures.resolved or (has_times and (has_stopped or is_back))
        yield failures.symptom(resolved=resolved, error=failures.facts.get("error", ""))


_WHERE = r" ?(?:collector )?(?P<collector><[^>]*>|[^\s<>]*[^\s<>.;:,])?"


@FAULT.log.on(BY_ANY_DAEMON, "Failed to send update to", _WHERE)
@FAULT.log.on(BY_ANY_DAEMON, "Failed to send non-blocking update to", _WHERE)
@FAULT.log.on(BY_ANY_DAEMON, "Failed to start non-blocking update to", _WHERE)
@FAULT.log.on(BY_ANY_DAEMON, "Failed to send TCP update command to collector")
@FAULT.log.on(BY_ANY_DAEMON, "Failed to send UDP update command to collector")
@FAULT.log.on(BY_ANY_DAEMON, "Error sending update to the collector", _WHERE)
@FAULT.log.on(BY_ANY_DAEMON, "Can't send UPDATE_", rf"\w* to collector{_WHERE}")
@FAULT.log.on(BY_ANY_DAEMON, "CCBListener: connection to CCB server", rf"{_WHERE} failed")
def _update_failed(history: LogHistory, line: Line, found: dict[str, str]) -> None:
    name = found.get("collector", "unknown")
    address = None if name == "unknown" else parse_address(name)
    if refusal := history.failures.series.get(history.notes.recall(line, REFUSED_BY_PEER, within=1) or ""):
        if "identity" in refusal.facts:  # the one refusal that names no peer
            refusal.facts["peer"] = f"the collector at {address}" if address else "its collector"
        return
    error = address and history.notes.recall(line, CONNECT_ERROR, address.ip, within=60)
    collector = str(address) if address else "an address that the log does not give"
    series = history.failures.record(
        line,
        FAULT.name,
        _BY_CONNECT_ERROR.get(error or ConnectError.OTHER, "Unknown"),
        address.host if address else None,
        daemon="collector",
        facts={"who": line.writer or "daemon", "collector": collector},
    )
    is_restarting = history.notes.recall(line, _CLOSED, within=_RESTARTING)
    series.conclusive |= not (is_restarting or history.notes.recall(line, STARTED, within=_STARTING))


@FAULT.log.on(
    BY_ANY_DAEMON,
    "Socket closed when trying to write",
    r" \d+ bytes to collector",
    before=r"condor_write\(\): ",
    saved_only=True,
)
def _closed_by_collector(history: LogHistory, line: Line, found: dict[str, str]) -> None:
    history.notes.remember(line, _CLOSED, True)


@exits.on_child_start(FAULT.log)
def _collector_started(history: LogHistory, line: Line, daemon: str) -> None:
    if daemon == "collector" and line.time:
        history.notes.remember(line, _COLLECTOR_STARTED, line.time, str(line.time))


@FAULT.log.on(BY_ANY_DAEMON, "Error: communication error", r" ?(?P<error>[A-Z]+:\d{4}:.*)?$", saved_only=True)
def _query_failed(history: LogHistory, line: Line, found: dict[str, str]) -> None:
    error = found.get("error", "")
    named = re.search(r"<[^>]*>", error)
    address = parse_address(named[0]) if named else None
    if re.search("AUTHENTICATE:|DENIED|SECMAN:2010", error):
        facts = {"peer": f"the collector at {address}" if address else "the collector", "who": "tool"}
        series = history.failures.record(line, auth_failure.FAULT.name, "RefusedByPeer", None, facts=facts)
        history.notes.remember(line, _QUERY, (series.key, True))
    else:
        history.notes.remember(line, _QUERY, (_no_answer(history, line, address, error), address is not None))


@FAULT.log.on(BY_ANY_DAEMON, "Error: Couldn't contact the condor_collector", rf"(?: on{_WHERE})?", saved_only=True)
def _not_contacted(history: LogHistory, line: Line, found: dict[str, str]) -> None:
    """Records a failed query, with the collector's name.

    condor_status says this after the error itself, which may not name the collector.
    """
    series, is_named = history.notes.forget(line.log, _QUERY) or (None, False)
    if not is_named:
        history.failures.retract(series)
        name = found.get("collector", "your")  # "your central manager"
        _no_answer(history, line, None if name == "your" else parse_address(name), "")


def _no_answer(history: LogHistory, line: Line, address: Address | None, error: str) -> str:
    facts = {
        "collector": str(address) if address else "an address that the tool does not give",
        "error": error.rstrip("."),
    }
    host = address.host.lower() if address else None
    series = history.failures.record(line, FAULT.name, "QueryFails", host, daemon="collector", facts=facts)
    series.conclusive = True
    return series.key


@FAULT.log.on(BY_ANY_DAEMON, "CCBListener: registered with CCB server", _WHERE)
def _registered(history: LogHistory, line: Line, found: dict[str, str]) -> None:
    if address := parse_address(found.get("collector", "")):
        for series in history.failures.at(FAULT.name, line.log, address.host):
            history.failures.end(series, line.time)
