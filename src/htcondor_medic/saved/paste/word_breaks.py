"""Tells whether a line that a terminal or a mail program wrapped was cut between two words or inside one."""

from __future__ import annotations

import functools
import re
from collections import Counter
from collections.abc import Iterable, Sequence

from htcondor_medic.logs.scanner import MessageIndex

_TOKEN = 700
"""How far to look from a cut for the rest of its word."""
_OTHER_WORDS = (
    "Connection refused timed out unreachable No route to host expired too long corrupt log record job_queue.log"
    " AUTHENTICATE SECMAN CEDAR TOKEN scratch directory initiate file transfer Can no longer talk Error from"
    " EventTypeNumber EventTime Cluster Proc Reason Message StartdName StartdAddr ExecuteHost ReturnValue"
)
"""What the handlers and the event reader look for, beyond the messages' own phrases and patterns."""
_WORD = re.compile(r"[A-Za-z_]+")
_UNFINISHED = re.compile(
    r"""(?:<|&lt;)(?!a$)(?!\w{1,9}>)(?:(?!&gt;)[^<>]){0,700}$   # an address or a tag
      | (?:>|&gt;|\#\d{1,10})\#[^)]{0,300}(?<![.,])$            # a claim id
      | eyJ[\w.-]{0,700}$                                       # a token
    """,
    re.VERBOSE,
)
_NAME_BEGUN, _NAME_ENDED = re.compile(r"\w[.@]\w+$"), re.compile(r"[a-z\d]+(?:[.:]\w|\))")
_LEADS_ON = re.compile(r"""(?:\w[-@_=|/']|[(\[]|^")$""")
_FOLLOWS_ON = re.compile(r"[:,;)\]>@!?&_|]|\.(?!\.)|'[st]\b|-\w|\"[:>,]")


@functools.cache
def _message_words(index: MessageIndex) -> frozenset[str]:
    texts = (f"{message.phrase} {message.pattern}" for message in index.messages)
    return frozenset(_WORD.findall(re.sub(r"\?P<\w+>|\\\w|\[[^\]]*\]", " ", " ".join([*texts, _OTHER_WORDS]))))


class Cuts:
    """Judges a cut by the words on both sides; failing that, as the text's other cuts at that column were judged."""

    def __init__(self, index: MessageIndex, lines: Sequence[str], cuts: Iterable[tuple[str, str, set[int]]]) -> None:
        self._message_words = _message_words(index)
        self._tokens = {token.rstrip(",.:") for line in lines for token in line.split()[1:-1]}
        self._words = self._message_words.union(_WORD.findall(" ".join(self._tokens)))
        self._votes: Counter[int] = Counter()
        for before, after, columns in cuts:
            self._votes.update(dict.fromkeys(columns, self._vote(before, after)))

    def splits_a_message_word(self, before: str, after: str) -> bool:
        """Whether the two sides join into a word of a known message, which shows a cut even on a short line."""
        head, tail, words = _WORD.match(before[:-40:-1]), _WORD.match(after), self._message_words
        return bool(head and tail and head[0][::-1] + tail[0] in words and not {head[0][::-1], tail[0]} <= words)

    def in_a_word(self, before: str, after: str, columns: set[int]) -> bool:
        if before[-1:].isspace() or after[:1].isspace():
            return False
        return (self._vote(before, after) or sum(self._votes[column] for column in columns)) > 0

    def _vote(self, before: str, after: str) -> int:
        """Judges one cut by the words on both sides.

        1 inside a word, -1 between two, and 0 if the cut itself does not tell.
        """
        left, right = before[-_TOKEN:].rpartition(" ")[2], after[:_TOKEN].partition(" ")[0]
        if not left or not right:
            return 0
        if all(len(word) > 3 and word in self._message_words for word in (left, right)):
            return 1 if left + right in self._message_words else -1
        if left[0] == left[-1] == "'" and len(left) > 2 and right[0].isalpha():
            return -1
        if (left + right).rstrip(",.:") in self._tokens or _FOLLOWS_ON.match(right) or _LEADS_ON.search(left[-2:]):
            return 1
        if _UNFINISHED.search(left) or (right[0].isdigit() and re.search(r"\d\.$", left[-2:])):
            return 1
        if left[-1] in ">)," and right[0].isalpha() and not left.endswith(("<s>", "<e>")):
            return -1
        if left[-1] == ":" and left[:-1].islower() and left[:-1].isalpha() and right[0].isalpha():
            return -1
        if left[-1] == "." and "@" in left and right[0].islower():
            return 1
        head, tail = _WORD.match(left[::-1]), _WORD.match(right)
        if head and tail:
            first, second = head[0][::-1], tail[0]
            apart = all(word in self._words and (len(word) > 1 or word == "a") for word in (first, second))
            if (first + second in self._words) != apart:
                return -1 if apart else 1
        if left[-1].isdigit() and tail and len(tail[0]) > 3 and tail[0] in self._message_words:
            return -1
        if (
            _NAME_BEGUN.search(left[-64:])
            and _NAME_ENDED.match(right)
            and not (tail and tail[0] in self._message_words)
        ):
            return 1
        if len(left) > 1 and left in self._message_words and (right[0] in '<("' or right[0].isdigit()):
            return -1 if left not in ("slot", "vm") else 0
        return -1 if left in self._tokens and right in self._tokens and len(left) > 1 < len(right) else 0
