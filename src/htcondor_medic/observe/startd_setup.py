"""What only a startd's whole ads show: a START that no job can meet, and slots that it could not make.

These seldom change without a reconfig, at which the startd writes its address file again.
"""

from __future__ import annotations

import os
import re
from functools import partial
from typing import Any, TypedDict

from htcondor_medic.attributes import integer, number, string
from htcondor_medic.condor.config import Config
from htcondor_medic.facts.slots import Closure, plain_slot, why_closed
from htcondor_medic.facts.start import flaws_in, misspelt
from htcondor_medic.observe.context import PassContext
from htcondor_medic.observe.probe import Observations, Probe, now_and_then
from htcondor_medic.observe.slots import SLOTS

_NOT_DYNAMIC = 'SlotType isnt "Dynamic"'
_HAS_BROKEN_REASONS = (24, 7)
_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600}
_USUAL_CRON_PERIOD, _LONGEST_CRON_PERIOD = 300, 3600


class BadStart(TypedDict):
    clause: str
    missing: list[str]
    """Empty for a clause that is an error."""
    meant: list[str]
    """The slot's attributes that are close to those."""
    slots: list[str]
    """Empty if it is all of them."""


class StartdSetup(TypedDict, total=False):
    """It is empty for a startd that has all its slots and takes jobs."""

    bad_start: BadStart
    broken: list[str]
    is_closed: bool
    """By a START that is false."""


def _observe(context: PassContext, seen: Observations) -> StartdSetup:
    path = context.config.get("STARTD_ADDRESS_FILE")
    configured_at = os.stat(path).st_mtime if os.path.exists(path) else 0
    has_started_a_job = any(number(slot, "JobStart") > configured_at for slot in seen[SLOTS])
    read = partial(context.daemons.call, partial(_read, context, has_started_a_job=has_started_a_job))
    return now_and_then(context, "startd setup", read, periods=5, key=configured_at)


def _read(context: PassContext, *, has_started_a_job: bool) -> StartdSetup:
    """Reads one slot of each type, and the others only if one of those has a bad START."""
    client, own, setup = context.daemons.client, context.daemons.own, StartdSetup()
    slots = client.ads("Startd", ("SlotID", "SlotTypeID"), _NOT_DYNAMIC, own.address)
    samples = {slot.get("SlotTypeID"): str(integer(slot, "SlotID")) for slot in slots}.values()
    ads = client.classads("Startd", (), f"{_NOT_DYNAMIC} && member(SlotID, {{{', '.join(samples)}}})", own.address)
    if any(_bad_start(ad, has_started_a_job) for ad in ads):
        ads = ads if len(ads) == len(slots) else client.classads("Startd", (), _NOT_DYNAMIC, own.address)
        if bad := {str(ad["Name"]): one for ad in ads if (one := _bad_start(ad, has_started_a_job))}:
            setup["bad_start"] = bad[min(bad)]
            setup["bad_start"]["slots"] = sorted(bad) if len(bad) < len(ads) else []
    closures = (why_closed(plain_slot(ad), context.now.wall, ()) for ad in ads)
    if ads and all(one and one.closure in (Closure.POLICY, Closure.UNHEALTHY) for one in closures):
        setup["is_closed"] = True
    for ad in client.classads("StartDaemon", (), at=own.address) if own.release >= _HAS_BROKEN_REASONS else ():
        if reasons := sorted({why for name in ad if name.endswith("BrokenReason") and (why := string(ad, name))}):
            setup["broken"] = reasons
    return setup


def _bad_start(ad: Any, has_started_a_job: bool) -> BadStart | None:
    """The first flaw that is a mistake for certain.

    A job could supply a bare name, so that takes a close name in the slot's ad, and no job that has started since.
    """
    for flaw in flaws_in(ad):
        meant = misspelt(flaw.missing, ad)
        if flaw.is_error or ((meant and not has_started_a_job) if flaw.bare else flaw.unset):
            return BadStart(clause=flaw.shown, missing=list(flaw.missing), meant=list(meant.values()), slots=[])
    return None


def time_for_cron(config: Config) -> float:
    """The seconds that the site's own cron jobs may take to publish their attributes: the longest of their periods."""
    names = (name for name in config.words("STARTD_CRON_JOBLIST") if name.upper() != "MEDIC")
    periods = (re.fullmatch(r"([1-9]\d*)([smh]?)", config.get(f"STARTD_CRON_{name}_PERIOD").lower()) for name in names)
    seconds = (int(period[1]) * _UNITS[period[2]] if period else _USUAL_CRON_PERIOD for period in periods)
    return min(max(seconds, default=0), _LONGEST_CRON_PERIOD)


STARTD_SETUP = Probe("the startd's START and slots", _observe, needs=[SLOTS])
CRON_TIME = Probe("the startd's cron jobs", lambda context, _: time_for_cron(context.config))
