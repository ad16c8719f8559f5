"""Follows which of a prompt's prefixes the provider should be holding, and since when."""

from collections.abc import Iterator
from typing import NamedTuple

from xxhash import xxh3_64_intdigest, xxh32_intdigest

from prefixwatch._call import Call
from prefixwatch._diagnosis.fingerprint import Fingerprint, Point
from prefixwatch._diagnosis.memory import Entries, Entry
from prefixwatch._models import CacheBehaviour
from prefixwatch._names import Gap

_NOT_STORED = xxh3_64_intdigest(b"not stored")


class Match(NamedTuple):
    point: Point
    entry: Entry


class StoredPrefixes:
    """One call's view of the entries.

    Each is kept twice: under its content, with the latest model and settings, and under all three together.
    Prefixes that the provider did not store are followed apart, only to tell how much of that traffic repeats.
    """

    def __init__(self, entries: Entries, call: Call, fingerprint: Fingerprint, *, stored: bool) -> None:
        self._entries = entries
        self._call = call
        self._fingerprint = fingerprint
        model, settings = call.model.encode(), fingerprint.prompt.settings
        self.model, self.settings = xxh32_intdigest(model), xxh32_intdigest(settings)
        self._any_variant = 0 if stored else _NOT_STORED
        self._this_variant = self._any_variant + xxh3_64_intdigest(model + settings)

    def matches(self, inner_points: list[Point], whole_parts: int, short_ttl: float) -> list[Match]:
        """From the longest prefix down to the first that even the short TTL would have kept."""
        found = []
        for point in self._candidates(inner_points, whole_parts):
            if latest := self._entries.get(point.key + self._any_variant):
                entry = latest if self.is_own(latest) else self._entries.get(point.key + self._this_variant) or latest
                found.append(Match(point, entry))
                if self.is_own(entry) and self._call.started - entry.used_at <= short_ttl:
                    break
        return found

    def is_own(self, entry: Entry) -> bool:
        return entry.model == self.model and entry.settings == self.settings

    def use(self, point: Point, tokens: int, ttl: float, *, was_read: bool) -> None:
        call = self._call
        readable_at, used_at = call.started if was_read else call.answered, call.started
        earlier = self._entries.get(point.key + self._this_variant)
        if earlier and call.started - earlier.used_at <= earlier.ttl:
            readable_at, used_at = min(readable_at, earlier.readable_at), max(used_at, earlier.used_at)
        entry = Entry(self.model, self.settings, tokens, ttl, readable_at, used_at)
        self._entries.put(point.key + self._any_variant, entry)
        self._entries.put(point.key + self._this_variant, entry)

    def repeated_tokens(self, matches: list[Match], read: int, behaviour: CacheBehaviour) -> dict[Gap, int]:
        """What the provider read was repeated, even if it was another process that sent it before."""
        reach = dict.fromkeys(Gap, 0)
        reach[Gap.LONG_TTL if self._call.request.long_ttl else Gap.SHORT_TTL] = read
        for _, entry in matches:
            if self.is_own(entry):
                idle = self._call.started - entry.used_at
                gap = Gap.LONG_TTL if idle <= (behaviour.long_ttl_seconds or 0) else Gap.NO_TTL
                gap = Gap.SHORT_TTL if idle <= behaviour.ttl_seconds else gap
                reach[gap] = max(reach[gap], entry.tokens)
        repeated, counted = {}, 0
        for gap, tokens in reach.items():
            if tokens > counted:
                repeated[gap], counted = tokens - counted, tokens
        return repeated

    def _candidates(self, inner_points: list[Point], whole_parts: int) -> Iterator[Point]:
        inner = sorted(inner_points)
        for parts in range(whole_parts, -1, -1):
            while inner and inner[-1].parts >= parts:
                yield inner.pop()
            if parts:
                yield self._fingerprint.after(parts)
