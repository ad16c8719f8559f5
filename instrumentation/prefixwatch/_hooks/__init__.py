"""One hook for each SDK. A hook finds the request and the response, and leaves reading them to a wire format."""

from prefixwatch._hooks import botocore, google_genai, litellm, stainless
from prefixwatch._patching import Hook

SDK_HOOKS: tuple[Hook, ...] = (
    stainless.ANTHROPIC_HOOK,
    stainless.OPENAI_HOOK,
    botocore.HOOK,
    botocore.ASYNC_HOOK,
    google_genai.HOOK,
    litellm.HOOK,
)
