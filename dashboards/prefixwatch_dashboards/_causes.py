"""The route dashboard's panels on why requests miss."""

from prefixwatch import _names as names
from prefixwatch._names import ELIGIBLE, FIXES, Metric, Reason
from prefixwatch_dashboards._measures import fixed, mapped, percentage
from prefixwatch_dashboards._panels import Panel, graph, table
from prefixwatch_dashboards._scope import Scope
from prefixwatch_dashboards._traffic import MOVING, RECENT, WHOLE_RANGE, Traffic

_REAL_GROWTH = 0.05  # of eligible requests; less is taken for chance
# In the order of `Reason`. None is green, which means a hit, and the blameless last one is grey.
_REASON_COLORS = (
    *("light-red", "dark-red"),
    *("super-light-blue", "blue", "dark-blue", "#3fb8c4"),
    *("light-purple", "dark-purple", "yellow", "#e5609e", "dark-orange", "super-light-yellow"),
    "#6b7480",
)


def leading_reason(scope: Scope) -> Panel:
    now = Traffic(scope, RECENT)
    current = _reason_shares(now)
    earlier = f"({_reason_shares(now, offset=WHOLE_RANGE)} or 0 * {current})"
    leader = f"(topk(1, {current} - {earlier} > {_REAL_GROWTH}) or on () topk(1, {current} > 0))"

    def with_fix(shares: str) -> str:
        return f'label_replace({shares} and {leader}, "fix", "$1", "reason", "(.+)")'

    narrow = {"custom.width": 85}
    share_now = percentage("Now", "", lambda _: with_fix(current), style=narrow)
    share_before = percentage("Before", "", lambda _: with_fix(_reason_shares(now, offset=WHOLE_RANGE)), style=narrow)
    return table(
        "The miss reason that grew most",
        "As a share of eligible requests, against the minutes before the time range. "
        f"If none grew by {_REAL_GROWTH * 100:.0f} points, the commonest. It is evidence, not proof.",
        now.by("reason", "fix"),
        [share_before, share_now],
        sort_by=share_now,
        labels={
            "reason": {"custom.width": 220},
            "fix": mapped({reason: {"text": fix} for reason, fix in FIXES.items()})
            | {"custom.cellOptions": {"type": "auto", "wrapText": True}},
        },
        empty="No misses with a reason",
    )


def reasons(scope: Scope, metric: Metric, title: str) -> Panel:
    lines = {"{{reason}}": Traffic(scope, MOVING).by("reason").count(metric)}
    styles = {reason.value: fixed(color) for reason, color in zip(Reason, _REASON_COLORS, strict=True)}
    return graph(title, metric.help, lines, "reqps", styles=styles, stacked=True)


def _reason_shares(traffic: Traffic, offset: str | None = None) -> str:
    counts, eligible = traffic.by("reason").count(names.MISS_REASONS), traffic.requests(*ELIGIBLE)
    shares = f"({counts} / on () group_left () ({eligible} > 0))"
    return shares.replace(f"[{traffic.window}]", f"[{traffic.window}] offset {offset}") if offset else shares
