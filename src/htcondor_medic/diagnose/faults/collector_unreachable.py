"""CollectorUnreachable. The log says that an update failed; a live pass then asks the collector itself."""

from __future__ import annotations

from collections.abc import Iterator

from htcondor_medic.diagnose.fault import Cause, Fault
from htcondor_medic.diagnose.host_failures import troubles
from htcondor_medic.diagnose.routine import parse_address
from htcondor_medic.diagnose.scene import Reach, Scene
from htcondor_medic.logs.history import Ledger, Line
from htcondor_medic.model import Finding, Status, abridged

FAULT = Fault(
    name="CollectorUnreachable",
    means="A daemon's updates do not reach a collector.",
    quiet_for="the first seconds after a start",
    causes={
        "Down": Cause(
            "The {who}'s updates fail, because no collector answers at {collector}.",
            "Admin: start the collector on {host}, or correct COLLECTOR_HOST; a firewall that resets looks the same.",
        ),
        "Hung": Cause(
            "The {who}'s updates fail, because the collector at {collector} accepts connections and does not answer.",
            "Admin: see whether condor_collector on {host} is stopped or overloaded.",
        ),
        "Unreachable": Cause(
            "The {who}'s updates fail, because {collector} cannot be reached.",
            "Admin: see whether {host} is up, whether its name resolves, and whether a firewall is in the way.",
        ),
        "Unknown": Cause(
            "The {who}'s updates to the collector at {collector} fail.",
            "Admin: try condor_status from that host, and check COLLECTOR_HOST and the firewall.",
        ),
    },
)

_STARTING = 30
_BY_REACH = {Reach.GONE: "Down", Reach.SILENT: "Hung", Reach.UNREACHABLE: "Unreachable"}


@FAULT.rule
def _updates_fail(scene: Scene) -> Iterator[Finding]:
    if not scene.live:
        late = [streak for streak in scene.ledger.of(FAULT.name) if streak.facts.get("late")]
        yield from (trouble.finding(scene) for trouble in troubles(scene, FAULT, late))
        return
    failing = {name: reach for name, reach in scene.collectors.items() if reach is not Reach.ANSWERED}
    cut_off = set(scene.home_collectors) <= set(failing)
    streaks = scene.ledger.of(FAULT.name)
    for name, reach in failing.items():
        address = parse_address(name)
        yield FAULT.finding(
            _BY_REACH[reach],
            address.host if address else name,
            {"who": scene.role, "collector": address or name},
            daemon="collector",
            severity=Status.CRITICAL if cut_off and name in scene.home_collectors else Status.WARNING,
            count=sum(streak.count for streak in streaks),
            evidence=abridged(item for streak in streaks for item in streak.evidence),
            subject=name,
            certain=True,
        )


_WHERE = r"(?:collector )?(?P<collector><[^>]*>|[^\s<>]*[^\s<>.;:,])?"


@FAULT.log.on("Failed to send update to", rf"update to {_WHERE}")
@FAULT.log.on("Failed to send non-blocking update to", rf"update to {_WHERE}")
@FAULT.log.on("Failed to start non-blocking update to", rf"update to {_WHERE}")
@FAULT.log.on("Failed to send TCP update command to collector")
@FAULT.log.on("Failed to send UDP update command to collector")
@FAULT.log.on("Error sending update to the collector", rf"to the {_WHERE}")
@FAULT.log.on("Can't send UPDATE_", rf"to collector {_WHERE}")
@FAULT.log.on("CCBListener: connection to CCB server", rf"server {_WHERE} failed")
def _update_failed(ledger: Ledger, line: Line, found: dict[str, str]) -> None:
    name = found.get("collector", "unknown")
    address = None if name == "unknown" else parse_address(name)
    refusal = ledger.recall(line, "refused by peer", within=1)
    if refusal and refusal[1] in ledger.streaks:
        if (streak := ledger.streaks[refusal[1]]).cause == "DeniedByPeer":  # the one refusal that names no peer
            streak.facts["peer"] = f"the collector at {address}" if address else "its collector"
        return
    connect = address and ledger.recall(line, f"connect {address.ip}", within=60)
    cause = {"Reset": "Down", "NoRoute": "Unreachable", "Dropped": "Unreachable"}.get(connect[1] if connect else "")
    ledger.note(
        line,
        FAULT.name,
        cause or "Unknown",
        address.host if address else None,
        daemon="collector",
        who=line.writer or "daemon",
        collector=str(address) if address else "an address that the log does not give",
        late=None if ledger.recall(line, "started", within=_STARTING) else "yes",
    )


@FAULT.log.on("CCBListener: registered with CCB server", rf"server {_WHERE}")
def _registered(ledger: Ledger, line: Line, found: dict[str, str]) -> None:
    if address := parse_address(found.get("collector", "")):
        for streak in ledger.at(FAULT.name, line.log, address.host):
            ledger.end(streak, line.time)
