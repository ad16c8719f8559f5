import gc
import gzip
import inspect
import json

import anthropic
import pytest
from pydantic import BaseModel

import prefixwatch
from tests.call_shapes import replies
from tests.call_shapes.clients import MESSAGE_CALL, anthropic_at, since
from tests.call_shapes.replies import CLAUDE, INVOKE_STREAM, MESSAGE, MESSAGE_STREAM, QUESTION, SYSTEM, TEXT
from tests.support.provider import Answer, sse

CLOUDS = pytest.mark.parametrize(
    ("name", "label", "stream"),
    [
        pytest.param("Anthropic", "anthropic", MESSAGE_STREAM, id="direct"),
        pytest.param("AnthropicBedrock", "aws.bedrock", INVOKE_STREAM, id="bedrock"),
        pytest.param("AnthropicVertex", "gcp.vertex_ai", MESSAGE_STREAM, id="vertex"),
        pytest.param(
            "AnthropicFoundry", "azure.ai.inference", MESSAGE_STREAM, id="foundry", marks=since(anthropic, "0.74")
        ),
    ],
)


class Word(BaseModel):
    word: str


async def resolved(value):
    """Async raw responses became awaitable in 1.0."""
    return await value if inspect.isawaitable(value) else value


@CLOUDS
def test_a_plain_and_a_streamed_call_of_each_client(hits_once, name, label, stream):
    def streamed(url):
        with anthropic_at(url, name).messages.create(**MESSAGE_CALL, stream=True) as events:
            return type(events), type(events.response), events.response.status_code, list(events)

    hits_once(
        lambda url: anthropic_at(url, name).messages.create(**MESSAGE_CALL), MESSAGE, provider=label, model=CLAUDE
    )
    assert hits_once(streamed, stream, provider=label, model=CLAUDE)[0] is anthropic.Stream


@CLOUDS
def test_a_plain_and_a_streamed_call_of_each_async_client(hits_once, name, label, stream):
    async def plain(url):
        async with anthropic_at(url, "Async" + name) as client:
            return await client.messages.create(**MESSAGE_CALL)

    async def streamed(url):
        async with (
            anthropic_at(url, "Async" + name) as client,
            await client.messages.create(**MESSAGE_CALL, stream=True) as events,
        ):
            return type(events), [event async for event in events]

    hits_once(plain, MESSAGE, provider=label, model=CLAUDE)
    assert hits_once(streamed, stream, provider=label, model=CLAUDE)[0] is anthropic.AsyncStream


@pytest.mark.parametrize(
    "read",
    [
        pytest.param(lambda stream: list(stream.text_stream), id="text_stream"),
        pytest.param(lambda stream: stream.get_final_message(), id="get_final_message"),
        pytest.param(lambda stream: stream.get_final_text(), id="get_final_text"),
        pytest.param(lambda stream: stream.until_done(), id="until_done"),
        pytest.param(lambda stream: [event.type for event in stream], id="events"),
    ],
)
def test_the_stream_helper_however_it_is_read(hits_once, read):
    def program(url):
        with anthropic_at(url).messages.stream(**MESSAGE_CALL) as stream:
            return type(stream), read(stream)

    hits_once(program, MESSAGE_STREAM)


def test_the_async_stream_helper(hits_once):
    async def program(url):
        async with anthropic_at(url, "AsyncAnthropic") as client, client.messages.stream(**MESSAGE_CALL) as stream:
            return "".join([text async for text in stream.text_stream]), await stream.get_final_message()

    assert hits_once(program, MESSAGE_STREAM)[0] == TEXT


def test_beta(hits_once):
    hits_once(lambda url: anthropic_at(url).beta.messages.create(**MESSAGE_CALL, betas=["any"]), MESSAGE)
    hits_once(lambda url: list(anthropic_at(url).beta.messages.create(**MESSAGE_CALL, stream=True)), MESSAGE_STREAM)


