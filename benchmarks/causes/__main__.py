"""Prints the confusion table of miss reasons, and fails if a target is missed."""

import argparse
import asyncio
import logging
import random
import sys
from collections import Counter
from collections.abc import Sequence

from benchmarks.causes._faults import FAULTS
from benchmarks.causes._healthy import HEALTHY
from benchmarks.causes._replay import Replica, Routed, Tally, provider_replies
from benchmarks.causes._score import Result, markdown, missed_targets, result_of
from benchmarks.causes._traffic import END, Author, Scenario

_REPLICAS = 3
_STREAMED_SHARE = 0.25


def measure(scenarios: Sequence[Scenario], seed: int) -> list[Result]:
    balancer = random.Random(seed)
    traffic = [
        Routed(call, scenario.title, balancer.randrange(_REPLICAS), balancer.random() < _STREAMED_SHARE)
        for scenario in scenarios
        for call in scenario.calls(Author(f"{seed} {scenario.title}"))
        if call.at < END
    ]
    traffic.sort(key=lambda routed: routed.call.at)
    exchanges = list(zip(traffic, provider_replies(traffic), strict=True))
    before: Tally = Counter()
    after: Tally = Counter()
    for replica in range(_REPLICAS):
        earlier, later = asyncio.run(Replica().run([pair for pair in exchanges if pair[0].replica == replica]))
        before += earlier
        after += later
    return [result_of(scenario, before, after) for scenario in scenarios]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.causes", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    seed = parser.parse_args().seed
    logging.getLogger("prefixwatch").setLevel(logging.ERROR)
    results = measure([*FAULTS, *HEALTHY], seed)
    faulty, healthy = results[: len(FAULTS)], results[len(FAULTS) :]
    print(markdown(faulty, healthy))
    missed = list(missed_targets(faulty, healthy))
    for target in missed:
        print(f"missed: {target}", file=sys.stderr)
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
