"""`/TENANT` makes one call and answers with the worker's process id."""

import os

from calls import call

if os.environ.get("CALL_AT_IMPORT"):
    call("start-up")


def wsgi(environ, start_response):
    call(tenant=environ["PATH_INFO"][1:])
    start_response("200 OK", [])
    return [str(os.getpid()).encode()]


async def asgi(scope, receive, send):
    call(tenant=scope["path"][1:])
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body", "body": str(os.getpid()).encode()})
