"""Exports metrics and spans over OTLP, as the standard `OTEL_*` variables direct."""

import logging
import math
import os
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from functools import cache
from importlib import import_module
from typing import Any, Literal
from urllib.parse import urlsplit

from opentelemetry.sdk.metrics import export as sdk
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from prefixwatch._errors import UserError
from prefixwatch._export._counts import Snapshot
from prefixwatch._export._events import Call
from prefixwatch._export._spans import Spans
from prefixwatch._faults import Guard
from prefixwatch._names import START_TIME
from prefixwatch._settings import TenantSettings

_POINTS_PER_REQUEST = 4000  # under gRPC's usual 4 MB limit, even with the longest labels
_COMPLAINT_SECONDS = 60
_SCOPE = InstrumentationScope("prefixwatch")


class SpanPusher:
    def __init__(self, tenants: TenantSettings) -> None:
        exporter, self.where = _exporter("TRACES")
        try:
            provider = TracerProvider(resource=_resource(), shutdown_on_exit=False)
            provider.add_span_processor(BatchSpanProcessor(exporter))
        except ValueError as error:
            raise UserError(f"an OTEL_ variable for spans is wrong: {error}") from None
        self.finish = provider.shutdown
        self._tracer = provider.get_tracer(_SCOPE.name)
        self._spans = Spans(tenants, provider)

    def make_span(self, call: Call, tenant_label: str) -> None:
        parent = TraceContextTextMapPropagator().extract(call.span_parent or {})
        self._spans.emit(self._tracer, call.measurement, tenant_label, parent)


class MetricPusher:
    """Goes around the SDK's aggregation, which never forgets a series and overflows at 2,000 for each metric."""

    def __init__(self, take_snapshot: Callable[[], Snapshot]) -> None:
        self._take_snapshot = take_snapshot
        self._interval = _interval_seconds()
        self._exporter, self.where = _exporter("METRICS")
        self._finished = threading.Event()
        self._thread = threading.Thread(target=self._push_until_finished, name="prefixwatch-metrics", daemon=True)
        self._thread.start()

    def finish(self) -> None:
        self._finished.set()
        self._thread.join()

    def _push_until_finished(self) -> None:
        last = False
        while not last:
            last = self._finished.wait(self._interval)
            with Guard("export"):
                for request in _requests(self._take_snapshot()):
                    if self._exporter.export(request) is not sdk.MetricExportResult.SUCCESS:
                        break  # the totals are cumulative, so the next export makes up for it


def _requests(snapshot: Snapshot) -> Iterator[sdk.MetricsData]:
    started, now = int(snapshot[START_TIME][()] * 1e9), time.time_ns()
    batch: list[sdk.Metric] = []
    size = 0
    for metric, series in snapshot.items():
        points = [
            sdk.NumberDataPoint(dict(zip(metric.labels, map(str, labels), strict=True)), started, now, value)
            for labels, value in series.items()
        ]
        while points:
            part, points = points[: _POINTS_PER_REQUEST - size], points[_POINTS_PER_REQUEST - size :]
            data = sdk.Sum(part, sdk.AggregationTemporality.CUMULATIVE, True) if metric.is_counter else sdk.Gauge(part)
            batch.append(sdk.Metric(metric.name, metric.help, "", data))
            size += len(part)
            if size == _POINTS_PER_REQUEST:
                yield _request(batch)
                batch, size = [], 0
    if batch:
        yield _request(batch)


def _request(metrics: list[sdk.Metric]) -> sdk.MetricsData:
    return sdk.MetricsData([sdk.ResourceMetrics(_resource(), [sdk.ScopeMetrics(_SCOPE, metrics, "")], "")])


@cache
def _resource() -> Resource:
    return Resource({"service.instance.id": str(uuid.uuid4())}).merge(Resource.create())


def _exporter(signal: Literal["METRICS", "TRACES"]) -> tuple[Any, str]:
    """Also says where it sends to, leaving out any credentials in the URL."""
    variable, endpoint = _otlp_setting(signal, "ENDPOINT")
    try:
        url = urlsplit(endpoint if "//" in endpoint else f"//{endpoint}")
        usual_protocol = "grpc" if url.port == 4317 else "http/protobuf"
    except ValueError as error:
        raise UserError(f"{variable} is not a URL: {error}") from None
    variable, protocol = _otlp_setting(signal, "PROTOCOL")
    protocol = protocol or usual_protocol
    if protocol not in ("grpc", "http/protobuf"):
        raise UserError(f"{variable} cannot be {protocol!r}: choose from grpc, http/protobuf")

    _limit_complaints()
    module, name = ("metric", "OTLPMetricExporter") if signal == "METRICS" else ("trace", "OTLPSpanExporter")
    package = f"opentelemetry.exporter.otlp.proto.{protocol.partition('/')[0]}"
    try:
        exporter = getattr(import_module(f"{package}.{module}_exporter"), name)()
    except Exception as error:  # each exporter has its own ways to reject a variable
        raise UserError(f"cannot set up OTLP export from the OTEL_EXPORTER_OTLP_ variables: {error}") from None
    return exporter, f"{url.netloc.rpartition('@')[2] or 'localhost'} by OTLP ({protocol})"


def _otlp_setting(signal: str, name: str) -> tuple[str, str]:
    specific, general = f"OTEL_EXPORTER_OTLP_{signal}_{name}", f"OTEL_EXPORTER_OTLP_{name}"
    variable = specific if os.environ.get(specific) else general
    return variable, os.environ.get(variable, "").strip()


def _interval_seconds() -> float:
    text = os.environ.get("OTEL_METRIC_EXPORT_INTERVAL") or "60000"
    try:
        seconds = float(text) / 1000
    except ValueError:
        seconds = math.nan
    if not seconds > 0:
        raise UserError(f"OTEL_METRIC_EXPORT_INTERVAL cannot be {text!r}: give a number of milliseconds above 0")
    return min(seconds, threading.TIMEOUT_MAX)


@cache
def _limit_complaints() -> None:
    """Our stderr is the service's log, and with the collector down the exporters write at every retry."""
    quiet_until = 0.0

    def is_due(record: logging.LogRecord) -> bool:
        nonlocal quiet_until
        if time.monotonic() < quiet_until:
            return False
        quiet_until = time.monotonic() + _COMPLAINT_SECONDS
        record.exc_info = None
        return True

    handler = logging.StreamHandler()
    handler.addFilter(is_due)
    handler.setFormatter(logging.Formatter("prefixwatch: OTLP export: %(message)s"))
    logging.getLogger("opentelemetry").addHandler(handler)
