"""`prefixwatch doctor` on a real Prometheus and a real Alertmanager that has other teams in it."""

import json
import subprocess
import time
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import product
from types import SimpleNamespace
from urllib.parse import unquote

import pytest
import yaml

from devtools.backfill import Call, History
from prefixwatch.internal import command_line, names
from prefixwatch.internal.names import Outcome
from prefixwatch.internal.settings import load_settings
from prefixwatch_alerts.faults import LEARNING_INTERVAL, SINCE
from prefixwatch_alerts.figures import NORMAL_HIT_RATE
from prefixwatch_alerts.files import alert_files
from prefixwatch_cli._doctor._alertmanager import Alertmanager
from prefixwatch_cli._http import Server, ServerError
from prefixwatch_cli._main import main
from prefixwatch_cli._servers import alertmanager, free_port, prometheus
from prefixwatch_cli._tools import require_tool
from tests.alerts.support import AWKWARD_ROUTE, fetch, receiver, until
from tests.report.support import calls, line, serving

pytestmark = pytest.mark.long

SETTINGS = f"""
[alerts]
grafana_url = "SITE/grafana"
runbook_url = "SITE/runbooks/"
ignore_routes = ["playground"]
[routes.{json.dumps(AWKWARD_ROUTE)}.alerts]
sensitivity = "high"
labels = {{ team = "billing" }}
[routes.rare.alerts]
min_requests = 500
"""
COMPANY = """
route:
  receiver: catch-all
  group_by: [job, route]
  group_wait: 0s
  group_interval: 1s
  routes:
  - {matchers: [team="database"], receiver: database-pager}
  - {match: {team: billing}, receiver: billing-disbanded}
  - {matchers: [route="quoted \\"\\\\ é", "job!~ab?"], receiver: database-pager, continue: true}
  - matchers: [team=~"search|answers", site="paris"]
    receiver: search-tickets
    routes:
    - {match_re: {severity: crit.*}, receiver: search-pager}
receivers:
- name: billing-disbanded
"""
NOTIFYING = ("catch-all", "database-pager", "search-tickets", "search-pager")
API = {"job": "api", "instance": "a:9464", "env": "prod", "team": "search"}


