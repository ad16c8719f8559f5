"""What a call cost, and what it would have cost with no cache."""

from prefixwatch._cost.price_list import PRICE_LIST
from prefixwatch._cost.pricing import Pricing, writes_by_ttl

__all__ = ["PRICE_LIST", "Pricing", "writes_by_ttl"]
