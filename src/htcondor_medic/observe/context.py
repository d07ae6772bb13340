"""One pass's means of looking: its deadlines, and the list of what it could not see."""

from __future__ import annotations

import contextlib
import socket
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import TypeVar

from htcondor_medic.attributes import Ad
from htcondor_medic.condor.address import Address
from htcondor_medic.condor.client import Client, Kind
from htcondor_medic.condor.config import Config
from htcondor_medic.condor.connect import client_for
from htcondor_medic.condor.daemons import Daemon, local_daemon
from htcondor_medic.condor.deadline import Budget, attempt, gather, within
from htcondor_medic.condor.ports import knock
from htcondor_medic.diagnose.scene import Reach
from htcondor_medic.errors import Denied, MedicError, TimedOut, describe
from htcondor_medic.model import Unchecked
from htcondor_medic.settings import Settings
from htcondor_medic.text import safe

T = TypeVar("T")

MAX_PEERS = 8
"""How many other hosts' daemons one question of a pass may go to."""
_PROBE = 3.0
_LET_HOOKS_READ = (
    "the collector refuses the hook's account, which cannot read the host's token; add ANONYMOUS to"
    " SEC_READ_AUTHENTICATION_METHODS and SEC_CLIENT_AUTHENTICATION_METHODS, as get_htcondor does"
)


class Look:
    def __init__(self, config: Config, role: str, *, by_hand: bool = False) -> None:
        self.config = config
        self.role = role
        self.by_hand = by_hand
        self.settings = Settings.read(config)
        self.host = config.get("FULL_HOSTNAME").lower() or socket.gethostname()
        self.renew()
        self.own_patience = 21.0 if by_hand else 25.0
        """HTCondor's own calls give up on a silent daemon after 20 s."""
        self.patience = 20.0 if by_hand else min(max(self.settings.period / 4, self.settings.grace / 2, 3), 15)
        self.unchecked: list[Unchecked] = list(self.settings.problems)
        self.blind: set[str] = set()
        """The faults that may be there unseen."""
        self._collector_failure: MedicError | None = None

    def renew(self) -> None:
        """Starts the time for a pass."""
        self.budget = Budget(26 if self.by_hand else min(max(0.9 * self.settings.period, 40), 120))

    @cached_property
    def client(self) -> Client:
        return client_for(self.config)

    @cached_property
    def daemon(self) -> Daemon:
        """The daemon that this pass looks after."""
        daemon = local_daemon(self.config, self.role)
        if not daemon:
            knob = f"{self.config.local_name}.{self.role.upper()}_ADDRESS_FILE"
            unset = f", or {knob} is not set" if self.config.local_name else ""
            raise MedicError(f"it has left no address file, so it is not running{unset}")
        return daemon

    def miss(self, what: str, why: str, *faults: str) -> None:
        gap = Unchecked(safe(what), safe(why))
        if gap not in self.unchecked:
            self.unchecked.append(gap)
        self.blind.update(faults)

    @contextlib.contextmanager
    def at(self, what: str, *faults: str) -> Iterator[None]:
        """A failure inside leaves `what` unchecked, and the pass goes on."""
        try:
            yield
        except Exception as error:
            self.miss(what, describe(error), *faults)

    def own(self, call: Callable[[Client], T]) -> T:
        """A call to this pass's own daemon."""
        return within(self.budget.up_to(self.own_patience), partial(call, self.client))

    def collector(self, kind: Kind, attributes: Sequence[str], constraint: str) -> list[Ad]:
        """Ads from the pool's collector. Once it has failed, this pass does not wait for it again."""
        if not self._collector_failure:
            call = partial(self.client.ads, kind, attributes, constraint)
            answer = attempt(self.budget.up_to(self.patience), call)
            if not isinstance(answer, MedicError):
                return answer
            self._collector_failure = Denied(f"{_LET_HOOKS_READ} ({answer})") if isinstance(answer, Denied) else answer
        raise self._collector_failure

    def ask(
        self, calls: Mapping[str, Callable[[Client], T]], patience: float | None = None
    ) -> dict[str, T | Reach | MedicError]:
        """Asks the daemons at these addresses side by side. A failure comes as a `Reach` where that can be told."""
        patience = patience or self.patience
        seconds = min(patience, self.budget.left - _PROBE)
        answers = gather(seconds, {address: partial(_timed, call, self.client) for address, call in calls.items()})
        failed = {address: error for address, error in answers.items() if isinstance(error, MedicError)}
        direct = {
            text: address
            for text, error in failed.items()
            if (address := Address.parse(text)) and not address.brokered and not isinstance(error, Denied)
        }
        probes = gather(_PROBE, {text: partial(knock, address) for text, address in direct.items()})
        results: dict[str, T | Reach | MedicError] = dict(answers)
        for text, probe in probes.items():
            error = failed[text]
            if probe is Reach.GONE or probe is Reach.UNREACHABLE or isinstance(probe, TimedOut):
                results[text] = probe if isinstance(probe, Reach) else Reach.UNREACHABLE
            elif isinstance(error, TimedOut) and seconds >= 0.75 * patience:
                results[text] = Reach.SILENT
        return results


def _timed(call: Callable[[Client], T], client: Client) -> T:
    """HTCondor says "did not respond" of a connection that was cut, too. Its real time-outs take far longer."""
    soon = Budget(10)
    try:
        return call(client)
    except TimedOut as error:
        raise MedicError(f"its answer broke off: {error}") if soon.left else error from None
