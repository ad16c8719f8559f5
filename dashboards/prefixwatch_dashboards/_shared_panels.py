"""The panels that stand on more than one dashboard."""

from prefixwatch_alerts._links import ROUTE_UID
from prefixwatch_dashboards._measures import OUTCOME_COLORS, Json, Measure, fixed, mapped
from prefixwatch_dashboards._navigation import row_link
from prefixwatch_dashboards._panels import Panel, graph, table
from prefixwatch_dashboards._scope import Scope
from prefixwatch_dashboards._status import firing_alerts
from prefixwatch_dashboards._traffic import MOVING, RECENT, Traffic


def route_column(scope: Scope) -> dict[str, Json]:
    return {"route": row_link(scope, ROUTE_UID, scope.route) | {"custom.minWidth": 190}}


def outcomes(scope: Scope) -> Panel:
    return graph(
        "Requests by outcome",
        "miss_write is a reuse problem, miss_nocache a configuration problem, and ineligible did not try to cache.",
        {"{{outcome}}": Traffic(scope, MOVING).by("outcome").requests()},
        "reqps",
        styles={outcome: fixed(color) for outcome, color in OUTCOME_COLORS.items()},
        stacked=True,
    )


def alerts(scope: Scope, *labels: str) -> Panel:
    def severity(traffic: Traffic) -> str:
        critical = firing_alerts(scope, 'severity="critical"')
        return f"max by ({', '.join(traffic.labels)}) (2 * {critical} or 1 * {firing_alerts(scope)})"

    levels = mapped({2: {"text": "Paging", "color": "red"}, 1: {"text": "Warning", "color": "orange"}})
    level = Measure("Severity", "", severity, "none", style=levels, cell="color-background")
    return table(
        "Firing alerts",
        "Needs the rules to be loaded.",
        Traffic(scope, RECENT).by("alertname", *labels),
        [level],
        sort_by=level,
        labels={"alertname": {"displayName": "Alert", "custom.minWidth": 260}},
        empty="None firing, or the rules are not loaded",
    )
