"""Gathers the evidence on each call, and remembers the call for the next."""

from msgspec import Struct
from xxhash import xxh3_64_intdigest

from prefixwatch._call import Call, Prompt
from prefixwatch._diagnosis.case import CHANGE_REASONS, USUAL_MINIMUM, Case, nothing_stored_reason
from prefixwatch._diagnosis.changes import describe, remember_tools
from prefixwatch._diagnosis.comparison import compare_and_remember
from prefixwatch._diagnosis.fingerprint import Fingerprint, Point
from prefixwatch._diagnosis.memory import Entries, Seen
from prefixwatch._diagnosis.stored import StoredPrefixes
from prefixwatch._measurement import Diagnosis, Tokens
from prefixwatch._models import CacheBehaviour
from prefixwatch._names import Outcome, Reason

_MOST_ROUTES = 2048
_MOSTLY_MISSES = 0.25
_HIT_SHARE_WEIGHT = 1 / 16
# An estimate must clear the minimum by this much before we count on the provider having stored the prefix.
_ESTIMATE_MARGIN = 1.2


class _Route(Struct):
    seed: int
    hit_share: float = 0  # of its recent eligible calls


class Diagnoser:
    def __init__(self, memory_mb: float) -> None:
        size = int(memory_mb * 1e6)
        self._seen = Seen(size * 5 // 10)
        self._entries = Entries(size * 4 // 10)  # the last tenth is for the routes
        self._routes: dict[tuple[str, str], _Route] = {}

    def diagnose(self, call: Call, outcome: Outcome, behaviour: CacheBehaviour, tokens: Tokens) -> Diagnosis:
        """`tokens` are those of the first model pass."""
        prompt = call.request.prompt
        if not prompt or not prompt.parts:
            return Diagnosis(_reason_without_prompt(outcome, behaviour, tokens))
        route = self._route(call)
        fingerprint = Fingerprint(prompt, route.seed, tokens.input)
        breakpoints = _breakpoints(call, behaviour, fingerprint)
        cacheable = max(breakpoints, default=None) or fingerprint.end()
        comparison = compare_and_remember(fingerprint, cacheable, self._seen)
        fork = comparison.fork

        was_stored = bool(outcome == Outcome.MISS_WRITE or tokens.read or tokens.write)
        prefixes = StoredPrefixes(self._entries, call, fingerprint, stored=was_stored)
        points = sorted(breakpoints or {fork, fingerprint.after(prompt.messages_start), cacheable})
        inner_points = [point for point in points if point.size != fingerprint.sizes[point.parts]]
        matches = prefixes.matches(inner_points, min(fork.parts, cacheable.parts), behaviour.ttl_seconds)

        reason = divergence = None
        if outcome == Outcome.MISS_NOCACHE:
            reason = nothing_stored_reason(fingerprint.tokens_in(cacheable.size), behaviour)
        elif outcome != Outcome.INELIGIBLE:
            longest = matches[0] if matches else None
            reason = Case(
                call,
                behaviour,
                tokens,
                fingerprint,
                breakpoints,
                cacheable,
                comparison,
                longest,
                same_model=bool(longest and longest.entry.model == prefixes.model),
                same_settings=bool(longest and longest.entry.settings == prefixes.settings),
                route_mostly_misses=route.hit_share < _MOSTLY_MISSES,
            ).reason()
            route.hit_share += ((outcome == Outcome.HIT) - route.hit_share) * _HIT_SHARE_WEIGHT
        if reason in CHANGE_REASONS or reason == Reason.MARKER_AFTER_VARYING_CONTENT:
            divergence = describe(fingerprint, comparison, self._seen)
        if fork.parts < prompt.system_start:
            remember_tools(fingerprint, self._seen)

        # The provider's count of what it stored is exact, where it gives one; the rest are estimates.
        stored_tokens = tokens.read + tokens.write if breakpoints and (tokens.write or behaviour.reports_writes) else 0
        minimum = (behaviour.minimum_tokens or USUAL_MINIMUM) * (_ESTIMATE_MARGIN if was_stored else 1)
        for point, entry in matches[-1:]:
            if point not in points and prefixes.is_own(entry) and entry.tokens <= tokens.read:
                prefixes.use(point, entry.tokens, entry.ttl, was_read=True)
        for point in points:
            size = fingerprint.tokens_in(point.size)
            if stored_tokens and point == cacheable and reason != Reason.NOT_STORED:
                size = stored_tokens
            elif size > stored_tokens * _ESTIMATE_MARGIN > 0 or (
                size < minimum and not (was_stored and point == cacheable)
            ):
                continue
            prefixes.use(point, size, _ttl(call, behaviour, fingerprint, point), was_read=size <= tokens.read)
        return Diagnosis(reason, divergence, prefixes.repeated_tokens(matches, tokens.read, behaviour))

    def _route(self, call: Call) -> _Route:
        name = (call.provider, call.route)
        if not (route := self._routes.get(name)):
            if len(self._routes) >= _MOST_ROUTES:
                self._routes.clear()
            route = self._routes[name] = _Route(xxh3_64_intdigest("\0".join(name).encode()) >> 1)
        return route


def _reason_without_prompt(outcome: Outcome, behaviour: CacheBehaviour, tokens: Tokens) -> Reason | None:
    if outcome == Outcome.MISS_NOCACHE and nothing_stored_reason(tokens.input, behaviour) == Reason.BELOW_MINIMUM:
        return Reason.BELOW_MINIMUM
    return Reason.FIRST_SEEN if outcome in (Outcome.MISS_WRITE, Outcome.MISS_NOCACHE) else None


def _breakpoints(call: Call, behaviour: CacheBehaviour, fingerprint: Fingerprint) -> list[Point]:
    if behaviour.caches_unasked and not behaviour.reports_writes:
        return []
    points = {fingerprint.at(marker) for marker in fingerprint.prompt.markers}
    if behaviour.caches_unasked and not call.request.opted_out:
        points.add(fingerprint.end())
    return sorted(points)


def _ttl(call: Call, behaviour: CacheBehaviour, fingerprint: Fingerprint, point: Point) -> float:
    prompt: Prompt = fingerprint.prompt
    is_long = call.request.long_ttl or any(
        marker.long_ttl and fingerprint.sizes[marker.part] + marker.offset >= point.size for marker in prompt.markers
    )
    return (is_long and behaviour.long_ttl_seconds) or behaviour.ttl_seconds
