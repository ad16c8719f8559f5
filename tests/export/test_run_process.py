"""`prefixwatch run` as a shell, a terminal or a process manager sees it."""

import json
import os
import re
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from prefixwatch_cli._servers import free_port
from tests.export.support import (
    counting_process,
    http_collector,
    python,
    scrape,
    service_environment,
    started,
    under_run,
    wait_for,
)

REPORTS_SIGNALS = python("""
    import signal
    watched = {signal.SIGINT, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2, signal.SIGTTIN, signal.SIGTERM}
    assert not signal.pthread_sigmask(signal.SIG_BLOCK, watched)
    print("ready")
    while (number := signal.sigwait(watched)) != signal.SIGTERM:
        print(number.name)
    raise SystemExit(5)
""")


AS_PID_1 = ["unshare", "--user", "--map-root-user", "--pid", "--fork"]
needs_namespaces = pytest.mark.skipif(
    subprocess.run(["sh", "-c", " ".join([*AS_PID_1, "true"])], capture_output=True).returncode != 0,
    reason="this machine cannot make a PID namespace",
)


@pytest.mark.parametrize(
    ("script", "status"), [("exit 0", 0), ("exit 42", 42), ("kill -TERM $$", -15), ("kill -KILL $$", -9)]
)
def test_it_ends_as_the_service_did_and_says_where_metrics_go(script, status, tmp_path):
    port = free_port()
    with started(under_run(port, "sh", "-c", f"cat; {script}"), tmp_path) as process:
        assert process.communicate("through", 90)[0] == "through"

    assert process.returncode == status
    assert (tmp_path / "log").read_text().startswith(f"prefixwatch: metrics go to http://127.0.0.1:{port}/metrics")


def test_the_service_has_our_id_and_no_child_descriptor_or_signal_setting_of_ours(tmp_path):
    # A shell blocks every signal while it starts a child, so a child cannot be the one to read its mask.
    script = "echo $$; cat /proc/$$/task/$$/children | wc -w; ls /proc/$$/fd; exec grep '^Sig[BI]' /proc/$$/status"
    seen = []
    for command in (["sh", "-c", script], under_run(free_port(), "sh", "-c", script)):
        with started(command, tmp_path) as process:
            pid, *state = process.stdout.read().splitlines()
        assert int(pid) == process.pid
        seen.append((int(state[0]) <= 2, state[1:]))  # its children are that pipeline's own

    assert seen[0] == seen[1]


APM_AGENT = "import threading, time; threading.Thread(target=time.sleep, args=[600], daemon=True).start()"


@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["to the pid", "to the group"])
def test_signals_arrive_once_though_an_agent_has_started_a_thread_in_run(send, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(f"import sys\nif sys.argv != ['-c']: exec({APM_AGENT!r})")
    with started(under_run(free_port(), *REPORTS_SIGNALS), tmp_path, PYTHONPATH=str(tmp_path)) as process:
        assert process.stdout.readline() == "ready\n"
        for number in (signal.SIGINT, signal.SIGHUP, signal.SIGUSR2, signal.SIGTTIN):
            send(process.pid, number)
            assert process.stdout.readline() == f"{number.name}\n"
        send(process.pid, signal.SIGTERM)
        assert (process.stdout.read(), process.wait(90)) == ("", 5)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGABRT])
def test_a_fatal_signal_leaves_no_orphan_and_no_socket(number, tmp_path):
    service = ["sh", "-c", 'ulimit -c 0; echo "$_PREFIXWATCH_SOCKET"; exec sleep 600']
    with started(under_run(free_port(), *service), tmp_path) as process:
        folder = Path(json.loads(process.stdout.readline())["path"]).parent
        assert folder.exists()
        process.send_signal(number)
        assert (process.stdout.read(), process.wait(90)) == ("", -number)

    assert not folder.exists()


def test_calls_made_while_systemd_stops_the_whole_unit_are_exported(tmp_path):
    service = python("""
        import calls, os, signal
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        print()
        signal.sigwait([signal.SIGTERM])
        calls.call()
        os._exit(0)
    """)
    command = under_run(free_port(), *service)
    with (
        http_collector() as collector,
        started(command, tmp_path, **collector.environment, PREFIXWATCH_METRICS="otel") as process,
    ):
        process.stdout.readline()
        os.kill(counting_process(process), signal.SIGTERM)
        process.terminate()
        process.wait(90)

    assert collector.samples().total() == 1


@pytest.mark.parametrize("wrapper", [[], pytest.param(AS_PID_1, marks=needs_namespaces)], ids=["plain", "as PID 1"])
def test_ctrl_c_at_a_terminal_reaches_the_service_once(wrapper, tmp_path):
    keyboard, terminal = os.openpty()
    take_terminal = python(f"""
        import os, sys
        os.open({os.ttyname(terminal)!r}, os.O_RDWR)
        os.execvp(sys.argv[1], sys.argv[1:])
    """)
    with started([*take_terminal, *wrapper, *under_run(free_port(), *REPORTS_SIGNALS)], tmp_path) as process:
        assert process.stdout.readline() == "ready\n"
        os.write(keyboard, b"\x03")
        assert process.stdout.readline() == "SIGINT\n"
        os.killpg(process.pid, signal.SIGTERM)
        assert process.stdout.read() == ""
    os.close(keyboard)
    os.close(terminal)


@needs_namespaces
def test_as_pid_1_it_exports_once_more_after_the_service_is_killed(tmp_path):
    service = python("import calls, os; calls.call(); os.kill(os.getpid(), 9)")
    command = [*AS_PID_1, *under_run(free_port(), *service)]
    with (
        http_collector() as collector,
        started(command, tmp_path, **collector.environment, PREFIXWATCH_METRICS="otel") as process,
    ):
        assert process.wait(90) == 137

    assert collector.samples().total() == 1


