"""Attaches prefixwatch as Python starts. `prefixwatch run` puts this folder, and nothing else, on PYTHONPATH.

Every Python that the service starts runs this too, whatever its version and packages.
"""

import importlib
import os
import sys


def _run_the_one_we_hide() -> None:
    folder = __file__.rpartition(os.sep)[0]
    sys.path[:] = [entry for entry in sys.path if entry != folder]
    ours = sys.modules.pop(__name__)
    try:
        importlib.import_module(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, ours)


def _attach() -> None:
    try:
        from prefixwatch._runtime import attach_or_log
    except Exception as error:
        # A helper script of the service's may well use another Python, and its output is not ours to add to.
        if os.environ.get("_PREFIXWATCH_OWNER_PID") == str(os.getppid()):
            print(f"prefixwatch: not attached, as {sys.executable} cannot import it ({error})", file=sys.stderr)
    else:
        attach_or_log(default_metrics="prometheus")


try:
    _run_the_one_we_hide()
finally:
    _attach()
