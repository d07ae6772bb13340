"""A pass's calls to daemons, each under a deadline."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import TypeVar

from htcondor_medic.attributes import Ad
from htcondor_medic.condor.address import Address
from htcondor_medic.condor.client import Client, Kind
from htcondor_medic.condor.config import Config
from htcondor_medic.condor.connect import client_for
from htcondor_medic.condor.daemons import Daemon, local_daemon
from htcondor_medic.condor.deadline import Budget, attempt, gather, within
from htcondor_medic.condor.ports import PROBE_SECONDS, Reachability, probe_port
from htcondor_medic.errors import Denied, MedicError, TimedOut
from htcondor_medic.settings import Settings

T = TypeVar("T")

MAX_PEERS = 8
"""How many other hosts' daemons one question of a pass may go to."""
_LET_HOOKS_READ = (
    "the collector refuses the hook's account, which cannot read the host's token; add ANONYMOUS to"
    " SEC_READ_AUTHENTICATION_METHODS and SEC_CLIENT_AUTHENTICATION_METHODS, as get_htcondor does"
)


class DaemonCalls:
    def __init__(self, config: Config, settings: Settings, *, by_hand: bool) -> None:
        self._config = config
        self._pass_seconds = 26 if by_hand else min(max(0.9 * settings.period, 40), 120)
        self._collector_failure: MedicError | None = None
        self.budget = Budget(self._pass_seconds)
        self.own_timeout = 21.0 if by_hand else 25.0
        """HTCondor's own calls give up on a silent daemon after 20 s."""
        self.timeout = 20.0 if by_hand else min(max(settings.period / 4, settings.grace / 2, 3), 15)
        """For other daemons."""

    def restart_budget(self) -> None:
        self.budget = Budget(self._pass_seconds)

    @cached_property
    def client(self) -> Client:
        return client_for(self._config)

    @cached_property
    def own(self) -> Daemon:
        """The daemon that this pass is for."""
        config = self._config
        daemon = local_daemon(config, config.subsystem.lower())
        if not daemon:
            unset = f", or {config.local_name}.{config.subsystem}_ADDRESS_FILE is not set" if config.local_name else ""
            raise MedicError(f"it has written no address file, so it is not running{unset}")
        return daemon

    def call(self, work: Callable[[], T]) -> T:
        """Runs work that talks to this pass's own daemon, under its deadline."""
        return within(self.budget.up_to(self.own_timeout), work)

    def jobs(self, attributes: Sequence[str], constraint: str, limit: int = -1) -> list[Ad]:
        """From this pass's own schedd."""
        return self.call(partial(self.client.jobs, self.own, attributes, constraint, limit))

    def collector(self, kind: Kind, attributes: Sequence[str], constraint: str) -> list[Ad]:
        """Ads from the pool's collector. Once it has failed, this pass does not wait for it again."""
        if not self._collector_failure:
            answer = attempt(self.budget.up_to(self.timeout), partial(self.client.ads, kind, attributes, constraint))
            if not isinstance(answer, MedicError):
                return answer
            self._collector_failure = Denied(f"{_LET_HOOKS_READ} ({answer})") if isinstance(answer, Denied) else answer
        raise self._collector_failure

    def ask(
        self, calls: Mapping[str, Callable[[Client], T]], timeout: float | None = None
    ) -> dict[str, T | Reachability | MedicError]:
        """Asks the daemons at these addresses at once. A failure comes as a `Reachability` where that is known."""
        timeout = timeout or self.timeout
        seconds = min(timeout, self.budget.left - PROBE_SECONDS)
        answers = gather(seconds, {address: partial(_timed, call, self.client) for address, call in calls.items()})
        results: dict[str, T | Reachability | MedicError] = dict(answers)
        failed = [
            at for at, error in answers.items() if isinstance(error, MedicError) and not isinstance(error, Denied)
        ]
        for address, reachability in probe_ports(failed).items():
            waited = isinstance(answers[address], TimedOut) and seconds >= 0.75 * timeout
            if reachability is not Reachability.SILENT or waited:
                results[address] = reachability
        return results

    def ping(self, addresses: Sequence[str], kind: Kind) -> dict[str, Reachability | MedicError]:
        """As `ask`, with a query that matches nothing."""
        return self.ask({at: partial(_ping, address=at, kind=kind) for at in addresses})


def probe_ports(addresses: Sequence[str]) -> dict[str, Reachability]:
    """Connects to each address, and says how that went. An address behind CCB is private, so it is left out."""
    direct = {text: address for text in addresses if (address := Address.parse(text)) and not address.brokered}
    probes = gather(PROBE_SECONDS, {text: partial(probe_port, address) for text, address in direct.items()})
    return {
        text: result if isinstance(result, Reachability) else Reachability.UNREACHABLE
        for text, result in probes.items()
        if isinstance(result, (Reachability, TimedOut))
    }


def _ping(client: Client, address: str, kind: Kind) -> Reachability:
    client.ads(kind, ("Name",), "false", address)
    return Reachability.ANSWERED


def _timed(call: Callable[[Client], T], client: Client) -> T:
    """Makes a call, and tells a real timeout from a cut connection.

    HTCondor also says "did not respond" of a connection that was cut. Its real timeouts take far longer.
    """
    soon = Budget(10)
    try:
        return call(client)
    except TimedOut as error:
        raise MedicError(f"its answer ended early: {error}") if soon.left else error from None
