"""What a ledger is told, whether it is in this process or in `prefixwatch run`."""

from typing import Protocol

from msgspec import Struct

from prefixwatch._measurement import Measurement


class _Event(Struct, array_like=True, tag=True, gc=False):
    pass


class Call(_Event):
    measurement: Measurement
    # Set where the receiver is to make the span: W3C trace context headers, empty for a span with no parent.
    span_parent: dict[str, str] | None = None


class LateCost(_Event):
    measurement: Measurement


class Fault(_Event):
    stage: str
    count: int = 1


class HookState(_Event):
    name: str
    working: bool


Event = Call | LateCost | Fault | HookState


class Destination(Protocol):
    """Both methods may be called from any thread, and from a finalizer that interrupts either."""

    def submit(self, event: Event) -> None: ...

    def tenant_label(self, tenant: str | None) -> str: ...
