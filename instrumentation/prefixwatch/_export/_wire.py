"""How workers reach the `prefixwatch run` that started them."""

import os
from typing import Self

import msgspec

from prefixwatch._export._events import Event

OWNER_VARIABLE = "_PREFIXWATCH_OWNER"

_LENGTH_BYTES = 4
_encode = msgspec.msgpack.Encoder().encode


class Owner(msgspec.Struct, frozen=True):
    """A connection opens with `secret`, and carries frames from then on."""

    address: str
    secret: str
    makes_spans: bool
    description: str

    @classmethod
    def from_environment(cls) -> Self | None:
        text = os.environ.get(OWNER_VARIABLE)
        return msgspec.json.decode(text, type=cls) if text else None

    def as_environment(self) -> dict[str, str]:
        return {OWNER_VARIABLE: msgspec.json.encode(self).decode()}


def frame(event: Event) -> bytes:
    body = _encode(event)
    return len(body).to_bytes(_LENGTH_BYTES) + body


def take_frames(buffer: bytearray) -> list[bytearray]:
    """Removes the whole frames from the front of `buffer`, and returns their bodies."""
    bodies: list[bytearray] = []
    start = 0
    while True:
        body = start + _LENGTH_BYTES
        end = body + int.from_bytes(buffer[start:body])
        if end > len(buffer):
            del buffer[:start]
            return bodies
        bodies.append(buffer[body:end])
        start = end
