"""The server for all the workers of one service, with its ways in and out."""

import socket
from functools import partial

from prefixwatch._analyser.counters.store import Target
from prefixwatch._commands.run import say, tolerating
from prefixwatch._guard import count_errors_with
from prefixwatch._server.local_intake import LocalIntake
from prefixwatch._server.push import MetricPusher, SpanPusher, in_background, push_now, sdk_is_disabled, wants_spans
from prefixwatch._server.scrape import PortBusyError, serve_metrics, serve_when_free
from prefixwatch._server.server import Server
from prefixwatch.internal import UserError
from prefixwatch.internal.price_table import load_price_table
from prefixwatch.internal.settings import Settings

MEMORY_MB = 80  # it comes out of the service's own limit
_NOTHING_ATTACHED = (
    "nothing has attached, so no call is counted: the service must import a supported SDK or framework, "
    "in a Python that has prefixwatch installed and keeps our entry in PYTHONPATH"
)


class ServerBeside:
    def __init__(self, settings: Settings, listener: socket.socket, *, strict: bool) -> None:
        self._settings, self._strict = settings, strict
        self.pushers: list[MetricPusher | SpanPusher] = []
        spans = None
        if wants_spans() and not settings.collect.endpoint:
            with tolerating("run exports no spans", strict=strict):
                self.pushers.append(spans := SpanPusher())
        self._spans_go_to = f"or else to {spans.where}" if spans else "if it has one"
        self._server = server = Server(settings, load_price_table(settings.price_table), MEMORY_MB, spans)
        server.open_beside()
        count_errors_with(server.count_error_beside)
        self._intake = LocalIntake(listener, partial(server.take_batch, resource=None), self.export_now)
        in_background(self._intake.receive_forever)
        in_background(server.tick_forever)

    def open_metrics(self) -> str:
        """Returns where all goes."""
        metrics = None
        with tolerating("no metrics are exported", strict=self._strict):
            metrics = self._push_metrics() if self._settings.metrics == "otel" else self._serve_metrics()
        description = f"metrics go to {metrics or '`prefixwatch run`'}; "
        description += f"spans go to the service's tracer provider, {self._spans_go_to}"
        if metrics:
            say(description)
        return description

    def targets(self, scraper: str | None) -> list[Target]:
        self._intake.drain()
        return self._server.targets(scraper)

    def note_undelivered(self, only: Target | None = None) -> None:
        self._server.note_undelivered(only)

    def export_now(self) -> None:
        self._intake.drain()
        self._server.settle()
        push_now(self.pushers)

    def complain_if_nothing_attached(self) -> None:
        self._intake.drain()
        if not self._intake.has_heard:
            say(_NOTHING_ATTACHED)

    def _serve_metrics(self) -> str:
        served = self._settings.metrics_host, self._settings.metrics_port, self
        try:
            return serve_metrics(*served)
        except PortBusyError as error:
            if self._strict:
                raise
            in_background(lambda: say(f"metrics now go to {serve_when_free(*served)}"))
            raise UserError(f"{error}, or wait: it is tried again every second") from None

    def _push_metrics(self) -> str:
        if sdk_is_disabled():
            return "no one, as OTEL_SDK_DISABLED is true"
        self.pushers.append(pusher := MetricPusher(self, self._settings.alerts))
        in_background(pusher.push_forever)
        return pusher.where
