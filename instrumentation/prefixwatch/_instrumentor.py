"""The entry point that `opentelemetry-instrument` finds."""

from collections.abc import Collection
from typing import Any

from opentelemetry.instrumentation.instrumentor import BaseInstrumentor

from prefixwatch import _runtime


class PrefixwatchInstrumentor(BaseInstrumentor):
    def instrumentation_dependencies(self) -> Collection[str]:
        return ()  # each SDK is hooked if and when the service imports it

    def _instrument(self, **kwargs: Any) -> None:
        _runtime.attach_or_log(
            default_metrics="otel",
            tracer_provider=kwargs.get("tracer_provider"),
            meter_provider=kwargs.get("meter_provider"),
        )

    def _uninstrument(self, **kwargs: Any) -> None:
        _runtime.detach()
