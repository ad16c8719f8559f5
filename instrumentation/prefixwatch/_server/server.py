"""The services of one server, and what they share: a lock, a clock, and the bounds on memory."""

import threading
import time
from collections.abc import Callable
from functools import partial
from operator import attrgetter
from typing import NoReturn

from prefixwatch._analyser.analyser import Analyser
from prefixwatch._analyser.counters.counters import Counters
from prefixwatch._analyser.counters.store import Target
from prefixwatch._export.resource import JOB, VERSION, Resource, service_labels
from prefixwatch._guard import Guard
from prefixwatch._record.batch import Batch, Receipt
from prefixwatch._record.call import CallRecord
from prefixwatch._server.health import Health
from prefixwatch._server.push import SpanPusher
from prefixwatch._server.release import LONGEST_SCRAPE_INTERVAL, Release
from prefixwatch._server.service import REPLACED_SECONDS, Service
from prefixwatch._sources.spans.claims import is_claim
from prefixwatch._sources.spans.conventions import is_call
from prefixwatch._sources.spans.records import SpanRecords
from prefixwatch._sources.spans.span import ResourceSpans, Span
from prefixwatch.internal.names import label_or_none
from prefixwatch.internal.price_table import PriceTable
from prefixwatch.internal.settings import Settings

_Key = tuple[tuple[str, str], ...]  # the labels that name one deployment of a service

_TICK_SECONDS = 1
_BACKLOG_SHARE = 0.3  # of the memory for prompts, and on top of it
_CALLS_A_TURN = 200  # of a backlog, before others get the lock
_SPANS_A_TURN = 2000  # of one request
_TICKING = Guard("expiry")
_TAKING_SPANS = Guard("spans")
_OTHER_SETTINGS = (
    "its [models], price_table or tenants.pinned differ from this service's, and its own are the ones that apply"
)


class NoRoomError(Exception):
    """Every place for a service is taken by one that runs."""


