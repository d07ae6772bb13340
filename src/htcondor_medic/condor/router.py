"""This host's job router, as its configuration describes it."""

from __future__ import annotations

import re
from typing import NamedTuple

from htcondor_medic.attributes import string
from htcondor_medic.condor.classads import quote
from htcondor_medic.condor.client import Client
from htcondor_medic.condor.config import Config, evaluate
from htcondor_medic.condor.daemons import Daemon, is_listed
from htcondor_medic.errors import MedicError

ROUTER = "job_router"
_OLD_SYNTAX = ("JOB_ROUTER_ENTRIES", "JOB_ROUTER_ENTRIES_FILE", "JOB_ROUTER_ENTRIES_CMD")
_REQUIREMENTS = re.compile(r"(?im)^\s*requirements\s+(.+)")
_NOT_PLAIN = re.compile(r"(?im)\A\s*(?:\[|/\*)|^\s*requirements\s*(?:@?=|$)|^\s*include\b")


class Route(NamedTuple):
    name: str
    requirements: str
    max_jobs: float | None
    max_idle_jobs: float | None
    """A limit is None if there is none, or if it is not known."""


def has_router(config: Config) -> bool:
    return is_listed(config, ROUTER.upper())


def routes_of(config: Config) -> list[Route] | None:
    """In their order. None unless each is a knob of its own in the syntax of a transform."""
    config = config.of(ROUTER)
    texts = {
        name: re.sub(r"\\\n", " ", config.get(f"JOB_ROUTER_ROUTE_{name}"))
        for name in config.words("JOB_ROUTER_ROUTE_NAMES")
    }
    if any(map(config.get, _OLD_SYNTAX)) or not all(text and not _NOT_PLAIN.search(text) for text in texts.values()):
        return None
    source = config.get("JOB_ROUTER_SOURCE_JOB_CONSTRAINT") or "true"
    return [
        Route(
            name,
            " && ".join(f"({one})" for one in (source, *_REQUIREMENTS.findall(text)[-1:])),
            _limit(text, "MaxJobs", config.number("JOB_ROUTER_DEFAULT_MAX_JOBS_PER_ROUTE", 100)),
            _limit(text, "MaxIdleJobs", config.number("JOB_ROUTER_DEFAULT_MAX_IDLE_JOBS_PER_ROUTE", 50)),
        )
        for name, text in texts.items()
    ] or None


def _limit(route: str, name: str, default: float) -> float | None:
    values = re.findall(rf"(?im)^\s*{name}\s*=(.*)", route)
    limit = default if not values else None if values[1:] else evaluate(values[0].strip())
    return limit if limit is not None and limit >= 0 else None


def routes_elsewhere(config: Config) -> bool:
    """Whether it submits to another schedd, as on a compute element."""
    return has_router(config) and bool(config.of(ROUTER).get("JOB_ROUTER_SCHEDD2_NAME"))


def destination(client: Client, config: Config, own: Daemon) -> tuple[Daemon, str | None]:
    """The schedd that gets the routed copies, and its collector if that is not this host's."""
    name, pool = (config.of(ROUTER).get(f"JOB_ROUTER_SCHEDD2_{what}") for what in ("NAME", "POOL"))
    if not name:
        return own, None
    attributes = ("MyAddress", "Name", "CondorVersion")
    if not (ads := client.ads("Schedd", attributes, f"Name == {quote(name)}", pool or None)):
        raise MedicError(f"the collector does not list the schedd {name}")
    return Daemon(*(string(ads[0], attribute) for attribute in attributes)), pool or None
