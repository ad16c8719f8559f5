import asyncio
import gc
import inspect
import threading

import pytest

import prefixwatch
from tests.call_shapes.replies import TOKENS
from tests.call_shapes.seen import seen


@pytest.fixture(autouse=True)
def quick_collections():
    """Keeps the SDKs' own objects out of the collections that these tests ask for."""
    gc.freeze()
    yield
    gc.unfreeze()


@pytest.fixture
def unchanged(provider, watched):
    """Runs `program(url)` without prefixwatch and then with it, and requires the same requests and the same result.

    It returns that result, or the exception if `raises` is given.
    """

    def observe(program, answers, raises):
        provider.answer(*answers)
        provider.requests.clear()
        provider.headers.clear()
        try:
            result = program(provider.url)
            result = asyncio.run(result) if inspect.iscoroutine(result) else result
        except raises as error:
            result = error
        else:
            assert not raises
        return result, list(provider.requests), seen(provider.headers)

    def run(program, *answers, raises=(), **settings):
        prefixwatch.uninstrument()
        plain_result, *plain_requests = observe(program, answers, raises)
        watched.attach(**settings)
        result, *requests = observe(program, answers, raises)
        assert requests == plain_requests
        assert seen(result) == seen(plain_result)
        return result

    return run


@pytest.fixture
def hits_once(unchanged, watched):
    """Like `unchanged`, for a program that makes one whole call."""

    def run(program, *answers, **labels):
        result = unchanged(program, *answers)
        assert watched.outcomes() == watched.outcomes(**labels) == {"hit": 1}
        assert watched.tokens() == TOKENS
        assert len(watched.spans()) == 1
        return result

    return run


@pytest.fixture
def stall():
    """Among an answer's chunks, holds the rest back until the test is over."""
    over = threading.Event()
    yield over.wait
    over.set()
