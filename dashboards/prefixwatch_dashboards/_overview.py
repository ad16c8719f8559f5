"""Which route is broken, and what does it cost? There is no blended hit rate: it would hide the answer."""

from prefixwatch_alerts._links import OVERVIEW_UID
from prefixwatch_dashboards import _measures as m
from prefixwatch_dashboards._page import page
from prefixwatch_dashboards._panels import split_graph, stat, table
from prefixwatch_dashboards._scope import Scope
from prefixwatch_dashboards._shared_panels import alerts, outcomes, route_column
from prefixwatch_dashboards._traffic import MOVING, RECENT, RECENT_MINUTES, Traffic


def overview(group_by: tuple[str, ...]) -> str:
    scope = Scope(group_by)
    now = Traffic(scope, RECENT)
    history = Traffic(scope, MOVING).by("route", *scope.service)
    headlines = (
        m.ROUTES_IN_TROUBLE,
        m.COST_PER_DAY,
        m.SAVED_PER_DAY,
        m.ELIGIBLE_SHARE,
        m.UNKNOWN_SHARE,
        m.UNPRICED_SHARE,
    )
    routes = table(
        f"Routes in the last {RECENT_MINUTES} minutes",
        f"The worst first. {m.STATUS.description} A dash means that there is nothing to measure.",
        now.by("route", *scope.service),
        [
            m.STATUS,
            m.HIT_RATE,
            m.NORMAL,
            m.COST_PER_REQUEST,
            m.COST_PER_DAY,
            m.SAVED_PER_DAY,
            m.TOKENS_READ,
            m.REQUESTS,
            m.INELIGIBLE_SHARE,
            m.UNPRICED_SHARE,
        ],
        sort_by=m.STATUS,
        labels=route_column(scope),
    )
    hit_rates = split_graph(m.HIT_RATE, history, "Hit rate by route")
    request_costs = split_graph(m.COST_PER_REQUEST, history, "Cost per request by route", logarithmic=True)
    daily_costs = split_graph(m.COST_PER_DAY, history, "Cost per day by route", stacked=True)
    rows = [
        (3, [stat(measure, now) for measure in headlines]),
        (11, [routes]),
        (8, [hit_rates, request_costs]),
        (8, [outcomes(scope), daily_costs]),
        (7, [alerts(scope, "route", *scope.service, "tenant")]),
    ]
    return page(OVERVIEW_UID, "Overview", "Which route is broken, and what does it cost?", scope, rows)
