"""Django, under WSGI and ASGI."""

from collections.abc import AsyncIterable, AsyncIterator
from typing import Any

from prefixwatch._frameworks._asgi import entering
from prefixwatch._frameworks._work import GUARD, Work, current_work, run_within
from prefixwatch._frameworks._wsgi import StreamedBody, wsgi_work
from prefixwatch._patching import Hook, Method, Patch


def _wrap_get_response(original: Method) -> Method:
    def get_response(self: Any, request: Any) -> Any:
        work = None
        with GUARD:
            work = wsgi_work(None, request.META)
        response = run_within(work, original, self, request)
        with GUARD:
            # A file is left alone, so that the server can still send it with sendfile.
            if work is not None and response.streaming and getattr(response, "file_to_stream", None) is None:
                within = _async_body if response.is_async else StreamedBody
                response.streaming_content = within(work, response.streaming_content)
        return response

    return get_response


async def _async_body(work: Work, chunks: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
    """Under WSGI, Django reads an async body to its end in one task."""
    outer = current_work.get()
    current_work.set(work)
    try:
        async for chunk in chunks:
            yield chunk
    finally:
        current_work.set(outer)


def _wrap_resolve_request(original: Method) -> Method:
    def resolve_request(*args: Any, **kwargs: Any) -> Any:
        match = original(*args, **kwargs)
        with GUARD:
            if work := current_work.get():
                work.route = "/" + match.route.removeprefix("^").removesuffix("$")
        return match

    return resolve_request


HOOK = Hook(
    "django",
    "django",
    (
        Patch("django.core.handlers.base", "BaseHandler.get_response", _wrap_get_response),
        Patch("django.core.handlers.base", "BaseHandler.resolve_request", _wrap_resolve_request),
        Patch("django.core.handlers.asgi", "ASGIHandler.__call__", entering(lambda handler, scope: None)),
    ),
)
