"""Streams that are cut, left, cancelled, never read or read elsewhere. Each is recorded once."""

import asyncio
import gc
import threading
import time

import pytest

import prefixwatch
from tests.call_shapes import clients, replies
from tests.call_shapes.clients import anthropic_at
from tests.call_shapes.streams import ASYNC, EAGER, SYNC
from tests.support.provider import Answer


@pytest.mark.parametrize("streaming", SYNC)
def test_a_cut_connection_raises_as_before(unchanged, watched, streaming):
    def program(url):
        client = streaming.connect(url)
        list(streaming.open(client))

    unchanged(program, replies.after(streaming.answer, 1, None), raises=Exception)
    assert watched.outcomes() == {"hit" if streaming.early_outcome == "hit" else "error": 1}


@pytest.mark.parametrize("streaming", SYNC)
def test_a_stream_that_is_closed_early_counts_at_once(unchanged, watched, stall, streaming):
    held = []

    def program(url):
        client = streaming.connect(url)
        stream = streaming.open(client)
        held.extend([client, stream])
        first = next(iter(stream))
        stream.close()
        stream.close()
        return first

    unchanged(program, replies.after(streaming.answer, 1, stall))
    assert watched.outcomes() == {streaming.early_outcome: 1}
    held.clear()
    gc.collect()
    assert watched.outcomes() == {streaming.early_outcome: 1}


@pytest.mark.parametrize("streaming", SYNC)
def test_a_stream_left_by_break_counts_when_it_is_collected(unchanged, watched, stall, streaming):
    def program(url):
        client = streaming.connect(url)
        for event in streaming.open(client):
            return event
        return None

    unchanged(program, replies.after(streaming.answer, 1, stall))
    gc.collect()
    assert watched.outcomes() == {streaming.early_outcome: 1}


@pytest.mark.parametrize("streaming", EAGER)
def test_a_stream_that_is_never_read_is_unknown(unchanged, watched, streaming):
    unchanged(lambda url: type(streaming.open(streaming.connect(url))), streaming.answer)
    gc.collect()
    assert watched.outcomes() == {"unknown": 1}


@pytest.mark.parametrize("streaming", SYNC)
def test_a_stream_finished_in_another_thread_keeps_its_labels(hits_once, streaming):
    def program(url):
        client, events = streaming.connect(url), []
        with prefixwatch.scope(route="opener"):
            stream = streaming.open(client)
        reader = threading.Thread(target=prefixwatch.scope(route="reader")(lambda: events.extend(stream)))
        reader.start()
        reader.join()
        return events

    assert hits_once(program, streaming.answer, route="opener")


@pytest.mark.parametrize("streaming", ASYNC)
def test_a_stream_finished_in_another_task_keeps_its_tenant(unchanged, watched, streaming, caplog):
    @prefixwatch.scope(tenant="b")
    async def read(stream):
        return [event async for event in stream]

    async def program(url):
        client = streaming.connect(url)
        with prefixwatch.scope(tenant="a"):
            stream = await streaming.open(client)
        return await asyncio.create_task(read(stream))

    unchanged(program, streaming.answer, tenants={"pinned": ["a", "b"]})
    assert watched.outcomes() == watched.outcomes(tenant="a") == {"hit": 1}
    assert not [record for record in caplog.records if record.name.startswith(("opentelemetry", "prefixwatch"))]


@pytest.mark.parametrize("streaming", ASYNC)
def test_a_cancelled_stream_counts_at_once(unchanged, watched, stall, streaming):
    counted = []

    async def program(url):
        client = streaming.connect(url)
        events = aiter(await streaming.open(client))
        await anext(events)
        try:
            await asyncio.wait_for(anext(events), 0.01)
        finally:
            counted.append(watched.outcomes())

    unchanged(program, replies.after(streaming.answer, 1, stall), raises=TimeoutError)
    gc.collect()
    assert counted[-1] == watched.outcomes() == {streaming.early_outcome: 1}


@pytest.mark.parametrize("streaming", ASYNC)
def test_an_async_stream_left_by_break_counts_once_and_upsets_no_loop(unchanged, watched, stall, streaming):
    async def program(url):
        complaints = []
        asyncio.get_running_loop().set_exception_handler(lambda loop, context: complaints.append(context["message"]))
        client = streaming.connect(url)
        async for _ in await streaming.open(client):
            break
        for _ in range(3):
            gc.collect()
            await asyncio.sleep(0.01)
        return [message for message in complaints if not message.startswith("Unclosed")]

    unchanged(program, replies.after(streaming.answer, 1, stall))
    gc.collect()
    assert watched.outcomes() == {streaming.early_outcome: 1}


def test_a_call_cancelled_before_its_answer_is_one_error(unchanged, watched, stall, provider):
    async def program(url):
        async with anthropic_at(url, "AsyncAnthropic") as client:
            call = asyncio.create_task(client.messages.create(**clients.MESSAGE_CALL))
            while not provider.requests:
                await asyncio.sleep(0.005)
            call.cancel()
            await call

    unchanged(program, Answer([stall]), raises=asyncio.CancelledError)
    assert watched.outcomes() == {"error": 1}


@pytest.mark.parametrize("streaming", EAGER)
def test_closing_a_stream_closes_its_connection(provider, watched, streaming):
    sender = []
    endless = [lambda: sender.append(threading.current_thread()), *[lambda: time.sleep(0.01), b" "] * 10_000]
    provider.answer(replies.after(streaming.answer, 1, *endless))
    client = streaming.connect(provider.url)
    stream = streaming.open(client)
    next(iter(stream))
    stream.close()
    while not sender:
        time.sleep(0.005)
    sender[0].join(30)  # the server stops sending only when a write fails
    assert not sender[0].is_alive()
