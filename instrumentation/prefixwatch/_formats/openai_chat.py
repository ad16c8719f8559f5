"""OpenAI's Chat Completions API, and the servers and gateways that copy it."""

from msgspec import Raw, json

from prefixwatch._call import Request, Usage
from prefixwatch._formats.anthropic_messages import writes_by_ttl
from prefixwatch._formats.base import USAGE_OBJECT, Json, Reply, WireFormat, count, inclusive_usage, table
from prefixwatch._formats.openai_common import OpenAIBody
from prefixwatch._formats.prompt import ABSENT, Fields


class _Body(OpenAIBody):
    messages: list[Fields] | None = None
    response_format: Raw = ABSENT
    reasoning_effort: Raw = ABSENT
    verbosity: Raw = ABSENT
    thinking: Raw = ABSENT


_decode = json.Decoder(_Body).decode


def _parse_request(data: bytes) -> Request:
    body = _decode(data)
    settings = (body.response_format, body.reasoning_effort, body.verbosity, body.thinking)
    return body.request(body.messages or [], settings)


def _absorb(reply: Reply, event: Json) -> None:
    usage = event.get("usage") or table(event.get("x_groq")).get("usage")
    reply.note(usage, event.get("model"), service_tier=event.get("service_tier"))


def _parse_usage(reply: Reply) -> Usage:
    usage = reply.usage
    details = table(usage.get("prompt_tokens_details"))
    whole = count(usage.get("prompt_tokens"))
    read = count(
        details.get("cached_tokens"),
        usage.get("prompt_cache_hit_tokens"),  # DeepSeek
        usage.get("cache_read_input_tokens"),  # LiteLLM, whose prompt_tokens includes it all the same
        usage.get("num_cached_tokens"),  # Mistral
        usage.get("cached_tokens"),
    )
    write = count(
        details.get("cache_write_tokens"),
        details.get("cache_creation_tokens"),
        details.get("created_cache_tokens"),  # vLLM
        usage.get("cache_creation_input_tokens"),
    )
    output = count(usage.get("completion_tokens")) or 0
    reasoning = count(table(usage.get("completion_tokens_details")).get("reasoning_tokens")) or 0
    if usage.get("total_tokens") == (whole or 0) + output + reasoning:
        output += reasoning  # xAI counts it apart
    return inclusive_usage(whole, read, write, output, writes_by_ttl(details, "cache_creation_token_details"))


OPENAI_CHAT = WireFormat(_parse_request, _absorb, _parse_usage, USAGE_OBJECT, b'"delta"')
