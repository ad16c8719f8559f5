"""Links between the dashboards, and to a route's traces."""

import json
from typing import Any
from urllib.parse import quote

from grafanalib.core import DashboardLink, DataLink, Template

from prefixwatch_alerts._links import OVERVIEW_UID, REVIEW_UID, ROUTE_UID, TENANTS_UID
from prefixwatch_alerts._promql import quoted
from prefixwatch_dashboards._measures import Json
from prefixwatch_dashboards._scope import Scope

_MENU = {OVERVIEW_UID: "Overview", ROUTE_UID: "Route", TENANTS_UID: "Tenants", REVIEW_UID: "Review"}


def menu(scope: Scope, here: str) -> list[Any]:
    return [
        DashboardLink(title=title, type="link", icon="dashboard", includeVars=True, uri=_url(uid, _pinned(scope)))
        for uid, title in _MENU.items()
        if uid != here
    ]


def row_link(scope: Scope, uid: str, row_labels: tuple[str, ...]) -> Json:
    """Options for a table's column that lead to the row's own traffic on another dashboard."""
    from_row = [f"var-{label}=${{__data.fields.{label}:percentencode}}" for label in row_labels]
    from_pickers = [f"${{{name}:queryparam}}" for name in ("datasource", *scope.picked) if name not in row_labels]
    url = _url(uid, [*from_row, *from_pickers, *_pinned(scope), "${__url_time_range}"])
    return {"links": [DataLink(title=f"Open in {_MENU[uid]}", linkUrl=url)]}


def traces_picker() -> Any:
    return Template(name="traces", label="Traces from", type="datasource", query="tempo", default="")


def traces_link(scope: Scope) -> Any:
    route = "`${route:percentencode}`" if scope.pinned_route is None else quoted(scope.pinned_route)
    search = {"refId": "A", "datasource": {"type": "tempo", "uid": "${traces}"}, "queryType": "traceql"}
    pane = {
        "datasource": "${traces}",
        "queries": [search | {"query": f"{{span.prompt_cache.route = {route}}}"}],
        "range": {"from": "${__from}", "to": "${__to}"},
    }
    panes = quote(json.dumps({"a": pane}, separators=(",", ":")), safe="")
    for variable in ("${traces}", "${__from}", "${__to}", "${route:percentencode}"):
        panes = panes.replace(quote(variable, safe=""), variable)
    return DashboardLink(
        title="Traces", type="link", keepTime=False, targetBlank=True, uri=f"/explore?schemaVersion=1&panes={panes}"
    )


def _pinned(scope: Scope) -> list[str]:
    return [] if scope.pinned_route is None else [f"var-route={quote(scope.pinned_route, safe='')}"]


def _url(uid: str, parameters: list[str]) -> str:
    return f"/d/{uid}?{'&'.join(parameters)}".removesuffix("?")
