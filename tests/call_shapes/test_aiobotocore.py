import asyncio
import json

import pytest
from botocore.exceptions import ClientError, EventStreamError

from tests.call_shapes import replies
from tests.call_shapes.clients import AWS_ACCOUNT, CONVERSE_CALL, INVOKE_CALL
from tests.call_shapes.replies import CONVERSE, CONVERSE_STREAM, INVOKE, INVOKE_STREAM, MESSAGE

session = pytest.importorskip("aiobotocore.session", reason="it cannot be installed beside the newest boto3")
SESSION = session.get_session()


def with_client(use):
    async def program(url):
        async with SESSION.create_client("bedrock-runtime", endpoint_url=url, **AWS_ACCOUNT) as client:
            return await use(client)

    return program


@with_client
async def converse(client):
    return await client.converse(**CONVERSE_CALL)


@with_client
async def converse_stream(client):
    events = (await client.converse_stream(**CONVERSE_CALL))["stream"]
    return type(events), [event async for event in events]


def test_converse(hits_once):
    hits_once(converse, CONVERSE, provider="aws.bedrock")
    hits_once(converse_stream, CONVERSE_STREAM, provider="aws.bedrock")


@pytest.mark.parametrize("answer", [INVOKE, MESSAGE], ids=["counts in headers", "counts in body"])
def test_invoke_model_leaves_its_body_to_the_caller(hits_once, answer):
    @with_client
    async def whole(client):
        body = (await client.invoke_model(**INVOKE_CALL))["body"]
        return type(body), json.loads(await body.read())

    @with_client
    async def in_chunks(client):
        body = (await client.invoke_model(**INVOKE_CALL))["body"]
        return json.loads(b"".join([chunk async for chunk in body.iter_chunks(7)]))

    assert hits_once(whole, answer)[1] == MESSAGE
    assert hits_once(in_chunks, answer) == MESSAGE


def test_invoke_model_with_a_response_stream(hits_once):
    @with_client
    async def program(client):
        return [event async for event in (await client.invoke_model_with_response_stream(**INVOKE_CALL))["body"]]

    hits_once(program, INVOKE_STREAM)


def test_failures_are_one_error_each(unchanged, watched):
    unchanged(converse, replies.REJECTED, raises=ClientError)
    assert watched.outcomes() == {"error": 1}
    unchanged(converse_stream, replies.after(CONVERSE_STREAM, 2, replies.THROTTLED_FRAME), raises=EventStreamError)
    assert watched.outcomes() == {"error": 1}


def test_a_stream_that_is_cancelled_or_closed_is_unknown(unchanged, watched, stall):
    @with_client
    async def cancelled(client):
        events = aiter((await client.converse_stream(**CONVERSE_CALL))["stream"])
        await anext(events)
        await asyncio.wait_for(anext(events), 0.01)

    @with_client
    async def closed(client):
        (await client.converse_stream(**CONVERSE_CALL))["stream"].close()

    unchanged(cancelled, replies.after(CONVERSE_STREAM, 1, stall), raises=TimeoutError)
    assert watched.outcomes() == {"unknown": 1}
    unchanged(closed, CONVERSE_STREAM)
    assert watched.outcomes() == {"unknown": 1}
