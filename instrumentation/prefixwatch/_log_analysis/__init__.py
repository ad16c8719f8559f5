"""Runs the analyser over logs, for `prefixwatch report`: it reads them all, and then judges their calls in order."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from prefixwatch._analyser.analyser import Analyser
from prefixwatch._analyser.counters.counters import Counters
from prefixwatch._analyser.counters.store import samples
from prefixwatch._analyser.measurement import Measurement
from prefixwatch._export.resource import service_labels
from prefixwatch._log_analysis.spool import Spool
from prefixwatch._record.call import CallRecord
from prefixwatch._server.otlp.encodings import ENCODINGS, JSON
from prefixwatch._server.otlp.limits import RefusalError
from prefixwatch._sources.call_in_flight import encode_json
from prefixwatch._sources.formats.base import Json
from prefixwatch._sources.logs.entries import CHUNK_CHARACTERS, BadEntryError, entries
from prefixwatch._sources.logs.records import FIELDS, LogRecords
from prefixwatch._sources.spans.claims import is_claim
from prefixwatch._sources.spans.conventions import wanted_attributes
from prefixwatch._sources.spans.records import SpanRecords
from prefixwatch._sources.spans.span import Attributes, Span
from prefixwatch.internal import UserError
from prefixwatch.internal.names import COST, WASTE_USD, Metric
from prefixwatch.internal.price_table import load_price_table
from prefixwatch.internal.settings import Settings

__all__ = ["CHUNK_CHARACTERS", "EXPECTED", "FIELDS", "CallRecord", "Counted", "LogAnalysis", "Measurement"]

EXPECTED = (
    "JSON with a time, a request and a response for each call, LiteLLM's standard logging payloads, "
    "Bedrock's invocation logs, OTLP spans in JSON, or a batch's requests and results"
)

_MEMORY_MB = 256  # for all services together, as on `collect`
_MOST_BAD_LINES_FIRST = 10_000  # a gateway's own output may come before its first call; more is a wrong file
_COUNTED, _UNWANTED = "", "unwanted"  # as releases, each of which has counters of its own


class Counted(NamedTuple):
    """One service's counters."""

    labels: dict[str, str]
    samples: list[tuple[Metric, dict[str, str], float]]
    partial_view: set[str]