def stored_counters():
    # It runs on past the present, so that it makes no difference how long the tests take.
    history = History(int(time.time()) // 60 * 60 + 600, 140)
    hit = Call("ask", Outcome.HIT, read=9000, target=API)
    for route in ("ask", "new", "playground", "other", AWKWARD_ROUTE):
        history.calls(replace(hit, route=route), lambda _: 10)
    history.calls(replace(hit, route="rare"), lambda _: 1)
    history.calls(replace(hit, route="young"), lambda _: 0.1, since=100)
    history.calls(replace(hit, route="classify", outcome=Outcome.INELIGIBLE), lambda _: 10)
    history.gauge(NORMAL_HIT_RATE, {"job": "api", "env": "prod", "route": "ask"}, 0.9)
    history.gauge(SINCE, {"job": "api", "env": "prod", "route": "rare", "fault": "waste"}, 1)
    text = history.as_openmetrics().decode().removesuffix("# EOF\n")
    for metric, job, minutes in [
        (names.START_TIME, "gone", range(-60, -30)),
        (names.START_TIME, "", range(-60, 10)),
        (names.START_TIME, "seldom", range(-60, 10, 3)),
        (names.START_TIME, "nightly", range(-60, -55)),
        (names.IS_JOB, "nightly", range(-60, -55)),
    ]:
        text += "".join(f'{metric.name}{{job="{job}"}} 1 {history.end - 600 + 60 * minute}\n' for minute in minutes)
    return f"{text}# EOF\n"


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    folder = tmp_path_factory.mktemp("doctor")
    with ExitStack() as exits:
        pages = {"/login": "Sign in", "/guarded/api/dashboards/uid/prefixwatch-route": lambda _: (401, "")}
        pages["/sso/PromptCacheMissNoCache.md"] = lambda _: (302, "", ("Location", "/login"))
        site, (hook, received) = exits.enter_context(serving(pages)), exits.enter_context(receiver())
        (config := folder / "prefixwatch.toml").write_text(SETTINGS.replace("SITE", site), encoding="utf-8")
        files = alert_files(load_settings(config))
        alerts = [rule["alert"] for group in rules_of(files) for rule in group["rules"] if "alert" in rule]
        pages |= {f"/runbooks/{name}.md": f"# {name}" for name in alerts}
        uids = (names.OVERVIEW_UID, names.ROUTE_UID, names.TENANTS_UID)
        pages |= {f"/grafana/api/dashboards/uid/{uid}": json.dumps({"dashboard": {"uid": uid}}) for uid in uids}

        company, ours = yaml.safe_load(COMPANY), yaml.safe_load(files["alertmanager-fragment.yml"])
        company["route"]["routes"][:0] = ours["route"]["routes"]
        company["receivers"] += [{"name": name, "webhook_configs": [{"url": hook}]} for name in NOTIFYING]
        company["receivers"] += ours["receivers"]
        (folder / "alertmanager.yml").write_text(yaml.safe_dump(company))
        manager = exits.enter_context(alertmanager(folder / "alertmanager.yml", folder))

        (folder / "history").write_text(stored_counters(), encoding="utf-8")
        backfill = ["tsdb", "create-blocks-from", "openmetrics", "history", "prometheus"]
        subprocess.run([require_tool("promtool"), *backfill], cwd=folder, check=True, capture_output=True)
        # Prometheus refuses what the rules write before the end of its newest block, unless the block has this hint.
        for path in folder.glob("prometheus/*/meta.json"):
            block = json.loads(path.read_text())
            block["compaction"]["hints"] = ["from-out-of-order"]
            path.write_text(json.dumps(block))
        (folder / "rules.yml").write_text(yaml.safe_dump(yaml.safe_load(files["prometheusrule.yml"])["spec"]))
        down = {"job_name": "gone", "static_configs": [{"targets": [site.removeprefix("http://")]}]}
        own = {
            "global": {"external_labels": {"site": "paris"}, "scrape_interval": "1s"},
            "rule_files": ["rules.yml"],
            "scrape_configs": [down],
            "alerting": {"alertmanagers": [{"static_configs": [{"targets": [manager.removeprefix("http://")]}]}]},
        }
        (folder / "prometheus.yml").write_text(json.dumps(own))
        url = exits.enter_context(prometheus(folder / "prometheus.yml", folder))
        until(lambda: '"down"' in json.dumps(fetch(f"{url}/api/v1/targets")))
        until(lambda: fetch(f"{url}/api/v1/alertmanagers")["data"]["activeAlertmanagers"])
        servers = ["--prometheus", url, "--alertmanager", manager, "--config", str(config)]
        yield SimpleNamespace(**locals())


def rules_of(files):
    return yaml.safe_load(files["rules.yml"])["groups"]


@pytest.fixture
def doctor(capsys):
    def run(*words, status):
        found = main(["doctor", *words])
        text = " ".join(capsys.readouterr().out.split())
        assert found == status, text
        return text

    return run


def changed(stack, tmp_path, old, new):
    (config := tmp_path / "changed.toml").write_text(stack.config.read_text().replace(old, new))
    return ["--config", str(config)]


@contextmanager
def own_alertmanager(folder, text):
    (folder / "alertmanager.yml").write_text(text)
    with alertmanager(folder / "alertmanager.yml", folder) as url:
        yield url


def test_it_says_how_each_service_route_and_page_stands_and_sends_nothing(stack, doctor):
    before = fetch(f"{stack.manager}/api/v2/alerts?filter=alertname=PromptCacheTestPage")
    text = doctor(*stack.servers, status=1)
    expected = [
        "ok api, env=prod reports from 1 instance.",
        "PROBLEM gone has stopped reporting.",
        "PROBLEM 1 target of gone cannot be scraped: server returned HTTP status 404",
        "ok nightly is a job that ends",
        "PROBLEM seldom has ",
        "rules are loaded, and are those of these settings.",
        f"ok Prometheus is set to send alerts to {stack.manager}. It answers from here.",
        "ok ask (api, env=prod) is armed. Its normal hit rate is 90.0%.",
        "note new (api, env=prod) is still learning.",
        "note rare (api, env=prod) is too quiet to judge",
        "min_requests is 500. A fault is open on it now.",
        "note other (api, env=prod) blends the routes past the series budget",
        "PROBLEM Some counters have no job label",
        "note young (api, env=prod) is new, so it is too early to say",
        "note classify (api, env=prod) has made no request that could be cached",
        "note playground (api, env=prod) is ignored by the settings.",
        # By the target's team and Prometheus's external label.
        "ok Pages go to search-pager (webhook): ask (api, env=prod); classify",
        "ok Tickets go to search-tickets (webhook): ask",
        f"PROBLEM Pages go to billing-disbanded (which notifies nobody): {AWKWARD_ROUTE} (api, env=prod).",
        "has the 3 dashboards that alerts link to.",
        "runbooks that alerts link to. Not checked note Whether a receiver takes a page",
        " 5 problems found.",
    ]
    assert [each for each in expected if each not in text] == [], text
    assert fetch(f"{stack.manager}/api/v2/alerts?filter=alertname=PromptCacheTestPage") == before


def test_one_test_page_reaches_the_routes_team_and_resolves_itself(stack, doctor, tmp_path):
    def notifications():
        return [body for _, body in stack.received if body["commonLabels"]["alertname"] == "PromptCacheTestPage"]

    assert "pick one with --match" in doctor(*stack.servers, "--match=job=api", "--send-test-page", status=1)
    assert not notifications()

    quick = changed(stack, tmp_path, "[alerts]", "[alerts]\ntime_scale = 0.04")
    text = doctor(*stack.servers, *quick, "--match=job=api,route=ask", "--send-test-page", status=1)

    assert "ok Alertmanager took it for search-pager (webhook). It resolves itself at " in text
    until(lambda: len(notifications()) >= 2, 30)
    assert [(body["receiver"], body["status"]) for body in notifications()] == [
        ("search-pager", "firing"),
        ("search-pager", "resolved"),
    ]
    (page,) = notifications()[0]["alerts"]
    assert page["annotations"]["summary"].startswith("TEST: ")
    assert page["labels"]["route"] != "ask"


def test_a_silence_is_a_problem_only_while_it_lasts(stack, doctor):
    words = (*stack.servers, "--match=job=api,route=ask")
    now = datetime.now(UTC)
    times = {"startsAt": now.isoformat(), "endsAt": (now + timedelta(hours=1)).isoformat()}
    matchers = [{"name": "team", "value": "sea.*", "isRegex": True}]
    made = fetch(f"{stack.manager}/api/v2/silences", {"matchers": matchers, "createdBy": "a", "comment": "b", **times})
    try:
        text = doctor(*words, "--send-test-page", status=1)
        assert f"PROBLEM The silence {made['silenceID']} mutes pages until" in text
        assert "PROBLEM It was sent, but a silence or an inhibition mutes it" in text
    finally:
        # The muted test page must not be delivered once the silence has gone.
        (held,) = fetch(f"{stack.manager}/api/v2/alerts?filter=alertname=PromptCacheTestPage&active=false")
        ended = {"labels": held["labels"], "startsAt": held["startsAt"], "endsAt": held["startsAt"]}
        fetch(f"{stack.manager}/api/v2/alerts", [ended])
        subprocess.run(
            [require_tool("amtool"), f"--alertmanager.url={stack.manager}", "silence", "expire", *made.values()]
        )
    assert doctor(*words, status=0).endswith("No problem found.")


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ('"high"', '"low"', "PROBLEM The rules are not those of these settings."),
        ("/runbooks/", "/moved", "/moved does not have the runbooks PromptCache"),
        ("/runbooks/", "/sso", "/sso wants a login, so the runbooks were not checked"),
        ("/grafana", "/guarded", "/guarded wants a login, so the dashboards were not checked"),
        ("/grafana", "/empty", "does not have the dashboards prefixwatch-route"),
        ("grafana_url", "# ", "the reader's own machine. Set alerts.grafana_url"),
        ("runbook_url", "# ", "PROBLEM Pages link to no runbook"),
    ],
)
def test_other_settings_are_not_those_that_are_loaded(stack, doctor, tmp_path, old, new, said):
    text = doctor("--prometheus", stack.url, "--match=job=api,route=ask", *changed(stack, tmp_path, old, new), status=1)
    assert said in text and "The rules are not those of these settings" in text


