import gc
import threading
import weakref
from types import SimpleNamespace

import pytest
from opentelemetry.exporter.prometheus import PrometheusMetricReader
from opentelemetry.sdk.metrics import MeterProvider
from prometheus_client import REGISTRY, CollectorRegistry, generate_latest

from prefixwatch._analyser.counters.store import SeriesStore
from prefixwatch._concurrency import TaskQueue
from prefixwatch._delivery.in_process import InProcess
from prefixwatch._delivery.registry import on_default_registry
from prefixwatch._export.spans import SpanWriter
from prefixwatch.internal import names
from prefixwatch.internal.names import Outcome
from prefixwatch.internal.price_table import load_price_table
from prefixwatch.internal.settings import Settings, TenantSettings
from tests.export.support import EVERY_DETAIL, Opened, measurement, parse, record


class Path:
    """One way out, read as Prometheus would read it."""

    def __init__(self, name):
        self._registry = REGISTRY if name == "prometheus" else CollectorRegistry()
        self._options = {"default_metrics": name}
        if name == "otel":
            reader = PrometheusMetricReader(registry=self._registry)
            self._options["meter_provider"] = MeterProvider([reader], shutdown_on_exit=False)

    def open(self, **settings):
        return Opened(Settings(**settings), **self._options)

    def samples(self):
        samples = parse(generate_latest(self._registry).decode())
        for _, labels, _ in samples:
            for name in [name for name in labels if name.startswith("otel_scope_")]:
                del labels[name]
        return samples


@pytest.fixture(params=["prometheus", "otel"])
def path(request):
    on_default_registry().reset()
    return Path(request.param)


def analyser(store=SeriesStore):
    made = InProcess(store, lambda forked: None)
    made.open(Settings(), load_price_table(), SpanWriter(None))
    return made


def test_every_path_shows_the_same_names_labels_and_values(path):
    export = path.open()
    export.record(measurement(tenant="acme", **EVERY_DETAIL), None)
    export.record(measurement(model="local", cost=None), None)
    export.record(measurement(outcome=Outcome.ERROR, tokens=None, cost=None), None)
    export.count_error("parse")
    export.set_hook("openai", True)

    samples = path.samples()
    assert {name: set(labels) for name, labels, _ in samples} == {
        metric.name: set(metric.labels)
        for metric in names.METRICS
        if "retired" not in metric.name and metric not in (names.IS_JOB, names.QUIET_UNTIL, names.SAMPLING_VARIANCE)
    }
    for metric, labels, value in [
        (names.REQUESTS, {"tenant": "acme", "outcome": "hit", "prefix_class": "shared"}, 1),
        (names.REQUESTS, {"tenant": "other", "outcome": "error"}, 1),
        (names.TOKENS, {"model": "claude", "kind": "read"}, 9000),
        (names.TOKENS, {"model": "claude", "kind": "write"}, 1000),
        (names.TOKENS, {"model": "claude", "kind": "uncached"}, 5),
        (names.TOKENS, {"model": "claude", "kind": "output"}, 70),
        (names.MISS_REASONS, {"reason": "system_changed"}, 1),
        (names.PROVIDER_MISS_REASONS, {"reason": "tools_changed"}, 1),
        (names.COST, {"tenant": "acme"}, 0.25),
        (names.LIST_COST, {"tenant": "acme"}, 1),
        (names.UNPRICED_REQUESTS, {}, 1),
        (names.TOKEN_PRICE, {"kind": "read"}, 3e-7),
        (names.WRITE_TOKENS, {"ttl": "1h"}, 600),
        (names.REPEATED_TOKENS, {"outcome": "hit", "gap": "short_ttl"}, 800),
        (names.FIRST_TOKEN_SECONDS, {"outcome": "hit"}, 0.5),
        (names.FIRST_TOKEN_REQUESTS, {"outcome": "hit"}, 1),
        (names.INTERNAL_ERRORS, {"stage": "parse"}, 1),
        (names.HOOK_WORKING, {"hook": "openai"}, 1),
    ]:
        assert samples.total(metric, **labels) == value, metric.name
    assert not samples.of(names.COST, model="local")


