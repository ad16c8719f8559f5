"""After how many turns summarising a long history pays, and what doing so saves."""

import math
from typing import NamedTuple

from prefixwatch._names import ELIGIBLE, MISSES, UNKNOWN, Gap, Outcome, Reason, TokenKind
from prefixwatch_cli._report._advice._case import Finding, PricedCase
from prefixwatch_cli._report._traffic import INPUT
from prefixwatch_cli._report._wording import count, dollars

_SMALLEST_CONTEXT = 20_000
_LIMIT_SHARE = 0.6  # of today's average context
_KEPT_SHARE = 1 / 3  # of the limit
_SUMMARY_TOKENS = 2000
_LONG_CONTEXT = 200_000  # where the dearer price tiers begin
_SURCHARGED = 1.01


class _Conversation(NamedTuple):
    """The average one. Its context starts at `start` tokens and gains `growth` on each turn."""

    turns: float
    start: float
    growth: float
    carry_price: float  # of sending one token of history once more: a read, or after a pause a new write

    @property
    def context(self) -> float:
        return self.start + self.growth * (self.turns - 1) / 2


class _Policy(NamedTuple):
    """Whenever the context reaches `limit` tokens, it is cut to `kept`."""

    limit: float
    kept: float


def compaction(case: PricedCase) -> Finding | None:
    conversation = _average_conversation(case)
    if conversation is None or conversation.context < _SMALLEST_CONTEXT:
        return None
    leaves_tier = case.surcharge > _SURCHARGED and 2 * conversation.context - conversation.start > _LONG_CONTEXT
    limit = min(_LIMIT_SHARE * conversation.context, _LONG_CONTEXT if leaves_tier else math.inf)
    policy = _Policy(limit, _KEPT_SHARE * limit)

    conversations = case.requests(ELIGIBLE) / conversation.turns
    usd = conversations * _saving(case, conversation, policy)
    if leaves_tier:
        opening = conversation.start * (case.write_price + case.prices.read) * (conversation.start > _LONG_CONTEXT)
        usd += (case.surcharge - 1) * (case.cost / case.surcharge - conversations * opening)
    else:
        usd *= case.surcharge
    if usd <= 0:
        return None

    payback = math.ceil(_price_of_compacting(case, policy.limit, policy) / _saved_per_turn(conversation, policy))
    # A long shared prompt with a short tail written after it gives the same counters as a conversation.
    is_history = case.prefix_class == "session"
    assumptions = [
        f"the {count(policy.kept)} tokens kept hold the tools, the system prompt and a summary of "
        f"{count(_SUMMARY_TOKENS)} tokens, written by the same model",
        f"a conversation lasts about {count(conversation.turns)} turns and grows {count(conversation.growth)} tokens a turn",
    ]
    if leaves_tier:
        assumptions.append(f"long-context prices apply only above {count(_LONG_CONTEXT)} tokens")
    if not is_history:
        assumptions.append('the context is history: if so, set the route\'s prefix_class to "session" for the saving')
    return Finding(
        "compaction",
        usd if is_history else None,
        f"Each request carries {count(conversation.context)} tokens of context and costs "
        f"{dollars(case.cost / case.traffic.requests_with_usage)}. Compact the history to {count(policy.kept)} tokens "
        f"whenever it reaches {count(policy.limit)}: each compaction pays for itself after {payback} turns.",
        assumptions,
        {
            "context_tokens": conversation.context,
            "compact_at_tokens": policy.limit,
            "compact_to_tokens": policy.kept,
            "summary_tokens": _SUMMARY_TOKENS,
            "payback_turns": payback,
        },
    )


def _average_conversation(case: PricedCase) -> _Conversation | None:
    hits, requests, read = case.requests(Outcome.HIT), case.requests(ELIGIBLE), case.tokens(TokenKind.READ, ELIGIBLE)
    if not hits or not read or case.prefix_class not in ("session", UNKNOWN) or case.prompt_is_changing:
        return None
    cold = (Gap.NO_TTL,) if case.uses_long_ttl else (Gap.LONG_TTL, Gap.NO_TTL)
    appended = case.tokens(TokenKind.WRITE, Outcome.HIT) - case.rewritten_by_hits(cold)
    if not case.behaviour.reports_writes and case.prefix_class == "session":
        appended = case.tokens(TokenKind.UNCACHED, Outcome.HIT)
    if appended < hits or not case.prices.read:
        return None

    growth, context = appended / hits, case.tokens(INPUT, ELIGIBLE) / requests
    # A conversation opens with a miss, unless its system prompt is shared. It cannot open with less than nothing.
    openings = case.requests(MISSES) - case.blamed_on(Reason.EXPIRED)
    turns = min(requests / openings if openings > 0 else math.inf, 2 * context / growth + 1)
    rewritten = case.rewritten_by_hits(cold) + case.rewritten_by_misses(cold)
    carry_price = (read * case.prices.read + rewritten * case.write_price) / (read + rewritten)
    return _Conversation(turns, context - growth * (turns - 1) / 2, growth, carry_price)


def _saving(case: PricedCase, conversation: _Conversation, policy: _Policy) -> float:
    """For one conversation, at base prices."""
    turns, start, growth, carry_price = conversation
    first_cut = max(start, policy.limit)
    later_turns = turns - max(1, (first_cut - start) / growth)
    if later_turns <= 0:
        return 0
    cycle = (policy.limit - policy.kept) / growth
    context_today = first_cut + growth * later_turns / 2
    context_compacted = policy.kept + growth * min(later_turns, cycle) / 2
    further_cuts = max(0, later_turns / cycle - 0.5)
    return (
        later_turns * (context_today - context_compacted) * carry_price
        - _price_of_compacting(case, first_cut, policy)
        - further_cuts * _price_of_compacting(case, policy.limit, policy)
    )


def _price_of_compacting(case: PricedCase, context: float, policy: _Policy) -> float:
    """One summarising call, and writing what is kept where it would have been read."""
    prices = case.prices
    return context * prices.read + _SUMMARY_TOKENS * prices.output + policy.kept * (case.write_price - prices.read)


def _saved_per_turn(conversation: _Conversation, policy: _Policy) -> float:
    return (policy.limit - policy.kept) * conversation.carry_price
