"""Anthropic's Messages API, wherever it is served."""

from msgspec import Raw, Struct, json

from prefixwatch._call import ModelPass, Request, Usage
from prefixwatch._formats.base import USAGE_OBJECT, Json, Reply, WireFormat, by_ttl, count, exclusive_usage, table, text
from prefixwatch._formats.prompt import ABSENT, Fields, PromptBuilder
from prefixwatch._measurement import Tokens


class _Body(Struct):
    model: str | None = None
    max_tokens: int | None = None
    tools: list[Fields] | None = None
    system: Raw = ABSENT
    messages: list[Fields] | None = None
    cache_control: Raw = ABSENT
    thread: Fields | None = None
    thinking: Raw = ABSENT
    tool_choice: Raw = ABSENT
    output_config: Raw = ABSENT
    speed: Raw = ABSENT


_decode = json.Decoder(_Body).decode


def _parse_request(data: bytes) -> Request:
    body = _decode(data)
    prompt = PromptBuilder("cache_control")
    prompt.add_tools(body.tools)
    prompt.add_system(body.system)
    prompt.add_messages(body.messages)
    prompt.mark_end(body.cache_control)
    continued = body.thread and bytes(body.thread.get("type", ABSENT)) == b'"continue"'
    return prompt.request(
        body.model,
        (body.thinking, body.tool_choice, body.output_config, body.speed),
        continues=Raw(json.encode(body.thread)) if continued else ABSENT,
        warm_up=body.max_tokens == 0,
    )


def _absorb(reply: Reply, event: Json) -> None:
    message = table(event.get("message")) or event
    usage = table(message.get("usage"))
    if message is not event:
        reply.opening_usage = usage
    reply.note(usage, message.get("model"), speed=usage.get("speed"))
    reason = table(table(message.get("diagnostics")).get("cache_miss_reason"))
    reply.provider_reason = text(reason.get("type")) or reply.provider_reason


def _parse_usage(reply: Reply) -> Usage:
    iterations = reply.usage.get("iterations")
    if isinstance(iterations, list) and iterations:
        # The top-level counts leave out compaction, advisors and a model that declined.
        passes = tuple(_model_pass(table(iteration)) for iteration in iterations)
        own = [each.tokens for each in passes if not each.advisory]
        total = Tokens(*(sum(getattr(tokens, kind) for tokens in own) for kind in Tokens.__struct_fields__))
        if total.input:
            return Usage(passes, total, own[0], reports_cache=True)
    fields = reply.usage
    usage = exclusive_usage(*_counts(fields), writes_by_ttl(fields))
    opening = _model_pass(reply.opening_usage).tokens if reply.opening_usage else usage.first
    # Gateways that translate other providers open with zeros and give the real counts at the end.
    return Usage(usage.passes, usage.total, opening, usage.reports_cache) if opening.read or opening.write else usage


def _counts(usage: Json) -> tuple[int | None, int | None, int | None, int | None]:
    return (
        count(usage.get("input_tokens")),
        count(usage.get("cache_read_input_tokens")),
        count(usage.get("cache_creation_input_tokens")),
        count(usage.get("output_tokens")),
    )


def _model_pass(usage: Json) -> ModelPass:
    uncached, read, write, output = (tokens or 0 for tokens in _counts(usage))
    advisory = usage.get("type") == "advisor_message"
    return ModelPass(Tokens(read, write, uncached, output), writes_by_ttl(usage), text(usage.get("model")), advisory)


def writes_by_ttl(usage: Json, key: str = "cache_creation") -> dict[str, int]:
    tiers = table(usage.get(key))
    return by_ttl({"5m": tiers.get("ephemeral_5m_input_tokens"), "1h": tiers.get("ephemeral_1h_input_tokens")})


ANTHROPIC_MESSAGES = WireFormat(_parse_request, _absorb, _parse_usage, USAGE_OBJECT, b"content_block_delta")