def test_counters_are_kept_when_the_limits_change(path):
    for tenant in ("acme", "acme", "globex"):
        path.open().record(measurement(tenant=tenant), None)
    exporter = path.open(series_budget=5000, tenants=TenantSettings(top=1, pinned=("vip",)))
    for tenant in ("acme", "globex", "vip"):
        exporter.record(measurement(tenant=tenant), None)

    totals = {tenant: path.samples().total(tenant=tenant) for tenant in ("acme", "globex", "vip", "other")}
    assert totals == {"acme": 3, "globex": 1, "vip": 1, "other": 1}


def test_counters_stay_after_closing_and_go_on_after_opening_again(path):
    first = path.open()
    first.record(measurement(), None)
    first.close()
    first.record(measurement(), None)
    assert path.samples().total() == 1

    path.open().record(measurement(), None)
    assert path.samples().total() == 2


def test_awkward_label_text_comes_back_as_it_went_in(path):
    route = 'GET /a/{id}"\\ é 日本'
    path.open().record(measurement(route=route), None)

    assert path.samples().total(route=route) == 1


@pytest.mark.long
def test_many_routes_never_reach_the_sdks_overflow_which_has_no_labels():
    path = Path("otel")
    export = path.open()
    for index in range(400):
        export.record(measurement(route=f"r{index}"), None)

    samples = path.samples()
    assert samples.total() == 400
    assert samples.total(names.TOKENS, kind="read") == 400 * 9000


def test_threads_lose_nothing_and_no_reading_is_lower_than_the_last():
    counts, readings, call = analyser(), [], record()
    threads = [threading.Thread(target=lambda: [counts.submit(call, None) for _ in range(500)]) for _ in range(16)]
    for thread in threads:
        thread.start()
    while not readings or any(thread.is_alive() for thread in threads):
        readings.append(sum(counts.snapshot()[names.REQUESTS].values()))

    assert readings == sorted(readings)
    assert sum(counts.snapshot()[names.REQUESTS].values()) == 8000


@pytest.mark.long
def test_a_finalizer_may_record_in_the_middle_of_a_count():
    class Stream:
        pass

    class CollectingStore(SeriesStore):
        def add(self, metric, labels, amount):
            if metric is names.REQUESTS and amount:
                gc.collect()
            super().add(metric, labels, amount)

    counts = analyser(CollectingStore)
    stream = Stream()
    stream.cycle = stream
    weakref.finalize(stream, counts.submit, record(route="abandoned"), None)
    del stream
    counts.submit(record(), None)

    assert sum(counts.snapshot()[names.REQUESTS].values()) == 2


def test_a_thread_does_not_wait_for_one_that_is_reading():
    handled = []
    queue = TaskQueue(handled.append)

    def submit_from_another_thread():
        thread = threading.Thread(target=queue.submit, args=[lambda: handled.append("item")])
        thread.start()
        thread.join(60)
        return thread.is_alive(), list(handled)

    assert queue.read(submit_from_another_thread) == (False, [])
    assert handled == ["item"]


@pytest.mark.parametrize(("tasks_a_pause", "pauses"), [(10, 10), (0, 1), (2, 40)], ids=["quick", "stuck", "slow"])
def test_a_long_queue_makes_a_thread_give_way_but_only_briefly_and_while_it_moves(monkeypatch, tasks_a_pause, pauses):
    queue, may_end, began, paused = TaskQueue(print), threading.Semaphore(0), threading.Semaphore(0), []

    def task():
        began.release()
        may_end.acquire()

    def pause(seconds):
        paused.append(seconds)
        for _ in range(tasks_a_pause):
            may_end.release()
            assert began.acquire(timeout=60)

    runner = threading.Thread(target=queue.submit, args=[task], daemon=True)
    runner.start()
    began.acquire()
    for _ in range(99):
        queue.submit(task)
    monkeypatch.setattr("prefixwatch._concurrency._LONG_QUEUE", 99)
    monkeypatch.setattr("prefixwatch._concurrency.time", SimpleNamespace(sleep=pause))
    queue.submit(task)
    may_end.release(101)
    runner.join()

    assert len(paused) == pauses


def test_a_queue_that_cannot_be_handled_stops_growing_and_reports_what_it_dropped(monkeypatch):
    monkeypatch.setattr("prefixwatch._concurrency._CAPACITY", 100)
    handled = []
    queue = TaskQueue(handled.append)
    queue.read(lambda: [queue.submit(lambda: handled.append("item")) for _ in range(130)])

    assert handled == [*["item"] * 100, 30]
