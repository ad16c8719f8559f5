"""A huge, slow or endless request is refused, and keeps no other out."""

import gzip
import resource
import socket
from contextlib import ExitStack

import grpc
import httpx2
import pytest
from msgspec import Raw

from prefixwatch._record.batch import NO_FINGERPRINT, SentCall
from prefixwatch._server.otlp.encodings import PROTOBUF
from prefixwatch._server.otlp.limits import MOST_ENTRIES, RefusalError
from tests.collect.support import JSON, InProcess, batch, call_span, encoded, export, logs, running

MIB, MANY = 2**20, 10_000_000
_MOST_GROWTH_MB = 200  # the body is unpacked up to 32


def nested(inner, *numbers):
    """As the field with the last number, of the field with the one before it, and so on."""
    for number in reversed(numbers):
        length, rest = bytearray(), len(inner)
        while rest > 127:
            length.append(rest & 127 | 128)
            rest >>= 7
        inner = bytes([number << 3 | 2, *length, rest]) + inner
    return inner


def empties(*numbers):
    return nested(nested(b"", numbers[-1]) * MANY, *numbers[:-1])


def json_empties(*names):
    return "".join(f'{{"{name}":[' for name in names).encode() + b"{}," * MANY + b"{}" + b"]}" * len(names)


BOMBS = {
    "resources": ("traces", PROTOBUF, lambda: empties(1)),
    "scopes": ("traces", PROTOBUF, lambda: empties(1, 2)),
    "spans": ("traces", PROTOBUF, lambda: empties(1, 2, 2)),
    "attributes": ("traces", PROTOBUF, lambda: empties(1, 2, 2, 9)),
    "attributes of many spans": ("traces", PROTOBUF, lambda: nested(nested(b"\x4a\0" * 10_000, 2) * 1000, 1, 2)),
    "attributes of a resource": ("logs", PROTOBUF, lambda: empties(1, 1, 1)),
    "events": ("traces", PROTOBUF, lambda: empties(1, 2, 2, 11)),
    "values in a list": ("logs", PROTOBUF, lambda: empties(1, 2, 2, 5, 5, 1)),
    "log records": ("logs", PROTOBUF, lambda: empties(1, 2, 2)),
    "calls": ("logs", PROTOBUF, lambda: encoded(logs(*[batch([SentCall(Raw(b"\0"), NO_FINGERPRINT)] * 500)] * 5000))),
    "JSON resources": ("logs", JSON, lambda: json_empties("resourceLogs")),
    "JSON spans": ("traces", JSON, lambda: json_empties("resourceSpans", "scopeSpans", "spans")),
    "JSON attributes": ("traces", JSON, lambda: json_empties("resourceSpans", "scopeSpans", "spans", "attributes")),
    "JSON log records": ("logs", JSON, lambda: json_empties("resourceLogs", "scopeLogs", "logRecords")),
}


@pytest.fixture(scope="module")
def collect(tmp_path_factory):
    with running(tmp_path_factory.mktemp("collect")) as started:
        before = started.peak_megabytes()
        yield started
        assert started.peak_megabytes() - before < _MOST_GROWTH_MB
        assert "Traceback" not in started.log.read_text()


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    with running(tmp_path_factory.mktemp("collect"), "[collect]\nmax_body_mb = 1") as started:
        yield started


def assert_serves_others(collect):
    before = collect.scrape().total("requests_total")
    collect.post(encoded(export(call_span()))).raise_for_status()
    collect.call(encoded(logs(batch())), "logs")
    assert collect.scrape().total("requests_total") == before + 2


@pytest.mark.long
@pytest.mark.parametrize("name", BOMBS)
def test_millions_of_empty_items_are_refused_at_a_stated_number(collect, name):
    signal, content_type, body = BOMBS[name]

    answer = collect.post(gzip.compress(body(), 1), content_type, "gzip", signal)

    assert answer.status_code == 413
    assert b"0,000 " in answer.content
    assert_serves_others(collect)


@pytest.mark.parametrize(
    ("body", "code", "words"),
    [
        (BOMBS["spans"][2], grpc.StatusCode.RESOURCE_EXHAUSTED, "50,000"),
        (lambda: bytes(300 * MIB), grpc.StatusCode.RESOURCE_EXHAUSTED, "max_body_mb"),
        (lambda: b"\x0a\xff\xff", grpc.StatusCode.INVALID_ARGUMENT, "not OTLP"),
    ],
)
def test_grpc_has_the_same_limits(collect, body, code, words):
    with pytest.raises(grpc.RpcError) as raised:
        collect.call(body(), compression=grpc.Compression.Gzip)

    assert raised.value.code() == code
    assert words in raised.value.details()
    assert_serves_others(collect)


def test_a_grpc_message_over_the_limit_is_not_held(small):
    before = small.peak_megabytes()
    with pytest.raises(grpc.RpcError) as raised:
        small.call(bytes(200 * MIB))

    assert raised.value.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
    assert small.peak_megabytes() - before < 50


@pytest.mark.parametrize("content_type", [PROTOBUF, JSON])
def test_the_limit_is_the_same_in_both_encodings(content_type):
    def spans(count):
        if content_type == JSON:
            return b'{"resourceSpans":[{"scopeSpans":[{"spans":[' + b",".join([b"{}"] * count) + b"]}]}]}"
        return nested(nested(b"", 2) * count, 1, 2)

    InProcess().take("traces", spans(MOST_ENTRIES - 2), content_type)
    with pytest.raises(RefusalError, match=f"{MOST_ENTRIES:,}"):
        InProcess().take("traces", spans(MOST_ENTRIES - 1), content_type)


def test_a_span_with_a_long_prompt_is_counted_and_one_nested_without_end_is_refused():
    assert InProcess().send(export(call_span({"gen_ai.input.messages": "x" * MIB}))).total("requests_total") == 1
    with pytest.raises(RefusalError, match="not OTLP"):
        InProcess().take("logs", nested(nested(bytes(100_000), 1), 1, 2, 2, 5, *[5, 1] * 2000))


def test_a_large_body_is_refused_before_it_is_sent(small):
    with small.upload(10**12, 0) as connection:
        assert connection.recv(12) == b"HTTP/1.1 413"


@pytest.mark.long
def test_an_endless_body_is_cut_off(small):
    with small.upload(10**15, 0) as connection, pytest.raises(ConnectionError):
        while True:
            connection.sendall(bytes(MIB))


def test_stalled_uploads_give_way_when_they_fill_the_memory(small):
    with ExitStack() as stalled:
        connections = [stalled.enter_context(small.upload(MIB, MIB - 1)) for _ in range(12)]
        for _ in range(40):
            stalled.enter_context(small.stalled_call())

        assert_serves_others(small)
        small.post(b"{}" + b" " * (MIB // 2), JSON).raise_for_status()
        assert connections[0].recv(12) == b"HTTP/1.1 503"


@pytest.mark.long
def test_idle_connections_give_way(small):
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with ExitStack() as idle:
        ports = [small.otlp_port] * 2100 + [small.grpc_port] * 100
        connections = [idle.enter_context(socket.create_connection(("127.0.0.1", port), timeout=10)) for port in ports]

        # The shared client's own connection is idle too, and may be closed just as it is used.
        assert_serves_others(small._replace(client=idle.enter_context(httpx2.Client(timeout=30, trust_env=False))))
        assert connections[0].recv(1) == b""
