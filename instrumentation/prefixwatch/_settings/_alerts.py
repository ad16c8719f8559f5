"""The settings that only the rule generator reads."""

from prefixwatch._settings._types import Name, Section


class RouteAlertSettings(Section, frozen=True):
    """`[routes.NAME.alerts]`"""


class AlertSettings(Section, frozen=True):
    """`[alerts]`"""

    group_by: tuple[Name, ...] = ()
