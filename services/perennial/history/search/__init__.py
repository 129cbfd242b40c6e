"""Ranked search over an agent's whole lineage, by words and dates.

texts.py says what an event contributes and words.py cuts that into terms. index.py says which segments cover a
lineage, segment.py is their format, and ranking.py scores them.
"""

from perennial.history.search.index import folder_of
from perennial.history.search.search import Hit, Search

__all__ = ["Hit", "Search", "folder_of"]
