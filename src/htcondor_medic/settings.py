"""The MEDIC_* knobs. If a value is invalid, it is reported and the default is used, and nothing is healed meanwhile."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from htcondor_medic.attributes import NO_PILOT
from htcondor_medic.condor.config import Config
from htcondor_medic.model import Unchecked
from htcondor_medic.text import safe


class Knob(NamedTuple):
    """The manual, the man page and the drop-in's comment are generated from these."""

    name: str
    default: str
    sets: str


PERIOD = Knob("MEDIC_PERIOD", "60", "The time between passes. A change needs `condor_reconfig`")
GRACE = Knob("MEDIC_GRACE", "60", "How long a symptom must last, after HTCondor's own timeouts, to be a finding")
GRACE_OF_FAULT = Knob("MEDIC_GRACE_<FAULT>", "$(MEDIC_GRACE)", "The same, for one fault")
DISABLE = Knob("MEDIC_DISABLE", "", "Faults not to look for. With `ALL` the status is Unknown")
HEAL = Knob("MEDIC_HEAL", "", "Faults to heal. `SAFE` means `OrphanedClaim, StuckRemoval`, and never grows")
DRY_RUN = Knob("MEDIC_HEAL_DRY_RUN", "false", "Decide and write the journal, but take no action")
HEAL_AFTER = Knob("MEDIC_HEAL_AFTER", "30", "How old a finding must be before it is healed")
HEAL_LIMIT = Knob("MEDIC_HEAL_LIMIT", "10", "The most actions that one hook takes in an hour")
STATE_DIR = Knob(
    "MEDIC_STATE_DIR", "$(LOG)/medic", "Where the state and the journal are kept. `condor_preen` does not clean it"
)
DEBUG = Knob("MEDIC_DEBUG", "false", "Each hook writes `debug.log`, with tracebacks, in its state directory")
NODE_HEALTHY = Knob(
    "MEDIC_NODE_HEALTHY", "", "An expression over the slot's ad that is false when the site's check fails"
)
NODE_REASON = Knob("MEDIC_NODE_REASON", "", "An expression over the slot's ad that says why")
ON_DEMAND = Knob("MEDIC_ON_DEMAND", "false", "Machines come and go with demand, so having none is no fault")
EXPECT = Knob("MEDIC_EXPECT", NO_PILOT, "For the watcher: a constraint for the slots and schedds that should stay")
SITE = Knob("MEDIC_SITE", "GLIDEIN_Site ?: GLIDEIN_ResourceName", "An expression over a slot's ad that names its site")
NOTIFY = Knob("MEDIC_NOTIFY", "", "For the watcher: a program to which it sends notifications")
KNOBS = (
    PERIOD,
    GRACE,
    GRACE_OF_FAULT,
    DISABLE,
    HEAL,
    DRY_RUN,
    HEAL_AFTER,
    HEAL_LIMIT,
    STATE_DIR,
    DEBUG,
    NODE_HEALTHY,
    NODE_REASON,
    ON_DEMAND,
    EXPECT,
    SITE,
    NOTIFY,
)


class FaultNames(NamedTuple):
    """What the knobs may name."""

    all: Sequence[str]
    healable: Sequence[str]
    safe: Sequence[str]


@dataclass(frozen=True)
class Settings:
    period: float = int(PERIOD.default)
    grace: float = int(GRACE.default)
    graces: Mapping[str, float] = field(default_factory=dict)
    disabled: frozenset[str] = frozenset()
    heal: frozenset[str] = frozenset()
    dry_run: bool = False
    heal_after: float = int(HEAL_AFTER.default)
    heal_limit: int = int(HEAL_LIMIT.default)
    debug: bool = False
    on_demand: bool = False
    notify: str = ""
    problems: tuple[Unchecked, ...] = ()

    @staticmethod
    def read(config: Config, faults: FaultNames) -> Settings:
        knobs = _KnobReader(config)
        grace = knobs.number(GRACE.name, Settings.grace)
        return Settings(
            period=knobs.number(PERIOD.name, Settings.period, least=1),
            grace=grace,
            graces={fault: knobs.number(grace_knob(fault), grace) for fault in faults.all},
            disabled=knobs.faults(DISABLE.name, faults.all, ALL=faults.all),
            heal=knobs.faults(HEAL.name, faults.healable, SAFE=faults.safe),
            dry_run=knobs.flag(DRY_RUN.name),
            heal_after=knobs.number(HEAL_AFTER.name, Settings.heal_after),
            heal_limit=int(knobs.number(HEAL_LIMIT.name, Settings.heal_limit)),
            debug=knobs.flag(DEBUG.name),
            on_demand=knobs.flag(ON_DEMAND.name),
            notify=config.get(NOTIFY.name),
            problems=tuple(knobs.problems),
        )

    @property
    def shortest_grace(self) -> float:
        """The least of the faults' graces. A probe may leave out what is much younger than this."""
        return min(self.graces.values(), default=self.grace)

    @property
    def stale_after(self) -> int:
        """The age at which a pass's result no longer counts."""
        return int(3 * self.period + 30)

    def grace_for(self, fault: str) -> float:
        return self.graces.get(fault, self.grace)


def grace_knob(fault: str) -> str:
    return GRACE_OF_FAULT.name.replace("<FAULT>", fault.upper())


def state_directory(config: Config) -> Path:
    """Holds the pause, and a directory for each daemon's hook."""
    chosen = config.path(STATE_DIR.name)
    return chosen if chosen and chosen.is_absolute() else Path(config.get("LOG", "/var/log/condor")) / "medic"


class _KnobReader:
    def __init__(self, config: Config) -> None:
        self._config = config
        self.problems: list[Unchecked] = []
        if config.get(STATE_DIR.name, "/")[:1] not in ("/", ""):
            self._reject(STATE_DIR.name, "an absolute path")

    def number(self, name: str, default: float, least: int = 0) -> float:
        value = self._config.evaluate(name)
        if isinstance(value, (int, float)) and not isinstance(value, bool) and least <= value < 2**31:
            return value
        if self._config.get(name):
            self._reject(name, f"a number, {least} or more")
        return default

    def flag(self, name: str) -> bool:
        value = {"yes": True, "no": False}.get(self._config.get(name).lower(), self._config.evaluate(name))
        if value is None and self._config.get(name):
            self._reject(name, "true or false")
        return bool(value)

    def faults(self, name: str, allowed: Sequence[str], **groups: Sequence[str]) -> frozenset[str]:
        known = {**{fault.upper(): (fault,) for fault in allowed}, **groups}
        words = re.findall(r'[^\s,"]+', self._config.get(name).upper())
        if not set(words) <= set(known):
            self._reject(name, f"a list from {', '.join([*groups, *allowed])}")
        return frozenset(fault for word in words for fault in known.get(word, ()))

    def _reject(self, name: str, wanted: str) -> None:
        self.problems.append(Unchecked(name, f'"{safe(self._config.get(name), 80)}" is not {wanted}'))
