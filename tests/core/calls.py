"""One call in each wire format, through its real SDK, answered with the usage that the test gives."""

import anthropic
import httpx2
import openai

MARKED = [{"type": "text", "text": "rules", "cache_control": {"type": "ephemeral"}}]
HELLO = [{"role": "user", "content": "hello"}]


def _http(body):
    if isinstance(body, dict):
        return httpx2.Client(transport=httpx2.MockTransport(lambda _: httpx2.Response(200, json=body)))
    headers = {"content-type": "text/event-stream"}
    return httpx2.Client(
        transport=httpx2.MockTransport(lambda _: httpx2.Response(200, headers=headers, content=iter(body)))
    )


def claude(body, **request):
    client = anthropic.Anthropic(base_url="http://127.0.0.1", api_key="dummy", http_client=_http(body))
    result = client.messages.create(**{"model": "claude-sonnet-4-6", "max_tokens": 9, "messages": HELLO} | request)
    return list(result) if request.get("stream") else result


def gpt(body):
    return openai.OpenAI(base_url="http://127.0.0.1", api_key="dummy", http_client=_http(body))


def chat(usage, served=None, **request):
    return gpt({"usage": usage, "model": served}).chat.completions.create(
        **{"model": "gpt-4o", "messages": HELLO} | request
    )


def respond(usage, response=None, **request):
    return gpt({"usage": usage} | (response or {})).responses.create(**{"model": "gpt-5.6", "input": "hello"} | request)


def anthropic_usage(uncached=5, read=0, write=0, output=7, **more):
    return {
        "input_tokens": uncached,
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": write,
        "output_tokens": output,
    } | more


def chat_usage(whole, **details):
    return {"prompt_tokens": whole, "completion_tokens": 7, "prompt_tokens_details": details or None}


def responses_usage(whole, **details):
    return {"input_tokens": whole, "output_tokens": 7, "input_tokens_details": {"cached_tokens": 0} | details}
