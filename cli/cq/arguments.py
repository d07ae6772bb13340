"""Reads a command line as condor_q will, to tell the arguments that choose jobs from those that shape the output."""

from __future__ import annotations

import os

from htcondor_medic.errors import MedicError

HAS_FAULT = "MedicFault isnt undefined"
WATCH_SECONDS, LEAST_WATCH_SECONDS = 10, 2

SELECTS, SHAPES, VERBATIM = "selects", "shapes", "verbatim"
WORDS = -1
"""As a count of values: all the bare words that follow."""

# In condor_q's own order, since the first that fits an abbreviation wins. A ":" admits a qualifier, as in -wide:120.
OPTIONS = (
    # name, shortest abbreviation, values, role
    ("wide:", 1, 0, SHAPES),
    ("long:", 1, 0, VERBATIM),
    ("xml", 3, 0, VERBATIM),
    ("json", 2, 0, VERBATIM),
    ("limit", 3, 1, SELECTS),
    ("pool", 1, 1, SELECTS),
    ("D", 1, 1, SHAPES),
    ("name", 1, 1, SELECTS),
    ("direct", 1, 1, SHAPES),
    ("submitter", 1, 1, SELECTS),
    ("constraint", 1, 1, SELECTS),
    ("slotconstraint", 5, 1, SHAPES),
    ("mconstraint", 2, 1, SHAPES),
    ("machine", 2, 1, SHAPES),
    ("address", 1, 1, SELECTS),
    ("autocluster:", 2, 0, SHAPES),
    ("group-by:", 2, 0, SHAPES),
    ("factory:", 4, 0, SHAPES),
    ("jobset:", 5, 0, SHAPES),
    ("attributes", 2, 1, SHAPES),
    ("format", 1, 2, VERBATIM),
    ("aaf:", 3, WORDS, SHAPES),
    ("autoformat:", 5, WORDS, VERBATIM),
    ("af:", 2, WORDS, VERBATIM),
    ("print-format:", 2, 1, VERBATIM),
    ("global", 1, 0, SELECTS),
    ("allusers", 2, 0, SELECTS),
    ("all-users", 2, 0, SELECTS),
    ("schedd-constraint", 5, 1, SELECTS),
    ("help", 1, 0, VERBATIM),
    ("better-analyze:", 2, 0, SHAPES),
    ("better-analyse:", 2, 0, SHAPES),
    ("analyze:", 2, 0, SHAPES),
    ("analyse:", 2, 0, SHAPES),
    ("reverse-analyze:", 3, 0, SHAPES),
    ("unmatchable:", 5, 0, SHAPES),
    ("dry-run:", 3, 0, VERBATIM),
    ("capture-raw-results:", 7, 0, VERBATIM),
    ("verbose", 4, 0, SHAPES),
    ("run", 1, 0, SELECTS),
    ("hold:", 2, 0, SELECTS),
    ("held:", 2, 0, SELECTS),
    ("hold-codes:", 6, 0, SELECTS),
    ("holdcodes:", 5, 0, SELECTS),
    ("idle", 3, 0, SELECTS),
    ("goodput", 2, 0, SHAPES),
    ("cputime", 2, 0, SHAPES),
    ("currentrun", 3, 0, SHAPES),
    ("cumulative-time", 3, 0, SHAPES),
    ("grid:", 2, 0, SELECTS),
    ("debug:", 3, 0, SHAPES),
    ("io", 2, 0, SELECTS),
    ("dag", 2, 0, SELECTS),
    ("batch:", 2, 0, SHAPES),
    ("progress:", 3, 0, SHAPES),
    ("nobatch", 3, 0, SHAPES),
    ("totals", 3, 0, SHAPES),
    ("expert", 1, 0, SHAPES),
    ("jobads:", 1, 1, SELECTS),
    ("userlog", 1, 1, VERBATIM),  # an event log holds no diagnoses
    ("slotads:", 1, 1, SHAPES),
    ("userprios:", 5, 1, SHAPES),
    ("nouserprios:", 7, 0, SHAPES),
    ("version", 1, 0, VERBATIM),
    ("profile:", 4, 0, SHAPES),
    ("stream-results", 2, 0, SHAPES),
)
_ANALYSES = ("better-analyze", "better-analyse", "analyze", "analyse", "reverse-analyze")
_SUMMARIES = ("totals", "hold-codes", "holdcodes", "autocluster", "group-by", "jobset")
_NOT_BATCHES = ("nobatch", "run", "idle", "hold", "held", "io", "grid", "factory")


