"""Phrases that several rules share."""

from __future__ import annotations

import os
import re
import signal

from htcondor_medic.attributes import Ad, integer, string
from htcondor_medic.condor.address import host_of
from htcondor_medic.model import Advice, Evidence, Who
from htcondor_medic.text import counted, date_and_time, duration, safe, safe_error

STANDARD = ("Cpus", "Memory", "Disk", "GPUs")
"""The resources that have a cause of their own."""
WAIT = Advice(Who.NOBODY, "Wait.")
NOTHING_TO_DO = Advice(Who.NOBODY, "There is nothing to do.")


def until(moment: float, now: float) -> str:
    """ "2026-01-31 14:02:09 (in 38 min)"."""
    return f"{date_and_time(moment)} (in {duration(moment - now)})"


def figure(value: float) -> str:
    """A number with at most one decimal."""
    return f"{value:,.1f}".removesuffix(".0")


def size(kibibytes: float) -> str:
    """A size in the units of a submit file, where 1 GB is 1024 MB."""
    for unit in ("KB", "MB", "GB"):
        if kibibytes < 1024:
            return f"{figure(kibibytes)} {unit}"
        kibibytes /= 1024
    return f"{figure(kibibytes)} TB"


def amount(resource: str, value: float, *, named: bool = True) -> str:
    """ "64 GB of memory", "4 cores". Unless it is `named`: "64 GB", "4"."""
    if resource in ("Memory", "Disk"):
        return size(value * 1024 if resource == "Memory" else value) + (f" of {resource.lower()}" if named else "")
    noun = {"Cpus": "core", "GPUs": "GPU"}.get(resource)
    if not named:
        return figure(value)
    return counted(round(value), noun) if noun else f"{figure(value)} of the resource {safe(resource, 60)}"


def times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count:,} times")


def quoted(text: str, limit: int = 400) -> str:
    """Someone else's text, to stand at the end of a sentence."""
    return f'"{safe_error(text.strip(), limit).rstrip(".")}".'


def without_numbers(text: str) -> str:
    """A topic that is equal for messages which differ only in their figures."""
    return re.sub(r"\d+", "", text[:400])


def last_host(job: Ad) -> str:
    return safe(host_of(string(job, "RemoteHost") or string(job, "LastRemoteHost")), 255)


def on_host(job: Ad) -> str:
    """ " on ep1.example.org", or nothing."""
    return f" on {host}" if (host := last_host(job)) else ""


def path_of(job: Ad, name: str) -> str:
    """The file that an attribute such as Err names, on the access point. Empty if there is none."""
    path = string(job, name)
    return "" if path in ("", os.devnull) else os.path.join(string(job, "Iwd"), path)


def ending(job: Ad) -> str:
    """How the last complete run ended: "exited with code 1"."""
    if job.get("ExitBySignal") is not True:
        code = integer(job, "ExitCode")
        meaning = {126: " (a command could not be run)", 127: " (a command or a library was not found)"}.get(code, "")
        if name := _signal_name(signal_of(job)):
            meaning = f" (128 + {code - 128}: a shell gives that when a command is killed by {name})"
        return f"exited with code {code}{meaning}"
    name = _signal_name(number := signal_of(job))
    return f"was killed by signal {number}" + (f" ({name})" if name else "")


def signal_of(job: Ad) -> int:
    """The signal that ended the job, or a command of its script. 0 if none did."""
    if job.get("ExitBySignal") is True:
        return integer(job, "ExitSignal")
    return code - 128 if 128 < (code := integer(job, "ExitCode")) < 160 else 0


def _signal_name(number: int) -> str:
    return next((known.name for known in signal.Signals if known == number), "")


def cite(ad: Ad, *names: str, source: str = "job ad") -> tuple[Evidence, ...]:
    """Those of these attributes that the ad has."""
    return tuple(Evidence(source, None, safe(f"{name} = {_as_in_ad(ad[name])}")) for name in names if name in ad)


def _as_in_ad(value: object) -> str:
    if isinstance(value, dict):
        return "[" + "; ".join(f"{name} = {_as_in_ad(item)}" for name, item in value.items()) + "]"
    return str(value).lower() if isinstance(value, bool) else str(value)
