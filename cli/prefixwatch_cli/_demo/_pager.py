"""A webhook that keeps what Alertmanager delivers."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import msgspec


class Alert(msgspec.Struct):
    labels: dict[str, str]
    annotations: dict[str, str]

    @property
    def name(self) -> str:
        return self.labels["alertname"]

    @property
    def route(self) -> str:
        return self.labels.get("route", "")

    @property
    def kind(self) -> str:
        return "page" if self.labels["severity"] == "critical" else "ticket"


class _Notification(msgspec.Struct):
    alerts: list[Alert]


@dataclass
class Pager:
    url: str = ""
    delivered: list[Alert] = field(default_factory=list)  # each once, as it first arrived


@contextmanager
def open_pager() -> Iterator[Pager]:
    pager = Pager()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["content-length"]))
            for alert in msgspec.json.decode(body, type=_Notification).alerts:
                if all(alert.labels != earlier.labels for earlier in pager.delivered):
                    pager.delivered.append(alert)
            self.send_response(204)
            self.end_headers()

        def log_message(self, format: str, *args: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        pager.url = f"http://127.0.0.1:{server.server_port}/"
        threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
        try:
            yield pager
        finally:
            server.shutdown()
