import gc
import json

import openai
import pytest
from pydantic import BaseModel

from tests.call_shapes import replies
from tests.call_shapes.clients import CHAT_CALL, RESPONSE_CALL, WITH_USAGE, openai_at, since
from tests.call_shapes.replies import CHAT, CHAT_STREAM, GPT, QUESTION, RESPONSE, RESPONSE_STREAM, TEXT
from tests.support.provider import sse

HAS_RESPONSES = since(openai, "1.66")
CLIENTS = pytest.mark.parametrize(("name", "label"), [("OpenAI", "openai"), ("AzureOpenAI", "azure.ai.openai")])
APIS = pytest.mark.parametrize(
    ("api", "call", "streaming", "answer", "stream"),
    [
        pytest.param(lambda client: client.chat.completions, CHAT_CALL, WITH_USAGE, CHAT, CHAT_STREAM, id="chat"),
        pytest.param(
            lambda client: client.responses,
            *(RESPONSE_CALL, {}, RESPONSE, RESPONSE_STREAM),
            id="responses",
            marks=HAS_RESPONSES,
        ),
    ],
)


class Word(BaseModel):
    word: str


def chat_helpers(client):
    """`parse` and `stream` began under `beta`."""
    return client.chat.completions if hasattr(client.chat.completions, "parse") else client.beta.chat.completions


@CLIENTS
@APIS
def test_a_plain_and_a_streamed_call_of_each_client(hits_once, name, label, api, call, streaming, answer, stream):
    def streamed(url):
        with api(openai_at(url, name)).create(**call, **streaming, stream=True) as events:
            return type(events), type(events.response), list(events)

    hits_once(lambda url: api(openai_at(url, name)).create(**call), answer, provider=label, model=GPT)
    assert hits_once(streamed, stream, provider=label, model=GPT)[0] is openai.Stream


@CLIENTS
@APIS
def test_a_plain_and_a_streamed_call_of_each_async_client(hits_once, name, label, api, call, streaming, answer, stream):
    async def plain(url):
        async with openai_at(url, "Async" + name) as client:
            return await api(client).create(**call)

    async def streamed(url):
        async with (
            openai_at(url, "Async" + name) as client,
            await api(client).create(**call, **streaming, stream=True) as events,
        ):
            return type(events), [event async for event in events]

    hits_once(plain, answer, provider=label, model=GPT)
    assert hits_once(streamed, stream, provider=label, model=GPT)[0] is openai.AsyncStream


@APIS
def test_raw_responses(hits_once, api, call, streaming, answer, stream):
    def raw_stream(url):
        response = api(openai_at(url)).with_raw_response.create(**call, **streaming, stream=True)
        assert not response.http_response.is_stream_consumed
        return type(response), response.headers["content-type"], list(response.parse())

    def unbuffered(url):
        with api(openai_at(url)).with_streaming_response.create(**call) as response:
            assert not response.http_response.is_stream_consumed
            return response.parse()

    async def lines(url):
        async with (
            openai_at(url, "AsyncOpenAI") as client,
            api(client).with_streaming_response.create(**call, **streaming, stream=True) as response,
        ):
            return [line async for line in response.iter_lines()]

    hits_once(lambda url: api(openai_at(url)).with_raw_response.create(**call).status_code, answer)
    hits_once(raw_stream, stream)
    hits_once(unbuffered, answer)
    hits_once(lines, stream)


def test_the_chat_helpers(hits_once):
    def stream(url):
        with chat_helpers(openai_at(url)).stream(**CHAT_CALL, **WITH_USAGE) as events:
            return type(events), events.get_final_completion().choices[0].message.content

    def parse(url):
        return chat_helpers(openai_at(url)).parse(**CHAT_CALL, response_format=Word).choices[0].message.parsed

    assert hits_once(stream, CHAT_STREAM)[1] == TEXT
    assert hits_once(parse, CHAT) == Word(word="café")


@HAS_RESPONSES
def test_the_responses_helpers(hits_once):
    async def stream(url):
        async with openai_at(url, "AsyncOpenAI") as client, client.responses.stream(**RESPONSE_CALL) as events:
            return type(events), (await events.get_final_response()).output_text

    def parse(url):
        return openai_at(url).responses.parse(**RESPONSE_CALL, text_format=Word).output_parsed

    assert hits_once(stream, RESPONSE_STREAM)[1] == TEXT
    assert hits_once(parse, RESPONSE) == Word(word="café")


def test_a_call_whose_result_fails_to_parse_was_still_billed(unchanged, watched):
    cut_short = CHAT | {"choices": [CHAT["choices"][0] | {"finish_reason": "length"}]}
    unchanged(
        lambda url: chat_helpers(openai_at(url)).parse(**CHAT_CALL, response_format=Word),
        cut_short,
        raises=openai.LengthFinishReasonError,
    )
    assert watched.outcomes() == {"hit": 1}


def test_a_chat_stream_that_did_not_ask_for_usage_gains_no_option_or_chunk(unchanged, watched, provider):
    def program(url):
        return [chunk.choices[0] for chunk in openai_at(url).chat.completions.create(**CHAT_CALL, stream=True)]

    unchanged(program, replies.CHAT_STREAM_WITHOUT_USAGE)
    assert b"stream_options" not in provider.requests[0][1]
    assert watched.outcomes() == {"unknown": 1}


def test_retries_of_a_call_with_a_generator_are_one_call(hits_once, provider):
    def program(url):
        return openai_at(url, max_retries=2).chat.completions.create(model=GPT, messages=(m for m in QUESTION))

    hits_once(program, replies.OVERLOADED, replies.OVERLOADED, CHAT)
    assert [json.loads(body)["messages"] for _, body in provider.requests] == [QUESTION] * 3


def test_a_failed_async_call_is_one_error(unchanged, watched):
    async def program(url):
        async with openai_at(url, "AsyncOpenAI", max_retries=2) as client:
            await client.chat.completions.create(**CHAT_CALL)

    unchanged(program, replies.OVERLOADED, raises=openai.InternalServerError)
    assert watched.outcomes(model=GPT) == {"error": 1}


def test_an_error_in_a_chat_stream(unchanged, watched):
    unchanged(
        lambda url: list(openai_at(url).chat.completions.create(**CHAT_CALL, stream=True)),
        replies.after(CHAT_STREAM, 1, *sse({"error": {"message": "upstream failed"}}).body),
        raises=openai.APIError,
    )
    gc.collect()  # an older SDK leaves the stream open
    assert watched.outcomes() == {"error": 1}


def test_other_endpoints_are_not_counted(unchanged, watched):
    answer = {"data": [{"embedding": [0.5], "index": 0}], "usage": {"prompt_tokens": 5}}
    unchanged(lambda url: openai_at(url).embeddings.create(model="embedder", input="word"), answer)
    assert watched.outcomes() == {}