@since(anthropic, "0.77")
def test_parse(hits_once):
    message = hits_once(lambda url: anthropic_at(url).messages.parse(**MESSAGE_CALL, output_format=Word), MESSAGE)
    assert message.parsed_output == Word(word="café")


@since(anthropic, "0.68")
def test_a_tool_runner_counts_each_turn(unchanged, watched):
    @anthropic.beta_tool
    def look_up() -> str:
        """Finds the word."""
        return "café"

    use = {"type": "tool_use", "id": "use_1", "name": "look_up", "input": {}}
    unchanged(
        lambda url: anthropic_at(url).beta.messages.tool_runner(**MESSAGE_CALL, tools=[look_up]).until_done(),
        MESSAGE | {"content": [use], "stop_reason": "tool_use"},
        MESSAGE,
    )
    assert watched.outcomes() == {"hit": 2}


def test_a_raw_response_counts_parsed_twice_or_never(hits_once):
    def raw(url):
        return anthropic_at(url).messages.with_raw_response.create(**MESSAGE_CALL)

    hits_once(lambda url: [(response := raw(url)).parse(), response.parse(), type(response)], MESSAGE)
    hits_once(lambda url: raw(url).status_code, MESSAGE)


@pytest.mark.parametrize("read", ["parse", "read", "json", "iter_lines", "iter_text", "iter_bytes"])
def test_a_streaming_response_is_not_read_early(hits_once, read):
    def program(url):
        with anthropic_at(url).messages.with_streaming_response.create(**MESSAGE_CALL) as response:
            assert response.headers["content-type"] and not response.http_response.is_stream_consumed
            result = getattr(response, read)()
            return list(result) if read.startswith("iter") else result

    hits_once(program, MESSAGE)


def test_a_raw_stream_gives_its_headers_before_it_is_read(hits_once):
    def program(url):
        response = anthropic_at(url).messages.with_raw_response.create(**MESSAGE_CALL, stream=True)
        assert not response.http_response.is_stream_consumed
        return response.headers["content-type"], list(response.parse())

    hits_once(program, MESSAGE_STREAM)


def test_async_raw_responses(hits_once):
    async def raw(url):
        async with anthropic_at(url, "AsyncAnthropic") as client:
            return await resolved((await client.messages.with_raw_response.create(**MESSAGE_CALL)).parse())

    async def lines(url):
        async with (
            anthropic_at(url, "AsyncAnthropic") as client,
            client.messages.with_streaming_response.create(**MESSAGE_CALL, stream=True) as response,
        ):
            return [line async for line in response.iter_lines()]

    hits_once(raw, MESSAGE)
    hits_once(lines, MESSAGE_STREAM)


@pytest.mark.parametrize("encoding", ["identity", "gzip"])
def test_a_stream_that_is_passed_on_undecoded(hits_once, encoding):
    def program(url):
        events = anthropic_at(url).messages.create(**MESSAGE_CALL, stream=True)
        return b"".join(events.response.iter_raw() if encoding == "identity" else events.response.iter_bytes())

    body = b"".join(MESSAGE_STREAM.body)
    sent = gzip.compress(body) if encoding == "gzip" else body
    assert hits_once(program, Answer(sent, 200, "text/event-stream", {"content-encoding": encoding})) == body


def test_an_async_stream_that_is_passed_on_undecoded(hits_once):
    async def program(url):
        async with anthropic_at(url, "AsyncAnthropic") as client:
            events = await client.messages.create(**MESSAGE_CALL, stream=True)
            return b"".join([chunk async for chunk in events.response.aiter_raw()])

    hits_once(program, MESSAGE_STREAM)


def test_retries_are_one_call(hits_once, provider):
    def program(url):
        return anthropic_at(url, max_retries=2).messages.create(**MESSAGE_CALL)

    hits_once(program, replies.OVERLOADED, replies.OVERLOADED, MESSAGE)
    assert len(provider.requests) == 3


