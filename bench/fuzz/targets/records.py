"""A small document in sandboxd's store, read as each kind: manifest, sandbox, template, source, split and tally.

It is `Corrupt`, or can be written again and reads back the same. The layers and images that it names are chunks,
so their folders are inside the cache.
"""

import re
from collections.abc import Callable
from contextlib import suppress

from pydantic import BaseModel

from bench.fuzz.harness import Target
from bench.fuzz.stand_ins import CHUNK, Objects
from sandboxd import wire
from sandboxd.errors import Corrupt
from sandboxd.storage.records import Manifest, OpenPort, Record, Records, SourceLayer
from sandboxd.storage.splits import SplitRecord, count_visitors, read_split

READERS: dict[str, Callable[[Objects], BaseModel | None]] = {
    "checkpoints/a/1": lambda store: Records(store).manifest("a@1"),
    "sandboxes/a/000000000001": lambda store: Records(store).sandbox("a"),
    "templates/a": lambda store: Records(store).template("a"),
    "sources/a": lambda store: Records(store).source("a"),
    "splits/a": lambda store: read_split(store, "a"),
}


def check(data: bytes) -> bool:
    accepted = False
    with suppress(Corrupt):
        assert all(
            type(count) is int for count in count_visitors(Objects({"visitors/a/b": data}), "a").values()
        )
    for path, read in READERS.items():
        try:
            found = read(Objects({path: data}))
        except Corrupt:
            continue
        if found:
            written = found.model_dump_json()
            again = read(Objects({path: written.encode()}))
            assert again and again.model_dump_json() == written
            assert all(re.fullmatch("[0-9a-f]{64}", name) for name in _chunks_in(found))
            accepted = True
    return accepted


def _chunks_in(found: BaseModel) -> list[str]:
    if isinstance(found, Manifest):
        return found.layers + ([] if found.memory is None else [found.memory])
    return [found.layer] if isinstance(found, SourceLayer) else []


_THEN = {"created": "2026-01-31T09:30:00Z"}
_TEMPLATE = wire.Template(name="t", source={"debian": "trixie"}, egress=["*.a.test:8443"], ready={"port": 80})
_FACTS = _THEN | {
    "template": _TEMPLATE,
    "mounts": [wire.CodeMount(repository="https://a.test/r", branch="b")],
}
_DOOR = OpenPort(host="h", public=False, secret="s")
_SEEDS = [
    Manifest(id="a@1", layers=[CHUNK], template_layers=1, memory=CHUNK, links=[("::1", 1, 2)], **_FACTS),
    Record(
        id="a", state="running", host="h", checkpoint="a@1", epochs={"e": 1}, tunnels={80: _DOOR}, **_FACTS
    ),
    wire.BuiltTemplate(name="a", digest="d", checkpoint="_a@1", **_THEN),
    SourceLayer(layer=CHUNK, env={"A": "b"}),
    SplitRecord(name="a", door=_DOOR, variants={"v": wire.Variant(sandbox="a", port=80)}, **_THEN),
]
_MANIFEST = _SEEDS[0].model_dump_json().encode()

TARGET = Target(
    check,
    seeds=[*(each.model_dump_json().encode() for each in _SEEDS), b'{"v": 3}'],
    regressions={
        "cut short": _MANIFEST[:50],
        "not UTF-8": b"\xff",
        "a layer that is a path": _MANIFEST.replace(CHUNK.encode(), b"../.."),
    },
)
