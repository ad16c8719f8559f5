"""InvokeModel also serves embeddings, reranking and images, which have no prompt cache."""

import re

_WITHOUT_PROMPTS = re.compile(r"embed|rerank|image|nova-canvas|stability\.")


def takes_prompts(model_id: str) -> bool:
    return not _WITHOUT_PROMPTS.search(model_id)