@pytest.mark.parametrize(
    ("answer", "error"),
    [
        (replies.OVERLOADED, anthropic.APIStatusError),
        (replies.REJECTED, anthropic.BadRequestError),
        (Answer([b"{", None]), anthropic.APIConnectionError),
    ],
)
def test_a_failed_call_is_one_error(unchanged, watched, answer, error):
    retries = 2 if answer is replies.OVERLOADED else 0
    unchanged(lambda url: anthropic_at(url, max_retries=retries).messages.create(**MESSAGE_CALL), answer, raises=error)
    assert watched.outcomes(model=CLAUDE) == {"error": 1}


@pytest.mark.parametrize(("chunks", "outcome"), [(0, "error"), (2, "hit")])
def test_an_error_event_in_a_stream(unchanged, watched, chunks, outcome):
    failure = sse({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}})
    unchanged(
        lambda url: list(anthropic_at(url).messages.create(**MESSAGE_CALL, stream=True)),
        replies.after(MESSAGE_STREAM, chunks, *failure.body),
        raises=anthropic.APIStatusError,
    )
    gc.collect()  # an older SDK leaves the stream open
    assert watched.outcomes() == {outcome: 1}


def test_generator_arguments_are_sent_whole_and_their_marker_is_seen(unchanged, watched, provider):
    tools = [{"name": "look_up", "input_schema": {"type": "object"}}]

    def program(url):
        messages = (message | {"content": (block for block in SYSTEM)} for message in QUESTION)
        return anthropic_at(url).messages.create(model=CLAUDE, max_tokens=16, tools=iter(tools), messages=messages)

    unchanged(program, MESSAGE | {"usage": {"input_tokens": 9, "cache_read_input_tokens": 0, "output_tokens": 1}})
    sent = json.loads(provider.requests[0][1])
    assert (sent["tools"], sent["messages"][0]["content"]) == (tools, SYSTEM)
    assert watched.outcomes() == {"miss_nocache": 1}


def test_other_endpoints_are_not_counted(unchanged, watched):
    unchanged(lambda url: anthropic_at(url).beta.messages.count_tokens(model=CLAUDE, messages=QUESTION), MESSAGE)
    unchanged(lambda url: anthropic_at(url).beta.messages.batches.create(requests=[]).id, MESSAGE)
    assert watched.outcomes() == {}


@since(anthropic, "1.0")
@pytest.mark.parametrize(("name", "stream"), [("Anthropic", MESSAGE_STREAM), ("AnthropicBedrock", INVOKE_STREAM)])
def test_middleware_that_sees_a_retry(hits_once, name, stream):
    def program(url):
        client = anthropic_at(url, name, max_retries=1, middleware=[lambda request, call_next: call_next(request)])
        return list(client.messages.create(**MESSAGE_CALL, stream=True))

    hits_once(program, replies.OVERLOADED, stream)


@since(anthropic, "1.0")
def test_a_fallback_sent_in_mid_stream_is_a_second_request_with_the_same_labels(unchanged, watched, provider):
    def program(url):
        client = anthropic_at(url, middleware=[anthropic.BetaRefusalFallbackMiddleware([{"model": "claude-opus-4-8"}])])
        with prefixwatch.scope(route="opener"), anthropic.BetaFallbackState():
            events = client.beta.messages.create(**MESSAGE_CALL, stream=True)
        return [event.type for event in events]

    start, *_, refusal, stop = replies.message_events("refusal")
    refusal["delta"]["stop_details"] = {"type": "refusal", "fallback_credit_token": "credit"}
    unchanged(program, sse(start, refusal, stop), MESSAGE_STREAM)
    assert len(provider.requests) == 2
    assert watched.outcomes(route="opener", model=CLAUDE) == {"hit": 1}
    assert watched.outcomes(route="opener", model="claude-opus-4-8") == {"hit": 1}
