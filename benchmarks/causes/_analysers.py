"""Delivers the replicas' records to real servers, and reads their counters."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from typing import Any

from benchmarks.causes._replay import Ended
from prefixwatch._analyser.counters.store import samples
from prefixwatch._commands.run._beside import MEMORY_MB
from prefixwatch._delivery.outbox import encode
from prefixwatch._record.batch import FORMAT, Batch, SentCall, read_batch
from prefixwatch._server.server import Server
from prefixwatch.internal import names
from prefixwatch.internal.price_table import load_price_table
from prefixwatch.internal.settings import Settings

_TALLIED = (names.REQUESTS, names.MISS_REASONS, names.WASTE_USD, names.COST)
_REPORTED = (names.WASTE_TOKENS, names.WASTE_USD, names.FIX_TOKENS, names.DIVERGENCES)

Series = tuple[names.Metric, tuple[tuple[str, str], ...]]
Tally = Counter[tuple[names.Metric, str, str]]  # by metric, route, and outcome or reason where it has one


class Analysers:
    """One server for all replicas, as with `collect.endpoint`, or else one for each."""

    def __init__(self, *, shared: bool, memory_mb: float = MEMORY_MB) -> None:
        self.now = 0.0
        self._shared = shared
        self._numbers: dict[int, Iterator[int]] = defaultdict(lambda: count(1))
        self._servers: dict[int, Server] = defaultdict(
            lambda: Server(Settings(), load_price_table(), memory_mb, clock=lambda: self.now)
        )

    def take(self, calls: Iterable[Ended]) -> None:
        """Each as it ends."""
        for replica, self.now, call in calls:
            self.send(replica, [call])

    def send(self, replica: int, calls: Sequence[SentCall]) -> None:
        batch = Batch(format=FORMAT, sender=replica, number=next(self._numbers[replica]), sent=self.now, calls=[*calls])
        server = self._servers[0 if self._shared else replica]
        server.tick()
        server.take_batch(read_batch(encode(batch)), {"service.name": "shop"} if self._shared else None)

    def samples(self, metric: names.Metric) -> Iterator[tuple[dict[str, str], float]]:
        for server in self._servers.values():
            for target in server.targets():
                yield from samples(metric, target.snapshot[metric])

    def tally(self) -> Tally:
        tally: Any = Counter()  # of floats too
        for metric in _TALLIED:
            for labels, value in self.samples(metric):
                tally[metric, labels["route"], labels.get("outcome") or labels.get("reason", "")] += value
        return Counter(tally)

    def waste(self) -> dict[Series, float]:
        """What the report makes its fixes from."""
        return {
            (metric, tuple(labels.items())): value for metric in _REPORTED for labels, value in self.samples(metric)
        }

    def partial_views(self) -> set[str]:
        return {labels["cause"] for labels, value in self.samples(names.PARTIAL_VIEW) if value}

    def token_prices(self) -> dict[tuple[str, str], float]:
        """By model and kind, for the models that have been called."""
        return {(labels["model"], labels["kind"]): value for labels, value in self.samples(names.TOKEN_PRICE)}
