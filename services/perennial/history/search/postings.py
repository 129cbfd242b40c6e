"""A term's postings: which events have it, and its impact on each, which is BM25+ but for the term's rarity.

They are text. Each event takes six hex digits: its place among the `WIDEST` events around it, and the impact. So the
postings of neighbouring segments join end to end. A common term is stored in a form that is quicker to score: `=` and a
character for every event of the segment.
"""

import struct
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from heapq import merge
from itertools import groupby
from operator import itemgetter

from perennial.history.search.pace import Pace
from perennial.history.search.texts import Document
from perennial.history.search.words import portions, terms

WIDEST = 1 << 16
# The term that every event with any text has.
ANY = ""

# BM25's usual constants. The average length is fixed, so that a segment depends on its own events alone.
_K1, _B, _AVERAGE_TERMS = 1.2, 0.75, 100
_LEAST_IMPACT, _MOST_IMPACT = 20, 63
_TO_CHARACTERS = bytes((ord("0") + impact) % 256 for impact in range(256))
_TO_IMPACTS = bytes.maketrans(_TO_CHARACTERS, bytes(range(256)))
_POSTING = struct.Struct(">HB")
_SORTED_AT_ONCE = 4000

Postings = Iterable[tuple[str, str]]
"""In the order of their terms."""


async def invert(first: int, documents: Sequence[Document], pace: Pace) -> Postings:
    runs: list[Postings] = []
    run: dict[str, str] = {}
    for place, document in enumerate(documents, (first - 1) % WIDEST):
        if not document.text:
            continue
        counts: Counter[str] = Counter()
        for portion in portions(document.text):
            counts.update(terms(portion))
            await pace()
        damping = _K1 * (1 - _B + _B * counts.total() / _AVERAGE_TERMS)
        posting = {times: f"{place:04x}{_impact(times, damping):02x}" for times in set(counts.values())}
        run[ANY] = f"{run.get(ANY, '')}{place:04x}01"
        for term, times in counts.items():
            run[term] = run.get(term, "") + posting[times]
            if len(run) >= _SORTED_AT_ONCE:
                runs.append(sorted(run.items()))
                run = {}
                await pace()
    return join([*runs, sorted(run.items())]) if runs else sorted(run.items())


def join(neighbours: Iterable[Postings]) -> Iterator[tuple[str, str]]:
    for term, group in groupby(merge(*neighbours), itemgetter(0)):
        yield term, "".join([postings for _, postings in group])


def as_stored(postings: str, first: int, events: int) -> str:
    if count(postings) < max(events // 32, 64):
        return postings
    return "=" + impacts(postings, first, events).translate(_TO_CHARACTERS).decode()


def joinable(stored: str, first: int) -> str:
    if stored[0] != "=":
        return stored
    places = enumerate(impacts(stored, first, len(stored) - 1), (first - 1) % WIDEST)
    return b"".join([_POSTING.pack(place, impact) for place, impact in places if impact]).hex()


def count(postings: str) -> int:
    return len(postings) - 1 - postings.count("0") if postings[0] == "=" else len(postings) // 6


def impacts(postings: str, first: int, events: int) -> bytes:
    """A byte for each of the events from `first` on, which is 0 if it lacks the term."""
    if postings[0] == "=":
        return postings[1:].encode().translate(_TO_IMPACTS)
    found, start = bytearray(events), (first - 1) % WIDEST
    for place, impact in _POSTING.iter_unpack(bytes.fromhex(postings)):
        found[place - start] = impact
    return bytes(found)


def _impact(times: int, damping: float) -> int:
    return round(_LEAST_IMPACT + (_MOST_IMPACT - _LEAST_IMPACT) * times / (times + damping))
