"""Per-route prompt-cache outcomes for an unchanged service."""
