"""Lets one thread at a time work on shared state, without making the others wait for it."""

from collections import deque
from collections.abc import Callable
from threading import RLock
from typing import Generic, TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_LONG_QUEUE = 256
_PAUSE_SECONDS = 0.05


class Serial(Generic[_Item]):
    """An item that finds the state in use is queued, and whoever is using the state handles it before leaving.

    A plain lock would deadlock: the garbage collector can finish an abandoned stream on a thread that holds it.
    """

    def __init__(self, handle: Callable[[list[_Item]], None]) -> None:
        self._handle = handle
        self._queue: deque[_Item] = deque()
        self._lock = RLock()
        self._in_use = False

    def submit(self, item: _Item) -> None:
        self._queue.append(item)
        self._drain()

    def read(self, reader: Callable[[], _Result]) -> _Result:
        """Waits its turn, and runs `reader` once all that was submitted before has been handled."""
        with self._lock:
            self._handle_queued()
            interrupted, self._in_use = self._in_use, True
            try:
                result = reader()
            finally:
                self._in_use = interrupted
        self._drain()
        return result

    def _drain(self) -> None:
        # Threads that do nothing but submit could outrun the one that handles, so a long queue makes them pause.
        while self._queue and self._lock.acquire(timeout=_PAUSE_SECONDS if len(self._queue) > _LONG_QUEUE else 0):
            try:
                if self._in_use:
                    return
                self._handle_queued()
            finally:
                self._lock.release()

    def _handle_queued(self) -> None:
        if self._in_use or not self._queue:
            return
        try:
            self._in_use = True
            self._handle([self._queue.popleft() for _ in range(len(self._queue))])
        finally:
            self._in_use = False
