"""The settings that drive both the instrumentation and the generators."""

from prefixwatch._settings._load import load_settings
from prefixwatch._settings._schema import ModelSettings, PriceSettings, RouteSettings, Settings, TenantSettings

__all__ = ["ModelSettings", "PriceSettings", "RouteSettings", "Settings", "TenantSettings", "load_settings"]
