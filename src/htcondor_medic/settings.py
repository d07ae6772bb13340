"""The MEDIC_* knobs. A bad value is reported and gives way to the default, and nothing is healed meanwhile."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from htcondor_medic.condor.config import Config
from htcondor_medic.diagnose.faults import FAULTS
from htcondor_medic.model import Unchecked
from htcondor_medic.text import safe

SAFE = ("OrphanedClaim", "StuckRemoval")
KNOBS = (
    *("MEDIC_PERIOD", "MEDIC_GRACE", "MEDIC_DISABLE", "MEDIC_STATE_DIR"),
    *("MEDIC_HEAL", "MEDIC_HEAL_DRY_RUN", "MEDIC_HEAL_AFTER", "MEDIC_HEAL_LIMIT"),
    *(f"MEDIC_GRACE_{fault.upper()}" for fault in FAULTS),
)


@dataclass(frozen=True)
class Settings:
    period: float = 60
    grace: float = 120
    graces: Mapping[str, float] = field(default_factory=dict)
    disabled: frozenset[str] = frozenset()
    heal: frozenset[str] = frozenset()
    dry_run: bool = False
    heal_after: float = 300
    heal_limit: int = 10
    problems: tuple[Unchecked, ...] = ()

    @staticmethod
    def read(config: Config) -> Settings:
        knobs = _Knobs(config)
        grace = knobs.number("MEDIC_GRACE", Settings.grace)
        healable = [name for name, fault in FAULTS.items() if fault.remedy]
        return Settings(
            period=knobs.number("MEDIC_PERIOD", Settings.period, least=1),
            grace=grace,
            graces={fault: knobs.number(f"MEDIC_GRACE_{fault.upper()}", grace) for fault in FAULTS},
            disabled=knobs.faults("MEDIC_DISABLE", list(FAULTS), ALL=tuple(FAULTS)),
            heal=knobs.faults("MEDIC_HEAL", healable, SAFE=SAFE),
            dry_run=knobs.flag("MEDIC_HEAL_DRY_RUN"),
            heal_after=knobs.number("MEDIC_HEAL_AFTER", Settings.heal_after),
            heal_limit=int(knobs.number("MEDIC_HEAL_LIMIT", Settings.heal_limit)),
            problems=tuple(knobs.problems),
        )

    def grace_for(self, fault: str) -> float:
        return self.graces.get(fault, self.grace)

    def wants(self, *faults: str) -> bool:
        return not self.disabled.issuperset(faults)


def state_folder(config: Config) -> Path:
    """Holds the pause, and a folder for each daemon's hook."""
    chosen = config.path("MEDIC_STATE_DIR")
    return chosen if chosen and chosen.is_absolute() else Path(config.get("LOG", "/var/log/condor")) / "medic"


class _Knobs:
    def __init__(self, config: Config) -> None:
        self._config = config
        self.problems: list[Unchecked] = []
        if config.get("MEDIC_STATE_DIR", "/")[:1] not in ("/", ""):
            self._reject("MEDIC_STATE_DIR", "an absolute path")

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

    def faults(self, name: str, allowed: list[str], **groups: tuple[str, ...]) -> frozenset[str]:
        known = {**{fault.upper(): (fault,) for fault in allowed}, **groups}
        words = re.findall(r'[^\s,"]+', self._config.get(name).upper())
        if not set(words) <= set(known):
            self._reject(name, f"a list from {', '.join([*groups, *allowed])}")
        return frozenset(fault for word in words for fault in known.get(word, ()))

    def _reject(self, name: str, wanted: str) -> None:
        self.problems.append(Unchecked(name, f'"{safe(self._config.get(name), 80)}" is not {wanted}'))
