"""A long run with 100,000 tenants, ever-new prompts and routes, abandoned streams and 16 threads.

Needs Linux, for the memory figures. Exits non-zero if a limit is broken.
"""

import argparse
import json
import re
import subprocess
import sys
import urllib.request
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.samples import Sample

from benchmarks.collect_process import Collect, collect, cpu_seconds, plain_environment
from prefixwatch.internal import names
from prefixwatch.internal.settings import Settings
from prefixwatch_cli._servers import free_port

_BARE_CALLS = 10_000  # by when the bare service's memory has long stopped growing
_MOST_GROWTH_MB = 5
_SLOWEST_SCRAPE_MS, _IDLE_SCRAPES = 500, 5


class Setup(NamedTuple):
    is_outside: bool
    is_traced: bool  # it has its own tracer provider and /metrics, with or without us
    most_added_mb: int


_SETUPS = {"outside": Setup(True, False, 15), "inside": Setup(False, True, 40), "outside-traced": Setup(True, True, 15)}


@dataclass
class Run:
    expected: dict[str, int] = field(default_factory=dict)
    megabytes: list[float] = field(default_factory=list)  # at each tenth
    peak_megabytes: float = 0
    collect_megabytes: float = 0
    most_series: int = 0
    scrape_ms: float = 0  # of CPU, with the service idle
    samples: list[Sample] = field(default_factory=list)

    def scrape(self, port: int) -> None:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://127.0.0.1:{port}/metrics") as response:
            text = response.read().decode()
        families = [family for family in text_string_to_metric_families(text) if family.name.startswith("prompt_cache")]
        self.samples = [sample for family in families for sample in family.samples]
        self.most_series = max(self.most_series, len(self.samples))

    def total(self, *metrics: names.Metric, **labels: str) -> float:
        wanted = {metric.name for metric in metrics}
        return sum(each.value for each in self.samples if each.name in wanted and labels.items() <= each.labels.items())


def _megabytes(pid: int, kind: str) -> float:
    return int(re.findall(rf"{kind}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) * 1024 / 1e6


def _soak(setup: Setup, calls: int, server: Collect | None = None, *, mode: str = "watched") -> Run:
    run, port = Run(), free_port()
    command = [sys.executable, "-m", "benchmarks.soak.service", *map(str, (mode, setup.is_traced, calls, port))]
    environment = plain_environment()
    if server:
        environment["PREFIXWATCH_COLLECT_ENDPOINT"], port = server.endpoint, server.metrics_port
    environment |= {
        "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{free_port()}",  # where nothing listens
        "OTEL_SERVICE_NAME": "soak",
        "NO_PROXY": "127.0.0.1",
        "ANTHROPIC_OPEN_TELEMETRY": "false",
        "PYTHONDONTWRITEBYTECODE": "",
        "PYTHONPYCACHEPREFIX": str(Path("build/pycache").absolute()),
    }
    log = Path("build", "soak.log")
    log.parent.mkdir(exist_ok=True)
    pipe = subprocess.PIPE
    with (
        log.open("w") as stderr,
        subprocess.Popen(command, env=environment, stdin=pipe, stdout=pipe, stderr=stderr) as process,
    ):
        assert process.stdout
        reports = map(json.loads, process.stdout)
        while isinstance(report := next(reports, None), int):
            run.megabytes.append(_megabytes(process.pid, "VmRSS"))
            if calls > _BARE_CALLS and mode == "watched":
                print(f"{report:>9,} calls, {run.megabytes[-1]:.1f} MB", flush=True)
            if mode != "bare" and report < calls:
                run.scrape(port)
        if report is None:
            sys.exit(f"the service failed; see {log}")
        run.expected = report
        if mode != "bare":
            began = cpu_seconds((server or process).pid)
            for _ in range(_IDLE_SCRAPES):
                run.scrape(port)
            run.scrape_ms = (cpu_seconds((server or process).pid) - began) / _IDLE_SCRAPES * 1000
        run.peak_megabytes = _megabytes(process.pid, "VmHWM")
        run.collect_megabytes = _megabytes(server.pid, "VmHWM") if server else 0
    return run


def _findings(run: Run, bare: Run, calls: int, most_added_mb: int) -> list[tuple[bool, str]]:
    requests = (names.REQUESTS, names.RETIRED_REQUESTS)
    counted = {outcome.value: run.total(*requests, outcome=outcome) for outcome in names.Outcome}
    counted |= {kind: run.total(names.TOKENS, kind=kind) for kind in ("read", "write", "uncached")}
    counted = {name: int(count) for name, count in counted.items() if count}
    exact = counted == run.expected and run.total(*requests) == calls
    explained, faults = run.total(names.MISS_REASONS), run.total(names.INTERNAL_ERRORS)
    tenants = {sample.labels.get("tenant", names.OTHER) for sample in run.samples} - {names.OTHER}
    leaders = sum(f"tenant-{rank}" in tenants for rank in range(10))
    added = run.peak_megabytes - bare.peak_megabytes
    memory = (
        f"peak memory {added:.1f} MB above the bare service's {bare.peak_megabytes:.0f}, with {most_added_mb} allowed"
    )
    if run.collect_megabytes:
        memory += f"; `collect` took {run.collect_megabytes:.0f} MB"
    growth = run.megabytes[-1] - run.megabytes[4]
    defaults = Settings()
    return [
        (exact, f"totals: {counted}" + ("" if exact else f", but expected {run.expected}")),
        (explained >= run.expected["miss_write"] and not faults, f"{explained:,.0f} reasons, {faults:.0f} own errors"),
        (
            leaders == 10 and len(tenants) <= 3 * defaults.tenants.top,
            f"{len(tenants)} tenants, {leaders} of the top 10",
        ),
        (run.most_series <= defaults.series_budget, f"at most {run.most_series:,} series"),
        (run.total(names.COLLAPSED_REQUESTS, label="route") > 0, "the series budget was spent"),
        (added < most_added_mb, memory),
        (growth < _MOST_GROWTH_MB, f"memory changed by {growth:+.1f} MB over the second half"),
        (run.scrape_ms < _SLOWEST_SCRAPE_MS, f"a scrape takes {run.scrape_ms:.0f} ms of CPU"),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.soak", description=__doc__)
    parser.add_argument("--calls", type=int, default=100_000)
    parser.add_argument("--only", nargs="+", choices=_SETUPS, default=["outside", "inside"])
    arguments = parser.parse_args()
    if arguments.calls < _BARE_CALLS:
        parser.error(f"--calls must be at least {_BARE_CALLS}")
    _soak(_SETUPS["inside"], 100)  # so that no run's peak is Python compiling modules
    is_met = True
    for name in arguments.only:
        print(f"{name}:")
        setup = _SETUPS[name]
        bare = _soak(setup, _BARE_CALLS, mode="bare")
        with collect() if setup.is_outside else nullcontext() as server:
            watched = _soak(setup, arguments.calls, server)
        for holds, text in _findings(watched, bare, arguments.calls, setup.most_added_mb):
            print("ok  " if holds else "FAIL", text)
            is_met &= holds
        if not setup.is_outside:
            floor = _soak(setup, arguments.calls, mode="floor").peak_megabytes - bare.peak_megabytes
            print(f"     the floor is {floor:.1f} MB: as many spans and series, with none of our code")
    return int(not is_met)


if __name__ == "__main__":
    sys.exit(main())
