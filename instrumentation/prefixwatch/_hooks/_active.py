"""Where hooks find the watcher. While it is None they pass every call straight on."""

from prefixwatch._watcher import Watcher

watcher: Watcher | None = None
