"""Whether the listed schedds' hooks are at work. Where they are not, a table without marks does not mean health.

This host's schedd is judged by its hook's own files, which are never behind. Others are judged by their ads.
"""

from __future__ import annotations

import json
import os
import re
import time

from htcondor_medic.errors import MedicError, describe
from htcondor_medic.store.conditions import FILE_NAME, StoredConditions

from .arguments import Request
from .programs import Program, Programs
from .terminal import decode

TITLE = re.compile(r"\n-- (?:Schedd: (\S+) : |Submitter: \S+ : \S+ : (\S+)|Jobads: )")
"""What opens each schedd's part of a listing: the schedd's name, or only its host."""

ABSENT = "diagnoses are missing: htcondor-medic's hook has not reported for {}"
STOPPED = "diagnoses are missing or out of date: htcondor-medic's hook has stopped for {}"
PARTIAL = "diagnoses may be missing: htcondor-medic could not check everything for {}"
ELSEWHERE = "some idle jobs may lack their marks, so use -name or cq --why for {}"

_AD = ("Name", "Machine", "MedicStatus", "MedicCheckedAt", "MedicUnchecked", "MedicConditions")
_NEED_NO_SLOT_AD = (
    *("Busy", "New", "Deferred", "CoolingDown", "Limit", "Paused", "Held", "Restarting", "Disconnected", "NoCpu"),
    *("Running", "Succeeded", "Failed", "Removed"),
)
"""The diagnoses that have no mark, or mostly get it from the job's own ad."""
_CONFIG_DEADLINE = 2

State = tuple[str, str]
"""One of the templates above, and the words for its blank."""


class HookStatus:
    def __init__(self, request: Request, programs: Programs, config: Program) -> None:
        self._request, self._programs, self._config = request, programs, config
        self._ads = self._ask_collector() if request.is_remote else None
        self._stored_states: list[State] = []
        self._is_shut_out = False

    def awaited(self) -> str:
        """Who has not answered yet, as far as we can tell."""
        if self._ads and self._ads.status is None:
            return "the collector"
        if self._request.has("jobads"):
            return "condor_q"
        if self._request.is_remote:
            names = [*self._request.options.get("name", []), *self._request.options.get("address", [])]
            return f"the schedd {' or '.join(names)}" if names else "one of the pool's schedds"
        knobs = self._knobs()
        return f"the schedd on {knobs.get('SCHEDD_HOST') or knobs.get('FULL_HOSTNAME', 'this host')}"

    def stored_conditions(self) -> StoredConditions | None:
        """What this host's hook knows of the listed schedd's jobs, if that is recent."""
        try:
            directory = self._state_directory(time.monotonic() + _CONFIG_DEADLINE)
            stored = StoredConditions.read(os.path.join(directory, FILE_NAME)) if directory else None
        except PermissionError:  # the site keeps users out of its log directory
            self._is_shut_out = True
            return None
        except (MedicError, OSError) as error:
            self._stored_states = [(PARTIAL, f"this schedd (the jobs' conditions: {describe(error)})")]
            return None
        if stored and not stored.is_fresh(time.time()):
            self._stored_states = [(PARTIAL, "this schedd (the jobs' conditions are out of date)")]
            return None
        self._stored_states = [(PARTIAL, f"this schedd ({gap})") for gap in (stored.unchecked[:1] if stored else ())]
        return stored

    def must_judge_here(self) -> bool:
        """Whether the listing is of one schedd, whose hook's files are out of reach."""
        if self._is_shut_out:
            return True
        request = self._request
        if request.has("address", "submitter", "global", "schedd-constraint", "jobads"):
            return False
        return len(request.options["name"]) == 1 if request.has("name") else bool(self._knobs().get("SCHEDD_HOST"))

    def judge_here(self) -> StoredConditions | None:
        """Works out what another host's hook has stored. What fails becomes a remark."""
        from .remote import judge_here

        try:
            stored = judge_here(self._request)
        except MedicError as error:
            self._stored_states = [(PARTIAL, f"that schedd (the idle jobs: {describe(error)})")]
            return None
        self._stored_states = [(PARTIAL, f"that schedd ({gap})") for gap in stored.unchecked[:1]]
        return stored

    def remarks(self, listing: bytes | bytearray, deadline: float) -> list[str]:
        """The remark for stderr on where marks may be missing, if one is needed."""
        if self._request.has("jobads"):
            return []
        try:
            try:
                states = self._local_states(deadline)
            except PermissionError:  # the site keeps users out of its log directory
                states = None
            if states is None:
                states = self._remote_states(decode(listing), deadline)
        except (MedicError, OSError) as error:
            return [f"diagnoses may be missing: cannot tell whether htcondor-medic's hook runs: {describe(error)}"]
        return _remark(states)

    def _remote_states(self, listing: str, deadline: float) -> list[State]:
        """The states of the listed schedds, by their ads.

        A listing of only the marked jobs may show neither its schedds nor their idle jobs.
        """
        ads = decode(self._programs.finish(self._ads or self._ask_collector(), deadline))
        schedds, is_stuck = [name or host for name, host in TITLE.findall(listing)], "--stuck" in self._request.own
        if self.must_judge_here():
            knobs = self._knobs()
            named = self._request.options.get("name") or [knobs.get("SCHEDD_HOST") or knobs.get("FULL_HOSTNAME", "")]
            return [*self._stored_states, *advertised_states(ads, schedds or named * is_stuck)]
        if is_stuck and self._request.has("global", "submitter", "schedd-constraint"):
            schedds = [line.split()[0] for line in ads.splitlines() if line.strip()]
        has_idle_jobs = is_stuck or bool(re.search(r"query: .* [1-9]\d* idle", listing))
        return advertised_states(
            ads, schedds or self._request.options.get("name", []) * is_stuck, has_idle_jobs=has_idle_jobs
        )

    def _local_states(self, deadline: float) -> list[State] | None:
        if not (directory := self._state_directory(deadline)):
            return None
        try:
            with open(os.path.join(directory, "verdict.json"), "rb") as file:
                return verdict_states(file.read(), time.time()) or self._stored_states
        except (FileNotFoundError, NotADirectoryError):
            return [(ABSENT, "this schedd")]

    def _state_directory(self, deadline: float) -> str | None:
        """The directory of the schedd's hook. None if the listing is not of this host's own schedd."""
        if self._request.is_remote or self._request.has("jobads"):
            return None
        self._programs.finish(self._config, deadline)
        knobs = self._knobs()
        aimed = ("_CONDOR_SCHEDD_NAME", "_CONDOR_SCHEDD_ADDRESS_FILE")
        if knobs.get("SCHEDD_HOST") or any(name.upper() in aimed for name in os.environ):
            return None
        log, chosen = (knobs.get(f"SCHEDD.{name}") or knobs.get(name) for name in ("LOG", "MEDIC_STATE_DIR"))
        return os.path.join(chosen or f"{log}/medic", "schedd")

    def knob_of_schedd(self, name: str) -> str:
        """A knob's value for the listed schedd. Empty if that is another host's."""
        knobs = {} if self._request.is_remote else self._knobs()
        return knobs.get(f"SCHEDD.{name.upper()}") or knobs.get(name.upper(), "")

    def _knobs(self) -> dict[str, str]:
        settings = re.findall(r"^([\w.]+) = (.+)$", decode(self._config.out), re.MULTILINE)
        return {name.upper(): value.strip() for name, value in settings}

    def _ask_collector(self) -> Program:
        pool = [word for value in self._request.options.get("pool", [])[-1:] for word in ("-pool", value)]
        return self._programs.start("condor_status", [*pool, "-schedd", "-af:t", *_AD])


