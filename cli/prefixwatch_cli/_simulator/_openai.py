"""OpenAI Chat and Responses, which cache alike."""

import re
from collections.abc import Iterator

from prefixwatch_cli._simulator._cache import Usage
from prefixwatch_cli._simulator._prompt import CHARACTERS_PER_TOKEN, Json, Lifetime, Prompt, blocks_of, render

_MARKER = "prompt_cache_breakpoint"
_MINIMUM_TOKENS = 1024
_MAX_WRITES = 4
_BREAKPOINTS_CONSIDERED = 80
_MESSAGE_ENDS_CONSIDERED = 20
_LIFETIMES = {"30m": Lifetime(1800), "12h": Lifetime(43_200, is_long=True)}
_OLDER_LIFETIMES = {"in_memory": Lifetime(300), "24h": Lifetime(86_400, is_long=True)}
_OLDER_STEP = 128 * CHARACTERS_PER_TOKEN
_SETTINGS = ("model", "prompt_cache_key", "parallel_tool_calls", "reasoning", "reasoning_effort", "text", "verbosity")
_CREATED = 1_800_000_000


def chat_prompt(request: Json) -> Prompt:
    return _read_prompt(request, request["messages"])


def responses_prompt(request: Json) -> Prompt:
    if request.get("previous_response_id") or request.get("conversation"):
        raise ValueError("the simulator keeps no conversations: send the whole input")
    items = request["input"]
    instructions = [{"role": "developer", "content": request["instructions"]}] if request.get("instructions") else []
    return _read_prompt(
        request, instructions + ([{"role": "user", "content": items}] if isinstance(items, str) else items)
    )


def _has_breakpoints(model: str) -> bool:
    version = re.search(r"gpt-(\d+)(?:\.(\d+))?", model)
    return version is not None and (int(version[1]), int(version[2] or 0)) >= (5, 6)


def _read_prompt(request: Json, items: list[Json]) -> Prompt:
    prompt = Prompt(_MINIMUM_TOKENS, reports_writes=_has_breakpoints(request["model"]))
    prompt.depend_on(request.get("response_format"), *(request.get(name) for name in _SETTINGS))
    tools = [render(tool, _MARKER) for tool in request.get("tools") or []]
    if prompt.reports_writes:
        _store_at_breakpoints(prompt, tools, items, request.get("prompt_cache_options") or {})
    else:
        text = "".join([*tools, *(render(block, _MARKER) for item in items for block in _blocks(item))])
        _store_in_steps(prompt, text, _OLDER_LIFETIMES[request.get("prompt_cache_retention") or "24h"])
    return prompt


def _blocks(item: Json) -> list[Json]:
    if "role" not in item:
        return [item]
    heading = {key: item[key] for key in ("role", "name", "tool_call_id", "tool_calls") if item.get(key)}
    return [heading, *blocks_of(item.get("content"))]


def _store_at_breakpoints(prompt: Prompt, tools: list[str], items: list[Json], options: Json) -> None:
    for tool in tools:
        prompt.append(tool)
    breakpoints, input_ends = [], []
    for item in items:
        for block in _blocks(item):
            prompt.append(render(block, _MARKER))
            if block.get(_MARKER):
                breakpoints.append(prompt.end)
        if item.get("role") != "assistant" and item.get("type") not in ("function_call", "reasoning"):
            input_ends.append(prompt.end)
    if options.get("mode") == "explicit":
        input_ends = []
    writes = sorted({*breakpoints, *input_ends[-1:]})[-_MAX_WRITES:]
    prompt.stores = dict.fromkeys(writes, _LIFETIMES[options.get("ttl") or "30m"])
    prompt.lookups = {*breakpoints[-_BREAKPOINTS_CONSIDERED:], *input_ends[-_MESSAGE_ENDS_CONSIDERED:]}


def _store_in_steps(prompt: Prompt, text: str, lifetime: Lifetime) -> None:
    for start in range(0, len(text), _OLDER_STEP):
        prompt.append(text[start : start + _OLDER_STEP])
    prompt.stores = dict.fromkeys(range(len(text) // _OLDER_STEP), lifetime)
    prompt.lookups = set(prompt.stores)


def _input_details(request: Json, usage: Usage) -> Json:
    writes = {"cache_write_tokens": usage.write + usage.long_write} if _has_breakpoints(request["model"]) else {}
    return {"cached_tokens": usage.read, **writes}


def chat_response(request: Json, serial: int, text: str, usage: Usage) -> Json:
    return {
        "id": f"chatcmpl-{serial:012}",
        "object": "chat.completion",
        "created": _CREATED,
        "model": request["model"],
        "choices": [{"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}],
        "usage": {
            "prompt_tokens": usage.input,
            "completion_tokens": usage.output,
            "total_tokens": usage.input + usage.output,
            "prompt_tokens_details": _input_details(request, usage),
        },
    }


def chat_events(request: Json, completion: Json, pieces: list[str]) -> Iterator[Json | str]:
    chunk = completion | {"object": "chat.completion.chunk", "usage": None}
    for delta in ({"role": "assistant", "content": ""}, *({"content": piece} for piece in pieces)):
        yield chunk | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    yield chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]}
    if (request.get("stream_options") or {}).get("include_usage"):
        yield chunk | {"choices": [], "usage": completion["usage"]}
    yield "[DONE]"


def responses_response(request: Json, serial: int, text: str, usage: Usage) -> Json:
    details = {"cache_write_tokens": 0} | _input_details(request, usage)
    if details["cache_write_tokens"]:
        details["cache_write_tokens_details"] = {"ttl_30m_tokens": usage.write, "ttl_12h_tokens": usage.long_write}
    part = {"type": "output_text", "text": text, "annotations": []}
    return {
        "id": f"resp_{serial:012}",
        "object": "response",
        "created_at": _CREATED,
        "status": "completed",
        "model": request["model"],
        "output": [
            {
                "id": f"msg_{serial:012}",
                "type": "message",
                "role": "assistant",
                "status": "completed",
                "content": [part],
            }
        ],
        "parallel_tool_calls": request.get("parallel_tool_calls", True),
        "tool_choice": request.get("tool_choice", "auto"),
        "tools": request.get("tools") or [],
        "usage": {
            "input_tokens": usage.input,
            "input_tokens_details": details,
            "output_tokens": usage.output,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": usage.input + usage.output,
        },
    }


def responses_events(request: Json, response: Json, pieces: list[str]) -> Iterator[Json | str]:
    item = response["output"][0]
    part = item["content"][0]
    place = {"item_id": item["id"], "output_index": 0, "content_index": 0}
    sequence: list[tuple[str, Json]] = [
        ("created", {"response": response | {"status": "in_progress", "output": [], "usage": None}}),
        ("output_item.added", {"output_index": 0, "item": item | {"status": "in_progress", "content": []}}),
        ("content_part.added", place | {"part": part | {"text": ""}}),
        *(("output_text.delta", place | {"delta": piece, "logprobs": []}) for piece in pieces),
        ("output_text.done", place | {"text": part["text"], "logprobs": []}),
        ("content_part.done", place | {"part": part}),
        ("output_item.done", {"output_index": 0, "item": item}),
        ("completed", {"response": response}),
    ]
    for number, (name, fields) in enumerate(sequence):
        yield {"type": f"response.{name}", "sequence_number": number, **fields}
