import argparse
import gc
import logging
import os
import random
import statistics
import sys
import time
from typing import get_args

# The SDK's own tracing and the peers' capture of prompt text would be charged to the wrong party.
os.environ.update(ANTHROPIC_OPEN_TELEMETRY="false", TRACELOOP_TRACE_CONTENT="false", TRACELOOP_TELEMETRY="false")

from benchmarks.overhead import contenders
from benchmarks.overhead.contenders import BARE, EXPORTER, TRACERS, Contender
from benchmarks.overhead.workloads import WORKLOADS, Caller, Traffic, Workload

_TARGETS = {"small": 0.5, "large": 1.0, "stream": 0.5}  # of the cheaper peer
_REASONS = {"hit": None, "stamped": "system_changed", "new": "first_seen"}


def microseconds_per_call(contender: Contender, caller: Caller, traffic: Traffic) -> float:
    """CPU time of the whole process, so that work handed to another thread counts too."""
    first, *requests = (caller.next_request() for _ in range(caller.workload.calls_per_round + 1))
    contender.switch_on()
    caller.call(first)
    TRACERS.force_flush()
    gc.collect()
    EXPORTER.count, started = 0, time.process_time()
    for request in requests:
        caller.call(request)
    TRACERS.force_flush()
    spent = time.process_time() - started
    contender.switch_off()
    if EXPORTER.count != contender.spans_per_call * len(requests):
        sys.exit(f"{contender.name} made {EXPORTER.count} spans for {len(requests)} calls")
    if contender.name == "prefixwatch":
        attributes = (EXPORTER.latest and EXPORTER.latest.attributes) or {}
        if "prompt_cache.cost_usd" not in attributes or attributes.get("prompt_cache.reason") != _REASONS[traffic]:
            sys.exit(f"prefixwatch did not do all of its work: {dict(attributes)}")
    return spent / len(requests) * 1e6


def measure(rivals: list[Contender], workload: Workload, traffic: Traffic, rounds: int) -> tuple[float, list[float]]:
    """The bare SDK's time, and what each rival adds to it: medians of the differences within shuffled rounds."""
    caller, rng = Caller(workload, traffic), random.Random(0)
    times: dict[Contender, list[float]] = {each: [] for each in (BARE, *rivals)}
    for _ in range(rounds):
        for each in rng.sample(list(times), len(times)):
            times[each].append(microseconds_per_call(each, caller, traffic))
    added = [statistics.median(t - bare for t, bare in zip(times[each], times[BARE], strict=True)) for each in rivals]
    return statistics.median(times[BARE]), added


def warm_up(ours: Contender) -> None:
    """The hash tables take a page fault for each page on first use, which a service pays once."""
    caller = Caller(WORKLOADS[0], "new")
    ours.switch_on()
    for _ in range(8000):
        caller.call(caller.next_request())
    ours.switch_off()


def main() -> int:
    parser = argparse.ArgumentParser(description="Added CPU time per call, in microseconds.")
    parser.add_argument("--rounds", type=int, default=61)
    rounds = parser.parse_args().rounds
    ours, peers = contenders.prefixwatch(), contenders.peers()
    logging.getLogger("prefixwatch").disabled = True
    warm_up(ours)
    gc.freeze()  # collecting between rounds then takes no time

    print(f"| call | traffic | bare SDK | {' | '.join(each.name for each in (ours, *peers))} | ratio | target |")
    print("| --- | --- |" + " --: |" * 6)
    missed = False
    for workload in WORKLOADS:
        for traffic in get_args(Traffic):
            bare, added = measure([ours, *peers], workload, traffic, rounds)
            ratio, target = added[0] / min(added[1:]), _TARGETS[workload.name]
            missed |= ratio > target
            figures = " | ".join(f"{figure:,.0f}" for figure in (bare, *added))
            print(f"| {workload.name} | {traffic} | {figures} | {ratio:.2f} | {target} |", flush=True)

    print("\n| tokens | traffic | bare SDK | prefixwatch | per 1,000 tokens |\n| --: | --- | --: | --: | --: |")
    for traffic in ("hit", "stamped"):
        for thousands, calls in ((100, 8), (1000, 2)):
            bare, (cost,) = measure([ours], Workload("growth", 2 * thousands, 0, calls), traffic, rounds)
            print(
                f"| {thousands * 1000:,} | {traffic} | {bare:,.0f} | {cost:,.0f} | {cost / thousands:.1f} |", flush=True
            )
    return int(missed)


sys.exit(main())
