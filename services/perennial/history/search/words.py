"""From text to terms, with no regard to case, accents or English endings.

`ERR-4012` gives `err`, `4012` and `err_4012`, so an identifier is found by its parts, and best as a whole.
A script that is written without spaces gives each character, and each pair of neighbours.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping
from heapq import nlargest
from operator import add

MAX_QUERY_CHARACTERS, MAX_QUERY_TERMS = 1000, 32
_LONGEST_TERM = 64

# Thai and Lao, Myanmar, Khmer, kana, Han and Hangul.
_UNSPACED = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005\u3041-\u30fa\u30fc-\u30ff\u3400-\u9fff\uac00-\ud7a3"
    "\U00020000-\U0003ffff]+"
)
# Accents, the vowel points of Hebrew and Arabic, and the soft hyphen.
_OPTIONAL = re.compile("[\u0300-\u036f\u0591-\u05bd\u05bf-\u05c7\u064b-\u065f\xad]")
# `\w` lacks the vowel signs of India's scripts.
_WORD = re.compile("[\\w\u0900-\u0963\u0966-\u0dff]+")
_JOINERS = str.maketrans(dict.fromkeys("-./:@#\u2010", "_"))
_ENDING = re.compile(r"(?<=[a-z]{3})(?:ie[sd]|ings?|eds?|es?|(?<!s)s|y)$")
_PORTION = re.compile(r".{1,4000}\S{0,200}", re.DOTALL)
_PHRASE = re.compile(r".{1,80}\S{0,40}", re.DOTALL)


def portions(text: str) -> Iterator[str]:
    """Pieces that each take a moment, cut between words."""
    return (found[0] for found in _PORTION.finditer(text))


def terms(text: str, query: bool = False) -> Counter[str]:
    text = _fold(text)
    found: list[str] = []
    if not text.isascii():
        for run in _UNSPACED.findall(text):
            found += map(add, run, run[1:])
            if not query or len(run) == 1:
                found += run
        text = _UNSPACED.sub(" ", text)
    for word in _WORD.findall(text):
        if "_" in word:
            parts = [part[:_LONGEST_TERM] for part in word.split("_") if part]
            found += map(_stem, parts)
            found += map("{}_{}".format, parts, parts[1:])
        else:
            found.append(_stem(word[:_LONGEST_TERM]))
    return Counter(found)


def query_terms(words: str) -> list[str]:
    return list(terms(words[:MAX_QUERY_CHARACTERS], query=True))[:MAX_QUERY_TERMS]


def snippet(text: str, weights: Mapping[str, int]) -> str:
    """The three phrases in a row that match best, on one line."""
    phrases = _PHRASE.findall(text)

    def roughly(at: int) -> int:
        folded = _fold(phrases[at])
        return sum(weight for term, weight in weights.items() if term in folded)

    def exactly(at: int) -> int:
        around = "".join(phrases[max(at - 1, 0) : at + 2])
        return sum(weights.get(term, 0) for part in (phrases[at], around) for term in terms(part))

    start = 0
    if len(phrases) > 3:
        start = max(max(nlargest(8, range(len(phrases)), key=roughly), key=exactly) - 1, 0)
    shown = " ".join("".join(phrases[start : start + 3]).split())
    return ("…" if start else "") + shown + ("…" if start + 3 < len(phrases) else "")


def _fold(text: str) -> str:
    if not text.isascii():
        text = unicodedata.normalize("NFC", _OPTIONAL.sub("", unicodedata.normalize("NFKD", text)))
    return text.casefold().translate(_JOINERS)


def _stem(word: str) -> str:
    return _ENDING.sub("", word) if word[-1] in "sedgy" else word
