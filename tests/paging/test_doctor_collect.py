"""What `prefixwatch doctor --prometheus` says about analysers, and about services that moved to `collect`."""

import time
from contextlib import redirect_stdout
from io import StringIO

import pytest

from devtools.backfill import Call, History
from prefixwatch.internal import names
from prefixwatch.internal.names import Outcome
from prefixwatch_alerts.figures import LAST_QUIET_UNTIL
from prefixwatch_cli._main import main

pytestmark = pytest.mark.long

# The history runs on past the present, so that it makes no difference how long the tests take.
MINUTES, MOVED = 70, 30
COLLECT = "collect:9464"
ONE_LINE = "one `prefixwatch collect`: PREFIXWATCH_COLLECT_ENDPOINT=http://HOST:4318"


def add_history(past):
    def service(job, route="", instance=COLLECT, since=0, until=None, gauges=(), **labels):
        target, life = {"job": job, "instance": instance, **labels}, {"since": since, "until": until}
        past.calls(Call(route or f"/{job}", Outcome.HIT, target=target), lambda _: 10, **life)
        past.gauge(names.START_TIME.name, target, past.end - 60 * (MINUTES - since), **life)
        for metric, more, value in gauges:
            past.gauge(metric.name, target | more, value, **life)

    def partial(cause, value=1):
        return [(names.PARTIAL_VIEW, {"cause": cause}, value)]

    past.gauge(names.COLLECT_SERVICES, {"job": "collect", "instance": COLLECT}, 1)
    for each in "ab":
        service("replicas", instance=f"replica-{each}", gauges=partial("peers"))
        service("releases", service_version=each, gauges=partial("shed", 0))
    service("lone", instance="lone", gauges=partial("peers"))
    for cause in ("memory_full", "shed"):
        service(cause, gauges=partial(cause))

    service("shop", instance="shop-1", until=MOVED, env="prod", cluster="eu west")
    service("retail/shop-api", "/shop", since=MOVED, env="production", namespace="retail")
    service("search", instance="search-1", env="prod")
    service("search", since=MOVED)
    # Staging has moved under its own labels, and production has not yet.
    service("mail", instance="mail-1", env="prod")
    service("mail", instance="mail-2", until=MOVED, env="staging")
    service("mail", since=MOVED, env="staging")
    service("gains", instance="gains-1", until=MOVED)
    service("gains", since=MOVED, env="prod")
    service("unknown_service:node")
    service("no-routes", names.UNKNOWN, instance="no-routes-1")
    service(names.UNKNOWN, names.UNKNOWN, since=MOVED)
    past.gauge(names.COLLECT_SERVICES, {"job": "second", "instance": "second:9464"}, 1)
    service("second", "/billing", instance="second:9464", exported_job="billing")

    for job, until in {"lambda": past.end + 86_400, "expired": past.end - 1800, "attached": past.end + 86_400}.items():
        service(job, until=MOVED, gauges=[(names.QUIET_UNTIL, {}, until)])
    past.gauge(LAST_QUIET_UNTIL, {"job": "attached"}, 0, until=MOVED)


@pytest.fixture(scope="module")
def doctor(tmp_path_factory):
    add_history(past := History(int(time.time()) // 60 * 60 + 600, MINUTES))
    with past.served(tmp_path_factory.mktemp("collect")) as url:

        def about_services(job):
            with redirect_stdout(StringIO()) as out:
                main(["doctor", "--prometheus", url, f"--match=job={job}"])
            return " ".join(out.getvalue().partition("\nRules\n")[0].split())

        yield about_services


@pytest.mark.parametrize(
    ("job", "start", "end"),
    [
        ("replicas", "note The waste of replicas is a lower bound: it has several analysers", ONE_LINE),
        ("lone", "note The waste of lone is a lower bound: it reads prompts", ONE_LINE),
        ("memory_full", "note The waste of memory_full", "Raise diagnosis.memory_mb."),
        ("shed", "note The waste of shed is a lower bound: `prefixwatch collect` was down or slow", ""),
        (
            "retail/shop-api",
            "PROBLEM retail/shop-api, namespace=retail, env=production began on collect with the routes of shop, "
            "cluster=eu west, env=prod, which has stopped.",
            "OTEL_SERVICE_NAME=shop OTEL_RESOURCE_ATTRIBUTES=cluster=eu%20west,env=prod,namespace=,job=shop",
        ),
        (
            "search",
            "note search began on collect with the routes of search, env=prod, which is still scraped.",
            "OTEL_SERVICE_NAME=search OTEL_RESOURCE_ATTRIBUTES=env=prod",
        ),
        ("unknown", "PROBLEM Services that give collect no name", "OTEL_SERVICE_NAME=NAME"),
        ("unknown_service:node", "PROBLEM Services that give collect no name", "OTEL_SERVICE_NAME=NAME"),
        ("second", "PROBLEM The scrape second replaces the labels of billing", "honor_labels: true"),
        ("billing", "PROBLEM The scrape second replaces the labels of billing", "honor_labels: true"),
    ],
)
def test_each_fault_is_named_once_with_its_fix(doctor, job, start, end):
    _, found, rest = doctor(job).partition(start)
    assert found and rest.endswith(end)
    assert "PROBLEM" not in rest and " note " not in rest


@pytest.mark.parametrize("job", ["releases", "mail", "no-routes"])
def test_releases_on_one_collect_and_a_move_under_the_same_labels_are_fine(doctor, job):
    text = doctor(job)
    assert "reports from 1 instance" in text
    assert "PROBLEM" not in text and "note" not in text


def test_a_service_that_only_gains_a_label_is_not_told_that_it_loses_its_normals(doctor):
    assert "began on collect" not in doctor("gains")


def test_a_service_with_no_heartbeat_has_not_stopped_until_its_time_is_up(doctor):
    assert doctor("lambda").startswith("Services ok lambda has no heartbeat, and may be quiet until 20")
    for job in ("expired", "attached"):
        assert doctor(job) == f"Services PROBLEM {job} has stopped reporting."
