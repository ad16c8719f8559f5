"""Cuts a response's bytes, however they arrive, into the JSON documents that it carries."""

import base64
import re
from collections.abc import Callable
from typing import Protocol

Deliver = Callable[[bytes], None]

_SSE_DATA = re.compile(rb"^data:(.*)$", re.MULTILINE)
_AWS_PAYLOAD = re.compile(rb'"bytes"\s*:\s*"([^"]*)"')
_AWS_PRELUDE, _AWS_CHECKSUM = 12, 4


class Framing(Protocol):
    def feed(self, chunk: bytes) -> None: ...

    def close(self) -> None: ...


class WholeBody:
    def __init__(self, deliver: Deliver) -> None:
        self._deliver = deliver
        self._chunks: list[bytes] = []

    def feed(self, chunk: bytes) -> None:
        self._chunks.append(chunk)

    def close(self) -> None:
        self._deliver(b"".join(self._chunks))


class ServerSentEvents:
    """Delivers the events that hold `wanted`, and the last one, which tells of a failure. The rest are only scanned."""

    def __init__(self, deliver: Deliver, wanted: re.Pattern[bytes]) -> None:
        self._deliver = deliver
        self._search = wanted.search
        self._unfinished = bytearray()
        self._latest = b""

    def feed(self, chunk: bytes) -> None:
        if b"\r" in chunk:
            chunk = chunk.replace(b"\r", b"")
        if self._unfinished or not chunk.endswith(b"\n\n"):
            searched = max(len(self._unfinished) - 1, 0)
            self._unfinished += chunk
            end = self._unfinished.rfind(b"\n\n", searched)
            if end < 0:
                return
            chunk = bytes(self._unfinished[: end + 2])
            del self._unfinished[: end + 2]
        self._latest = chunk
        end = 0
        while found := self._search(chunk, end):
            start = chunk.rfind(b"\n\n", end, found.start()) + 1 or end
            end = chunk.find(b"\n\n", found.start())
            self._deliver_event(chunk[start:end])

    def close(self) -> None:
        for event in (self._latest + self._unfinished).rstrip().rsplit(b"\n\n", 2)[-2:]:
            if self._unfinished or not self._search(event):
                self._deliver_event(event)

    def _deliver_event(self, event: bytes) -> None:
        self._deliver(b"\n".join(_SSE_DATA.findall(event)))


def unwrap_aws_chunk(payload: bytes) -> bytes:
    encoded = _AWS_PAYLOAD.search(payload)
    return base64.b64decode(encoded[1]) if encoded else payload


class AwsEventStream:
    """Binary frames, each with a model's event in base64."""

    def __init__(self, deliver: Deliver) -> None:
        self._deliver = deliver
        self._buffer = bytearray()

    def feed(self, chunk: bytes) -> None:
        buffer = self._buffer
        buffer += chunk
        while len(buffer) >= (length := max(int.from_bytes(buffer[:4]), _AWS_PRELUDE + _AWS_CHECKSUM)):
            start = _AWS_PRELUDE + int.from_bytes(buffer[4:8])
            headers, payload = buffer[_AWS_PRELUDE:start], bytes(buffer[start : length - _AWS_CHECKSUM])
            del buffer[:length]
            if b":exception-type" in headers or b":error-code" in headers:
                self._deliver(b'{"type": "error"}')
            else:
                self._deliver(unwrap_aws_chunk(payload))

    def close(self) -> None:
        self._buffer.clear()
