"""One call, a hit on the same tokens, as each provider answers it."""

import base64
import json
import struct
from zlib import crc32

from tests.support.provider import Answer, sse

QUESTION = [{"role": "user", "content": "Which word?"}]
SYSTEM = [{"type": "text", "text": "Answer briefly.", "cache_control": {"type": "ephemeral"}}]
TEXT = '{"word": "café"}'  # JSON, so that `parse` can read it
PARTS = (TEXT[:9], TEXT[9:])
TOKENS = {"read": 9000, "uncached": 5, "output": 7}
CLAUDE, GPT, GEMINI = "claude-sonnet-4-5", "gpt-5.6", "gemini-2.5-flash"
BEDROCK_CLAUDE = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"

OVERLOADED = Answer({"error": {"code": 503, "message": "overloaded"}}, 503, headers={"retry-after-ms": "1"})
REJECTED = Answer({"error": {"code": 400, "message": "no", "type": "invalid_request_error"}, "message": "no"}, 400)

_CLAUDE_USAGE = {"input_tokens": 5, "cache_read_input_tokens": 9000, "cache_creation_input_tokens": 0}
MESSAGE = {
    "id": "msg_1",
    "type": "message",
    "role": "assistant",
    "model": CLAUDE,
    "content": [{"type": "text", "text": TEXT}],
    "stop_reason": "end_turn",
    "usage": _CLAUDE_USAGE | {"output_tokens": 7},
}


def message_events(stop_reason="end_turn"):
    opening = MESSAGE | {"content": [], "stop_reason": None, "usage": _CLAUDE_USAGE | {"output_tokens": 1}}
    return [
        {"type": "message_start", "message": opening},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        *({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": p}} for p in PARTS),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": {"output_tokens": 7}},
        {"type": "message_stop"},
    ]


MESSAGE_STREAM = sse(*message_events())

_CHAT = {"id": "chat_1", "created": 1, "model": GPT}
_CHAT_USAGE = {
    "prompt_tokens": 9005,
    "completion_tokens": 7,
    "total_tokens": 9012,
    "prompt_tokens_details": {"cached_tokens": 9000},
}
CHAT = _CHAT | {
    "object": "chat.completion",
    "choices": [{"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": TEXT}}],
    "usage": _CHAT_USAGE,
}
_CHUNK = _CHAT | {"object": "chat.completion.chunk"}
_CHUNKS = [
    _CHUNK | {"choices": [{"index": 0, "delta": {"role": "assistant", "content": PARTS[0]}}], "usage": None},
    _CHUNK | {"choices": [{"index": 0, "delta": {"content": PARTS[1]}}], "usage": None},
    _CHUNK | {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}], "usage": None},
]
CHAT_STREAM = sse(*_CHUNKS, _CHUNK | {"choices": [], "usage": _CHAT_USAGE}, "[DONE]")
CHAT_STREAM_WITHOUT_USAGE = sse(*_CHUNKS, "[DONE]")

_PART = {"type": "output_text", "text": TEXT, "annotations": []}
_ITEM = {"id": "msg_1", "type": "message", "role": "assistant", "status": "completed", "content": [_PART]}
RESPONSE = {
    "id": "resp_1",
    "object": "response",
    "created_at": 1,
    "model": GPT,
    "status": "completed",
    "output": [_ITEM],
    "parallel_tool_calls": True,
    "tool_choice": "auto",
    "tools": [],
    "usage": {
        "input_tokens": 9005,
        "input_tokens_details": {"cached_tokens": 9000, "cache_write_tokens": 0},
        "output_tokens": 7,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": 9012,
    },
}
_PLACE = {"item_id": "msg_1", "output_index": 0, "content_index": 0, "logprobs": []}
_RESPONSE_EVENTS = [
    {"type": "response.created", "response": RESPONSE | {"status": "in_progress", "output": [], "usage": None}},
    {"type": "response.output_item.added", "output_index": 0, "item": _ITEM | {"content": []}},
    {"type": "response.content_part.added", **_PLACE, "part": _PART | {"text": ""}},
    *({"type": "response.output_text.delta", **_PLACE, "delta": part} for part in PARTS),
    {"type": "response.completed", "response": RESPONSE},
]
RESPONSE_STREAM = sse(*(event | {"sequence_number": n} for n, event in enumerate(_RESPONSE_EVENTS)))


def _candidates(text, **more):
    return {"candidates": [{"content": {"role": "model", "parts": [{"text": text}]}, **more}], "modelVersion": GEMINI}


_GEMINI_USAGE = {
    "usageMetadata": {
        "promptTokenCount": 9005,
        "cachedContentTokenCount": 9000,
        "candidatesTokenCount": 7,
        "totalTokenCount": 9012,
    }
}
CONTENT = _candidates(TEXT, finishReason="STOP") | _GEMINI_USAGE
CONTENT_STREAM = sse(_candidates(PARTS[0]), _candidates(PARTS[1], finishReason="STOP") | _GEMINI_USAGE)


def aws_frame(name, payload, kind="event"):
    fields = {":message-type": kind, f":{kind}-type": name, ":content-type": "application/json"}
    headers = b"".join(
        struct.pack(f">B{len(key)}sBH{len(value)}s", len(key), key.encode(), 7, len(value), value.encode())
        for key, value in fields.items()
    )
    body = json.dumps(payload).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
    frame = prelude + crc32(prelude).to_bytes(4) + headers + body
    return frame + crc32(frame).to_bytes(4)


def _aws_stream(frames):
    return Answer(list(frames), content_type="application/vnd.amazon.eventstream")


THROTTLED_FRAME = aws_frame("throttlingException", {"message": "slow down"}, "exception")

_METRICS = {
    "usage": {"inputTokens": 5, "cacheReadInputTokens": 9000, "outputTokens": 7, "totalTokens": 9012},
    "metrics": {"latencyMs": 1},
}
CONVERSE = {
    "output": {"message": {"role": "assistant", "content": [{"text": TEXT}]}},
    "stopReason": "end_turn",
} | _METRICS
CONVERSE_STREAM = _aws_stream(
    [
        aws_frame("messageStart", {"role": "assistant"}),
        *(aws_frame("contentBlockDelta", {"contentBlockIndex": 0, "delta": {"text": part}}) for part in PARTS),
        aws_frame("contentBlockStop", {"contentBlockIndex": 0}),
        aws_frame("messageStop", {"stopReason": "end_turn"}),
        aws_frame("metadata", _METRICS),
    ]
)
INVOKE = Answer(
    MESSAGE,
    headers={
        "x-amzn-bedrock-input-token-count": 5,
        "x-amzn-bedrock-cache-read-input-token-count": 9000,
        "x-amzn-bedrock-output-token-count": 7,
    },
)
INVOKE_STREAM = _aws_stream(
    aws_frame("chunk", {"bytes": base64.b64encode(json.dumps(event).encode()).decode()}) for event in message_events()
)


def after(stream, chunks, *then):
    """The stream's first chunks, and then something else: bytes, a callable to wait on, or None to cut it."""
    return stream._replace(body=[*stream.body[:chunks], *then])
