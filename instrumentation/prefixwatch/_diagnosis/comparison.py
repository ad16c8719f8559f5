"""Sets a prompt beside all those seen before: how far it is the same, and how much known content comes after that."""

from typing import NamedTuple

from xxhash import xxh3_64_intdigest

from prefixwatch._diagnosis.chunks import chunk_spans
from prefixwatch._diagnosis.fingerprint import Fingerprint, Point
from prefixwatch._diagnosis.memory import Seen

# Added to a prefix's key to note a fact about it.
_ENDED_A_REQUEST, _ENDED_THE_TOOLS, _ENDED_THE_SYSTEM = (xxh3_64_intdigest(bytes([n])) for n in range(3))
_64_BITS = 2**64 - 1


class Comparison(NamedTuple):
    fork: Point  # the end of the longest prefix that was sent before
    displaced: int  # bytes of content seen before, between there and the end of what could be cached
    forked_chunk: tuple[int, int] | None = None  # the first new bytes, if the part that holds them was chunked
    moved: bool = False  # the part at the fork is known, from another position
    shortened_layer: str | None = None  # a layer that ends at the fork, and never did before


def compare_and_remember(fingerprint: Fingerprint, cacheable: Point, seen: Seen) -> Comparison:
    prompt, keys, sizes = fingerprint.prompt, fingerprint.keys, fingerprint.sizes
    known = len(prompt.parts)
    while known and keys[known] not in seen:
        known -= 1

    fork, forked_chunk, moved, displaced = fingerprint.after(known), None, False, 0
    fresh = keys[known + 1 :]  # remembered last, so that a prompt is not compared with itself
    for index in range(known, len(prompt.parts)):
        part = prompt.parts[index]
        content = xxh3_64_intdigest(part, fingerprint.seed)
        fresh.append(content)
        end = min(len(part), cacheable.size - sizes[index])
        # What follows content that the provider holds may be any conversation's next turn.
        if end <= 0 or (prompt.continues and index >= prompt.messages_start):
            continue
        if content in seen:
            displaced += end
            moved = moved or index == known
        elif index <= prompt.messages_start:  # the first message too: it often holds instructions or a document
            chunks = _compare_chunks(fingerprint, index, end, seen, fresh)
            displaced += chunks.displaced
            if index == known:
                fork, forked_chunk = chunks.fork, chunks.forked_chunk
            else:
                displaced += chunks.fork.size - sizes[index]

    shortened_layer = None
    for layer, parts, fact in (
        ("system", prompt.messages_start, _ENDED_THE_SYSTEM),
        ("tools", prompt.system_start, _ENDED_THE_TOOLS),
    ):
        if parts == known and keys[parts] + fact not in seen:
            shortened_layer = layer
        fresh.append(keys[parts] + fact)

    # The first request to go on from where another ended only appends, even if it repeats an old message.
    if known > prompt.messages_start and keys[known] + _ENDED_A_REQUEST in seen:
        displaced = 0
        seen.discard(keys[known] + _ENDED_A_REQUEST)
    if known < len(prompt.parts):
        fresh.append(keys[-1] + _ENDED_A_REQUEST)
    seen.update(fresh)
    return Comparison(fork, displaced, forked_chunk, moved, shortened_layer)


def _compare_chunks(fingerprint: Fingerprint, index: int, end: int, seen: Seen, fresh: list[int]) -> Comparison:
    part, seed = fingerprint.prompt.parts[index], fingerprint.seed
    key = fork_key = fingerprint.keys[index]
    same, displaced, forked_chunk = 0, 0, None
    for start, stop in chunk_spans(part, end):
        content = xxh3_64_intdigest(part[start:stop], seed)
        key = hash((key, content)) & _64_BITS
        fresh += (key, content)
        if forked_chunk is None and key in seen:
            same, fork_key = stop, key
            continue
        forked_chunk = forked_chunk or (start, stop)
        if content in seen:
            displaced += stop - start
    return Comparison(Point(fingerprint.sizes[index] + same, fork_key, index), displaced, forked_chunk)
