"""Celery. A worker binds what it calls before a service can attach, so we listen to its signals."""

import sys
from collections.abc import Mapping
from typing import Any

from prefixwatch._frameworks._work import GUARD, Work, current_work
from prefixwatch._patching import Hook, Method, Patch


def _task_started(task: Any, **_: Any) -> None:
    with GUARD:
        request = task.request
        request.prefixwatch_token = current_work.set(Work(task.name, request.headers or {}, _read_header))


def _task_ended(task: Any, **_: Any) -> None:
    with GUARD:
        if token := vars(task.request).pop("prefixwatch_token", None):
            current_work.reset(token)


def _read_header(headers: Mapping[str, object], name: str) -> str:
    wanted = name.lower()
    return next((str(value) for key, value in headers.items() if key.lower() == wanted and value is not None), "")


def _listen(send: Method) -> Method:
    signals = sys.modules["celery.signals"]
    signals.task_prerun.connect(_task_started)
    signals.task_postrun.connect(_task_ended)
    return lambda *args, **kwargs: send(*args, **kwargs)


HOOK = Hook("celery", "celery", (Patch("celery.signals", "task_prerun.send", _listen),))
