"""Scoring all of a segment's events at once, as the 16-bit lanes of one integer: a term is one multiplication."""

import struct
from collections import Counter
from collections.abc import Mapping, Sequence
from math import log
from typing import NamedTuple

from perennial.history.search.pace import Pace
from perennial.history.search.postings import count, impacts
from perennial.history.search.segment import Segment, Span

# With the greatest impact and any rounding, a score stays below UTF-16's surrogates.
_ALL_WEIGHT = 800


class Matches(NamedTuple):
    """What a segment has of a query. `dated` has a byte for each event, 1 if it is within the dates; or all are."""

    span: Span
    documents: int = 0
    postings: Mapping[str, str] = {}
    dated: bytes | None = None


async def match(segment: Segment, terms: Sequence[str], since: float, until: float) -> Matches:
    head, dated = segment.head, None
    if head.latest < since or head.earliest > until:
        return Matches(segment.span)
    postings = await segment.postings(terms)
    if postings and (head.earliest < since or head.latest > until):
        dated = bytes([since <= time <= until for time in await segment.times()])
    return Matches(segment.span, head.documents, postings, dated)


def weigh(everywhere: Sequence[Matches]) -> dict[str, int]:
    """Each term's rarity, as in BM25, over all the segments."""
    documents = sum(matches.documents for matches in everywhere)
    having: Counter[str] = Counter()
    for matches in everywhere:
        having.update({term: count(postings) for term, postings in matches.postings.items()})
    rarity = {term: log((documents + 1) / (some + 0.5)) for term, some in having.items()}
    return {term: max(round(_ALL_WEIGHT * each / sum(rarity.values())), 1) for term, each in rarity.items()}


async def best(matches: Matches, weights: Mapping[str, int], limit: int, pace: Pace) -> list[tuple[int, int]]:
    """Scores, each with its `seq`. Among equals the latest come first."""
    span, total = matches.span, 0
    for term, postings in matches.postings.items():
        total += weights[term] * _lanes(impacts(postings, *span))
        await pace()
    if matches.dated is not None:
        total &= 0xFFFF * _lanes(matches.dated)
    if not total:
        return []
    lanes = total.to_bytes(2 * span.events, "little")
    scores, found = lanes.decode("utf-16-le"), list[tuple[int, int]]()
    for score in sorted(set(struct.unpack(f"<{span.events}H", lanes)) - {0}, reverse=True)[:limit]:
        at = span.events
        while len(found) < limit and (at := scores.rfind(chr(score), 0, at)) >= 0:
            found.append((score, span.first + at))
    return found


def _lanes(values: bytes) -> int:
    return int.from_bytes(values.decode("latin-1").encode("utf-16-le"), "little")
