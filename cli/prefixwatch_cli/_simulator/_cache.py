"""Which prefixes are stored, and what a prompt reads and writes."""

from dataclasses import dataclass
from typing import NamedTuple

from prefixwatch_cli._simulator._prompt import Prompt

_SWEEP_EVERY = 1000  # requests


class Usage(NamedTuple):
    """Disjoint token counts. `write` is at the short TTL."""

    read: int = 0
    write: int = 0
    long_write: int = 0
    uncached: int = 0
    output: int = 0

    @property
    def input(self) -> int:
        return self.read + self.write + self.long_write + self.uncached

    def plus(self, other: "Usage") -> "Usage":
        return Usage(*(mine + theirs for mine, theirs in zip(self, other, strict=True)))


@dataclass
class _Entry:
    readable_at: float
    used_at: float
    seconds: float

    def is_alive(self, now: float) -> bool:
        return now < self.used_at + self.seconds


class Cache:
    def __init__(self) -> None:
        self._entries: dict[bytes, _Entry] = {}
        self._requests = 0

    def look_up(self, prompt: Prompt, now: float) -> Usage:
        """What the prompt is billed. It changes nothing."""
        found = [prompt.prefixes[at] for at in prompt.lookups if self._is_readable(prompt.prefixes[at].digest, now)]
        read = max((prefix.tokens for prefix in found), default=0)
        if not prompt.reports_writes:
            return Usage(read=read, uncached=prompt.tokens - read)
        ends = {
            prompt.prefixes[at].tokens: lifetime
            for at, lifetime in prompt.stores.items()
            if prompt.prefixes[at].tokens >= prompt.minimum_tokens
        }
        long_end = max([read, *(end for end, lifetime in ends.items() if lifetime.is_long)])
        end = max([read, *ends])
        return Usage(read=read, write=end - long_end, long_write=long_end - read, uncached=prompt.tokens - end)

    def store(self, prompt: Prompt, read: int, now: float, readable_at: float) -> None:
        """Renews all within the `read` tokens, and writes the prompt's own entries."""
        for at, prefix in enumerate(prompt.prefixes):
            entry = self._entries.get(prefix.digest)
            lifetime = prompt.stores.get(at)
            if entry and entry.is_alive(now):
                if lifetime or prefix.tokens <= read:
                    entry.used_at = now
                if lifetime and prefix.tokens > read:
                    entry.seconds = max(entry.seconds, lifetime.seconds)
                    entry.readable_at = min(entry.readable_at, readable_at)
            elif lifetime and prefix.tokens >= prompt.minimum_tokens:
                self._entries[prefix.digest] = _Entry(readable_at, now, lifetime.seconds)
        self._requests += 1
        if self._requests % _SWEEP_EVERY == 0:
            self._entries = {digest: entry for digest, entry in self._entries.items() if entry.is_alive(now)}

    def _is_readable(self, digest: bytes, now: float) -> bool:
        entry = self._entries.get(digest)
        return entry is not None and entry.readable_at <= now and entry.is_alive(now)
