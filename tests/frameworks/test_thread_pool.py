import contextvars
from concurrent.futures import ThreadPoolExecutor

import pytest

import prefixwatch
from prefixwatch._scope import current_scope

pytestmark = pytest.mark.usefixtures("hooked")


def test_a_scope_reaches_a_pooled_thread_and_does_not_stay_there():
    with ThreadPoolExecutor(1) as pool:
        with prefixwatch.scope(route="batch", tenant="acme"):
            inside = pool.submit(current_scope)
        after = pool.submit(current_scope)
    assert (inside.result()[:2], after.result()[:2]) == (("batch", "acme"), (None, None))


def test_arguments_exceptions_and_the_services_own_context_are_as_before():
    own = contextvars.ContextVar("own", default="unset")
    own.set("set")
    with ThreadPoolExecutor(1) as pool, prefixwatch.scope(route="batch"):
        assert pool.submit(dict, function=1, work=2, pool=3).result() == {"function": 1, "work": 2, "pool": 3}
        assert isinstance(pool.submit(int, "word").exception(), ValueError)
        assert pool.submit(own.get).result() == "unset"
