"""A fault's declaration: everything that the pass needs to know of it."""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from htcondor_medic.commands import Template
from htcondor_medic.logs.message import Messages
from htcondor_medic.model import Advice, Blame, Finding, FindingFields, Reach, Role, Symptom, Who
from htcondor_medic.observe.probe import Observations, Probe, ProbeRunner
from htcondor_medic.text import safe, safe_name

if TYPE_CHECKING:
    from typing_extensions import Unpack

Symptoms = Callable[[Observations], Iterable[Symptom]]
Attributes = Callable[[ProbeRunner], Mapping[str, object]]
_NAMES = ("host", "schedd", "slot")


class Cause(NamedTuple):
    """The texts are templates, whose blanks a rule fills with facts."""

    reason: str
    advice: str
    who: Who = Who.ADMIN
    command: Template | None = None
    reaches: Reach | None = None
    """If that is not as for the rest of its fault."""

    def outline(self) -> tuple[str, str]:
        """The reason and the advice, with "<host>" and so on where the facts go."""
        advice = " ".join([Advice(self.who, self.advice).addressed, *([self.command.line] if self.command else [])])
        return self.reason.format_map(_Blanks()), advice.format_map(_Blanks())


class Rule(NamedTuple):
    roles: Sequence[Role]
    needs: Sequence[Probe[Any]]
    symptoms: Symptoms
    """A pure function of the values of `needs`."""
    tracked: bool
    """False where a symptom is a finding at once, as in saved logs, or when a host has already waited for its grace."""


class Unit(enum.Enum):
    """What one action covers, and what its attempts are counted against."""

    FINDING = enum.auto()
    CLUSTER = enum.auto()
    """One action for all the findings of a cluster."""
    JOB = enum.auto()
    """One action for the finding, and attempts of its own for each job."""


class Remedy(NamedTuple):
    module: str
    """The file in `heal/remedies`. It is imported only when healing is on."""
    does: str
    unit: Unit = Unit.FINDING
    safe: bool = False
    """`MEDIC_HEAL = SAFE` includes it. That list never grows."""
    waits: bool = True
    """For `MEDIC_HEAL_AFTER`. Only a remedy that is cheap to undo does not."""
    can_fail: bool = True
    """If not, an action ends early only for outside reasons, such as a pause, so its attempts are not counted."""


class Explains(NamedTuple):
    """One root cause is one finding: this fault's finding takes the place of others."""

    applies: Callable[[Finding, Finding], bool]
    """Given this fault's finding and another."""
    takes_jobs: bool = False


@dataclass
class Fault:
    name: str
    means: str
    quiet_for: str
    causes: Mapping[str, Cause]
    """The most telling first: where two logs give two causes for one failure, the earlier one is used."""
    blames: Blame = Blame.HOST
    reaches: Reach = Reach.NAMED_JOBS
    explains: Explains | None = None
    ends_on_success: bool = False
    """Its finding outlasts the failures in the logs, until a log shows the same thing working."""
    may_lack: Collection[str] = ()
    """The facts that a log may not give. Any other that a cause's words need must be there."""
    remedies: Mapping[Role, Remedy] = field(default_factory=dict)
    details: str = ""
    """More for the manual, in Markdown: the thresholds and the limits."""
    log: Messages = field(default_factory=Messages)
    rules: list[Rule] = field(default_factory=list)
    attributes: dict[Role, Attributes] = field(default_factory=dict)

    def names_with(self, *reaches: Reach) -> list[str]:
        """Its name if all its causes have one of these reaches, and else "NAME CAUSE" for each that has."""
        causes = [name for name, cause in self.causes.items() if (cause.reaches or self.reaches) in reaches]
        return [self.name] if len(causes) == len(self.causes) else [f"{self.name} {cause}" for cause in causes]

    def rule(self, *roles: Role, needs: Sequence[Probe[Any]], tracked: bool = True) -> Callable[[Symptoms], Symptoms]:
        """Registers a rule. If a probe that it needs fails or is incomplete, the fault is unknown."""

        def register(symptoms: Symptoms) -> Symptoms:
            self.rules.append(Rule(roles, needs, symptoms, tracked and Role.SAVED_LOGS not in roles))
            return symptoms

        return register

    def publishes(self, role: Role) -> Callable[[Attributes], Attributes]:
        """Registers a function that gives attributes for this role's ad, besides those of the findings."""
        return partial(self.attributes.setdefault, role)

    def finding(
        self,
        cause: str,
        host: str | None,
        facts: Mapping[str, object],
        *,
        also: Iterable[str] = (),
        command: Template | None = None,
        **fields: Unpack[FindingFields],
    ) -> Finding:
        """A finding in this fault's words. `also` are further sentences of its reason.

        The facts may come from logs and users. One that is None is not known, and one that is missing is an error.
        """
        known = {"host": host or "the host of this log", **dict.fromkeys(self.may_lack), **facts}
        given = {name: _safe(name, str(value)) for name, value in known.items() if value not in (None, "")}
        filled = {**{name: f"an unknown {name.replace('_', ' ')}" for name in known}, **given}
        words = self.causes[cause]
        command = command or words.command
        reason = " ".join([words.reason.format_map(filled), *(safe(sentence, 300) for sentence in also if sentence)])
        fields.setdefault(
            "advice", Advice(words.who, words.advice.format_map(filled), command(**given) if command else ())
        )
        return Finding(self.name, cause, host and safe_name(host), reason, **fields)


@functools.lru_cache(maxsize=1024)
def _safe(name: str, fact: str) -> str:
    return safe_name(fact) if name in _NAMES else safe(fact, 240)


class _Blanks(dict[str, str]):
    def __missing__(self, name: str) -> str:
        return f"<{name.replace('_', ' ')}>"
