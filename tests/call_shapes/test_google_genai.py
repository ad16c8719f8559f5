import asyncio

import pytest
from google import genai

import prefixwatch
from tests.call_shapes import replies
from tests.call_shapes.clients import CONTENT_CALL, gemini_at, since
from tests.call_shapes.replies import CONTENT, CONTENT_STREAM, GEMINI, TEXT
from tests.support.provider import sse

CLIENTS = pytest.mark.parametrize(("vertexai", "label"), [(False, "gcp.gemini"), (True, "gcp.vertex_ai")])


def with_client(use, **options):
    """The client closes its connections when it is collected, so it is held until the program ends."""

    def program(url):
        client = gemini_at(url, **options)
        result = use(client)
        return asyncio.run(result) if asyncio.iscoroutine(result) else result

    return program


def plain(client):
    return client.models.generate_content(**CONTENT_CALL)


def streamed(client):
    chunks = client.models.generate_content_stream(**CONTENT_CALL)
    return type(chunks), list(chunks)


async def async_plain(client):
    return await client.aio.models.generate_content(**CONTENT_CALL)


async def async_streamed(client):
    chunks = await client.aio.models.generate_content_stream(**CONTENT_CALL)
    return type(chunks), [chunk async for chunk in chunks]


SHAPES = pytest.mark.parametrize(
    ("use", "answer"),
    [(plain, CONTENT), (streamed, CONTENT_STREAM), (async_plain, CONTENT), (async_streamed, CONTENT_STREAM)],
)


@CLIENTS
@SHAPES
def test_each_shape_of_each_client(hits_once, vertexai, label, use, answer):
    hits_once(with_client(use, vertexai=vertexai), answer, provider=label, model=GEMINI)


@SHAPES
def test_a_failed_call_is_one_error(unchanged, watched, use, answer):
    unchanged(with_client(use), replies.REJECTED, raises=genai.errors.ClientError)
    assert watched.outcomes(model=GEMINI) == {"error": 1}


def test_a_chat_counts_each_turn(unchanged, watched):
    def talk(client):
        chat = client.chats.create(model=GEMINI)
        return chat.send_message("One").text, "".join(chunk.text for chunk in chat.send_message_stream("Two"))

    assert unchanged(with_client(talk), CONTENT, CONTENT_STREAM) == (TEXT, TEXT)
    assert watched.outcomes() == {"hit": 2}


def test_automatic_function_calling_counts_each_turn(unchanged, watched):
    def look_up() -> str:
        """Finds the word."""
        return "café"

    def talk(client):
        return client.chats.create(model=GEMINI, config={"tools": [look_up]}).send_message("Which word?").text

    asks = {"content": {"role": "model", "parts": [{"functionCall": {"name": "look_up", "args": {}}}]}}
    assert unchanged(with_client(talk), CONTENT | {"candidates": [asks]}, CONTENT) == TEXT
    assert watched.outcomes() == {"hit": 2}


@since(genai, "1.21")
def test_retries_are_one_call(hits_once, provider):
    retries = {"attempts": 2, "initial_delay": 0.001, "max_delay": 0.001}
    hits_once(with_client(plain, retry_options=retries), replies.OVERLOADED, CONTENT)
    assert len(provider.requests) == 2


@since(genai, "2.0")
def test_an_error_in_a_stream(unchanged, watched):
    failing = replies.after(CONTENT_STREAM, 1, *sse(replies.OVERLOADED.body).body)
    unchanged(with_client(streamed), failing, raises=genai.errors.ServerError)
    assert watched.outcomes() == {"error": 1}


def test_a_stream_that_is_never_read_sends_nothing(unchanged, watched, provider):
    unchanged(with_client(lambda client: client.models.generate_content_stream(**CONTENT_CALL).close()), CONTENT_STREAM)
    assert (provider.requests, watched.outcomes()) == ([], {})


@pytest.mark.parametrize(
    "open_stream",
    [
        pytest.param(lambda client: client.models.generate_content_stream(**CONTENT_CALL), id="models"),
        pytest.param(lambda client: client.chats.create(model=GEMINI).send_message_stream("One"), id="chats"),
    ],
)
def test_a_stream_has_the_labels_of_where_it_was_opened_though_it_is_sent_later(hits_once, open_stream):
    def read_elsewhere(client):
        with prefixwatch.scope(route="opener"):
            chunks = open_stream(client)
        with prefixwatch.scope(route="reader"):
            return type(chunks), list(chunks)

    async def read_elsewhere_async(client):
        with prefixwatch.scope(route="opener"):
            chunks = await open_stream(client.aio)
        with prefixwatch.scope(route="reader"):
            return type(chunks), [chunk async for chunk in chunks]

    hits_once(with_client(read_elsewhere), CONTENT_STREAM, route="opener")
    hits_once(with_client(read_elsewhere_async), CONTENT_STREAM, route="opener")


def test_scoped_streams_left_open_do_not_upset_the_loops_shutdown(unchanged):
    held, complaints = [], []

    async def leave_open(client):
        asyncio.get_running_loop().set_exception_handler(lambda loop, context: complaints.append(context))
        for _ in range(10):  # the loop closes generators in no fixed order
            with prefixwatch.scope(route="opener"):
                held.append(await client.aio.models.generate_content_stream(**CONTENT_CALL))
            await anext(held[-1])

    unchanged(with_client(leave_open), CONTENT_STREAM)
    assert not [context for context in complaints if "GeneratorExit" in str(context.get("exception"))]


def test_other_endpoints_are_not_counted(unchanged, watched):
    unchanged(with_client(lambda client: client.models.count_tokens(**CONTENT_CALL)), {"totalTokens": 3})
    assert watched.outcomes() == {}
