"""Chooses where metrics and spans leave this process, and imports only what that needs."""

import errno
import os
from collections.abc import Callable
from typing import NamedTuple

from prefixwatch._errors import UserError
from prefixwatch._export._counts import Snapshot
from prefixwatch._settings import Settings
from prefixwatch_cli._run._receiver import Receiver


class Outlet(NamedTuple):
    where: str
    finish: Callable[[], object] = lambda: None


def metrics_outlet(settings: Settings, take_snapshot: Callable[[], Snapshot]) -> Outlet:
    if settings.metrics == "otel":
        from prefixwatch_cli._run._otlp import MetricPusher

        pusher = MetricPusher(take_snapshot)
        return Outlet(pusher.where, pusher.finish)
    return Outlet(_serve(settings.metrics_host, settings.metrics_port, take_snapshot))


def span_outlet(settings: Settings, receiver: Receiver) -> Outlet | None:
    has_endpoint = os.environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") or os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT")
    wants_otlp = "otlp" in (os.environ.get("OTEL_TRACES_EXPORTER") or "otlp")
    if not has_endpoint or not wants_otlp or os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true":
        return None
    from prefixwatch_cli._run._otlp import SpanPusher

    pusher = SpanPusher(settings.tenants)
    receiver.make_span = pusher.make_span
    return Outlet(pusher.where, pusher.finish)


def _serve(host: str, port: int, take_snapshot: Callable[[], Snapshot]) -> str:
    from prometheus_client import CollectorRegistry, start_http_server

    from prefixwatch._export._prometheus import SnapshotCollector

    registry = CollectorRegistry()
    registry.register(SnapshotCollector(take_snapshot))
    address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    try:
        start_http_server(port, host, registry)
    except (OSError, UnicodeError) as error:
        about_port = isinstance(error, OSError) and error.errno in (errno.EADDRINUSE, errno.EACCES)
        reason = getattr(error, "strerror", "not a host name")
        flag = "--port" if about_port else "--host"
        raise UserError(f"cannot serve /metrics on {address}: {reason}; choose another with {flag}") from None
    return f"http://{address}/metrics"
