"""What a role adds to the pass. Each role has a file in `roles`, so that a hook imports only its own stages."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from htcondor_medic.condor.config import Config
from htcondor_medic.model import Role
from htcondor_medic.observe.context import PassContext
from htcondor_medic.observe.probe import Probe
from htcondor_medic.run.loop import Stage, Storage


class Plan(NamedTuple):
    stages: Sequence[Stage]
    given: Callable[[PassContext, Storage], Mapping[Probe[Any], object]] = lambda *_: {}
    """The values of probes that the role supplies itself."""


def role_of(config: Config) -> Role:
    """The role of a daemon's hook. `config` is as one daemon sees it."""
    return Role(config.subsystem.lower())


def plan_of(role: Role) -> Plan:
    plan: Plan = importlib.import_module(f"{__package__}.roles.{role.value}").PLAN
    return plan