class LogAnalysis:
    """Call `read` for each file, then `settle`, then `judged`. `fields` has a path for any of `FIELDS`."""

    def __init__(self, settings: Settings, fields: Mapping[str, str]) -> None:
        self._settings = settings
        self._prices = load_price_table(settings.price_table)
        self._fields = fields
        self._records = LogRecords(settings, self._prices, fields)
        self._wanted_attributes = wanted_attributes(settings) | set(fields.values())
        self._analysers: list[Analyser] = []
        self.spool = Spool()
        self.skipped = Counter[str]()  # entries that are `bad`, `repeated`, or of `other_apis`
        self.first_bad = ""
        self.spent: list[tuple[float, float]] = []  # the cost and the waste so far, at each cut and then at the end

    def read(self, name: str, start: str, read: Callable[[int], str], written: float) -> None:
        """`start` is the text that was read of the file already, and `written` is when it was last changed."""
        bad_before, has_calls = self.skipped["bad"], False
        for line, entry in entries(start, read):
            try:
                if isinstance(entry, BadEntryError):
                    raise entry
                self._take(entry, written)
                has_calls = True
            except (BadEntryError, RefusalError, RecursionError) as error:
                self.skipped["bad"] += 1
                why = error if isinstance(error, BadEntryError) else f"cannot be read: {error}"
                self.first_bad = self.first_bad or f"line {line:,} of {name} {why}"
                if not has_calls and self.skipped["bad"] - bad_before >= _MOST_BAD_LINES_FIRST:
                    raise UserError(f"{name} is no log of calls: {self.first_bad}. Expected {EXPECTED}") from None

    def settle(self) -> None:
        """Raises `UserError` if the logs lack a field that was named."""
        joiners: dict[tuple[tuple[str, str], ...], SpanRecords] = {}
        for span in self.spool.spans():
            key, now = tuple(service_labels(span.resource, self._settings.alerts).items()), span.ended_ns / 1e9
            if key not in joiners:
                if len(joiners) >= (most := self._settings.collect.max_services):
                    raise UserError(f"the spans are of over {most} services: raise collect.max_services")
                joiners[key] = SpanRecords(self._settings, self._prices, self._take_traced, lambda: None, now)
            joiners[key].tick(now)
            joiners[key].take([span], now)
        for joiner in joiners.values():
            joiner.settle()
        if self._records.unseen and self.spool.extent()[0]:
            name = min(self._records.unseen)
            raise UserError(f"--field {name}: no call in these logs has {self._fields[name]!r}")

    def judged(
        self, is_wanted: Callable[[dict[str, str], CallRecord], bool], cuts: Iterable[float]
    ) -> Iterator[tuple[dict[str, str], CallRecord, Measurement]]:
        """Each wanted call, with its service's labels. The others are not counted, but they fill the memory."""
        settings, services = self._settings, list(map(dict, self.spool.services))
        # With every call at hand, the top tenants are known from the first call on.
        pinned = (*settings.tenants.pinned, *self.spool.busiest_tenants(settings.tenants.top))
        settings = replace(settings, tenants=replace(settings.tenants, top=0, pinned=pinned))
        sizes = self.spool.calls_by_service()
        mb_a_call = (settings.diagnosis.memory_mb or _MEMORY_MB) / sum(sizes)
        # A small service has a small share, but its prompts may be large. The clock only ages the ranking of tenants.
        self._analysers = [
            Analyser(settings, self._prices, Counters(settings, lambda: 0), max(mb_a_call * size, 1)) for size in sizes
        ]
        last, ahead = 0.0, deque(cuts)
        for service, call in self.spool.calls():
            wanted = is_wanted(services[service], call)
            while wanted and ahead and ahead[0] <= call.ended:
                self._note_spending(ahead.popleft(), expects_calls=True)
            measurement = self._analysers[service].take(call, _COUNTED if wanted else _UNWANTED)
            if wanted:
                last = call.ended
                yield services[service], call, measurement
        for _ in range(len(ahead) + 1):
            self._note_spending(last, expects_calls=False)

    def counted(self) -> Iterator[Counted]:
        for labels, analyser in zip(self.spool.services, self._analysers, strict=True):
            if counters := analyser.counters.releases.get(_COUNTED):
                snapshot = counters.store.snapshot().items()
                found = [(metric, *sample) for metric, series in snapshot for sample in samples(metric, series)]
                # Asked before the first call, it gives each cause that held at any time.
                yield Counted(dict(labels), found, {cause for cause, held in analyser.partial_view(0).items() if held})

    def _note_spending(self, now: float, *, expects_calls: bool) -> None:
        """From the counters, as an explicit cache costs money between calls too."""
        for analyser in self._analysers:
            analyser.keep_time(now, expects_calls=expects_calls)
        counted = filter(None, (analyser.counters.releases.get(_COUNTED) for analyser in self._analysers))
        snapshots = [each.store.snapshot((COST, WASTE_USD)) for each in counted]
        cost, waste = (sum(sum(each[metric].values()) for each in snapshots) for metric in (COST, WASTE_USD))
        self.spent.append((cost, waste))

    def _take(self, entry: Json, written: float) -> None:
        custom_id = entry.get("custom_id")
        if "resourceSpans" in entry or "resourceLogs" in entry or "resourceMetrics" in entry:
            found = ENCODINGS[JSON].read_spans(encode_json(entry), self._wanted_attributes, self._settings.diagnosis)
            for span in (span for process in found for span in process.spans):
                if not is_claim(span):  # a claim says that a hook has counted the call, but not here
                    self.spool.add_span(self._with_named_fields(span))
        elif custom_id is not None and ("params" in entry or "body" in entry):
            if request := self._records.batch_request(entry):
                self.spool.add_batch_request(custom_id, request)
        else:
            is_result = custom_id is not None and "request" not in entry
            if not (call := self._records.batch_result(entry, written) if is_result else self._records.call(entry)):
                self.skipped["other_apis"] += 1
            elif not self.spool.add(call[1], call[0], custom_id if is_result else None):
                self.skipped["repeated"] += 1

    def _with_named_fields(self, span: Span) -> Span:
        collect = self._settings.collect
        usual = {"route": collect.route_attribute, "tenant": collect.tenant_attribute, "prompt": "prompt_cache.prompt"}
        for name in usual.keys() & self._fields.keys():
            if (value := span.attributes.get(self._fields[name], span.resource.get(self._fields[name]))) is not None:
                span.attributes[usual[name]] = value
                self._records.unseen.discard(name)
        return span

    def _take_traced(self, record: CallRecord, resource: Attributes) -> None:
        self.spool.add(record, service=service_labels(resource, self._settings.alerts))