def test_a_prometheus_with_nothing_set_up(stack, doctor, tmp_path):
    (tmp_path / "prometheus.yml").write_text("{}")
    with prometheus(tmp_path / "prometheus.yml", tmp_path) as url:
        text = doctor("--prometheus", url, "--config", str(stack.config), status=1)
    for problem in ("No service has reported", "The rules are not loaded", "Prometheus sends alerts to no"):
        assert f"PROBLEM {problem}" in text


@pytest.mark.slow
def test_a_service_that_has_just_started_and_an_alertmanager_that_is_down(stack, doctor, tmp_path):
    unhooked = line(names.START_TIME, 1) + line(names.HOOK_WORKING, 0, hook="openai")
    closed = f"127.0.0.1:{free_port()}"
    with serving({"/busy": calls("ask", hit=500), "/unhooked": unhooked}) as site:
        targets = [{"targets": [site.removeprefix("http://")]}]
        own = {
            "global": {"scrape_interval": "1s"},
            "scrape_configs": [
                {"job_name": job, "metrics_path": f"/{job}", "static_configs": targets}
                | {"fallback_scrape_protocol": "PrometheusText0.0.4"}
                for job in ("busy", "unhooked")
            ],
            "alerting": {"alertmanagers": [{"static_configs": [{"targets": [closed]}]}]},
        }
        (tmp_path / "prometheus.yml").write_text(json.dumps(own))
        with prometheus(tmp_path / "prometheus.yml", tmp_path) as url:
            until(lambda: len(fetch(f"{url}/api/v1/query?query=up==1")["data"]["result"]) == 2)
            until(lambda: fetch(f"{url}/api/v1/alertmanagers")["data"]["activeAlertmanagers"])
            words = ("--prometheus", url, "--config", str(stack.config))
            text, by_another_way = doctor(*words, status=1), doctor(*words, "--alertmanager", stack.manager, status=1)
    expected = [
        "note ask (busy) is new, so it is too early to say",
        "note It is too early to say whether busy is scraped once a minute.",
        "PROBLEM unhooked cannot count its calls through openai.",
        "PROBLEM Pages cannot be delivered. ",
        f"cannot read http://{closed}",
        "note Which receiver a page would reach: give --alertmanager.",
    ]
    assert [each for each in expected if each not in text] == [], text
    assert "ok Prometheus" not in text + by_another_way
    assert "note --alertmanager is not an address that it sends to" in by_another_way