@needs_namespaces
def test_as_pid_1_it_reaps_orphans_and_passes_on_the_status(tmp_path):
    script = """
        echo $PPID
        orphan=$(sh -c 'sleep 0.1 > /dev/null & echo $!')
        while kill -0 $orphan; do sleep 0.05; done
        kill -TERM 1
        exec sleep 600
    """
    with started([*AS_PID_1, *under_run(free_port(), "sh", "-c", script)], tmp_path) as process:
        assert process.communicate(timeout=90)[0] == "1\n"

    assert process.returncode == 143


def test_systemds_sockets_go_to_the_service(tmp_path):
    as_systemd = ["sh", "-c", 'LISTEN_PID=$$ exec "$@"', "sh"]
    with started([*as_systemd, *under_run(free_port(), "sh", "-c", 'test "$LISTEN_PID" = $$')], tmp_path) as process:
        assert process.wait(90) == 0


OTLP = {"PREFIXWATCH_METRICS": "otel", "OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:{port}"}


SPANS = {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:{port}"}
TROUBLES = [
    ("--port {busy}", {}, "Address already in use; choose another with --port"),
    ("--port 70000", {}, "metrics_port"),
    ("--port http", {}, "metrics_port"),
    ("--host a..b", {}, "--host"),
    ("--config missing.toml", {}, "missing.toml"),
    ("--port {port} --config typo.toml", {}, "alerts.sensitivty is not a setting"),
    ("--port {port}", {"PREFIXWATCH_METRICS_PORT": "tcp://127.0.0.1:{port}"}, "a Kubernetes Service"),
    ("", {"PREFIXWATCH_PRICE_TABLE": "missing.json"}, "missing.json"),
    ("", {"PREFIXWATCH_METRICS": "statsd"}, "PREFIXWATCH_METRICS"),
    ("--port {port}", SPANS | {"OTEL_EXPORTER_OTLP_PROTOCOL": "http/json"}, "OTEL_EXPORTER_OTLP_PROTOCOL"),
    ("--port {port}", SPANS | {"OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT": "many"}, "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT"),
    ("", OTLP | {"OTEL_EXPORTER_OTLP_METRICS_ENDPOINT": "http://127.0.0.1:x"}, "METRICS_ENDPOINT"),
    ("", OTLP | {"OTEL_METRIC_EXPORT_INTERVAL": "1m"}, "OTEL_METRIC_EXPORT_INTERVAL"),
]


def run(arguments, variables, folder):
    (folder / "typo.toml").write_text('[alerts]\nsensitivty = "low"')
    with socket.create_server(("127.0.0.1", 0)) as taken:
        ports = {"port": free_port(), "busy": taken.getsockname()[1]}
        environment = service_environment(**{name: value.format(**ports) for name, value in variables.items()})
        command = ["prefixwatch", "run", *arguments.format(**ports).split()]
        return subprocess.run(command, env=environment, cwd=folder, capture_output=True, text=True, timeout=90)


@pytest.mark.long
@pytest.mark.every_python
@pytest.mark.parametrize(("flags", "variables", "named"), TROUBLES)
def test_a_trouble_of_ours_is_one_line_and_stops_the_service_only_if_strict(flags, variables, named, tmp_path):
    strict = run(f"{flags} --strict -- touch ran", variables, tmp_path)
    assert (strict.returncode, (tmp_path / "ran").exists()) == (2, False)
    assert named in strict.stderr and len(strict.stderr.splitlines()) == 1

    lenient = run(f"{flags} -- touch ran", variables, tmp_path)
    assert (lenient.returncode, (tmp_path / "ran").exists()) == (0, True)
    (line,) = [line for line in lenient.stderr.splitlines() if not re.search("metrics go to|nothing has att", line)]
    assert named in line


@pytest.mark.parametrize(("arguments", "named"), [("", "needs a command"), ("-- no-such", "cannot run 'no-such'")])
def test_a_command_that_cannot_be_run_is_one_line(arguments, named, tmp_path):
    result = run(arguments, {}, tmp_path)
    (line,) = result.stderr.splitlines()
    assert named in line
    assert result.returncode == 2


@pytest.mark.long
def test_calls_are_counted_despite_a_busy_port_and_slips_that_do_not_concern_them(tmp_path):
    (tmp_path / "prefixwatch.toml").write_text('[alerts]\nsensitivty = "low"\n[routes.chat.alerts]\nseverity = 3')
    service = python("import flask, calls; calls.call(); print(); input()")
    variables = {"PREFIXWATCH_METRICS_PORT": "tcp://127.0.0.1:1", "PREFIXWATCH_ALERTS_MIN_REQUESTS": "few"}
    with socket.create_server(("127.0.0.1", port := free_port())) as taken:  # noqa: SIM117
        with started(under_run(port, *service), tmp_path, **variables) as process:
            process.stdout.readline()
            taken.close()
            wait_for(lambda: "metrics now go to" in (tmp_path / "log").read_text())
            assert scrape(port).total() == 1


def test_the_service_starts_in_a_folder_that_it_may_not_search(tmp_path):
    (tmp_path / "closed").mkdir()
    powerless = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []
    enter = ["sh", "-c", 'cd closed && chmod 0 . && exec "$@"', "sh", *powerless]
    service = ["python", "-P", *python("import flask, calls; calls.call(); print(); input()")[1:]]
    with started([*enter, *under_run(port := free_port(), *service)], tmp_path) as process:
        process.stdout.readline()
        assert scrape(port).total() == 1

    (tmp_path / "closed").chmod(0o700)
    assert "the working folder cannot be searched" in (tmp_path / "log").read_text()
