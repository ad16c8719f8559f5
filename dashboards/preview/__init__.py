"""Draws the generated dashboards without a Grafana server. The tests share its data source and its backfill."""