@pytest.mark.slow
def test_an_alertmanager_that_refuses_what_prometheus_sends_is_not_ok(stack, doctor, tmp_path):
    rule = {"alert": "Always", "expr": "vector(1)"}
    (tmp_path / "rules.yml").write_text(json.dumps({"groups": [{"name": "own", "interval": "1s", "rules": [rule]}]}))
    with serving({"/api/v2/status": '{"versionInfo": {}}'}) as site:  # it takes no POST
        managers = [{"static_configs": [{"targets": [site.removeprefix("http://")]}]}]
        own = {"rule_files": ["rules.yml"], "alerting": {"alertmanagers": managers}}
        (tmp_path / "prometheus.yml").write_text(json.dumps(own))
        with prometheus(tmp_path / "prometheus.yml", tmp_path, "--rules.alert.resend-delay=1s") as url:
            until(lambda: "Error sending alert" in (tmp_path / "prometheus.log").read_text())
            text = doctor("--prometheus", url, "--config", str(stack.config), status=1)
    assert f"note Prometheus is set to send alerts to {site}. It answers from here. Since it started, " in text


def test_rules_that_are_loaded_twice_or_fail(stack, doctor, tmp_path):
    clash = 'label_replace(vector(1), "a", "1", "", "") or label_replace(vector(1), "a", "2", "", "")'
    rule = {"record": "route:prompt_cache_fault:since", "expr": clash, "labels": {"a": "same"}}
    (tmp_path / "old.yml").write_text(json.dumps({"groups": [{"name": "prefixwatch", "rules": [rule]}]}))
    own = {"global": {"evaluation_interval": "100ms"}, "rule_files": ["old.yml", str(stack.folder / "rules.yml")]}
    (tmp_path / "prometheus.yml").write_text(json.dumps(own))
    with prometheus(tmp_path / "prometheus.yml", tmp_path) as url:
        until(lambda: "same labelset" in json.dumps(fetch(f"{url}/api/v1/rules")))
        text = doctor("--prometheus", url, "--config", str(stack.config), status=1)
    assert "PROBLEM A second or an older copy of the rules is loaded" in text
    assert "PROBLEM Evaluation fails for route:prompt_cache_fault:since: " in text


