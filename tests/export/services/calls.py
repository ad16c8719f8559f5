import os

import prefixwatch

if os.environ.get("ATTACH_IN_CODE"):
    prefixwatch.instrument()

HIT = {"input_tokens": 5, "cache_read_input_tokens": 9000, "cache_creation_input_tokens": 0, "output_tokens": 7}


def call(route="chat", tenant=None, times=1):
    for _ in range(times):
        prefixwatch.record_cache_outcome(prefixwatch.CacheDims(route, "claude-sonnet-4-5", tenant, "shared"), True, HIT)
