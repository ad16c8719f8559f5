"""The soaked process. It prints its id, the calls made at each tenth of the way, and then the totals to expect."""

import gc
import itertools
import json
import os
import sys
import threading
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

from benchmarks.soak.traffic import Caller

THREADS = 16

Scope = Callable[..., AbstractContextManager[object]]


def _set_up(attach: str, watched: bool, port: int) -> Scope:
    """A service that attaches in its own code has its own tracing and /metrics, with or without us."""
    if attach == "in-process":
        from opentelemetry import trace
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
        from prometheus_client import start_http_server

        provider = TracerProvider(shutdown_on_exit=False)
        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        trace.set_tracer_provider(provider)
        start_http_server(port, "127.0.0.1")
    if not watched:
        return lambda **labels: nullcontext()
    import prefixwatch

    if attach == "in-process":
        prefixwatch.instrument()
    return prefixwatch.scope


def main(attach: str, watched: bool, calls: int, port: int) -> None:
    scope = _set_up(attach, watched, port)
    numbers = itertools.count(1)

    def work(caller: Caller) -> None:
        while (number := next(numbers)) <= calls:
            route, tenant = caller.route_and_tenant(number)
            with scope(route=route, tenant=tenant):
                caller.call(number)
            if number % (calls // 10) == 0:
                os.write(1, b"%d\n" % number)

    print(os.getpid(), flush=True)
    callers = [Caller(seed) for seed in range(THREADS)]
    threads = [threading.Thread(target=work, args=(caller,)) for caller in callers]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    gc.collect()  # the last abandoned streams
    print(json.dumps(sum((caller.expected for caller in callers), Counter())), flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2] == "watched", int(sys.argv[3]), int(sys.argv[4]))
