"""A prompt as a chain of hashes: equal keys mean equal prefixes."""

from itertools import accumulate, count

from msgspec import Struct
from xxhash import xxh3_64_intdigest

from prefixwatch._call import Marker, Prompt

_MOST_TOKENS_PER_BYTE = 1 / 3


class Point(Struct, frozen=True, order=True, gc=False):
    """The end of a prefix."""

    size: int  # bytes before it
    key: int
    parts: int  # whole parts before it


class Fingerprint:
    def __init__(self, prompt: Prompt, seed: int, input_tokens: int) -> None:
        self.prompt = prompt
        self.seed = seed
        # Each part is hashed with its position, so a running sum respects order.
        hashes = list(map(xxh3_64_intdigest, prompt.parts, count()))
        if prompt.continues and prompt.messages_start < len(hashes):
            hashes[prompt.messages_start] += xxh3_64_intdigest(prompt.continues)
        self.keys = list(accumulate(hashes, initial=seed))
        self.sizes = list(accumulate(map(len, prompt.parts), initial=0))
        # The provider's own count sets the scale, unless it includes content that the request does not hold.
        self._tokens_per_byte = input_tokens / max(self.sizes[-1], 1)
        if prompt.continues:
            self._tokens_per_byte = min(self._tokens_per_byte, _MOST_TOKENS_PER_BYTE)

    def tokens_in(self, size: int) -> int:
        return round(size * self._tokens_per_byte)

    def after(self, parts: int) -> Point:
        return Point(self.sizes[parts], self.keys[parts], parts)

    def end(self) -> Point:
        return self.after(len(self.prompt.parts))

    def at(self, marker: Marker) -> Point:
        part = self.prompt.parts[marker.part]
        if marker.offset >= len(part):
            return self.after(marker.part + 1)
        front = xxh3_64_intdigest(memoryview(part)[: marker.offset], marker.part)
        if marker.part == self.prompt.messages_start and self.prompt.continues:
            front += xxh3_64_intdigest(self.prompt.continues)
        return Point(self.sizes[marker.part] + marker.offset, self.keys[marker.part] + front, marker.part)
