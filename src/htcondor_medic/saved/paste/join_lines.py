"""Puts a log's entries together again from text that was quoted, indented, wrapped or double-spaced."""

from __future__ import annotations

import bisect
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from htcondor_medic.logs import timestamps
from htcondor_medic.logs.scanner import EVENT, MAX_LINE, MessageIndex
from htcondor_medic.saved import prose
from htcondor_medic.saved.paste.error_words import OF_A_TOOL, OF_ANY_PROGRAM
from htcondor_medic.saved.paste.word_breaks import Cuts

COMMAND = (
    r"(?:[^$%#]{0,60}[$%#>] ?)?(?:sudo )?"
    r"condor_(?:q|rm|status|submit(?:_dag)?|hold|release|history|ping|qedit|ssh_to_job|tail|transfer_data|vacate_job"
    r"|userprio|on|off|restart|reconfig|drain|store_cred|token_[a-z_]{1,20})\b"
)
"""A command as it stands in a terminal."""
ATTRIBUTE = re.compile(r'\w+ = |"\w+" ?:|<a ?n=')
"""A line of an ad, which may quote a message without being one."""
LOG_NAME = re.compile(
    r"(?:(?<![\w/])|(?:==>|cat|tail|grep|less) [^=]{0,80}?)(Sched|Starter|Start|Master|Shadow) ?Log\b"
)

_MARGIN = re.compile(
    r"[\s>#|]*(?:(?:[\w./-]{0,200}Log[\w.-]{0,30}?[:-])?(?:\d{1,9}[-:\t] ?)?(?=\d\d?/\d[\d/]{0,8} +\d\d?:\d\d:))?"
)
"""What may stand before a pasted line: indentation, "> ", "# ", and the file and line that grep puts there."""
_PREFIX = re.compile(r"\((?:[pfc]i?d:\d|D_[A-Z]|[\d?]{1,10}\.[\d?]{1,10}\) \()|(?:slot|vm)[\d_]{1,12}: ")
"""How an entry starts once its timestamp has been taken off."""
_OPENER = re.compile(
    rf"Caught signal|Error: Couldn't contact|-- [A-Z]|\[?\.\.\.\]?\s*$|</?c>|[\[\]{{}}],?\s*$|```|{COMMAND}"
    r"|Submitting job\(s\)"
)
_ERROR_STACK = re.compile(r"[A-Z]+:\d{4}:|Stack dump for|\S{1,300}\[0x|\S{1,300}\(_")
_MOST_ROWS = 400
_NARROWEST = 36
"""No one wraps at less than this."""


class PastedEntry(NamedTuple):
    number: int
    text: str
    stamped: bool
    is_prose: bool = False
    """A person wrote it. It may say which log follows, and is never evidence."""


class _Row(NamedTuple):
    number: int
    margin: str
    text: str
    stamped: bool
    in_event: bool = False
    """It is one of an event's indented lines. Those hold users' text, so they never start an entry."""
    is_prose: bool = False

    @property
    def width(self) -> int:
        return len(self.margin) + len(self.text)

    @property
    def columns(self) -> set[int]:
        """Where it was cut, if it was: its margin may have come before the cut or after."""
        return {self.width, len(self.text)}


def entries(text: str, index: MessageIndex) -> Iterator[PastedEntry]:
    """Each entry on one line, with the number of the line on which it starts."""
    paragraphs = list(_paragraphs(_with_prose_marked(_rows(text))))
    _trim_margins(paragraphs)
    cuts = Cuts(
        index,
        [row.text for rows in paragraphs for row in rows] if any(rows[1:] for rows in paragraphs) else [],
        (
            (above.text, row.text, above.columns)
            for rows in paragraphs
            for above, row in zip(rows, rows[1:])
            if above.width >= _NARROWEST
        ),
    )
    for rows in paragraphs:
        if rows[0].is_prose:
            yield PastedEntry(
                rows[0].number, " ".join(row.text for row in rows)[:MAX_LINE], stamped=False, is_prose=True
            )
        elif len(rows) == 1:
            yield PastedEntry(rows[0].number, " ".join(rows[0].text.split()), rows[0].stamped)
        else:
            yield from _split(rows, cuts, index)


