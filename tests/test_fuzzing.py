"""The fuzz targets on their seeds, on the inputs that once broke them, and on a few mutations."""

import os
import re
import socket
from contextlib import suppress
from random import Random

import pytest

from bench.fuzz import targets
from bench.fuzz.fence import scratch
from bench.fuzz.harness import Finding, Target
from bench.fuzz.mutations import mutated
from sandboxd.archives import lack_of_filters


def run(target, data):
    try:
        return target.run(data)
    except Finding as finding:
        raise AssertionError(f"{data!r:.2000}") from finding


@pytest.mark.parametrize("name", targets.NAMES)
def test_a_parser_keeps_its_property(name):
    if name == "archives" and os.geteuid() and (lack := lack_of_filters()):
        pytest.skip(lack)
    target, random = targets.load(name), Random(name)
    mutations = [mutated(random.choice(target.seeds), random) for _ in range(10)]
    assert sum(run(target, seed) for seed in target.seeds) >= len(target.seeds) / 2
    for data in *target.regressions.values(), *mutations:
        run(target, data)


def spin(_):
    while True:
        with suppress(Exception):
            sum(range(1000))


def hoard(_):
    held = []
    while True:
        held.append(bytes(100))


@pytest.mark.parametrize(
    ("check", "seconds", "finding"),
    [
        (spin, 0.05, "over 0.05 s"),
        (lambda _: re.fullmatch("(a+)+b", "a" * 50), 0.05, "over 0.05 s"),
        (hoard, 60, "over 1 MiB"),
        (lambda _: len(bytes(2 << 20)), 60, "over 1 MiB"),
        (lambda data: data[5], 60, "IndexError"),
    ],
    ids=["a loop", "a regular expression", "a hoard", "one allocation", "a stray exception"],
)
def test_the_harness_catches(check, seconds, finding):
    with pytest.raises(Finding, match=finding):
        Target(check, [], seconds=seconds, megabytes=1).run(b"")


def test_a_write_outside_the_folder_is_stopped_before_it_happens_even_if_the_error_is_swallowed(tmp_path):
    def check(_):
        with scratch() as folder, suppress(Exception):
            (folder / "link").symlink_to(tmp_path)
            (folder / "link/file").touch()

    with pytest.raises(Finding, match="outside its folder"):
        Target(check, []).run(b"")
    assert not (tmp_path / "file").exists()


def test_a_connection_is_stopped_before_it_is_made():
    with socket.create_server(("127.0.0.1", 0)) as server, socket.socket() as client:
        with pytest.raises(Finding, match=r"socket\.connect"):
            Target(lambda _: client.connect(server.getsockname()), []).run(b"")
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
