"""What Starlette and Django share under an ASGI server."""

from collections.abc import Callable, Iterable, MutableMapping
from contextlib import suppress
from typing import Any

from prefixwatch._frameworks._work import GUARD, Work, current_work, header_text
from prefixwatch._patching import Method

Scope = MutableMapping[str, Any]


def entering(route_of: Callable[[Any, Scope], str | None]) -> Callable[[Method], Method]:
    """Wraps a method that takes `(scope, receive, send)`, and so spans streaming and background tasks too."""

    def wrap(original: Method) -> Method:
        async def handle(self: Any, scope: Scope, *args: Any, **kwargs: Any) -> Any:
            work = None
            with GUARD:
                work = Work(route_of(self, scope), scope.get("headers", ()), _read_header)
            token = current_work.set(work)
            try:
                return await original(self, scope, *args, **kwargs)
            finally:
                with suppress(ValueError):  # the garbage collector closes an abandoned request in another context
                    current_work.reset(token)

        return handle

    return wrap


def _read_header(headers: Iterable[tuple[bytes, bytes]], name: str) -> str:
    wanted = name.lower().encode()
    return header_text(b",".join([value for key, value in headers if key == wanted]))
