"""A set of job ids that takes a few bits for each, whether they are of one cluster or of a million."""

from __future__ import annotations

from collections.abc import Iterator

JobId = tuple[int, int]


class IdSet:
    """A set of job ids, in tiles that have one bit for each of 32 procs of 32 clusters."""

    def __init__(self) -> None:
        self._tiles: dict[JobId, int] = {}

    def add(self, cluster: int, proc: int) -> None:
        tile = cluster >> 5, proc >> 5
        self._tiles[tile] = self._tiles.get(tile, 0) | 1 << ((cluster & 31) << 5 | proc & 31)

    def __contains__(self, job: JobId) -> bool:
        cluster, proc = job
        return bool(self._tiles.get((cluster >> 5, proc >> 5), 0) >> ((cluster & 31) << 5 | proc & 31) & 1)

    def __len__(self) -> int:
        return sum(bin(bits).count("1") for bits in self._tiles.values())

    def __sub__(self, other: IdSet) -> IdSet:
        rest = IdSet()
        rest._tiles = {tile: left for tile, bits in self._tiles.items() if (left := bits & ~other._tiles.get(tile, 0))}
        return rest

    def __ior__(self, other: IdSet) -> IdSet:
        for tile, bits in other._tiles.items():
            self._tiles[tile] = self._tiles.get(tile, 0) | bits
        return self

    def in_order(self, *, reverse: bool = False) -> Iterator[JobId]:
        rows: dict[int, list[int]] = {}
        for row, column in sorted(self._tiles, reverse=reverse):
            rows.setdefault(row, []).append(column)
        places = range(32)[:: -1 if reverse else 1]
        for row, columns in rows.items():
            for cluster in places:
                for column in columns:
                    if procs := self._tiles[row, column] >> (cluster << 5) & 0xFFFFFFFF:
                        yield from ((row << 5 | cluster, column << 5 | proc) for proc in places if procs >> proc & 1)