def _rows(text: str) -> list[_Row]:
    """The lines that are not blank."""
    rows: list[_Row] = []
    event_indents: tuple[str, ...] = ()
    lines = text.split("\n")
    filled = itertools.compress(itertools.count(1), lines)
    for number, line in ((at, part) for at in filled for part in lines[at - 1].split("\f")):
        start = _MARGIN.match(line, 0, MAX_LINE).end()  # type: ignore[union-attr]  # it always matches
        rest = line[start:MAX_LINE]
        if not rest and line.rstrip().endswith(">") and rows and line.count(">") > rows[-1].margin.count(">"):
            start, rest = line.rindex(">"), ">" if rows[-1].text.count("<") != rows[-1].text.count(">") else ""
        if rest and line.startswith(event_indents) and number - rows[-1].number <= 1:
            rows.append(_Row(number, line[:start], rest, stamped=False, in_event=True))
        elif rest:
            event_indents = (f"{line[:start]}\t", f"{line[:start]}    ") if EVENT.match(rest) else ()
            dump = rows and rows[-1].text.rstrip().endswith("timestamp")  # a stack dump's own, wrapped
            rows.append(
                _Row(number, line[:start], rest, bool(EVENT.match(rest) or (timestamps.read(rest) and not dump)))
            )
    return rows


def _with_prose_marked(rows: list[_Row]) -> list[_Row]:
    """Marks the rows that a person wrote, to both ends of each sentence, whatever a wrapped line starts with."""
    for at, row in enumerate(rows):
        if not _may_be_prose(row):
            continue
        above = rows[at - 1] if at and row.number - rows[at - 1].number == 1 else None
        follows_an_entry = above and above.stamped and above.text.rstrip()[-1] in ".)0123456789"
        is_own = above and _in_error(above.text) and not above.is_prose
        if above and above.is_prose and _goes_on(above):
            rows[at] = row._replace(is_prose=True)
        elif not is_own and (_is_personal(row) or (follows_an_entry and prose.NEW_SENTENCE.match(row.text))):
            rows[at] = row._replace(is_prose=True)
            while at and _may_be_prose(before := rows[at - 1]) and not before.is_prose and _goes_on(before):
                if rows[at].number - before.number > 1 or not rows[at].text[0].islower() or _is_wrapped(rows, at - 1):
                    break
                at -= 1
                rows[at] = before._replace(is_prose=True)
    return rows


def _may_be_prose(row: _Row) -> bool:
    return not (row.stamped or row.in_event or _PREFIX.match(row.text) or ATTRIBUTE.match(row.text))


def _is_personal(row: _Row) -> bool:
    return bool(prose.PERSONAL.search(row.text, 0, 400)) and not _OPENER.match(row.text)


def _goes_on(row: _Row) -> bool:
    return row.width >= _NARROWEST and row.text.rstrip()[-1] not in ".:?!)"


def _is_wrapped(rows: list[_Row], at: int) -> bool:
    return at > 0 and rows[at].number - rows[at - 1].number == 1 and not rows[at - 1].is_prose


def _paragraphs(rows: list[_Row]) -> Iterator[list[_Row]]:
    """Runs of rows, of which only the first is sure to start an entry."""
    run: list[_Row] = []
    spacing, in_error = 0, False
    for row in rows:
        gap = row.number - run[-1].number if run else _MOST_ROWS
        opens = run and not row.in_event and (row.stamped or (gap > spacing and not in_error) or _opens(row, run))
        if opens or len(run) >= _MOST_ROWS or (run and row.is_prose != run[-1].is_prose):
            yield run
            run, in_error = [], False
        run.append(row)
        spacing, in_error = gap, (in_error or 'ERROR "' in row.text) and "at line" not in row.text
    if run:
        yield run


def _opens(row: _Row, run: list[_Row]) -> bool:
    if ATTRIBUTE.match(row.text):  # "errno = 111" may be the rest of an entry
        return not run[0].stamped and (not row.text[0].islower() or bool(ATTRIBUTE.match(run[0].text)))
    if _PREFIX.match(row.text):
        return len(run) > 1 or not run[0].stamped or len(run[0].text) > 60
    is_apart = not run[0].stamped and (row.number - run[-1].number > 1 or run[-1].width < _NARROWEST)
    if is_apart and (OF_A_TOOL.match(row.text) or OF_ANY_PROGRAM.match(row.text)):
        return True
    return bool(_OPENER.match(row.text) or ("Log" in row.text and LOG_NAME.search(row.text, 0, 300)))


