"""Generates the Prometheus rules and Alertmanager routes. Private: use `prefixwatch generate`."""
