"""A probe reads one thing. Whatever it could not read is carried to everything that needs it."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Generic, TypeVar

from htcondor_medic import debug
from htcondor_medic.model import Role
from htcondor_medic.observe.context import Gap, PassContext

T = TypeVar("T")


class Probe(Generic[T]):
    """`run` raises if it has no value, and calls `context.mark_unchecked` if its value is not complete."""

    def __init__(
        self, what: str, run: Callable[[PassContext, Observations], T], needs: Sequence[Probe[Any]] = ()
    ) -> None:
        self.what = what
        """It follows "Not checked:"."""
        self.run = run
        self.needs = needs


class Observations:
    """The values of the probes that a rule or another probe has declared, and of no others."""

    def __init__(
        self, role: Role, host: str | None, now: float, period: float, values: Mapping[Probe[Any], object]
    ) -> None:
        self.role, self.host, self.now, self.period = role, host, now, period
        self._values = values

    def __getitem__(self, probe: Probe[T]) -> T:
        return self._values[probe]  # type: ignore[return-value]  # the probe's own `run` gave it


class ProbeRunner:
    """Runs each probe at most once in a pass. `given` has values that need no reading."""

    def __init__(self, context: PassContext, given: Mapping[Probe[Any], object] | None = None) -> None:
        self._context = context
        self._values = dict(given or {})
        self._gaps: dict[Probe[Any], list[Gap]] = {probe: [] for probe in self._values}

    def observe(self, probes: Iterable[Probe[Any]]) -> tuple[Observations | None, list[Gap]]:
        """Their values, or None if one has failed; and what they and the probes that they need could not check."""
        context, probes = self._context, list(probes)
        gaps = [gap for probe in probes for gap in self._run(probe)]
        if not all(probe in self._values for probe in probes):
            return None, gaps
        values = {probe: self._values[probe] for probe in probes}
        return Observations(context.role, context.host, context.now.wall, context.settings.period, values), gaps

    def value(self, probe: Probe[T]) -> T | None:
        """None if the probe has failed."""
        seen, _ = self.observe([probe])
        return seen[probe] if seen else None

    def _run(self, probe: Probe[Any]) -> list[Gap]:
        if probe not in self._gaps:
            context = self._context
            needed, inherited = self.observe(probe.needs)
            before, started = len(context.gaps), time.monotonic()
            if needed:
                with context.checking(probe.what):
                    self._values[probe] = probe.run(context, needed)
                debug.log(f"Read {probe.what} in {time.monotonic() - started:.3f} s")
            self._gaps[probe] = [*inherited, *context.gaps[before:]]
        return self._gaps[probe]
