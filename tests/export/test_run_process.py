"""`prefixwatch run` as a shell, a terminal or a process manager sees it."""

import os
import signal
import socket
import subprocess

import pytest

from prefixwatch_cli._servers import free_port
from tests.export.support import python, service_environment, started, under_run

REPORTS_SIGNALS = python("""
    import signal
    watched = {signal.SIGINT, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2, signal.SIGTTIN, signal.SIGTERM}
    assert not signal.pthread_sigmask(signal.SIG_BLOCK, watched)
    print("ready")
    while (number := signal.sigwait(watched)) != signal.SIGTERM:
        print(number.name)
    raise SystemExit(5)
""")


@pytest.mark.parametrize(
    ("script", "status"), [("exit 0", 0), ("exit 42", 42), ("kill -TERM $$", -15), ("kill -KILL $$", 137)]
)
def test_it_ends_as_the_service_did_and_adds_one_line_to_stderr(script, status, tmp_path):
    port = free_port()
    with started(under_run(port, "sh", "-c", f"cat; {script}"), tmp_path) as process:
        assert process.communicate("through", 90)[0] == "through"

    assert process.returncode == status
    (line,) = (tmp_path / "log").read_text().splitlines()
    assert line.startswith(f"prefixwatch: metrics go to http://127.0.0.1:{port}/metrics")


def test_signals_are_passed_on(tmp_path):
    with started(under_run(free_port(), *REPORTS_SIGNALS), tmp_path) as process:
        assert process.stdout.readline() == "ready\n"
        for number in (signal.SIGINT, signal.SIGHUP, signal.SIGUSR2, signal.SIGTTIN):
            process.send_signal(number)
            assert process.stdout.readline() == f"{number.name}\n"
        process.terminate()
        assert process.wait(90) == 5


def test_ctrl_c_at_a_terminal_reaches_the_service_once(tmp_path):
    keyboard, terminal = os.openpty()
    take_terminal = python(f"""
        import os, sys
        os.open({os.ttyname(terminal)!r}, os.O_RDWR)
        os.execvp(sys.argv[1], sys.argv[1:])
    """)
    with started([*take_terminal, *under_run(free_port(), *REPORTS_SIGNALS)], tmp_path) as process:
        assert process.stdout.readline() == "ready\n"
        process.send_signal(signal.SIGSTOP)  # or a second SIGINT could merge with the first, and go unnoticed
        os.waitpid(process.pid, os.WUNTRACED)
        os.write(keyboard, b"\x03")
        assert process.stdout.readline() == "SIGINT\n"
        process.send_signal(signal.SIGCONT)
        process.terminate()
        assert process.stdout.read() == ""
    os.close(keyboard)
    os.close(terminal)


def test_as_pid_1_it_reaps_orphans_and_passes_on_the_status(tmp_path):
    alone = ["unshare", "--user", "--map-root-user", "--pid", "--fork"]
    if subprocess.run(["sh", "-c", " ".join([*alone, "true"])], capture_output=True).returncode:
        pytest.skip("this machine cannot make a PID namespace")
    script = """
        echo $PPID
        orphan=$(sh -c 'sleep 0.1 > /dev/null & echo $!')
        while kill -0 $orphan; do sleep 0.05; done
        kill -TERM 1
        exec sleep 600
    """
    with started([*alone, *under_run(free_port(), "sh", "-c", script)], tmp_path) as process:
        assert process.communicate(timeout=90)[0] == "1\n"

    assert process.returncode == 143


def test_systemds_sockets_go_to_the_service(tmp_path):
    as_systemd = ["sh", "-c", 'LISTEN_PID=$$ exec "$@"', "sh"]
    with started([*as_systemd, *under_run(free_port(), "sh", "-c", 'test "$LISTEN_PID" = $$')], tmp_path) as process:
        assert process.wait(90) == 0


OTLP = {"PREFIXWATCH_METRICS": "otel", "OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:{port}"}


@pytest.mark.parametrize(
    ("arguments", "variables", "named"),
    [
        ("", {}, "needs a command"),
        ("--port {port} -- no-such-program", {}, "cannot run 'no-such-program'"),
        ("--port {busy} -- touch ran", {}, "Address already in use; choose another with --port"),
        ("--port 70000 -- touch ran", {}, "metrics_port"),
        ("--host a..b -- touch ran", {}, "--host"),
        ("--config missing.toml -- touch ran", {}, "missing.toml"),
        ("touch ran", {"PREFIXWATCH_METRICS": "statsd"}, "PREFIXWATCH_METRICS"),
        ("touch ran", OTLP | {"OTEL_EXPORTER_OTLP_PROTOCOL": "smoke"}, "OTEL_EXPORTER_OTLP_PROTOCOL"),
        ("touch ran", OTLP | {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:x"}, "OTEL_EXPORTER_OTLP_ENDPOINT"),
        ("touch ran", OTLP | {"OTEL_METRIC_EXPORT_INTERVAL": "1m"}, "OTEL_METRIC_EXPORT_INTERVAL"),
    ],
)
def test_bad_input_is_one_line_and_starts_nothing(arguments, variables, named, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        ports = {"port": free_port(), "busy": taken.getsockname()[1]}
        environment = service_environment(**{name: value.format(**ports) for name, value in variables.items()})
        command = ["prefixwatch", "run", *arguments.format(**ports).split()]
        result = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True, timeout=90)

    (line,) = result.stderr.splitlines()
    assert named in line
    assert result.returncode == 2
    assert not (tmp_path / "ran").exists()