def answer(data, **more):
    return json.dumps({"status": "success", "data": data, **more})


def only_the_rules_run(request):
    is_known = "vector" in request.path or LEARNING_INTERVAL in unquote(request.path)
    return 200, answer(
        {"result": [{"metric": {}, "value": [time.time(), "1"]}] * is_known}, warnings=["a store is down"]
    )


def test_a_server_with_only_the_query_api_says_what_was_not_checked(stack, doctor):
    with serving({"/api/v1/query": only_the_rules_run}) as url:
        text = doctor("--prometheus", url, "--config", str(stack.config), status=1)
    expected = [
        "note This server does not list its targets",
        "note The rules run, but this server does not list them",
        "note This server does not say where alerts are sent",
        "note No route has made a call in a day.",
        "Partial answers PROBLEM a store is down",
    ]
    assert [each for each in expected if each not in text] == [], text


def test_a_slow_group_relabelled_alerts_and_an_alertmanager_behind_a_login(stack, doctor):
    group = {"name": "slow", "rules": [{"name": SINCE, "query": "up"}], "interval": 60, "evaluationTime": 90}
    pages = {
        "/api/v1/query": only_the_rules_run,
        "/api/v1/rules": answer({"groups": [group]}),
        "/api/v1/status/config": answer({"yaml": "alerting: {alert_relabel_configs: [{action: drop}]}"}),
        "/api/v2/status": lambda _: (401, ""),
    }
    with serving(pages) as url:
        pages["/api/v1/alertmanagers"] = answer({"activeAlertmanagers": [{"url": f"{url}/api/v2/alerts"}]})
        text = doctor("--prometheus", url, "--config", str(stack.config), status=1)
    assert "PROBLEM The group slow takes " in text
    assert "It wants a login, so it was not checked." in text
    assert "note Its alert_relabel_configs are not applied here" in text


def test_settings_under_which_nothing_pages(stack, doctor, tmp_path):
    tickets = changed(stack, tmp_path, "[alerts]", '[alerts]\nseverity = "warning"')
    text = doctor("--alertmanager", stack.manager, *tickets, status=0)
    assert "note The settings make every fault a ticket on any route." in text


