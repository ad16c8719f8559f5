"""Keeps shared state safe from threads, finalizers, signal handlers and forks."""

import os
import time
from collections import deque
from collections.abc import Callable
from threading import RLock
from typing import Generic, TypeVar

_T = TypeVar("_T")

_CAPACITY = 10_000
# Many busy threads leave the one that runs the tasks too little of the interpreter, so a long queue makes them pause.
_LONG_QUEUE = 256
_PAUSE_SECONDS, _MOST_PAUSES = 0.005, 40  # twice what a long queue of calls takes to judge


class TaskQueue:
    """A bounded queue with no thread of its own: whoever finds it idle runs the tasks, for everyone.

    A plain lock would deadlock, as the garbage collector can finish an abandoned stream on the thread that holds it.
    """

    def __init__(self, count_dropped: Callable[[int], object]) -> None:
        self._count_dropped = count_dropped
        self._tasks: deque[Callable[[], object]] = deque()
        self._lock = RLock()  # only ever taken by `with`, which a signal handler's exception cannot leave held
        self._busy = False
        self._dropped = self._begun = 0

    def submit(self, task: Callable[[], object]) -> None:
        if len(self._tasks) < _CAPACITY:
            self._tasks.append(task)
        else:
            self._dropped += 1
        if _LONG_QUEUE < len(self._tasks) < _CAPACITY:
            self._give_way()
        self._drain()

    def read(self, reader: Callable[[], _T]) -> _T:
        """Waits its turn, and runs `reader` once all that was submitted before has run."""
        result = self._take_turn(reader)
        self._drain()
        return result

    def _give_way(self) -> None:
        """Until the queue is empty, so that the thread that runs it can go back to its own request."""
        begun = None
        for _ in range(_MOST_PAUSES):
            if not (self._busy and self._tasks) or begun == self._begun:  # a runner that is stuck must not hold others
                return
            begun = self._begun
            time.sleep(_PAUSE_SECONDS)

    def _drain(self) -> None:
        while self._tasks and not self._busy:
            self._take_turn(bool)

    def _take_turn(self, action: Callable[[], _T]) -> _T:
        with self._lock:
            if self._busy:  # further up this thread's stack
                return action()
            try:
                self._busy = True
                for _ in range(len(self._tasks)):
                    self._begun += 1
                    self._tasks.popleft()()
                dropped, self._dropped = self._dropped, 0
                if dropped:
                    self._count_dropped(dropped)
                return action()
            finally:
                self._busy = False


class PerProcess(Generic[_T]):
    """A value that each process makes for itself. It goes by the process id, as uWSGI forks with no at-fork hook."""

    def __init__(self, make: Callable[[], _T]) -> None:
        self._make = make
        self._by_pid: dict[int, _T] = {}

    def get(self) -> _T:
        pid = os.getpid()
        if pid not in self._by_pid:
            self._by_pid.setdefault(pid, self._make())  # of two threads that race here, one wins for both
            for ancestor in self._by_pid.keys() - {pid}:
                self._by_pid.pop(ancestor, None)
        return self._by_pid[pid]
