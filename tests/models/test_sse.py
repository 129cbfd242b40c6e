from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perennial.models.failures import CallFailed
from perennial.models.sse import DONE, MAX_EVENT_BYTES, Decoder

STREAM = (
    '\ufeffdata: {"n": 1}\r\n\r\n'
    ": OPENROUTER PROCESSING\n\n"
    'event: delta\nid: 7\nretry: 5\ndata:{"n": "é\u2028😀"}\n\n'
    'data: {"n":\ndata: 3}\n\n'
    "data:\n\n"
    'data: {"n": 4}\n'
    "data: [DONE]"
).encode()


@given(st.sets(st.integers(0, len(STREAM))))
def test_events_are_the_same_wherever_the_bytes_are_split(cuts):
    decoder, edges = Decoder(), [0, *sorted(cuts), len(STREAM)]
    values = [value for start, end in pairwise(edges) for value in decoder.feed(STREAM[start:end])]
    assert values + decoder.end() == [{"n": 1}, {"n": "é\u2028😀"}, {"n": 3}, {"n": 4}, DONE]


def test_an_event_that_is_cut_short_is_dropped():
    decoder = Decoder()
    assert decoder.feed(b'data: {"n": 1}\n\ndata: {"n": ') + decoder.end() == [{"n": 1}]


def test_an_endless_line_is_refused():
    decoder = Decoder()
    with pytest.raises(CallFailed, match="over the limit"):
        for _ in range(MAX_EVENT_BYTES // 16384 + 1):
            decoder.feed(b"x" * 16384)
