"""A request as the cache sees it, whichever API it came through."""

import hashlib
import json
from dataclasses import dataclass, field
from typing import Any, NamedTuple

CHARACTERS_PER_TOKEN = 4

Json = dict[str, Any]


class Prefix(NamedTuple):
    digest: bytes
    tokens: int


class Lifetime(NamedTuple):
    seconds: float
    is_long: bool = False


@dataclass
class Prompt:
    """A position is an index into `prefixes`, which has one item for each block."""

    minimum_tokens: int
    prefixes: list[Prefix] = field(default_factory=list)
    stores: dict[int, Lifetime] = field(default_factory=dict)
    lookups: set[int] = field(default_factory=set)
    reports_writes: bool = True
    _characters: int = 0
    _hash: "hashlib._Hash" = field(default_factory=hashlib.sha256)

    @property
    def tokens(self) -> int:
        return self.prefixes[-1].tokens if self.prefixes else 0

    @property
    def end(self) -> int:
        return len(self.prefixes) - 1

    def depend_on(self, *settings: object) -> None:
        """Makes all later blocks depend on values that cost no tokens."""
        self._hash.update(json.dumps(settings, sort_keys=True).encode())

    def append(self, text: str, *, characters: int | None = None) -> None:
        self._hash.update(text.encode(errors="surrogatepass") + b"\xff")
        self._characters += len(text) if characters is None else characters
        self.prefixes.append(Prefix(self._hash.digest(), -(-self._characters // CHARACTERS_PER_TOKEN)))


def blocks_of(content: str | list[Json] | None) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def render(block: Json, marker_key: str) -> str:
    """The text that the model would see."""
    if block.get("type") in ("text", "input_text", "output_text"):
        return str(block["text"])
    return json.dumps({key: value for key, value in block.items() if key != marker_key}, ensure_ascii=False)
