"""Hashes and times, in tables that grow with the traffic up to a bound.

Calls end in any order, and records arrive in any. So the memory is always asked as of a call's own start.
"""

from array import array
from collections.abc import Callable, Iterable, Iterator
from heapq import heapify, heapreplace
from itertools import islice, takewhile
from operator import attrgetter, itemgetter, length_hint
from typing import Any, Generic, TypeVar

from msgspec import Struct
from xxhash import xxh3_64_intdigest

_Value = TypeVar("_Value")

_BYTES_PER_HASH, _BYTES_PER_ENTRY = 165, 300  # in CPython 3.11; a dict that forgets has room for up to 4 times its keys
_BYTES_PER_RUN, _BYTES_PER_DIGEST = 200, 8
_SHORTEST_TTL = 300
_LONG_TTL = 3600
_KEPT_FOR_GOOD_BYTES = 5_500_000  # a quiet route's prompts are remembered for days, in each table
_AGEING_SECONDS = 10
_CALLS_BETWEEN_WEIGHINGS = 8
_SLICES = 32  # of a shard, which is forgotten one slice at a time
_SPARE_SHARE = 0.01  # what a full memory frees at once: enough for many calls, and too little to hold one up
# A dict that forgets is copied again and again. glibc would keep a large one's room in the arena of every thread.
_SHARDS = 31
_ANCHORS = 4
_SHORTEST_PACKED_RUN = 2 * _ANCHORS