def verdict_states(text: bytes, now: float) -> list[State]:
    """By the hook's verdict file."""
    try:
        verdict = json.loads(text)
        if verdict["format"] != 1:
            raise ValueError
        age, unchecked = now - verdict["checked_at"], verdict["report"]["unchecked"]
        if abs(age) > verdict["stale_after"]:
            return [(STOPPED, f"this schedd{_last_run(age)}")]
        return [(PARTIAL, f"this schedd ({gap['what']}: {gap['why']})") for gap in unchecked[:1]]
    except (ValueError, LookupError, TypeError, OverflowError):
        raise MedicError("its verdict.json is damaged, or of a newer version") from None


def advertised_states(ads: str, schedds: list[str], *, has_idle_jobs: bool = False) -> list[State]:
    """By the collector's ads, for schedds that are known by name or by host."""
    rows = [row for line in ads.splitlines() if len(row := line.strip("\t").split("\t")) == len(_AD)]
    by_name = {row[0].lower().partition(".")[0]: row for row in rows}
    by_name.update({row[column].lower(): row for column in (1, 0) for row in rows})
    states = []
    for schedd in dict.fromkeys(schedds):
        status, checked_at, unchecked, conditions = by_name.get(schedd.lower(), ["undefined"] * len(_AD))[2:]
        if not checked_at.isdecimal() or status == "undefined":
            states.append((ABSENT, schedd))
        elif unchecked != "undefined":
            states.append((PARTIAL, f"{schedd} ({unchecked})"))
        elif status == "Unknown":
            states.append((STOPPED, schedd + _last_run(time.time() - int(checked_at))))
        elif has_idle_jobs and conditions == "undefined":
            states.append((PARTIAL, f"{schedd} (the jobs' conditions)"))
        elif has_idle_jobs and (
            counts := [one for one in re.findall(r"(\w+) = (\d+)", conditions) if one[0] not in _NEED_NO_SLOT_AD]
        ):
            states.append((ELSEWHERE, f"{schedd} (all users: {', '.join(f'{n} {name}' for name, n in counts)})"))
    return states


def _last_run(age: float) -> str:
    from htcondor_medic.text import duration

    return f" (it last ran {duration(age)} ago)" if age >= 0 else " (the time of its last run is in the future)"


def _remark(states: list[State]) -> list[str]:
    if not states:
        return []
    from htcondor_medic.text import some

    templates = (ABSENT, STOPPED, PARTIAL, ELSEWHERE)
    groups = {template: [words for kind, words in states if kind == template] for template in templates}
    return ["; ".join(template.format(some(schedds, 3)) for template, schedds in groups.items() if schedds)]
