"""The one watcher of this process, which hooks look up on every call."""

import threading
import time
from typing import Literal

from opentelemetry.metrics import MeterProvider
from opentelemetry.trace import TracerProvider

from prefixwatch._errors import UserError
from prefixwatch._export import open_export
from prefixwatch._faults import Guard, count_faults_with, logger
from prefixwatch._frameworks import FRAMEWORK_HOOKS
from prefixwatch._hooks import SDK_HOOKS, _active
from prefixwatch._patching import Patcher
from prefixwatch._settings import Settings, load_settings
from prefixwatch._watcher import Clock, Watcher

MetricsPath = Literal["prometheus", "otel"]

_lock = threading.RLock()
_patcher = Patcher((*SDK_HOOKS, *FRAMEWORK_HOOKS))
_watcher: Watcher | None = None


def attach(
    settings: Settings,
    *,
    default_metrics: MetricsPath = "prometheus",
    tracer_provider: TracerProvider | None = None,
    meter_provider: MeterProvider | None = None,
    clock: Clock = time.monotonic,
) -> Watcher:
    """Hooks the SDKs. The first attach stands until `detach`."""
    global _watcher
    with _lock:
        if _active.watcher:
            return _active.watcher
        detach()  # `record_cache_outcome` may have opened a watcher with other settings
        _watcher = _open(settings, default_metrics, tracer_provider, meter_provider, clock)
        _active.watcher = _watcher
        _patcher.install(_watcher.export.set_hook)
        return _watcher


def attach_or_log(
    *,
    default_metrics: MetricsPath,
    tracer_provider: TracerProvider | None = None,
    meter_provider: MeterProvider | None = None,
) -> None:
    """For attaching with no code change, where nothing may stop the service from starting."""
    with Guard("attach"):
        try:
            attach(
                load_settings(),
                default_metrics=default_metrics,
                tracer_provider=tracer_provider,
                meter_provider=meter_provider,
            )
        except UserError as error:
            logger.error("prefixwatch is not attached: %s", error)


def is_attached() -> bool:
    return _active.watcher is not None


def detach() -> None:
    global _watcher
    with _lock:
        _active.watcher = None
        _patcher.remove()
        if _watcher:
            count_faults_with(None)
            _watcher.export.close()
            _watcher = None


def current_watcher() -> Watcher:
    """Opens one, with no hooks, if the service records calls itself and never attached."""
    global _watcher
    if _watcher:
        return _watcher
    with _lock:
        if not _watcher:
            try:
                settings = load_settings()
            except UserError as error:
                logger.error("prefixwatch is using its default settings: %s", error)
                settings = Settings()
            _watcher = _open(settings, "prometheus", None, None, time.monotonic)
        return _watcher


def _open(
    settings: Settings,
    default_metrics: MetricsPath,
    tracer_provider: TracerProvider | None,
    meter_provider: MeterProvider | None,
    clock: Clock,
) -> Watcher:
    export = open_export(
        settings, default_metrics=default_metrics, tracer_provider=tracer_provider, meter_provider=meter_provider
    )
    count_faults_with(export.count_fault)
    logger.info("prefixwatch: %s", export.description)
    return Watcher(settings, export, clock)