def test_a_test_page_that_cannot_be_read_back_is_said_to_be_sent(stack, doctor, tmp_path, monkeypatch):
    def refuse(*_):
        raise ServerError("it is down")

    monkeypatch.setattr(Alertmanager, "receivers_to_notify", refuse)
    with own_alertmanager(tmp_path, "{route: {receiver: nobody}, receivers: [{name: nobody}]}") as url:
        text = doctor("--alertmanager", url, "--config", str(stack.config), "--send-test-page", status=1)
        assert len(fetch(f"{url}/api/v2/alerts")) == 1
    assert "note It was sent, and resolves itself at " in text


def test_routes_by_name_without_the_fragment(stack, doctor, tmp_path):
    config = f"""
    route:
      receiver: nobody
      routes: [{{matchers: [alertname=~".*Drop|.*NoCache"], receiver: pager, mute_time_intervals: [weekend]}}]
    time_intervals: [{{name: weekend, time_intervals: [{{weekdays: [saturday]}}]}}]
    receivers: [{{name: nobody}}, {{name: pager, webhook_configs: [{{url: "{stack.hook}"}}]}}]
    """
    with own_alertmanager(tmp_path, config) as url:
        text = doctor("--alertmanager", url, "--config", str(stack.config), "--send-test-page", status=1)
        assert fetch(f"{url}/api/v2/alerts") == []
    assert "PROBLEM Pages go to nobody (which notifies nobody): PromptCacheCoverageLost, PromptCacheWaste" in text
    assert "PROBLEM One incident would page once for each alert" in text
    assert "note The time interval weekend decides" in text
    assert "PROBLEM It was not sent: the routes go by the alert's name" in text


def test_the_routing_tree_is_walked_as_alertmanager_walks_it(stack, tmp_path):
    values = {
        "team": ["", "database", "billing", "answers", "research"],
        "route": ["ask", 'quoted "\\ é'],
        "job": ["a", "abc"],
        "site": ["", "paris"],
        "severity": ["critical", "uncritical"],
    }
    cases = [{"alertname": "Any"} | dict(zip(values, case, strict=True)) for case in product(*values.values())]
    silent = yaml.safe_load((stack.folder / "alertmanager.yml").read_text())
    silent["receivers"] = [{"name": each["name"]} for each in silent["receivers"]]
    with own_alertmanager(tmp_path, yaml.safe_dump(silent)) as url, Server(url) as server:
        fetch(f"{url}/api/v2/alerts", [{"labels": labels} for labels in cases])
        held, ours = fetch(f"{url}/api/v2/alerts"), Alertmanager(server)
    assert len(held) == len(cases) and any(len(alert["receivers"]) == 2 for alert in held)
    for alert in held:
        walked = [each.receiver for each in ours.destinations(alert["labels"])]
        assert walked == [each["name"] for each in alert["receivers"]]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--send-test-page", "--send-test-page needs --alertmanager"),
        ("--match job=api", "--match needs --prometheus or --alertmanager"),
        ("--prometheus {manager}", "give a Prometheus's base URL"),
        ("--alertmanager {url}", "give an Alertmanager's base URL"),
        ("--alertmanager {closed}", "cannot read http://127.0.0.1:"),
        ("--prometheus=", "URL must look like"),
        ("--prometheus {url} --match pod=a", "--match cannot use pod"),
        ("--alertmanager {manager} --alertmanager-header secret", "--alertmanager-header must look like"),
    ],
)
def test_bad_input_gives_one_line(stack, words, message, capsys):
    assert main(["doctor", *words.format(**vars(stack), closed=f"127.0.0.1:{free_port()}").split()]) == 2
    out, error = capsys.readouterr()
    assert (out, error.count("\n"), "secret" in error) == ("", 1, False)
    assert message in error


def test_the_lean_distribution_says_what_to_install(stack, capsys):
    assert command_line.main(["doctor", "--prometheus", stack.url]) == 2
    assert "install the repository's root" in capsys.readouterr().err
