"""A probe reads one thing, and a judgement decides one. Whatever could not be read is carried to all that needs it."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Generic, TypeVar

from htcondor_medic import debug
from htcondor_medic.errors import MedicError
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


class Judgement(Probe[T]):
    """A step of a rule. It reads nothing, and decides from the values that it needs and from a memory of its own.

    The memory is stored as JSON under the name `memory`, so `judge` declares its keys in a `TypedDict`.
    """

    def __init__(
        self, what: str, judge: Callable[[Observations, Any], T], needs: Sequence[Probe[Any]], memory: str = ""
    ) -> None:
        super().__init__(what, lambda context, seen: judge(seen, context.memory.of(memory) if memory else {}), needs)


def now_and_then(context: PassContext, name: str, read: Callable[[], T], *, periods: int, key: object = None) -> T:
    """Reads something that is costly and seldom wrong. Its value is plain JSON, and is empty while all is well.

    An empty value is used again for so many periods, unless the key changes.
    """
    memory, now = context.memory.of(name), context.now.wall
    is_recent = 0 <= now - memory.get("at", 0) < (periods - 0.5) * context.settings.period
    if context.by_hand or not is_recent or memory["value"] or memory["key"] != key:
        memory.update(value=read(), at=now, key=key)
    value: T = memory["value"]
    return value


class Observations:
    """The values of the probes that a rule or another probe has declared, and of no others."""

    def __init__(self, context: PassContext, values: Mapping[Probe[Any], object]) -> None:
        self.role, self.host, self.now = context.role, context.host, context.now.wall
        self.settings, self.period = context.settings, context.settings.period
        self.awaiting_success, self.not_retested = context.awaiting_success, context.memory.not_retested
        self.mark_unchecked = context.mark_unchecked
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
        return Observations(context, {probe: self._values[probe] for probe in probes}), gaps

    def value(self, probe: Probe[T]) -> T | None:
        """A probe's value. None if the probe has failed."""
        seen, _ = self.observe([probe])
        return seen[probe] if seen else None

    def need(self, probe: Probe[T]) -> T:
        """A probe's value. Raises if the probe has failed."""
        seen, _ = self.observe([probe])
        if not seen:
            raise MedicError(f"{probe.what} could not be read")
        return seen[probe]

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
