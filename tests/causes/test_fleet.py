"""Twelve replicas' real records, through servers that restart, fall behind, fill up or see only a share."""

import gc
import sys
from collections import defaultdict

import pytest
from msgspec import Struct
from msgspec.structs import astuple, replace

from benchmarks.causes._analysers import Analysers
from benchmarks.causes._experiment import Experiment
from benchmarks.causes._faults import FAULTS
from benchmarks.causes._healthy import HEALTHY
from benchmarks.causes._replay import Routed, ended_calls, provider_replies
from benchmarks.causes._traffic import (
    END,
    Author,
    Scenario,
    assistant,
    claude,
    marked,
    timestamp,
    user,
    with_last_marked,
)
from prefixwatch._analyser.analyser import Analyser
from prefixwatch._analyser.counters.counters import Counters
from prefixwatch._commands.run._beside import MEMORY_MB
from prefixwatch._record.batch import NO_FINGERPRINT, read_call
from prefixwatch.internal import names
from prefixwatch.internal.names import ORDINARY_REASONS, Reason
from prefixwatch.internal.price_table import load_price_table
from prefixwatch.internal.settings import Settings

pytestmark = pytest.mark.long

REPLICAS = 12
HOUR = 3600


@pytest.fixture(scope="module")
def healthy():
    return Experiment([each._replace(end=HOUR) for each in HEALTHY], seed=1, replicas=REPLICAS).calls


def judged(calls, **options):
    analysers = Analysers(shared=True, **options)
    analysers.take(calls)
    return analysers


def played(calls):
    traffic = [Routed(call, route, streamed=True) for route, call in sorted(calls, key=lambda each: each[1].at)]
    exchanges = zip(traffic, provider_replies(traffic), strict=True)
    return ended_calls((number % REPLICAS, *exchange) for number, exchange in enumerate(exchanges))


def reasons(analysers):
    return {labels["reason"]: count for labels, count in analysers.samples(names.MISS_REASONS) if count}


def largest_share_that_could_page(analysers):
    tally, waste = analysers.tally(), defaultdict(float)
    for (metric, route, reason), usd in tally.items():
        if metric is names.WASTE_USD and reason not in ORDINARY_REASONS:
            waste[route] += usd / tally[names.COST, route, ""]
    return max(waste.values(), default=0)


@pytest.mark.parametrize("restart", [600, 1200, 1800])
def test_a_restart_in_mid_traffic_blames_nothing_that_alerts(healthy, restart):
    analysers = judged(call for call in healthy if restart < call.at <= restart + 900)
    assert largest_share_that_could_page(analysers) < 0.125  # half of what the alert takes
    analysers.take(call for call in healthy if call.at > restart + 900)
    assert largest_share_that_could_page(analysers) < 0.05
    assert analysers.partial_views() == set()


def test_backlogs_that_arrive_in_turn_are_judged_as_if_in_order(healthy):
    calls = [call for call in healthy if call.at < 1500]
    analysers = judged(call for call in calls if call.at < 1200)
    analysers.now = 1510
    for replica in range(REPLICAS):
        analysers.send(replica, [each.call for each in calls if each.at >= 1200 and each.replica == replica])
    analysers.now += 5
    analysers.send(0, [])
    assert dict(analysers.tally()) == pytest.approx(dict(judged(calls).tally()))


@pytest.mark.parametrize("is_shed", [lambda call: 900 < call.at < 1500, lambda call: call.replica % 2])
def test_shed_fingerprints_blame_nothing_and_are_not_taken_for_peers(healthy, is_shed):
    shed = {"fingerprint": NO_FINGERPRINT, "was_shed": True}
    analysers = judged(each._replace(call=replace(each.call, **shed)) if is_shed(each) else each for each in healthy)
    assert largest_share_that_could_page(analysers) < 0.03
    assert analysers.partial_views() == {"shed"}


def test_an_analyser_that_gets_one_replicas_calls_says_that_it_has_peers(healthy):
    assert judged(healthy).partial_views() == set()
    assert judged(call for call in healthy if call.replica == 0).partial_views() == {"peers"}


def test_the_records_that_a_crash_lost_are_not_taken_for_peers(healthy):
    assert judged(call for call in healthy if not 1500 < call.at < 1560).partial_views() == set()


def test_a_stream_that_writes_the_prefix_and_ends_after_its_reader_is_first_seen():
    author, calls = Author("streams"), []
    for start in range(0, HOUR, 120):
        system = marked(author.prose(2000))
        calls.append(("qa", claude(start, [user("At length?")], system=system)._replace(streams_for=60)))
        calls.append(("qa", claude(start + 5, [user("In short?")], system=system)))
    analysers = judged(played(calls))
    assert reasons(analysers) == {"first_seen": 30}
    assert (list(analysers.samples(names.WASTE_TOKENS)), analysers.partial_views()) == ([], set())


def test_a_route_that_reads_what_another_wrote_is_not_taken_for_peers():
    author, calls = Author("routes"), []
    for start in range(0, HOUR, 120):
        system = marked(author.prose(2000))
        calls += [(route, claude(start + at, [user(route)], system=system)) for at, route in ((0, "add"), (9, "ask"))]
    assert judged(played(calls)).partial_views() == set()


