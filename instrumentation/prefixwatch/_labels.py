"""Makes any value fit to be a label."""

import re

from xxhash import xxh3_64_hexdigest

MAX_LABEL_LENGTH = 128

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


def label_text(value: object) -> str:
    """Valid text of bounded length. A value that had to be cut ends in a hash, so that distinct ones stay distinct."""
    text = str.__str__(value) if isinstance(value, str) else str(value)
    if not text.isprintable():
        text = _UNPRINTABLE.sub("\N{REPLACEMENT CHARACTER}", text)
    if len(text) <= MAX_LABEL_LENGTH:
        return text
    return f"{text[: MAX_LABEL_LENGTH - 9]}~{xxh3_64_hexdigest(text.encode())[:8]}"
