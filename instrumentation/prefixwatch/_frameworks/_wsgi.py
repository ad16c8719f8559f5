"""What Flask and Django share under a WSGI server."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from prefixwatch._frameworks._work import Work, header_text, run_within


def wsgi_work(route: str | None, environ: Mapping[str, str]) -> Work:
    return Work(route, environ, _read_header)


def _read_header(environ: Mapping[str, str], name: str) -> str:
    value = environ.get("HTTP_" + name.upper().replace("-", "_"), "")
    return header_text(value.encode("latin-1", "backslashreplace"))  # WSGI hands over the bytes as Latin-1


class StreamedBody:
    """A server reads a body after the view has returned, so each step enters the request again."""

    def __init__(self, work: Work, chunks: Iterable[Any]) -> None:
        self._work = work
        self._chunks = chunks
        self._iterator: Iterator[Any] | None = None

    def __iter__(self) -> "StreamedBody":
        return self

    def __next__(self) -> Any:
        return run_within(self._work, self._next_chunk)

    def _next_chunk(self) -> Any:
        if self._iterator is None:
            self._iterator = iter(self._chunks)
        return next(self._iterator)

    def close(self) -> None:
        if hasattr(self._chunks, "close"):
            run_within(self._work, self._chunks.close)
