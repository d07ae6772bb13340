"""What a later line of a log needs to know of an earlier one."""

from __future__ import annotations

from typing import Generic, NamedTuple, TypeVar

from htcondor_medic.logs.line import Line

MAX_NOTES = 5000

K = TypeVar("K")
V = TypeVar("V")


class Topic(Generic[V]):
    """A kind of note, and the type of its value. The hooks store both the name and the value, as JSON."""

    def __init__(self, name: str) -> None:
        self.name = name


class Note(NamedTuple):
    time: float | None
    value: object


class Notes:
    def __init__(self) -> None:
        self.table: dict[tuple[str, str, str], Note] = {}
        """By log, topic and what it is about, such as an address or a pid."""

    def remember(self, line: Line, topic: Topic[V], value: V, about: str = "") -> None:
        put_bounded(self.table, (line.log, topic.name, about), Note(line.time, value), MAX_NOTES)

    def recall(self, line: Line, topic: Topic[V], about: str = "", within: float | None = None) -> V | None:
        """The value of a note in the line's log.

        With `within`, only a note from at most so many seconds before the line.
        """
        if within is not None and (self.age(line, topic, about) or 0) > within:
            return None
        return self.of_log(line.log, topic, about)

    def of_log(self, log: str, topic: Topic[V], about: str = "") -> V | None:
        note = self.table.get((log, topic.name, about))
        return note and note.value  # type: ignore[return-value]  # only `remember` writes it

    def all(self, topic: Topic[V]) -> list[V]:
        return [note.value for key, note in self.table.items() if key[1] == topic.name]  # type: ignore[misc]

    def age(self, line: Line, topic: Topic[V], about: str = "") -> float | None:
        """Seconds between the note and the line. None if there is no such note, or one of them has no time."""
        note = self.table.get((line.log, topic.name, about))
        return abs(line.time - note.time) if note and note.time is not None and line.time is not None else None

    def forget(self, log: str, topic: Topic[V], about: str = "") -> V | None:
        """Gives the value that it had."""
        value = self.of_log(log, topic, about)
        self.table.pop((log, topic.name, about), None)
        return value


def put_bounded(table: dict[K, V], key: K, value: V, limit: int) -> None:
    """Enters a value as the newest. A table that is full loses its older half."""
    table.pop(key, None)
    table[key] = value
    if len(table) > limit:
        for old in list(table)[: limit // 2]:
            del table[old]
