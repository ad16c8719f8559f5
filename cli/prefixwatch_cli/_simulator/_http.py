"""The ways for an SDK to reach a `Simulator`."""

import asyncio
import threading
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2

from prefixwatch_cli._simulator._provider import Reply, Simulator


def transport(simulator: Simulator, sleep: Callable[[float], object] = time.sleep) -> httpx2.MockTransport:
    """For `httpx2.Client`. With a clock of your own and a `Latency`, pass a `sleep` that advances that clock."""

    def answer(request: httpx2.Request) -> httpx2.Response:
        reply = simulator.handle(request.url.path, request.content)
        sleep(reply.delay)
        return _unread_response(reply)

    return httpx2.MockTransport(answer)


def async_transport(
    simulator: Simulator, sleep: Callable[[float], Awaitable[object]] = asyncio.sleep
) -> httpx2.MockTransport:
    """For `httpx2.AsyncClient`."""

    async def answer(request: httpx2.Request) -> httpx2.Response:
        reply = simulator.handle(request.url.path, request.content)
        await sleep(reply.delay)
        return _unread_response(reply)

    return httpx2.MockTransport(answer)


def _unread_response(reply: Reply) -> httpx2.Response:
    """With `content=` it would arrive already read and closed, unlike one from a network."""
    headers = {"content-type": reply.content_type}
    return httpx2.Response(reply.status, headers=headers, stream=httpx2.ByteStream(reply.body))


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


@contextmanager
def serve(simulator: Simulator) -> Iterator[str]:
    """Serves on a free loopback port from threads of this process, and yields the URL."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def handle(self) -> None:
            with suppress(ConnectionError):  # a client may hang up at any time
                super().handle()

        def do_POST(self) -> None:
            reply = simulator.handle(self.path, self.rfile.read(int(self.headers.get("content-length", 0))))
            time.sleep(reply.delay)
            self.send_response(reply.status)
            self.send_header("content-type", reply.content_type)
            self.send_header("content-length", str(len(reply.body)))
            self.end_headers()
            self.wfile.write(reply.body)

        def log_message(self, format: str, *args: object) -> None:
            pass

    with _Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