class Server:
    """Any thread may call any method. `memory_mb` is the default for all services together."""

    def __init__(
        self,
        settings: Settings,
        prices: PriceTable,
        memory_mb: float,
        spans: SpanPusher | None = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self.settings = settings
        self.health = Health(lambda: len(self._services), clock)
        self._prices, self._spans, self._clock = prices, spans, clock
        self._memory_mb = settings.diagnosis.memory_mb or memory_mb
        self._digest = settings.analysis_digest()
        self._lock = threading.RLock()
        self._services: dict[_Key, Service] = {}
        self._traced: dict[Service, SpanRecords] = {}
        self._started_at = clock()
        self._scraped_at: float | None = None

    def take_batch(self, batch: Batch, resource: Resource | None, *, can_answer: bool = True) -> Receipt:
        """With no resource, it is from the one service that this server runs beside. Raises `NoRoomError`."""
        with self._lock:
            now, service = self._clock(), self._service(self._key(resource))
            self.health.count("records", amount=len(batch.calls))
            verdicts = service.take_batch(batch, service.hear_from(resource or {}, now), now, can_answer=can_answer)
            while service.backlog.size and self._held_bytes() > _BACKLOG_SHARE * self._memory_mb * 1e6:
                _judge_some(max(self._services.values(), key=attrgetter("backlog.size")))
            differs = resource is not None and batch.settings not in (0, self._digest)
            return Receipt(verdicts, _OTHER_SETTINGS if differs else "")

    def take_spans(self, processes: list[ResourceSpans]) -> int:
        """Returns how many spans there was no room for."""
        by_key: dict[_Key, list[Span]] = {}
        for process in processes:
            by_key.setdefault(self._key(process.resource), []).extend(process.spans)
        rejected = 0
        for key, spans in by_key.items():
            self.health.count("spans", amount=len(spans))
            spans.sort(key=attrgetter("ended_ns"))
            for start in range(0, len(spans), _SPANS_A_TURN):
                some = spans[start : start + _SPANS_A_TURN]
                with self._lock, _TAKING_SPANS:
                    try:
                        self._take_spans(key, some)
                    except NoRoomError:
                        rejected += len(some)
                time.sleep(0)
        self.health.count("rejected_spans", amount=rejected)
        return rejected

    def count_error_beside(self, stage: str) -> None:
        """As an error of the one service that this server runs beside."""
        with self._lock:
            self.open_beside().releases[""].counted.count_errors(stage, 1)

    def open_beside(self) -> Service:
        """That service has its series before its first call."""
        with self._lock:
            (service := self._service(())).hear_from({}, self._clock())
            return service

    def targets(self, scraper: str | None = None) -> list[Target]:
        with self._lock:
            now, idle_seconds = self._clock(), self.settings.collect.idle_seconds
            found = [each for service in self._services.values() for each in service.targets(idle_seconds, now)]
            if scraper is not None:
                is_regular = now - (self._scraped_at or self._started_at) < LONGEST_SCRAPE_INTERVAL
                self._scraped_at = now
                for release, target in found:
                    release.hold_back_new_series(target.snapshot, scraper, now, is_regular=is_regular)
            return [target for _, target in found]

    def note_undelivered(self, only: Target | None = None) -> None:
        with self._lock:
            for service in self._services.values():
                for release in service.releases.values():
                    if not only or only.labels == service.labels_of(release):
                        release.note_undelivered()

    def awaits_scrape(self) -> bool:
        """Whether a scraper is due that has yet to see some calls."""
        with self._lock:
            is_due = self._scraped_at is not None and self._clock() - self._scraped_at < LONGEST_SCRAPE_INTERVAL
            return is_due and not all(release.is_shown for release in self._releases())

    def tick_forever(self) -> NoReturn:
        while True:
            time.sleep(_TICK_SECONDS)
            with _TICKING:
                self.tick()

    def tick(self) -> None:
        """Counts the calls that have waited long enough, and forgets what has ended."""
        with self._lock:
            now = self._clock()
            for records in self._traced.values():
                records.tick(now)
            for key, service in list(self._services.items()):
                if key:
                    service.forget_ended_releases(now)
                    if now - service.heard_at > self.settings.collect.idle_seconds:
                        self._forget(key)
            self._share_memory(now)
            due = [service for service in self._services.values() if service.backlog.is_due(now)]
        self._clear_backlogs(due)

    def settle(self) -> None:
        """Counts every call that waits, as nothing more will arrive."""
        with self._lock:
            for records in self._traced.values():
                records.settle()
            self._clear_backlogs(list(self._services.values()))
            for service in self._services.values():
                service.analyser.keep_time(self._clock(), expects_calls=False)

    def _releases(self) -> list[Release]:
        return [release for service in self._services.values() for release in service.releases.values()]

    def _key(self, resource: Resource | None) -> _Key:
        return () if resource is None else tuple(service_labels(resource, self.settings.alerts).items())

    def _service(self, key: _Key) -> Service:
        if key not in self._services:
            now = self._clock()
            if len(self._services) >= self.settings.collect.max_services:
                quietest = min(self._services, key=lambda each: self._services[each].heard_at)
                if now - self._services[quietest].heard_at < REPLACED_SECONDS:
                    self.health.warn(f"there is no room for {dict(key)[JOB]}: raise collect.max_services", about="room")
                    raise NoRoomError("there is no room for another service: raise collect.max_services")
                self._forget(quietest)
            analyser = Analyser(self.settings, self._prices, Counters(self.settings, self._clock), self._memory_mb)
            self._services[key] = Service(dict(key), analyser, self._spans, now)
        return self._services[key]

    def _forget(self, key: _Key) -> None:
        self._traced.pop(self._services.pop(key), None)

    def _take_spans(self, key: _Key, spans: list[Span]) -> None:
        """A Collector's fan-out also brings services that call no model."""
        if self._services.get(key) not in self._traced and not any(is_call(span) or is_claim(span) for span in spans):
            return
        now, service = self._clock(), self._service(key)
        service.heard_at = now
        # Only a call that is counted here starts a release's series. One with a heartbeat lives by that alone.
        for version in {span.resource.get(VERSION) for span in spans}:
            if (release := service.releases.get(label_or_none(version) or "")) and release.may_be_quiet:
                release.heard_at = now
        if service not in self._traced:
            count, overdue = partial(self._count_traced, service), partial(self.health.count, "overdue_calls")
            self._traced[service] = SpanRecords(self.settings, self._prices, count, overdue, now)
        self._traced[service].take(spans, now)

    def _count_traced(self, service: Service, record: CallRecord, resource: Resource) -> None:
        release = service.hear_from(resource, self._clock())
        release.may_be_quiet = True
        service.count(record, release)

    def _share_memory(self, now: float) -> None:
        """Each service may have an equal share, and those that need more divide what the others leave."""
        memories = sorted((service.analyser.memory for service in self._services.values()), key=attrgetter("size"))
        left = self._memory_mb * 1e6
        for index, memory in enumerate(memories):
            memory.most_bytes = left / (len(memories) - index)
            memory.age(now)
            left -= min(memory.size, memory.most_bytes)

    def _held_bytes(self) -> int:
        return sum(service.backlog.size for service in self._services.values())

    def _clear_backlogs(self, services: list[Service]) -> None:
        while services := [service for service in services if service.backlog.size]:
            for service in services:
                with self._lock:
                    _judge_some(service)
                time.sleep(0)  # a lock is not fair to those that wait for it


def _judge_some(service: Service) -> None:
    for judge in service.backlog.earliest(_CALLS_A_TURN):
        judge()
