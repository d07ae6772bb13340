"""AuthFailure. Only the final refusal counts, so a port scan, or one method failing before the next works, is quiet."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from htcondor_medic.condor.address import Address
from htcondor_medic.detect.fault import Cause, Explains, Fault
from htcondor_medic.detect.host_failures import HostFailures, live_failures, saved_failures
from htcondor_medic.logs.failures import FailureSeries
from htcondor_medic.logs.history import LogHistory, parse_address
from htcondor_medic.logs.line import Line
from htcondor_medic.logs.message import BY_ANY_DAEMON
from htcondor_medic.logs.routine import AFTER_USERS_TEXT, CLIENT, DENIED_TO, REFUSED_BY_PEER, REQUEST_CLAIM
from htcondor_medic.logs.tools import ToolError, Trouble, consequence, on_tool_error
from htcondor_medic.model import Finding, Machine, Role, Symptom
from htcondor_medic.observe.collector_log import collector_log
from htcondor_medic.observe.daemon_logs import MASTER_LOG, OWN_LOGS
from htcondor_medic.observe.probe import Observations
from htcondor_medic.observe.roster import ROSTER, STARTD
from htcondor_medic.observe.saved_logs import SAVED_LOGS
from htcondor_medic.observe.schedd import SCHEDD_STATUS
from htcondor_medic.text import counted


def _explains(refused: Finding, other: Finding) -> bool:
    is_unheard = (other.fault, other.cause) == ("HostGone", "UpdatesLost")
    return is_unheard and refused.daemon == "collector" and set(other.hosts) <= set(refused.hosts)


FAULT = Fault(
    name="AuthFailure",
    means="A daemon refuses a peer again and again, or a peer refuses this daemon.",
    quiet_for="a port scan; one method failing before another succeeds; a user who is refused an admin's command",
    details="It takes three refusals. No ad records a refusal, so the hooks go by the log alone. They leave out the"
    " ShadowLog, and the lines of the SchedLog that follow a user's text with a newline in it. The watcher reads the"
    " CollectorLog, for the hosts that are refused and not in the pool.",
    may_lack=["identity", "level"],
    explains=Explains(_explains),
    causes={
        "BadToken": Cause(
            "The {who} keeps refusing {host}, which has no token that it accepts.",
            "Compare condor_token_list on {host} with this pool's TRUST_DOMAIN and signing key, and see that the"
            " token has not expired. Issue a new one with condor_token_create.",
        ),
        "NoCredential": Cause(
            "The {who} keeps refusing {host}, which cannot authenticate by any method that they share.",
            "Run condor_ping -verbose from {host}, and give it a token or another credential that"
            " SEC_DEFAULT_AUTHENTICATION_METHODS allows.",
        ),
        "NotAllowed": Cause(
            "The {who} keeps refusing {identity} from {host} at the access level {level}.",
            "If that peer should have this access, add {identity} to ALLOW_{level} and check DENY_{level}.",
        ),
        "DeniedByPeer": Cause(
            "The {who} authenticates as {identity}, and {peer} then denies it access.",
            "That daemon's log names the level after PERMISSION DENIED; add {identity} to the ALLOW_ setting of that"
            " level there (for a collector, ALLOW_ADVERTISE_STARTD, ALLOW_ADVERTISE_SCHEDD or FLOCK_FROM).",
        ),
        "RefusedByPeer": Cause(
            "The {who} cannot authenticate to {peer} by any method.",
            "Check with condor_token_list that it has a token for that pool's TRUST_DOMAIN and signing key that"
            " has not expired, and compare SEC_DEFAULT_AUTHENTICATION_METHODS on both sides.",
        ),
    },
)

_NO_SUCCESS_IS_LOGGED = "the refusals have stopped, and HTCondor logs no success"
_ADMIN_LEVELS = ("ADMINISTRATOR", "CONFIG", "OWNER")
_DAEMON_IDENTITY = re.compile(r"condor(?:_pool)?@")
_ADMIN_COMMAND = re.compile(r"\(\d+ (?:DC_|DAEMON|RESTART|VACATE|DRAIN|CANCEL_DRAIN)|\((?:DC_NOP|DC_SEC_QUERY)")
_GETS_ONLY_ADMIN_COMMANDS = ("master", "startd")
"""Apart from claims, whose refusal is a failed claim."""


@FAULT.rule(Role.STARTD, needs=OWN_LOGS[Role.STARTD])
@FAULT.rule(Role.MASTER, needs=OWN_LOGS[Role.MASTER])
def _refused_repeatedly(seen: Observations) -> Iterator[Symptom]:
    seen.not_retested(FAULT.name, None, _NO_SUCCESS_IS_LOGGED)
    return (one.symptom() for one in live_failures(seen, seen[MASTER_LOG], FAULT) if one.bursts >= 3)


@FAULT.rule(Role.SCHEDD, needs=[*OWN_LOGS[Role.SCHEDD], SCHEDD_STATUS])
def _refused_at_the_schedd(seen: Observations) -> Iterator[Symptom]:
    seen.not_retested(FAULT.name, None, _NO_SUCCESS_IS_LOGGED)
    found = live_failures(seen, seen[MASTER_LOG], FAULT)
    return (one.symptom(seen_by=seen[SCHEDD_STATUS]) for one in found if one.bursts >= 3)


_COLLECTOR_LOG = collector_log(FAULT.log)


@FAULT.rule(Role.WATCHER, needs=[_COLLECTOR_LOG, ROSTER])
def _refused_by_the_collector(seen: Observations) -> Iterator[Symptom]:
    """The hosts that are refused for longer than an update takes, and whose updates do not arrive."""
    interval = seen[ROSTER].timers.intervals[STARTD]
    refused = [
        one
        for one in live_failures(seen, seen[_COLLECTOR_LOG], FAULT)
        if (one.series[0].writer, bool(one.series[0].host)) == ("collector", True)
        and one.facts.get("level", "ADVERTISE").startswith(("ADVERTISE", "DAEMON"))
        and one.bursts >= 3
        and one.last - (one.first or 0) >= interval
    ]
    daemons = (one for entries in seen[ROSTER].by_host.values() for one in entries) if refused else ()
    at = [(address.ip, one) for one in daemons if (address := Address.parse(one.address))]
    names, alike = {ip: one.host for ip, one in at}, dict[str, list[HostFailures]]()
    heard = {ip for ip, one in at if not one.due} - {ip for ip, one in at if one.due}
    for one in sorted((one for one in refused if one.host not in heard), key=lambda one: one.first or 0):
        alike.setdefault(one.cause, []).append(replace(one, host=names.get(one.host or "", one.host)))
    for cause, (first, *others) in alike.items():
        hosts = tuple(Machine(one.host or "") for one in (first, *others))
        also = f"It refuses {counted(len(others), 'other host')} in the same way." if others else ""
        yield first.symptom(also=[also], machines=hosts)._replace(subject=f"collector {cause}")


@FAULT.rule(Role.SAVED_LOGS, needs=[SAVED_LOGS])
def _in_saved_logs(seen: Observations) -> Iterator[Symptom]:
    return (one.symptom(also=consequence(one.facts)) for one in saved_failures(seen[SAVED_LOGS], FAULT))


def _record(history: LogHistory, line: Line, cause: str, host: str | None, **facts: str | None) -> FailureSeries | None:
    if history.live and (line.writer == "shadow" or history.notes.recall(line, AFTER_USERS_TEXT)):
        return None
    facts["who"] = line.writer or "daemon"
    return history.failures.record(line, FAULT.name, cause, host, daemon=line.writer, facts=facts)


def _client(history: LogHistory, found: dict[str, str]) -> str | None:
    text = found["address"]
    return history.peer_host({"address": f"[{text}]" if text.count(":") > 1 and text[0] not in "<[" else text})


@FAULT.log.on(BY_ANY_DAEMON, "PERMISSION DENIED to", DENIED_TO, before="(?:DaemonCore: )?")
@FAULT.log.on(
    BY_ANY_DAEMON,
    "PERMISSION DENIED for",
    rf" (?P<command>\d+) .{{0,300}}?from host {CLIENT}(?:.*?access level (?P<level>\w+))?",
    before="(?:DaemonCore: )?",
)
def _denied(history: LogHistory, line: Line, found: dict[str, str]) -> None:
    identity, level = found.get("identity", "an unauthenticated peer"), found.get("level")
    by_user = (level in _ADMIN_LEVELS or _ADMIN_COMMAND.search(line.text)) and not _DAEMON_IDENTITY.match(identity)
    if found.get("command") != REQUEST_CLAIM and not by_user:
        _record(history, line, "NotAllowed", _client(history, found), identity=identity, level=level)


@FAULT.log.on(BY_ANY_DAEMON, "DC_AUTHENTICATE: required authentication of", rf" {CLIENT} failed(?P<why>.*)")
@FAULT.log.on(BY_ANY_DAEMON, "DC_AUTHENTICATE: authentication of", rf" {CLIENT} did not result in a valid")
def _unauthenticated(history: LogHistory, line: Line, found: dict[str, str]) -> None:
    why = found.get("why", "")
    hung_up = "AUTHENTICATE:1002" in why and "AUTHENTICATE:1003" not in why
    if not (hung_up or line.writer in _GETS_ONLY_ADMIN_COMMANDS or _ADMIN_COMMAND.search(line.text)):
        _record(history, line, "BadToken" if "TOKEN" in why else "NoCredential", _client(history, found))


@FAULT.log.on(
    BY_ANY_DAEMON, 'SECMAN: FAILED: Received "DENIED"', r".{0,40}?for user (?P<identity>.+?) using (?:method|no)"
)
def _denied_by_peer(history: LogHistory, line: Line, found: dict[str, str]) -> None:
    if series := _record(history, line, "DeniedByPeer", None, identity=found["identity"]):
        series.facts.setdefault("peer", "a peer")
        history.notes.remember(line, REFUSED_BY_PEER, series.key)


@FAULT.log.on(BY_ANY_DAEMON, "SECMAN: required authentication with", r" (?P<peer>.+?) failed")
def _refused_by_peer(history: LogHistory, line: Line, found: dict[str, str]) -> None:
    name, _, address = found["peer"].partition("<")
    if series := _record(history, line, "RefusedByPeer", None, peer=f"{name}{parse_address(address) or ''}"):
        history.notes.remember(line, REFUSED_BY_PEER, series.key)


@on_tool_error(FAULT.log)
def _tool_refused(history: LogHistory, line: Line, error: ToolError) -> None:
    if error.trouble is Trouble.REFUSED:
        identity = re.search(r'"DENIED".{0,40}?for user (\S+) using', line.text)
        facts = {
            "peer": f"the {error.daemon} on {error.host}" if error.host else f"the {error.daemon}",
            "who": "tool",
            "identity": identity[1] if identity else None,
            "action": error.action or None,
        }
        cause = "DeniedByPeer" if identity else "RefusedByPeer"
        history.failures.record(line, FAULT.name, cause, error.host, facts=facts)
