import re

from pydantic import BaseModel

# These differ from one request to the next whoever is watching.
_VARYING_HEADERS = re.compile(r"authorization|x-amz-date|amz-sdk-(invocation-id|request)|date", re.IGNORECASE)


def seen(value):
    """A result as its caller can tell it: types as well as contents."""
    if isinstance(value, BaseModel):
        return type(value), seen({name: item for name, item in value if name != "sdk_http_response"})
    if isinstance(value, dict):
        return {name: seen(item) for name, item in value.items() if not _VARYING_HEADERS.fullmatch(name)}
    if isinstance(value, list | tuple):
        return [seen(item) for item in value]
    if isinstance(value, BaseException):
        return type(value), str(value), type(value.__cause__), type(value.__context__)
    return value
