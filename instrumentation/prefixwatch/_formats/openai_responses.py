"""OpenAI's Responses API."""

from msgspec import Raw, json

from prefixwatch._call import Request, Usage
from prefixwatch._formats.base import USAGE_OBJECT, Json, Reply, WireFormat, by_ttl, count, inclusive_usage, table, text
from prefixwatch._formats.openai_common import OpenAIBody
from prefixwatch._formats.prompt import ABSENT, Fields, is_given


class _Body(OpenAIBody):
    instructions: Raw = ABSENT
    input: str | list[Fields] | None = None
    text: Raw = ABSENT
    previous_response_id: Raw = ABSENT
    conversation: Raw = ABSENT
    prompt: Raw = ABSENT


_decode = json.Decoder(_Body).decode


def _parse_request(data: bytes) -> Request:
    body = _decode(data)
    items = body.input or []
    if isinstance(items, str):
        items = [{"role": Raw(b'"user"'), "content": Raw(json.encode(items))}]
    for item in items:
        if "output" in item:  # a tool's result, which may hold a marker
            item["content"] = item.pop("output")
    held = next(filter(is_given, (body.previous_response_id, body.conversation, body.prompt)), ABSENT)
    return body.request(items, body.text, body.instructions, held)


def _absorb(reply: Reply, event: Json) -> None:
    response = table(event.get("response")) or event
    reply.note(response.get("usage"), response.get("model"), service_tier=response.get("service_tier"))
    reason = table(response.get("prompt_cache_diagnostics")).get("reason")
    reply.provider_reason = text(reason) or reply.provider_reason


def _parse_usage(reply: Reply) -> Usage:
    details = table(reply.usage.get("input_tokens_details"))
    tiers = table(details.get("cache_write_tokens_details"))
    return inclusive_usage(
        count(reply.usage.get("input_tokens")),
        count(details.get("cached_tokens")),
        count(details.get("cache_write_tokens")),
        count(reply.usage.get("output_tokens")),
        by_ttl({"30m": tiers.get("ttl_30m_tokens"), "12h": tiers.get("ttl_12h_tokens")}),
    )


OPENAI_RESPONSES = WireFormat(_parse_request, _absorb, _parse_usage, USAGE_OBJECT, b'"delta"')
