"""Real SDK clients, all aimed at a loopback server, and the arguments of one call for each."""

import json

import anthropic
import boto3
import botocore.config
import openai
import pytest
from google import genai
from packaging.version import Version

from tests.call_shapes.replies import BEDROCK_CLAUDE, CLAUDE, GEMINI, GPT, QUESTION, SYSTEM

MESSAGE_CALL = {"model": CLAUDE, "max_tokens": 16, "system": SYSTEM, "messages": QUESTION}
CHAT_CALL = {"model": GPT, "messages": QUESTION}
WITH_USAGE = {"stream_options": {"include_usage": True}}
RESPONSE_CALL = {"model": GPT, "input": "Which word?"}
CONTENT_CALL = {"model": GEMINI, "contents": "Which word?"}
CONVERSE_CALL = {
    "modelId": BEDROCK_CLAUDE,
    "system": [{"text": "Answer briefly."}, {"cachePoint": {"type": "default"}}],
    "messages": [{"role": "user", "content": [{"text": "Which word?"}]}],
}
INVOKE_CALL = {
    "modelId": BEDROCK_CLAUDE,
    "body": json.dumps({"anthropic_version": "bedrock-2023-05-31", "system": SYSTEM, "messages": QUESTION}),
}
AWS_ACCOUNT = {"region_name": "us-east-1", "aws_access_key_id": "dummy", "aws_secret_access_key": "dummy"}

_CREDENTIALS = {
    "Anthropic": {"api_key": "dummy"},
    "AnthropicBedrock": {"aws_access_key": "dummy", "aws_secret_key": "dummy", "aws_region": "us-east-1"},
    "AnthropicVertex": {"access_token": "dummy", "project_id": "project", "region": "us-east5"},
    "AnthropicFoundry": {"api_key": "dummy"},
}


def since(sdk, version):
    """For a shape that an older SDK does not have. It never skips with the newest."""
    return pytest.mark.skipif(Version(sdk.__version__) < Version(version), reason=f"new in {sdk.__name__} {version}")


def anthropic_at(url, name="Anthropic", **options):
    credentials = _CREDENTIALS[name.removeprefix("Async")]
    return getattr(anthropic, name)(base_url=url, **credentials, **{"max_retries": 0} | options)


def openai_at(url, name="OpenAI", **options):
    place = {"azure_endpoint": url, "api_version": "2025-04-01-preview"} if "Azure" in name else {"base_url": url}
    return getattr(openai, name)(api_key="dummy", **place, **{"max_retries": 0} | options)


def gemini_at(url, vertexai=False, **options):
    return genai.Client(vertexai=vertexai, api_key="dummy", http_options={"base_url": url, **options})


def bedrock_at(url, attempts=1, service="bedrock-runtime"):
    config = botocore.config.Config(retries={"total_max_attempts": attempts})
    return boto3.client(service, endpoint_url=url, config=config, **AWS_ACCOUNT)