class Request:
    def __init__(self) -> None:
        self.arguments: list[str] = []
        """For condor_q."""
        self.selection: list[str] = []
        """Those of the arguments that choose schedds and jobs."""
        self.words: list[str] = []
        """Job ids and owners."""
        self.options: dict[str, list[str]] = {}
        """condor_q's options by their full names, with their values."""
        self.own: set[str] = set()
        self.verbatim = False
        """The output is condor_q's alone."""
        self.parse_error = ""
        """Why the arguments could not be understood. They are then condor_q's to judge."""
        self.watch = 0
        self.width: int | None = None
        """From -wide:N."""

    def has(self, *names: str) -> bool:
        return any(name in self.options for name in names)

    @property
    def analyzes(self) -> bool:
        return self.has(*_ANALYSES)

    @property
    def may_batch(self) -> bool:
        """Whether the table may have a row for each batch. The site's configuration has the last word."""
        others = (*_NOT_BATCHES, *_ANALYSES, *_SUMMARIES, "unmatchable", "goodput")
        return self.has("batch", "progress") or not self.has(*others)

    @property
    def lists_jobs(self) -> bool:
        """Whether the table has a row for each job or batch."""
        return not self.has(*_ANALYSES, *_SUMMARIES, "factory")

    @property
    def is_remote(self) -> bool:
        """Whether condor_q finds its schedds through a collector. With -pool alone it does not."""
        return self.has("name", "address", "submitter", "global", "schedd-constraint")


def parse(arguments: list[str]) -> Request:
    request = Request()
    rest = arguments[::-1]
    while rest:
        word = rest.pop()
        if word in ("--problems", "--stuck", "--why", "--help", "--version"):
            request.own.add(word)
        elif word == "-why":
            request.own.add("--why")
        elif word.partition("=")[0] == "--watch":
            request.own.add("--watch")
            request.watch = _seconds(word)
        elif word.startswith("-"):
            request.arguments += _take_option(request, word, rest)
        else:
            for words in (request.arguments, request.selection, request.words):
                words.append(word)
    if "--problems" in request.own:
        request.arguments[:0] = request.selection[:0] = ["-constraint", HAS_FAULT]
    if not all(map(os.path.isfile, request.options.get("jobads", []))):
        request.verbatim = True  # a pipe can be read only once
    return request


def _take_option(request: Request, word: str, rest: list[str]) -> list[str]:
    """Notes an option, and gives it with the values that it takes off `rest`."""
    given, colon, qualifier = word[1:].removeprefix("-").partition(":")
    for spelling, least, count, role in OPTIONS:  # noqa: B007
        name = spelling.rstrip(":")
        if len(given) >= least and name.startswith(given) and (not colon or name != spelling):
            break
    else:
        request.parse_error = request.parse_error or f"the option {word} is unknown to cq"
        return [word]
    values: list[str] = []
    while rest and (not rest[-1].startswith("-") if count == WORDS else len(values) < count):
        values.append(rest.pop())
    if count == WORDS and rest[-1:] == ["-"]:
        values.append(rest.pop())
    if len(values) < abs(count):
        request.parse_error = request.parse_error or f"the option {word} lacks its value"
    request.options.setdefault(name, []).extend(values)
    if role == SELECTS:
        request.selection += [word, *values]
    elif role == VERBATIM and (name, values) != ("print-format", ["!"]):  # "!" only turns the site's format off
        request.verbatim = True
    elif name == "wide" and qualifier.isdecimal():
        request.width = int(qualifier)
    return [word, *values]


def _seconds(word: str) -> int:
    _, equals, value = word.partition("=")
    if equals and not (value.isdecimal() and len(value) < 7 and int(value) >= LEAST_WATCH_SECONDS):
        raise MedicError(f"--watch takes a whole number of seconds, {LEAST_WATCH_SECONDS} or more, as in --watch=30")
    return int(value or WATCH_SECONDS)