def _trim_margins(paragraphs: list[list[_Row]]) -> None:
    """Moves back into the text a space, ">" or "#" that follows a cut and goes beyond the usual margin."""
    after_cuts = [(rows, at) for rows in paragraphs for at in range(1, len(rows))]
    long = [(rows, at) for rows, at in after_cuts if rows[at - 1].width >= _NARROWEST]
    long = [(rows, at) for rows, at in long if rows[0].stamped and not EVENT.match(rows[0].text)] or long
    columns = {width for width, _ in Counter(rows[at - 1].width for rows, at in long).most_common(2)}
    seen = Counter((rows[0].margin, rows[at].margin) for rows, at in long if rows[at - 1].width in columns)
    usual: dict[str, str] = {}
    for (first, margin), _ in sorted(seen.items(), key=lambda item: (-item[1], len(item[0][1]))):
        usual.setdefault(first, margin)
    for rows, at in after_cuts:
        row = rows[at]
        margin = usual.get(rows[0].margin, rows[0].margin)
        if rows[0].margin.strip() and row.margin.startswith(rows[0].margin.rstrip()):
            margin = max(margin, rows[0].margin[: len(rows[0].margin.rstrip()) + 1], key=len)
        extra = row.margin[len(margin) :] if row.margin.startswith(margin) else ""
        if extra and _is_text(extra, rows[max(0, at - 12) : at]):
            rows[at] = row._replace(margin=margin, text=extra + row.text)


def _is_text(marks: str, above: list[_Row]) -> bool:
    if marks.isspace() or marks == "|":
        return True
    before = "".join(row.text for row in above)
    if marks[0] == "#":
        return bool(re.search("[<>#]", before.rpartition(" ")[2]))
    return marks[0] == ">" and (before.rfind("<") > before.rfind(">") or before.endswith(" -"))


def _split(rows: list[_Row], cuts: Cuts, index: MessageIndex) -> Iterator[PastedEntry]:
    """A paragraph's entries. Where timestamps are missing, one ends at a short row or where a second message starts."""
    first = rows[0]
    width = max((row.width for row in rows if " " in row.text.strip()), default=0)
    text, starts, seams, sure = "", [], [], {0}
    for at, row in enumerate(rows):
        above = rows[at - 1]
        glued = (
            bool(at)
            and _may_be_cut(above, row, width, cuts)
            and cuts.in_a_word(_end(text, above), row.text, above.columns)
        )
        if at and not first.stamped and not _may_go_on(first, above, row, width) and not _in_error(text):
            sure.add(at)
            glued = False
        text += "" if glued or not at else " "
        starts.append(len(text))
        seams.append(glued)
        text += " ".join(row.text.split())
    if not EVENT.match(text):
        has_message, headed = -1, first.stamped or bool(_PREFIX.match(first.text))
        for position in index.positions(text):
            at = bisect.bisect(starts, position) - 1
            begun = max(start for start in sure if start <= at)
            inside = _in_error(text[starts[begun] : position]) or _ERROR_STACK.match(text, starts[at])
            second = has_message >= begun or begun > 0 or not headed
            if second and not inside and (not seams[at] or (position == starts[at] and text[position].isupper())):
                sure.add(at)
            has_message = at
    bounds = sorted(sure)
    for at, end in zip(bounds, [*(starts[at] for at in bounds[1:]), len(text)]):
        yield PastedEntry(rows[at].number, text[starts[at] : end].strip()[:MAX_LINE], rows[at].stamped)


def _end(text: str, above: _Row) -> str:
    return text[-800:] + above.text[len(above.text.rstrip()) :]


def _may_be_cut(above: _Row, row: _Row, width: int, cuts: Cuts) -> bool:
    """Whether a word may be cut here: after a full row or a hyphen, but not before a line that HTCondor indents."""
    full = above.width >= max(_NARROWEST, width - len(row.margin) - 2)
    return (
        full or above.text.endswith("-") or cuts.splits_a_message_word(above.text, row.text)
    ) and "\t" not in row.margin


def _may_go_on(first: _Row, above: _Row, row: _Row, width: int) -> bool:
    full = above.width + 1 + len(row.text.split(None, 1)[0]) > 0.85 * width
    indented = len(row.margin) > len(first.margin) or row.text[0].isspace()
    return full or indented or bool(_ERROR_STACK.match(row.text))


def _in_error(text: str) -> bool:
    """Whether the text ends inside a daemon's last error, which may have lines of its own."""
    return text.rfind('ERROR "', -1000) > text.rfind("at line", -1000)
