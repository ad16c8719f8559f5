import io
import json

import pytest
from botocore.eventstream import EventStream
from botocore.exceptions import ClientError, EventStreamError
from botocore.response import StreamingBody

from tests.call_shapes import replies
from tests.call_shapes.clients import CONVERSE_CALL, INVOKE_CALL, bedrock_at
from tests.call_shapes.replies import BEDROCK_CLAUDE, CONVERSE, CONVERSE_STREAM, INVOKE, INVOKE_STREAM, MESSAGE

LABELS = {"provider": "aws.bedrock", "model": BEDROCK_CLAUDE}


def test_converse(hits_once):
    def streamed(url):
        events = bedrock_at(url).converse_stream(**CONVERSE_CALL)["stream"]
        return type(events), list(events)

    hits_once(lambda url: bedrock_at(url).converse(**CONVERSE_CALL), CONVERSE, **LABELS)
    assert hits_once(streamed, CONVERSE_STREAM, **LABELS)[0] is EventStream


@pytest.mark.parametrize("answer", [INVOKE, MESSAGE], ids=["counts in headers", "counts in body"])
@pytest.mark.parametrize(
    "read",
    [
        pytest.param(lambda body: body.read(), id="read"),
        pytest.param(lambda body: b"".join(body.iter_chunks(7)), id="iter_chunks"),
        pytest.param(lambda body: b"".join(body), id="iteration"),
        pytest.param(lambda body: io.TextIOWrapper(body, "utf-8").read(), id="as a file"),
    ],
)
def test_invoke_model_leaves_its_body_to_the_caller(hits_once, answer, read):
    def program(url):
        body = bedrock_at(url).invoke_model(**INVOKE_CALL)["body"]
        return type(body), json.loads(read(body))

    assert hits_once(program, answer, **LABELS) == (StreamingBody, MESSAGE)


def test_invoke_model_with_a_response_stream(hits_once):
    hits_once(
        lambda url: list(bedrock_at(url).invoke_model_with_response_stream(**INVOKE_CALL)["body"]),
        INVOKE_STREAM,
        **LABELS,
    )


def test_a_request_body_that_is_a_file_is_sent_whole(hits_once, provider, tmp_path):
    def from_disk(url):
        with path.open("rb") as file:
            return bedrock_at(url).invoke_model(modelId=BEDROCK_CLAUDE, body=file)["body"].read()

    path = tmp_path / "body.json"
    path.write_text(INVOKE_CALL["body"])
    hits_once(from_disk, INVOKE)
    assert provider.requests[0][1] == path.read_bytes()


def test_a_stream_can_be_read_in_two_loops(hits_once):
    def program(url):
        events = bedrock_at(url).converse_stream(**CONVERSE_CALL)["stream"]
        return next(iter(events)), list(events)

    hits_once(program, CONVERSE_STREAM)


def test_retries_are_one_call(hits_once, provider, monkeypatch):
    monkeypatch.setattr("botocore.retryhandler.random.random", lambda: 0.001)
    hits_once(lambda url: bedrock_at(url, attempts=2).converse(**CONVERSE_CALL), replies.OVERLOADED, CONVERSE)
    assert len(provider.requests) == 2


def test_a_failed_call_is_one_error(unchanged, watched):
    unchanged(lambda url: bedrock_at(url).converse(**CONVERSE_CALL), replies.REJECTED, raises=ClientError)
    assert watched.outcomes(**LABELS) == {"error": 1}


def test_an_exception_in_a_stream_is_one_error(unchanged, watched):
    unchanged(
        lambda url: list(bedrock_at(url).converse_stream(**CONVERSE_CALL)["stream"]),
        replies.after(CONVERSE_STREAM, 2, replies.THROTTLED_FRAME),
        raises=EventStreamError,
    )
    assert watched.outcomes() == {"error": 1}


@pytest.mark.parametrize(
    "model",
    ["amazon.titan-embed-text-v2:0", "cohere.rerank-v3-5:0", "amazon.nova-canvas-v1:0", "stability.sd3-5-large"],
)
def test_models_that_take_no_prompt_are_not_counted(unchanged, watched, model):
    unchanged(lambda url: bedrock_at(url).invoke_model(modelId=model, body="{}")["body"].read(), INVOKE)
    assert watched.outcomes() == {}


def test_other_services_are_not_counted(unchanged, watched):
    unchanged(lambda url: bedrock_at(url, service="dynamodb").list_tables(), {"TableNames": []})
    assert watched.outcomes() == {}
