"""Cuts text where its content says, so that an insertion changes the chunk that it is in and leaves the rest alike."""

from collections.abc import Iterator

from xxhash import xxh3_64_intdigest

# Each byte stands for one arbitrary bit, and a chunk ends at the first of these runs that is near. The long run
# occurs every 64 bytes or so in any alphabet; the short ones serve text that repeats itself.
_BITS = bytes(xxh3_64_intdigest(bytes([byte])) & 1 for byte in range(256))
_RUNS = (b"\1\1\0\1\0\0", b"\1\0\0", b"\1\0")
_NEAR = 320


def chunk_spans(text: bytes, end: int) -> Iterator[tuple[int, int]]:
    """Chunks grow along the text, since the front is where a change costs most."""
    start = 0
    while start < end:
        stop = start + (160 if start < 4096 else 512 if start < 32768 else 4096)
        bits = text[stop : stop + _NEAR].translate(_BITS)
        for run in _RUNS:
            if (found := bits.find(run)) >= 0:
                stop += found
                break
        yield start, stop if stop < end else end
        start = stop
