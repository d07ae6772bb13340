"""CollectorUnreachable. The log says that an update failed; a live pass then asks the collector itself."""

from __future__ import annotations

from collections.abc import Iterator

from htcondor_medic.condor.ports import Reachability
from htcondor_medic.diagnose.fault import Cause, Fault
from htcondor_medic.diagnose.host_failures import saved_failures
from htcondor_medic.logs.history import LogHistory, parse_address
from htcondor_medic.logs.line import Line
from htcondor_medic.logs.message import BY_ANY_DAEMON
from htcondor_medic.logs.routine import CONNECT_ERROR, REFUSED_BY_PEER, STARTED, ConnectError
from htcondor_medic.model import Blame, Finding, Role, Status, abridged
from htcondor_medic.observe.collectors import COLLECTORS
from htcondor_medic.observe.probe import Observations
from htcondor_medic.observe.saved_logs import SAVED_LOGS

FAULT = Fault(
    name="CollectorUnreachable",
    means="A daemon's updates do not reach a collector.",
    quiet_for="the first seconds after a start",
    blames=Blame.COLLECTOR,
    details="That collector cannot show the finding, so use `condor_medic check`.",
    causes={
        "Down": Cause(
            "The {who}'s updates fail, because no collector answers at {collector}.",
            "start the collector on {host}, or fix COLLECTOR_HOST. If it runs, a firewall resets the connections.",
        ),
        "Hung": Cause(
            "The {who}'s updates fail, because the collector at {collector} accepts connections and does not answer.",
            "see whether condor_collector on {host} is stopped or overloaded.",
        ),
        "Unreachable": Cause(
            "The {who}'s updates fail, because {collector} cannot be reached.",
            "see whether {host} is up, whether its name resolves, and whether a firewall or an MTU mismatch drops"
            " packets on the way.",
        ),
        "Unknown": Cause(
            "The {who}'s updates to the collector at {collector} fail.",
            "try condor_status from that host, and check COLLECTOR_HOST and the firewall.",
        ),
    },
)

_STARTING = 30
_BY_REACHABILITY = {Reachability.GONE: "Down", Reachability.SILENT: "Hung"}
_BY_CONNECT_ERROR = {
    ConnectError.REFUSED: "Down",
    ConnectError.NO_ROUTE: "Unreachable",
    ConnectError.TIMED_OUT: "Unreachable",
}


@FAULT.rule(Role.STARTD, needs=[COLLECTORS[Role.STARTD]])
@FAULT.rule(Role.SCHEDD, needs=[COLLECTORS[Role.SCHEDD]])
def _updates_fail(seen: Observations) -> Iterator[Finding]:
    collectors = seen[COLLECTORS[seen.role]]
    cut_off = set(collectors.home) <= set(collectors.failing)
    for name, reachability in collectors.failing.items():
        address = parse_address(name)
        yield FAULT.finding(
            _BY_REACHABILITY.get(reachability, "Unreachable"),
            address.host if address else name,
            {"who": seen.role.value, "collector": address or name},
            daemon="collector",
            severity=Status.CRITICAL if cut_off and name in collectors.home else Status.WARNING,
            count=sum(series.count for series in collectors.failed_updates),
            evidence=abridged(quote.evidence for series in collectors.failed_updates for quote in series.quotes),
            subject=name,
            certain=True,
        )


@FAULT.rule(Role.SAVED_LOGS, needs=[SAVED_LOGS])
def _in_saved_logs(seen: Observations) -> Iterator[Finding]:
    history = seen[SAVED_LOGS]
    after_the_start = [series for series in history.failures.of(FAULT.name) if series.conclusive]
    return (failures.finding() for failures in saved_failures(history, FAULT, after_the_start))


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
    series.conclusive |= not history.notes.recall(line, STARTED, within=_STARTING)


@FAULT.log.on(BY_ANY_DAEMON, "CCBListener: registered with CCB server", _WHERE)
def _registered(history: LogHistory, line: Line, found: dict[str, str]) -> None:
    if address := parse_address(found.get("collector", "")):
        for series in history.failures.at(FAULT.name, line.log, address.host):
            history.failures.end(series, line.time)
