"""How long importing and attaching prefixwatch delays a service that already has OpenTelemetry."""

import os
import statistics
import subprocess
import sys

_ROUNDS = 21
_TARGET_MS = 150
_PROGRAM = """
import time
import opentelemetry.metrics, opentelemetry.trace, opentelemetry.instrumentation.instrumentor
started = time.perf_counter()
{attach}
print((time.perf_counter() - started) * 1000)
"""
_WAYS = {
    "`import prefixwatch`": "import prefixwatch",
    "`instrument()`": "import prefixwatch; prefixwatch.instrument()",
    '`instrument(metrics="otel")`': "import prefixwatch; prefixwatch.instrument(metrics='otel')",
}


def milliseconds(attach: str) -> float:
    # With bytecode, as pip installs it. The first round writes it, and the median leaves that round out.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": "build/pycache"}
    return float(subprocess.check_output([sys.executable, "-c", _PROGRAM.format(attach=attach)], env=environment))


def main() -> int:
    medians = {name: statistics.median(milliseconds(code) for _ in range(_ROUNDS)) for name, code in _WAYS.items()}
    print("| step | ms beyond OpenTelemetry's API |\n| --- | --: |")
    for name, median in medians.items():
        print(f"| {name} | {median:.0f} |")
    return int(max(medians.values()) >= _TARGET_MS)


if __name__ == "__main__":
    sys.exit(main())
