"""Each SDK's stream, in one form."""

from collections.abc import Callable
from typing import NamedTuple

import openai
import pytest

from tests.call_shapes import clients, replies
from tests.call_shapes.clients import anthropic_at, bedrock_at, gemini_at, openai_at
from tests.support.provider import Answer


class Streaming(NamedTuple):
    connect: Callable
    open: Callable
    answer: Answer
    early_outcome: str  # after its first event


def _messages(client):
    return client.messages.create(**clients.MESSAGE_CALL, stream=True)


def _chat(client):
    return client.chat.completions.create(**clients.CHAT_CALL, **clients.WITH_USAGE, stream=True)


def _responses(client):
    return client.responses.create(**clients.RESPONSE_CALL, stream=True)


def _params(**streams):
    marks = {"responses": clients.since(openai, "1.66")}
    return [pytest.param(stream, id=name, marks=marks.get(name, ())) for name, stream in streams.items()]


EAGER = _params(
    anthropic=Streaming(anthropic_at, _messages, replies.MESSAGE_STREAM, "hit"),
    anthropic_bedrock=Streaming(
        lambda url: anthropic_at(url, "AnthropicBedrock"), _messages, replies.INVOKE_STREAM, "hit"
    ),
    chat=Streaming(openai_at, _chat, replies.CHAT_STREAM, "unknown"),
    responses=Streaming(openai_at, _responses, replies.RESPONSE_STREAM, "unknown"),
    converse=Streaming(
        bedrock_at,
        lambda client: client.converse_stream(**clients.CONVERSE_CALL)["stream"],
        replies.CONVERSE_STREAM,
        "unknown",
    ),
    invoke=Streaming(
        bedrock_at,
        lambda client: client.invoke_model_with_response_stream(**clients.INVOKE_CALL)["body"],
        replies.INVOKE_STREAM,
        "hit",
    ),
)
SYNC = EAGER + _params(
    gemini=Streaming(
        gemini_at,
        lambda client: client.models.generate_content_stream(**clients.CONTENT_CALL),
        replies.CONTENT_STREAM,
        "unknown",
    )
)
ASYNC = _params(
    anthropic=Streaming(lambda url: anthropic_at(url, "AsyncAnthropic"), _messages, replies.MESSAGE_STREAM, "hit"),
    chat=Streaming(lambda url: openai_at(url, "AsyncOpenAI"), _chat, replies.CHAT_STREAM, "unknown"),
    gemini=Streaming(
        gemini_at,
        lambda client: client.aio.models.generate_content_stream(**clients.CONTENT_CALL),
        replies.CONTENT_STREAM,
        "unknown",
    ),
)
