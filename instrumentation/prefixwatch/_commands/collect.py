"""`prefixwatch collect`: one server for a fleet. It takes call records and GenAI spans by OTLP."""

import argparse
import logging
import signal
import time
from contextlib import closing
from functools import partial
from pathlib import Path

from prefixwatch._guard import count_errors_with, logger
from prefixwatch._server.open_files import allow_many_connections
from prefixwatch._server.push import MetricPusher, SpanPusher, in_background, push_now, wants_spans
from prefixwatch._server.scrape import serve_metrics
from prefixwatch._server.server import Server
from prefixwatch.internal import UserError
from prefixwatch.internal.price_table import load_price_table
from prefixwatch.internal.settings import load_service_settings

_MEMORY_MB = 256  # with the series of 200 services, the process stays within 500
_LAST_SCRAPE_SECONDS = 25  # Kubernetes allows 30 for a stop
_POLL_SECONDS = 0.1
_GRPC_PORT = 4317


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", type=Path, metavar="FILE", help="the settings (default: ./prefixwatch.toml)")
    parser.add_argument("--host", help="where the ports listen (default: 127.0.0.1; any other needs a token)")
    parser.add_argument("--port", type=_port, help="the port for /metrics (default: 9464)")
    parser.add_argument("--otlp-port", type=_port, default=4318, help="the port for OTLP over HTTP (default: 4318)")
    parser.add_argument("--grpc-port", type=_port, help=f"for OTLP over gRPC (default: {_GRPC_PORT}, if it is free)")
    parser.add_argument("--push", action="store_true", help="send the services' counters by OTLP, and not on /metrics")


def execute(arguments: argparse.Namespace) -> int:
    try:
        from prefixwatch._server.otlp.receiver import Receiver
    except ModuleNotFoundError as error:
        raise UserError(f"collect needs {error.name}: install prefixwatch-instrumentation's otlp extra") from None
    settings = load_service_settings(arguments.config, metrics_host=arguments.host, metrics_port=arguments.port)
    if len({settings.metrics_port, arguments.otlp_port, arguments.grpc_port}) < 3:
        raise UserError("--port, --otlp-port and --grpc-port must differ")
    spans = SpanPusher() if wants_spans() else None
    server = Server(settings, load_price_table(settings.price_table), _MEMORY_MB, spans)
    metrics = MetricPusher(server, settings.alerts) if arguments.push else None
    count_errors_with(partial(server.health.count, "errors"))
    logging.basicConfig(format="%(message)s")
    logger.setLevel(logging.INFO)

    allow_many_connections()
    host, grpc_port = settings.metrics_host, arguments.grpc_port or _GRPC_PORT
    with closing(Receiver(server, host, arguments.otlp_port)) as receiver:
        url = serve_metrics(host, settings.metrics_port, None if metrics else server, server.health)
        ports = f"HTTP on port {arguments.otlp_port}"
        try:
            receiver.open_grpc(grpc_port)
            ports += f" and gRPC on port {grpc_port}"
        except UserError as error:
            if arguments.grpc_port:
                raise
            logger.warning("prefixwatch: going on without gRPC: %s", error)  # a Collector may have the usual port
        logger.info("prefixwatch: taking OTLP over %s; metrics go to %s", ports, metrics.where if metrics else url)
        in_background(server.tick_forever)
        if metrics:
            in_background(metrics.push_forever)
        signal.signal(signal.SIGTERM, lambda *_: None)  # uvicorn raises it again once it has stopped
        receiver.serve()
    signal.signal(signal.SIGTERM, signal.SIG_DFL)

    # Senders now keep their calls for the next instance. What this one has taken must still reach Prometheus.
    server.settle()
    push_now([each for each in (spans, metrics) if each])
    deadline = time.monotonic() + _LAST_SCRAPE_SECONDS
    while not metrics and server.awaits_scrape() and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
    time.sleep(5 * _POLL_SECONDS)  # for that scrape's answer to be sent
    return 0


def _port(text: str) -> int:
    if not (text.isdecimal() and 0 < int(text) < 2**16):
        raise argparse.ArgumentTypeError(f"{text!r} is not a port from 1 to 65535")
    return int(text)
