"""Finds why a call missed the cache, from hashes of the prompts seen before it."""

from prefixwatch._diagnosis.diagnoser import Diagnoser
from prefixwatch._diagnosis.log import DivergenceLog

__all__ = ["Diagnoser", "DivergenceLog"]
