import pytest

from perennial.core import ids
from perennial.core.seen import WINDOW, has_seen, remember
from perennial.core.text import clean


@pytest.mark.parametrize("agent", ["ada", "acme/pr-12", "acme/repo#12", "C024:1712.5", "A" * 128])
def test_a_valid_id_splits_into_agent_and_seq(agent):
    assert ids.split(agent) == (agent, None)
    assert ids.split(f"{agent}@12") == (agent, 12)


@pytest.mark.parametrize(
    "reference",
    ["", "a b", "a/b/c", "../a", "Acme/a", "/a", "a\n", "a*", "é", "A" * 129, "a@", "a@0", "a@1@2"],
)
def test_an_invalid_id_is_refused_with_the_grammar(reference):
    with pytest.raises(ValueError, match="Write `"):
        ids.split(reference)


def test_the_window_holds_exactly_the_latest_ids():
    seen = ""
    for number in range(WINDOW + 1):
        seen = remember(seen, str(number))
    assert [number for number in range(WINDOW + 2) if not has_seen(seen, str(number))] == [0, WINDOW + 1]


@pytest.mark.parametrize(
    ("given", "cleaned"),
    [(b"a\0b\xff\xc3\xa9", r"a\x00b\xffé"), ("a\udcffb", r"a\xffb"), ("\ud800é", r"\ud800é"), ("é😀", "é😀")],
)
def test_what_is_not_text_is_spelt_out(given, cleaned):
    assert clean(given) == cleaned
