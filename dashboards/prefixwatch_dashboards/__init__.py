"""Generates the Grafana dashboards. Private: use `prefixwatch generate`."""