class Table(Generic[_Value]):
    """Values by hash. In each shard, the one that was written longest ago is first."""

    def __init__(self, bytes_per_key: int, needed_seconds: float, time_of: Callable[[_Value], float]) -> None:
        self._bytes_per_key, self._needed_seconds, self._time_of = bytes_per_key, needed_seconds, time_of
        self._shards: list[dict[int, _Value]] = [{} for _ in range(_SHARDS)]
        self.forgot_until = 0.0  # it has all that was written since

    @property
    def size(self) -> int:
        return sum(map(len, self._shards)) * self._bytes_per_key

    def get(self, key: int) -> _Value | None:
        return self._shards[key % _SHARDS].get(key)

    def among(self, keys: Iterable[int]) -> list[int]:
        return [key for key in keys if key in self._shards[key % _SHARDS]]

    def put(self, key: int, value: _Value) -> None:
        shard = self._shards[key % _SHARDS]
        shard.pop(key, None)
        shard[key] = value

    def forget_unneeded(self, now: float) -> None:
        if (spare := (self.size - _KEPT_FOR_GOOD_BYTES) // self._bytes_per_key // _SHARDS) > 0:
            before = now - self._needed_seconds
            for shard in self._shards:
                old = takewhile(lambda pair: self._time_of(pair[1]) < before, islice(shard.items(), spare))
                self._forget(key for key, _ in old)

    def oldest(self, shard: int) -> float:
        return next(map(self._time_of, self._shards[shard].values()), float("inf"))

    def forget_oldest(self, shard: int) -> int:
        """Returns the bytes that it freed."""
        before, keys = self.size, self._shards[shard]
        self._forget(islice(keys, len(keys) // _SLICES + 1))
        return before - self.size

    def _forget(self, keys: Iterable[int]) -> None:
        self.forgot_until = max([self.forgot_until, *map(self._time_of, map(self._pop, list(keys)))])

    def _pop(self, key: int) -> _Value:
        return self._shards[key % _SHARDS].pop(key)


class Sightings(Table[tuple[float, float]]):
    """When each hash was first and last sent."""

    def __init__(self, needed_seconds: float) -> None:
        super().__init__(_BYTES_PER_HASH, needed_seconds, itemgetter(1))

    def last_sent(self, key: int, now: float) -> float | None:
        """None if it was not sent before `now`. One that was sent on both sides of it counts as sent just then."""
        seen = self._shards[key % _SHARDS].get(key)
        if seen is None or seen[0] > now:
            return None
        return seen[1] if seen[1] < now else now

    def last_known(self, keys: list[int], now: float) -> int:
        """The index of the last key that was sent before, or 0."""
        shards = self._shards
        for key in (earlier := reversed(keys)):
            if key in shards[key % _SHARDS] and shards[key % _SHARDS][key][0] <= now:
                return length_hint(earlier)  # how many are left, which is cheaper than counting on the way
        return 0

    def note(self, keys: Iterable[int], now: float) -> None:
        shards, once = self._shards, (now, now)
        for key in keys:
            values = shards[key % _SHARDS]
            if key in values:
                first, last = seen = values.pop(key)
                values[key] = (first, now) if now > last else (now, last) if now < first else seen
            else:
                values[key] = once

    def take(self, key: int, now: float) -> bool:
        """Whether it was sent before. If so, it is forgotten."""
        return self.last_sent(key, now) is not None and bool(self._pop(key))


def key_after(key: int, content: int) -> int:
    """Of the prefix that is one chunk longer."""
    return xxh3_64_intdigest(b"", key ^ content)


class Run(Struct, frozen=True, gc=False):
    """Chunks that follow each other and were all new."""

    sent_at: float
    key: int  # of the prefix before them
    contents: "array[int]"

    def keys(self) -> Iterator[int]:
        key = self.key
        for content in self.contents:
            yield from (key := key_after(key, content), content)


class PackedRuns(Table[Run]):
    """Most new documents never come back, so each is packed, and filed under a few chunks spread along it.

    That takes a tenth of the room. A later text that shares a third of it in one piece has one of those chunks.
    """

    def __init__(self, chunks: Sightings, needed_seconds: float) -> None:
        super().__init__(_BYTES_PER_HASH + _BYTES_PER_RUN // _ANCHORS, needed_seconds, attrgetter("sent_at"))
        self._chunks = chunks
        self._digests = 0  # each once for each of its anchors

    @property
    def size(self) -> int:
        return super().size + self._digests * _BYTES_PER_DIGEST // _ANCHORS

    def add(self, run: Run) -> None:
        anchors = self._anchors(run) if len(run.contents) >= _SHORTEST_PACKED_RUN else None
        if not anchors or self.among(anchors):
            self._chunks.note(run.keys(), run.sent_at)
        else:
            for anchor in anchors:
                self.put(anchor, run)
            self._digests += len(run.contents) * len(anchors)

    def unpack(self, contents: list[int]) -> None:
        """Moves the runs that any of these chunks stands for to the table of chunks."""
        for run in filter(None, map(self.get, self.among(contents))):
            self._chunks.note(run.keys(), run.sent_at)
            for anchor in self._anchors(run):
                if self.get(anchor) is run:
                    self._pop(anchor)

    def _pop(self, key: int) -> Run:
        run = super()._pop(key)
        self._digests -= len(run.contents)
        return run

    @staticmethod
    def _anchors(run: Run) -> set[int]:
        last = len(run.contents) - 2  # the very last often ends in a question
        return {run.contents[last * number // (_ANCHORS - 1)] for number in range(_ANCHORS)}


Settings = tuple[tuple[str, int], ...]  # the hash of each, by name, in order


class Entry(Struct, frozen=True, gc=False):
    """A prefix that the provider holds, over one unbroken run of calls."""

    model: str
    settings: Settings
    tokens: int
    is_exact: bool  # the provider counted them; otherwise they are an estimate
    ttl: float
    first_used_at: float
    was_written: bool  # by the first of those calls, which may also have found it there
    readable_at: float
    used_at: float


class Head(Struct, frozen=True, gc=False):
    """The tools and system prompt that a history came with."""

    size: int
    tools_key: int
    key: int
    sent_at: float


class Turn(Struct, frozen=True, gc=False):
    """A user's message and the tool steps that have answered it so far."""

    sent_at: float
    calls: int = 1
    first_thought: int = 0  # the first of its parts that holds thinking
    tokens_before: int = 0  # that part
    dropped: int = 0  # the bytes of thinking that the service has dropped from the conversation


class Memory:
    """One service's tables. `most_bytes` may be changed at any time."""

    def __init__(self, most_bytes: float) -> None:
        self.most_bytes = most_bytes
        self.parts = Sightings(_LONG_TTL)  # and the prefixes that they end
        self.chunks = Sightings(2 * _SHORTEST_TTL)  # a document brings dozens, so they go sooner
        self.runs = PackedRuns(self.chunks, 2 * _SHORTEST_TTL)
        self.heads: Table[Head] = Table(_BYTES_PER_ENTRY, _LONG_TTL, attrgetter("sent_at"))
        # By a turn's last message: how long its messages would be if none had been cut, and when it was sent.
        self.turns: Table[tuple[int, float]] = Table(_BYTES_PER_ENTRY, _LONG_TTL, itemgetter(1))
        self.thinking: Table[Turn] = Table(_BYTES_PER_ENTRY, _LONG_TTL, attrgetter("sent_at"))  # by the same
        self.entries: Table[Entry] = Table(_BYTES_PER_ENTRY, _LONG_TTL, attrgetter("used_at"))
        self.overflowed_at: float | None = None  # when the bound last made it forget what a provider would still hold
        self._tables: list[Table[Any]] = [each for each in vars(self).values() if isinstance(each, Table)]
        self._now = self._aged_at = 0.0
        self._calls = 0

    @property
    def size(self) -> int:
        return sum([table.size for table in self._tables])

    def age(self, now: float) -> None:
        self._now = now = max(now, self._now)
        self._calls += 1
        if now - self._aged_at >= _AGEING_SECONDS:
            self._aged_at = now
            for table in self._tables:
                table.forget_unneeded(now)
        elif self._calls % _CALLS_BETWEEN_WEIGHINGS:
            return
        if (excess := self.size - self.most_bytes) > 0:
            self._forget_oldest(excess + _SPARE_SHARE * self.most_bytes)

    def _forget_oldest(self, size: float) -> None:
        tables = self._tables
        shards = [(table.oldest(shard), index, shard) for index, table in enumerate(tables) for shard in range(_SHARDS)]
        heapify(shards)
        while size > 0 and shards[0][0] < float("inf"):
            oldest, index, shard = shards[0]
            if self._now - oldest < _SHORTEST_TTL:
                self.overflowed_at = self._now
            size -= tables[index].forget_oldest(shard)
            heapreplace(shards, (tables[index].oldest(shard), index, shard))
