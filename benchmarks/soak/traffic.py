"""Calls through the real Anthropic SDK to an in-process transport, with a tally of what each should count as."""

import json
import random
from collections import Counter
from itertools import accumulate

import anthropic
import httpx2

TENANTS = 100_000

_INSTRUCTIONS = " ".join(f"Rule {number}: answer from the document alone." for number in range(150))
_USAGE = {
    "hit": {"input_tokens": 12, "cache_read_input_tokens": 1800, "cache_creation_input_tokens": 0},
    "miss_write": {"input_tokens": 12, "cache_read_input_tokens": 0, "cache_creation_input_tokens": 1800},
}
_ZIPF = list(accumulate(1 / rank for rank in range(1, TENANTS + 1)))


def _message(outcome: str) -> dict[str, object]:
    content = [{"type": "text", "text": "Yes."}]
    usage = _USAGE[outcome] | {"output_tokens": 3}
    return {"id": "m", "type": "message", "role": "assistant", "model": "m", "content": content, "usage": usage}


def _events(outcome: str) -> list[bytes]:
    events: list[dict[str, object]] = [
        {"type": "message_start", "message": _message(outcome)},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "Yes."}},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 3}},
        {"type": "message_stop"},
    ]
    return [f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode() for event in events]


_BODIES = {outcome: json.dumps(_message(outcome)).encode() for outcome in _USAGE}
_STREAMS = {outcome: _events(outcome) for outcome in _USAGE}


class Caller:
    """For one thread."""

    def __init__(self, seed: int) -> None:
        self.expected: Counter[str] = Counter()  # calls by outcome, and tokens by kind
        self._random = random.Random(seed)
        self._outcome = "hit"
        self._streamed = False
        transport = httpx2.Client(transport=httpx2.MockTransport(self._answer))
        self._client = anthropic.Anthropic(api_key="dummy", base_url="http://127.0.0.1:9", http_client=transport)

    def route_and_tenant(self, number: int) -> tuple[str, str]:
        """One call in ten walks through all the tenants, and one in fifty has a route never seen before."""
        (rank,) = [number // 10] if number % 10 == 0 else self._random.choices(range(TENANTS), cum_weights=_ZIPF)
        route = f"/documents/{number}" if number % 50 == 1 else f"route-{self._random.randrange(12)}"
        return route, f"tenant-{rank % TENANTS}"

    def call(self, number: int) -> None:
        self._outcome = self._random.choice(("hit", "hit", "miss_write"))
        (style,) = self._random.choices(("plain", "read", "left after one event", "never read"), (85, 5, 5, 5))
        self._streamed = style != "plain"
        answer = self._client.messages.create(
            model="claude-sonnet-4-6",
            max_tokens=16,
            system=[
                {"type": "text", "text": _INSTRUCTIONS},
                {"type": "text", "text": self._random.randbytes(500).hex(), "cache_control": {"type": "ephemeral"}},
            ],
            messages=[{"role": "user", "content": f"Question {number}?"}],
            stream=self._streamed,
        )
        if isinstance(answer, anthropic.Stream) and style != "never read":
            for _ in answer:
                if style != "read":
                    break
        self._expect(None if style == "never read" else self._outcome)

    def _expect(self, outcome: str | None) -> None:
        self.expected[outcome or "unknown"] += 1
        if outcome:
            self.expected["read"] += _USAGE[outcome]["cache_read_input_tokens"]
            self.expected["write"] += _USAGE[outcome]["cache_creation_input_tokens"]
            self.expected["uncached"] += _USAGE[outcome]["input_tokens"]

    def _answer(self, request: httpx2.Request) -> httpx2.Response:
        if self._streamed:
            return httpx2.Response(
                200, headers={"content-type": "text/event-stream"}, content=iter(_STREAMS[self._outcome])
            )
        return httpx2.Response(200, headers={"content-type": "application/json"}, content=_BODIES[self._outcome])
