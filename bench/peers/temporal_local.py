"""Temporal at its fastest: as bench.peers.temporal, but with local activities.

It promises less than the other contenders. The results of local activities reach the server only when their
workflow task ends, here once a turn, so a crash repeats all of the turn's steps.
"""

from functools import partial

from bench.contender import contend
from bench.peers.temporal import VERSIONS, start

if __name__ == "__main__":
    contend(partial(start, local_activities=True), f"{VERSIONS}; durable at each turn, not each step")
