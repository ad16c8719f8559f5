"""Sets a prompt beside all those seen before: how far it is the same, and how much known content comes after that."""

from msgspec import Struct
from xxhash import xxh3_64_intdigest

from prefixwatch._diagnosis.chunks import chunk_spans
from prefixwatch._diagnosis.fingerprint import Fingerprint, Point
from prefixwatch._diagnosis.memory import Seen

# Added to a prefix's key to note a fact about it.
_ENDED_A_REQUEST = xxh3_64_intdigest(b"ended")
_GOES_ON = {"tools": xxh3_64_intdigest(b"more tools"), "system": xxh3_64_intdigest(b"more system")}
_64_BITS = 2**64 - 1
_TURNS_BACK = 8


class Comparison(Struct):
    fork: Point  # the end of the longest prefix that was sent before
    displaced: int = 0  # bytes of content seen before, between there and the end of what could be cached
    forked_chunk: tuple[int, int] | None = None  # the first new bytes, if the part that holds them was chunked
    moved: bool = False  # the part at the fork is known, from another position
    resumes_history: bool = False  # a message past the fork is known
    shortened_layer: str | None = None  # a layer that ends at the fork, where it used to go on


def compare_and_remember(fingerprint: Fingerprint, cacheable: Point, seen: Seen) -> Comparison:
    prompt, keys = fingerprint.prompt, fingerprint.keys
    known = len(prompt.parts)
    while known and keys[known] not in seen:
        known -= 1

    comparison = Comparison(fingerprint.after(known))
    fresh: list[int] = []  # remembered last, so that a prompt is not compared with itself
    if known < len(prompt.parts):
        _compare_parts(fingerprint, cacheable, seen, comparison, fresh)
        fresh.append(keys[-1] + _ENDED_A_REQUEST)

    for layer, start, end in (
        ("system", prompt.system_start, prompt.messages_start),
        ("tools", 0, prompt.system_start),
    ):
        goes_on = _GOES_ON[layer]
        fresh += [key + goes_on for key in keys[max(start, known) : end]]
        if known == end < len(prompt.parts) and keys[end] + goes_on in seen:
            comparison.shortened_layer = layer
            seen.discard(keys[end] + goes_on)  # the shorter layer is no news from now on

    # The first request to go on from where another ended only appends, even if it repeats an old message.
    if known > prompt.messages_start and keys[known] + _ENDED_A_REQUEST in seen:
        comparison.displaced, comparison.resumes_history = 0, False
        seen.discard(keys[known] + _ENDED_A_REQUEST)
    seen.update(fresh)
    return comparison


def _compare_parts(
    fingerprint: Fingerprint, cacheable: Point, seen: Seen, comparison: Comparison, fresh: list[int]
) -> None:
    prompt, keys, sizes, seed = fingerprint.prompt, fingerprint.keys, fingerprint.sizes, fingerprint.seed
    parts, forked = prompt.parts, comparison.fork.parts
    # What follows content that the provider holds may be any conversation's next turn.
    limit = min(cacheable.size, sizes[prompt.messages_start]) if prompt.continues else cacheable.size
    rest = forked + 1
    if sizes[rest] < limit:
        rest = _end_of_known_run(fingerprint, rest, seen, fresh)
        comparison.displaced = min(sizes[rest], limit) - sizes[forked + 1]
        comparison.resumes_history = rest > max(forked + 1, prompt.messages_start)

    fresh += (keys[forked + 1], *keys[rest:])
    for index in (forked, *range(rest, len(parts))):
        content = xxh3_64_intdigest(parts[index], seed)
        if content in seen:
            if sizes[index] < limit:
                comparison.displaced += min(sizes[index + 1], limit) - sizes[index]
                comparison.moved |= index == forked
                comparison.resumes_history |= index >= prompt.messages_start
            continue
        fresh.append(content)
        # The first message is chunked too: it often holds instructions or a document.
        if index <= prompt.messages_start and sizes[index] < limit:
            chunks = _compare_chunks(fingerprint, index, min(sizes[index + 1], limit) - sizes[index], seen, fresh)
            comparison.displaced += chunks.displaced
            if index == forked:
                comparison.fork, comparison.forked_chunk = chunks.fork, chunks.forked_chunk
            else:
                comparison.displaced += chunks.fork.size - sizes[index]


def _end_of_known_run(fingerprint: Fingerprint, start: int, seen: Seen, fresh: list[int]) -> int:
    """A fault that lasts leaves the same run behind it on each call, and one key then stands for all its parts."""
    keys = fingerprint.keys
    ends = range(len(keys) - 1, start, -1)[:_TURNS_BACK]
    runs = [keys[end] - keys[start] + fingerprint.seed for end in ends]
    fresh += runs[:2]
    return next((end for end, run in zip(ends, runs, strict=True) if run in seen), start)


def _compare_chunks(fingerprint: Fingerprint, index: int, end: int, seen: Seen, fresh: list[int]) -> Comparison:
    part, seed = fingerprint.prompt.parts[index], fingerprint.seed
    key = fork_key = fingerprint.keys[index]
    same, displaced, forked_chunk = 0, 0, None
    for start, stop in chunk_spans(part, end):
        content = xxh3_64_intdigest(part[start:stop], seed)
        key = hash((key, content)) & _64_BITS
        fresh += (key, content)
        if forked_chunk:
            displaced += stop - start if content in seen else 0
        elif key in seen:
            same, fork_key = stop, key
        else:
            forked_chunk = start, stop
            # As with parts, one key stands for all that a lasting stamp leaves behind it.
            if stop < end:
                rest = xxh3_64_intdigest(memoryview(part)[stop:end], seed)
                if rest in seen:
                    displaced = end - stop
                    break
                fresh.append(rest)
    return Comparison(Point(fingerprint.sizes[index] + same, fork_key, index), displaced, forked_chunk)