def new_prompts(per_second, seconds):
    """Each has 2,000 tokens. The first two come back just within the TTL, one of them with a stamp."""
    author = Author("gateway")
    sentences = [author.sentence()[:-1] for _ in range(2000)]
    for number in range(per_second * seconds):
        system = f" {author.name()}. ".join(author.choices(sentences, k=110))
        yield "gateway", claude(number / per_second, [user(f"Question {number}?")], system=marked(system))
        if number == 0:
            yield "gateway", claude(seconds - 2, [user("Again?")], system=marked(system))._replace(upstream=1)
        if number == 1:
            yield "gateway", claude(seconds - 1, [user("Again?")], system=marked(f"10:00:00 {system}"))


@pytest.mark.parametrize(
    ("per_second", "memory_mb"), [(2, MEMORY_MB / 25), pytest.param(50, MEMORY_MB, marks=pytest.mark.slow)]
)
def test_the_memory_of_run_holds_fifty_new_prompts_a_second_for_the_ttl(per_second, memory_mb):
    analysers = judged(played(new_prompts(per_second, 300)), memory_mb=memory_mb)
    assert reasons(analysers) == {"first_seen": per_second * 300, "stable_prefix_missed": 1, "system_changed": 1}
    assert analysers.partial_views() == set()


def allocated_bytes(root):
    """Of all the data that it holds. Python rounds each object up to 16 bytes."""
    sizes, waiting = {}, [root]
    while waiting:
        if id(each := waiting.pop()) not in sizes and not callable(each):
            sizes[id(each)] = -(-sys.getsizeof(each) // 16) * 16
            waiting += astuple(each) if isinstance(each, Struct) else gc.get_referents(each)
    return sum(sizes.values())


@pytest.mark.parametrize("memory_mb", [1.2, 1.5, 1.9])  # a dict's spare room depends on where between two sizes it is
def test_a_full_memory_really_takes_no_more_than_its_setting(healthy, memory_mb):
    analyser = Analyser(Settings(), load_price_table(), Counters(Settings(), lambda: 0), memory_mb)
    for _, _, call in healthy:
        analyser.take(read_call(call))
    assert 0.7 * memory_mb < allocated_bytes(analyser.memory) / 1e6 <= memory_mb


def test_a_memory_that_has_to_forget_within_the_ttl_says_so():
    analysers = judged(played(new_prompts(1, 300)), memory_mb=0.3)
    assert (reasons(analysers), analysers.partial_views()) == ({"first_seen": 302}, {"memory_full"})


def test_the_place_and_kind_of_a_change_survive_the_record_from_another_replica():
    author = Author("stamp")
    head, body = marked(author.prose(1200)), author.prose(2000)
    calls = [("qa", claude(at, [user("Why?")], system=head + marked(f"{timestamp(at)} {body}"))) for at in (0, 9)]
    [(labels, count)] = judged(played(calls)).samples(names.DIVERGENCES)
    assert (labels["reason"], labels["place"], labels["change"], count) == ("system_changed", "system[1]", "time", 1)


def with_no_endpoint(scenario):
    """Beside conversations that show the peers."""
    chats = [each for each in HEALTHY if each.title.startswith("conversations with")]
    run = Experiment([scenario, *chats], seed=1, replicas=REPLICAS).measure(shared=False)
    assert run.partial_views == {"peers"}
    return run.results[0]


@pytest.mark.parametrize("title", ["tools in random order", "an agent marks only its system prompt"])
def test_with_no_endpoint_most_of_the_waste_is_still_found(title):
    result = with_no_endpoint(next(each for each in FAULTS if each.title == title))
    assert 0.5 < result.waste / result.saved < 1


def test_with_no_endpoint_a_stamp_on_a_job_that_is_always_cold_is_no_waste():
    def jobs(author):
        for system in [author.prose(2000)]:
            for at in range(0, END, 400):
                yield claude(at, [user("Report.")], system=marked(timestamp(at) * author.broken(at) + system))

    result = with_no_endpoint(Scenario(Reason.SYSTEM_CHANGED, "job", jobs))
    assert result.reasons[Reason.SYSTEM_CHANGED] > 0
    assert result.waste == 0


@pytest.mark.slow
@pytest.mark.parametrize("pause", [150, 600])
@pytest.mark.parametrize("cause", [Reason.HISTORY_CHANGED, Reason.UNMARKED])
def test_with_no_endpoint_turns_that_often_outlast_the_ttl_are_not_overstated(pause, cause):
    def slow_chats(author):
        system = marked(author.prose(1200))
        for start in author.arrivals(30):
            history = [user(author.prose(300))]
            for at in author.turn_times(start, 8, 12, pause=pause):
                faulty = history if cause is Reason.UNMARKED else with_last_marked(history[-7:])
                yield claude(at, faulty if author.broken(at) else with_last_marked(history), system=system)
                history = [*history, assistant(author.prose(400)), user(author.prose(100))]

    slow = Scenario(cause, "slow", slow_chats)
    apart, shared = with_no_endpoint(slow), Experiment([slow], seed=1, replicas=1).measure(shared=True).results[0]
    assert apart.waste < 1.15 * shared.waste
